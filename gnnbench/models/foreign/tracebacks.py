"""An error as its author needs to see it."""

import traceback

from gnnbench.errors import ModelError
from gnnbench.models.sources import is_local


def explain(error: BaseException) -> str:
    """The message, then the frames that are in the user's own code."""
    if isinstance(error, ModelError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_local(frame.filename) and not frame.filename.startswith("<frozen")]
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_list(own[-8:] or frames[-1:]))}".strip()

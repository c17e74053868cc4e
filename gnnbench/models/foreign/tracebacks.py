"""An error as its author needs to see it."""

import traceback

from gnnbench.errors import ModelError
from gnnbench.models.sources import is_local


def explain(error: BaseException) -> str:
    """The message, then the frames that are in the user's own code."""
    if isinstance(error, ModelError):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<frozen")]
    # Failing that, the last in PyG's layer. A syntax error names its place itself.
    shown = [frame for frame in frames if is_local(frame.filename)][-8:]
    shown = shown or [frame for frame in frames if "torch_geometric" in frame.filename][-1:] or frames[-1:]
    lines = [] if isinstance(error, SyntaxError) else traceback.format_list(shown)
    return f"{type(error).__name__}: {error}\n{''.join(lines)}".strip()

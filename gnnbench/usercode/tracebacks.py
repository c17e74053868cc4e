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
    # A line each, since a table's footnote joins them.
    lines = [f'  File "{each.filename}", line {each.lineno}, in {each.name}: {each.line or ""}' for each in shown]
    return "\n".join([f"{type(error).__name__}: {error}", *([] if isinstance(error, SyntaxError) else lines)])

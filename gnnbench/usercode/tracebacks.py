"""Shows an error in a user's code with the lines that its author needs to see."""

import traceback

from gnnbench.errors import ModelError
from gnnbench.usercode.sources import is_local


def explain(error: BaseException) -> str:
    """Return the error's message, followed by the frames that lie in the user's code."""
    if isinstance(error, ModelError):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<frozen")]
    shown = [frame for frame in frames if is_local(frame.filename)][-8:]
    # A model such as pyg:GCNConv has no local frames, so the last frame in PyG is shown.
    shown = shown or [frame for frame in frames if "torch_geometric" in frame.filename][-1:] or frames[-1:]
    # Each frame takes one line, because a table's footnote joins the lines. A syntax error names its place itself.
    lines = [f'  File "{each.filename}", line {each.lineno}, in {each.name}: {each.line or ""}' for each in shown]
    return "\n".join([f"{type(error).__name__}: {error}", *([] if isinstance(error, SyntaxError) else lines)])

"""The options that settle how a user's data is read. They are the same for files, frames and PyG objects."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName
from gnnbench.spec.sources import Rules

Column = str | int  # A user names a column by its header, or by its position counted from 1.
Names = Annotated[tuple[Column, ...], BeforeValidator(lambda given: [given] if isinstance(given, Column) else given)]

LISTS = ("features", "edge_features", "graph_features", "categorical", "ignore", "unlabelled", "attributes")
_SWITCHES = ("bipartite", "codes", "directed", "drop_invalid", "drop_self_loops", "grouped", "header")


class Options(Rules):
    """An option that is left open is settled by the data, or else reading stops with a question."""

    directed: bool = False
    bipartite: bool | None = None
    node_type: Column | None = None
    label: Column | None = None
    unlabelled: Names | None = None  # These labels mean "no label". If it is empty, only a blank does.
    positive: str | int | bool | None = None  # This one of two classes is numbered 1.
    features: Names | None = None
    edge_features: Names | None = None
    graph_features: Names | None = None  # Each node of a graph gets these values of the graph.
    ignore: Names = ()
    weight: Column | None = None
    negative_weights: Literal["drop", "absolute"] | None = None
    repeats: Literal["sum", "mean", "max", "first"] | None = None  # how the weights of a repeated edge are merged
    drop_self_loops: bool = False  # Self-loops are always dropped. This agrees to losing their weights.


class ArrayOptions(Options):
    """The names are those of a PyG object's attributes, or of an .npz file's arrays."""

    codes: bool | None = None  # whether integer features name categories
    attributes: Names = ()  # These reach models by name, beside `x` and `edge_attr`.
    time: Column | None = None
    group: Column | None = None  # The items that share a value stay in one part.


class ColumnOptions(Options):
    """What the columns of the edge, node and graph tables mean. A role that is left open is guessed."""

    label: Column | tuple[Column, ...] | None = None  # type: ignore[assignment]
    smiles: Column | None = None  # This column of the table of graphs gives their nodes and edges.
    drop_invalid: bool = False  # This agrees to losing the rows that have no valid SMILES.
    edge_source: Column | None = None
    edge_target: Column | None = None
    id: Column | None = None
    graph: Column | None = None
    # This is one column that names each row's part, or the three columns of training, validation and test masks.
    split: Column | tuple[Column | None, Column | None, Column | None] | None = None
    time: Column | None = None
    group: Column | None = None  # The rows that share a value stay in one part.
    categorical: Names = ()
    decimal: Literal[".", ","] | None = None
    # With False, there is no weight or split unless one is named, and `features` are numbers unless `categorical`.
    guess: bool = True

    def guesses(self, key: str) -> bool:
        """Return whether the data has to settle this option."""
        return self.guess and not self.legacy and getattr(self, key) is None

    def task_for(self, *, has_nodes: bool, has_graphs: bool) -> TaskName:
        if has_graphs or self.graph is not None or self.smiles is not None:
            return "graph"
        return "node" if (has_nodes and not self.bipartite) or self.label is not None else "link"


def flag(key: str, *values: object) -> str:
    """Spell an option of `gnnbench new` for a message, in the form that `options_spelt_for` can translate."""
    return f"`--{key.replace('_', '-')} {shlex.quote(','.join(map(str, values)))}`"


@contextmanager
def options_spelt_for(way: Literal["python", "yaml"]) -> Iterator[None]:
    """Readers name options as `gnnbench new` takes them. This respells them for those who came in another way."""

    def respelt(match: re.Match[str]) -> str:
        name, *words = (match[1] or match[2]).split(" ", 1)
        key = name.removeprefix("no-").replace("-", "_")
        key = f"edge_{key}" if way == "yaml" and key in ("source", "target") else key
        value: Any = words[0].strip("'") if words else not name.startswith("no-")
        if not words and key not in _SWITCHES:
            return f"`{key}`"
        if key in LISTS:
            value = value.split(",") if value else []
        elif key == "folds":
            value = int(value)
        return f"`{key}={value!r}`" if way == "python" else f"`{key}: {json.dumps(value, ensure_ascii=False)}`"

    try:
        yield
    except InputError as error:
        raise type(error)(re.sub(r"`--([a-z][^`]*)`|(?<= )--([a-z][a-z-]*)", respelt, str(error))) from None

"""Where a user's own data comes from."""

from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt

from gnnbench.spec.base import Frozen

# A header's name, or a position counted from 1.
Column = str | int


class _Source(Frozen):
    directed: bool = False  # False adds the reverse of every edge

    def anchored(self, folder: Path) -> Self:
        """With paths made absolute; they are written relative to the benchmark file's folder."""
        paths = {key: folder / value.expanduser() for key, value in self if isinstance(value, Path)}
        return self.model_copy(update=paths)


class TuFolder(_Source):
    source: Literal["tu-folder"]
    path: Path
    label: PositiveInt | None = None  # which of several target columns


class NpzFile(_Source):
    source: Literal["npz"]
    path: Path


class Columns(_Source):
    """What the columns of the edge, node and graph tables mean. Those left open are found by their usual names."""

    edge_source: Column | None = None
    edge_target: Column | None = None
    weight: Column | None = None
    id: Column | None = None
    graph: Column | None = None
    label: Column | None = None
    split: Column | None = None
    features: tuple[Column, ...] | None = None  # None: every node column with no other role
    categorical: tuple[Column, ...] = ()
    ignore: tuple[Column, ...] = ()


class Tables(Columns):
    source: Literal["tables"]
    edges: Path
    nodes: Path | None = None
    graphs: Path | None = None
    header: bool | None = None  # for files whose columns are not given by name
    decimal: Literal[".", ","] | None = None


class Memory(_Source):
    """Data handed over in Python. It has no file to be read from."""

    source: Literal["memory"]


UserSource = TuFolder | NpzFile | Tables | Memory

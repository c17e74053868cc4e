"""The form that every source is read into. It holds NumPy arrays, so that reading data needs no torch."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from gnnbench.metrics import TargetKind

if TYPE_CHECKING:
    from gnnbench.spec.benchmark import Benchmark

# A continuous column holds quantities, a binary one 0 or 1, and a code column whole numbers that name categories.
# An unscaled column holds quantities that are never standardised, such as the counts in a bag of words.
ColumnKind = Literal["continuous", "binary", "code", "unscaled"]


@dataclass(frozen=True, eq=False)
class Graphs:
    """One or many graphs without their labels. This is all that a model may see.

    The nodes are stored graph after graph, and so are the edges. If all graphs have the same edges, as pixel grids do,
    then `pos` and everything about the edges is stored for one graph only.
    """

    x: np.ndarray  # float32 [nodes, features]
    node_ptr: np.ndarray  # int64 [graphs + 1]: where each graph's nodes start
    # This is like PyG's `edge_index`, but nodes are numbered within their graph. The edges are sorted by target, source
    # and type. There are no self-loops, and no edge is repeated with the same type.
    edges: np.ndarray  # uint8, int16 or int32 [2, edges]
    edge_ptr: np.ndarray  # int64 [graphs + 1]: where each graph's edges start; [2] if the graphs share them
    edge_attr: np.ndarray | None = None  # float32 [edges, edge features]
    edge_weight: np.ndarray | None = None  # float32 [edges]
    pos: np.ndarray | None = None  # float32 [nodes, 2], within [0, 1]
    node_type: np.ndarray | None = None  # int64 [nodes], counted from 0
    edge_type: np.ndarray | None = None  # int64 [edges], counted from 0
    node_arrays: dict[str, np.ndarray] = field(default_factory=dict)  # further arrays by name, each [nodes, ...]
    edge_arrays: dict[str, np.ndarray] = field(default_factory=dict)  # further arrays by name, each [edges, ...]

    def __len__(self) -> int:
        return len(self.node_ptr) - 1

    @property
    def shares_topology(self) -> bool:
        return len(self.edge_ptr) < len(self.node_ptr)

    @property
    def node_counts(self) -> np.ndarray:
        return np.diff(self.node_ptr)

    @property
    def edge_counts(self) -> np.ndarray:
        return np.broadcast_to(np.diff(self.edge_ptr), len(self))

    @property
    def per_node(self) -> dict[str, np.ndarray]:
        """All the arrays that have a row for each node, by name."""
        return _present({"x": self.x, "pos": self.pos, "node_type": self.node_type}) | self.node_arrays

    @property
    def per_edge(self) -> dict[str, np.ndarray]:
        """All the arrays that have a row for each edge, by name."""
        arrays = {"edge_attr": self.edge_attr, "edge_weight": self.edge_weight, "edge_type": self.edge_type}
        return _present(arrays) | self.edge_arrays

    def without_edges(self) -> Self:
        """Return the nodes alone, so that nothing gives away the held-out links of a link task."""
        bare = replace(self, edges=self.edges[:, :0], edge_ptr=np.zeros_like(self.edge_ptr))
        return replace(bare, edge_attr=None, edge_weight=None, edge_type=None, edge_arrays={})


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of the labelled nodes or graphs, as three disjoint arrays of int64 ids."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Links:
    """Held-out links and the non-links that they are ranked against, as int64 node pairs."""

    positive: np.ndarray  # [links, 2]
    negative: np.ndarray  # [non-links, 2] if all links share them, or else [links, candidates, 2]


@dataclass(frozen=True, eq=False)
class LinkFold:
    """One split of a graph's links. Each undirected link is listed once."""

    train: np.ndarray  # int64 [links, 2]
    val: Links
    test: Links


Folds = tuple[Fold, ...] | tuple[LinkFold, ...]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Graphs with their labels. An item is whatever carries a label: a node or a graph.

    `y` takes one of four forms, which `target_kind` names:

    - Classes are int64 [items], counted from 0, with -1 for no label. `class_names` has a name for each.
    - Yes-or-no labels are float32 [items, columns] of 0, 1 and NaN. `class_names` must name the columns.
    - Numbers are float32 or float64 [items] or [items, columns], with NaN for gaps. `class_names` is empty.
    - For links it is None, since the edges themselves are predicted.
    """

    graphs: Graphs
    y: np.ndarray | None
    class_names: tuple[str, ...] = ()
    node_names: np.ndarray | None = None  # the user's ids, as text
    given_folds: Folds = ()  # the splits that come with the data
    x_kinds: tuple[ColumnKind, ...] = ()  # one per column of `graphs.x`
    edge_attr_kinds: tuple[ColumnKind, ...] = ()  # one per column of `graphs.edge_attr`
    # This is set if the columns of `x` were encoded from separate numbers and categories, unlike words or pixels.
    # Row normalisation then leaves the choice of continuous columns as it is.
    tabular: bool = False
    feature_set: str = ""  # shown with results, such as "18 attributes + 3 node labels"
    cleaned: dict[str, int] = field(default_factory=dict)  # what reading changed, such as {"self-loops dropped": 3}
    graph_names: np.ndarray | None = None  # the user's ids; a subset of unnamed graphs has their original numbers
    flat: tuple[str, ...] = ()  # those of x and edge_attr that the user gave with one dimension
    plain_nodes: bool = False  # whether `x` tells some nodes nothing of their own, so that they need the fallback too
    target_names: tuple[str, ...] = ()  # the names of several columns of numbers, if they are known
    # A protocol may split by these, and no model sees them. Each is int64 [items], or [links] in the order of
    # `link_pairs`. "time" and "group" come from a user's columns, and `read_smiles` gives those of molecules.
    split_keys: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def continuous(self) -> np.ndarray:
        """bool [features]: the columns that `scaling: standard` standardises on each fold's training part."""
        return np.array([kind == "continuous" for kind in self.x_kinds or column_kinds(self.graphs.x)], bool)

    @property
    def target_kind(self) -> TargetKind:
        if self.y is None:
            return "links"
        if self.y.dtype.kind != "f":
            return "classes"
        return "labels" if self.y.ndim == 2 and self.class_names else "numbers"


@dataclass(frozen=True, eq=False)
class Prepared:
    """A benchmark whose features are made and whose folds are drawn."""

    benchmark: "Benchmark"
    dataset: Dataset
    folds: Folds
    data_digest: str  # This hashes the arrays, so it does not depend on the files' format or place.
    split_digests: tuple[str, ...]  # one per fold
    protocol: str  # for captions, such as "nested stratified 10-fold"
    # This chooses the statistical test. Folds with large, overlapping training parts need the corrected one, folds
    # with few training labels take the plain paired one, and a single fold can only compare seeds.
    pairing: Literal["corrected", "paired", "single"]


def _present(arrays: dict[str, np.ndarray | None]) -> dict[str, np.ndarray]:
    return {name: array for name, array in arrays.items() if array is not None}


def column_kinds(values: np.ndarray | None, otherwise: ColumnKind = "continuous") -> tuple[ColumnKind, ...]:
    """Call each column of [rows, columns] binary if it holds only 0 and 1. Only a reader can know about codes."""
    if values is None:
        return ()
    return tuple(otherwise if varied else "binary" for varied in ((values != 0) & (values != 1)).any(axis=0))


def is_labelled(y: np.ndarray) -> np.ndarray:
    """Return bool [items]. An item with several target columns is labelled if any of them has a value."""
    known = ~np.isnan(y) if y.dtype.kind == "f" else y >= 0
    return known if y.ndim == 1 else np.logical_or.reduce(known, axis=1)


def labelled(y: np.ndarray) -> np.ndarray:
    """Return the ids of the labelled items."""
    return np.flatnonzero(is_labelled(y))


def labels_vary(y: np.ndarray) -> bool:
    """Return whether some column of the targets holds two different values."""
    known = y[is_labelled(y)]
    return bool(len(known) and (np.fmin.reduce(known) < np.fmax.reduce(known)).any())

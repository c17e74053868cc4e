"""What a worker is handed. Test labels are no part of it: they stay with the coordinator, which scores predictions."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gnnbench.data.dataset import ColumnKind, Graphs
from gnnbench.metrics import TargetKind
from gnnbench.spec.benchmark import TaskName
from gnnbench.tasks.columns import Columns
from gnnbench.tasks.targets import Target
from gnnbench.tasks.words import Words

SPARSE_BELOW = 0.15  # This share takes in PubMed, whose features are 10% non-zero.


@dataclass(frozen=True, eq=False)
class Part:
    """The training, validation or test data of a fold."""

    items: np.ndarray  # ids of nodes or graphs, or [pairs, 2] nodes with the true links first
    labels: np.ndarray
    weights: np.ndarray | None = None  # of the training links, if they have any
    # These are the other arrays of the training links, with a row for each link and then one for each link's reverse.
    edge_arrays: dict[str, np.ndarray] = field(default_factory=dict)
    messages: "Part | None" = None  # An ablation puts as many other links, or none, in the training links' place.

    @property
    def message_links(self) -> "Part":
        """The links that a model may see as its graph. The training links themselves stay the targets."""
        return self.messages or self


@dataclass(frozen=True, eq=False)
class Split:
    """A fold as a run sees it. A final run gets the test items without their labels, and a search run gets none."""

    fold: int
    train: Part
    val: Part
    test_items: np.ndarray | None


@dataclass(frozen=True)
class Shape:
    """All that must be known of the data in order to build a model."""

    task: TaskName
    features: int
    outputs: int
    target: TargetKind = "classes"
    edge_features: int = 0
    weighted: bool = False
    positioned: bool = False
    graphs: int = 1
    # `features` and `edge_features` count a column for each level of a code. If there are codes, these count the
    # columns as the data has them, and otherwise they are 0.
    code_columns: int = 0
    edge_code_columns: int = 0
    flat: tuple[str, ...] = ()  # those of x and edge_attr that the user gave with one dimension
    nodes: int = 0  # in the largest graph
    arrays: tuple[str, ...] = ()  # the further arrays of nodes and edges, which a model may take by name
    edge_arrays: tuple[str, ...] = ()  # those of them that have a row for each edge
    weights_in_features: bool = False  # whether an edge feature repeats the weights
    extras: tuple[str, ...] = ()  # what else a transform has made
    dense: bool = False  # whether a batch's graphs are stacked as adjacency matrices of `nodes` rows
    relations: int = 0  # the types of edges, or if only the nodes have types, the ordered pairs of those


@dataclass(frozen=True, eq=False)
class Transformed:
    """What a model's transform has made of the data, beyond the arrays of its nodes and edges."""

    nodes: int  # A single graph had so many before, and a transform may only add others after them.
    has_loops: bool
    made: tuple[str, ...]  # the attributes that it has added, and `edge_attr` if it has changed that
    extras: tuple[str, ...]  # the names of the attributes that have no row for each node or edge
    saved_extras: np.ndarray  # a list with each graph's such attributes, as the bytes of `torch.save`
    dense_nodes: int = 0  # If the graphs are to be stacked as dense matrices, these have so many rows.


@dataclass(frozen=True, eq=False)
class Problem:
    """The part of a benchmark that all its runs share."""

    key: str
    task: TaskName
    metric: str
    graphs: Graphs
    target: Target
    x_kinds: tuple[ColumnKind, ...] = ()
    edge_attr_kinds: tuple[ColumnKind, ...] = ()
    scaled: bool = False  # whether continuous columns are standardised on each fold's training part
    flat: tuple[str, ...] = ()
    weights_in_features: bool = False
    transformed: Transformed | None = None

    @property
    def has_loops(self) -> bool:
        return bool(self.transformed and self.transformed.has_loops)

    def unit_of(self, weights: np.ndarray) -> np.float64:
        """Return the factor that gives the weights a mean of one. Those that a transform gave stay as they are."""
        return np.float64(1) if self.transformed or not weights.any() else 1 / weights.mean(dtype=np.float64)

    @property
    def offsets(self) -> int:
        """How many edge features are made from the nodes' positions. A transform's own edge features replace them."""
        made = self.transformed and "edge_attr" in self.transformed.made
        return 0 if self.graphs.pos is None or made else self.graphs.pos.shape[1]

    @property
    def continuous(self) -> np.ndarray:
        """Which columns of `x` are continuous, as bool [columns]."""
        return Columns.of(self.graphs.x, self.x_kinds, scaled=True).standardised

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.graphs.x, self.x_kinds, self.scaled)

    @cached_property
    def edge_columns(self) -> Columns:
        return Columns.of(self.graphs.edge_attr, self.edge_attr_kinds, self.scaled)

    @cached_property
    def words(self) -> Words | None:
        return None if self.task == "graph" else Words.of(self.graphs.x, self.columns)

    @cached_property
    def shape(self) -> Shape:
        graphs, transformed = self.graphs, self.transformed
        dense_nodes, named = transformed.dense_nodes if transformed else 0, graphs.per_node | graphs.per_edge
        return Shape(
            self.task,
            len(self.columns.source),
            self.target.outputs,
            self.target.kind,
            edge_features=len(self.edge_columns.source) + self.offsets,
            weighted=graphs.edge_weight is not None,
            positioned=graphs.pos is not None,
            graphs=len(graphs),
            code_columns=len(self.columns.levels) * self.columns.has_codes,
            edge_code_columns=len(self.edge_columns.levels) * self.edge_columns.has_codes,
            flat=self.flat,
            nodes=dense_nodes or int(graphs.node_counts.max()),
            arrays=tuple(name for name in named if name not in ("x", "pos", "edge_attr", "edge_weight")),
            edge_arrays=tuple(name for name in graphs.per_edge if name not in ("edge_attr", "edge_weight")),
            weights_in_features=self.weights_in_features,
            extras=transformed.extras if transformed else (),
            dense=dense_nodes > 0,
            relations=_type_count(graphs.edge_type) or _type_count(graphs.node_type) ** 2,
        )

    @cached_property
    def nonzeros(self) -> int | None:
        """The number of non-zero features, if they are few enough to travel as a sparse matrix."""
        if self.task == "graph" or self.shape.features < 32:
            return None
        count = int(np.count_nonzero(self.columns.entries(self.graphs.x)))
        return count if count < SPARSE_BELOW * len(self.graphs.x) * self.shape.features else None


def _type_count(types: np.ndarray | None) -> int:
    return 0 if types is None else int(types.max(initial=0)) + 1

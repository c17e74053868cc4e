"""What a worker is handed. Test labels are no part of it: they stay with the coordinator, which scores predictions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gnnbench.data.dataset import ColumnKind, Graphs
from gnnbench.metrics import TargetKind
from gnnbench.spec.benchmark import TaskName
from gnnbench.tasks.columns import Columns
from gnnbench.tasks.targets import Target

SPARSE_BELOW = 0.15  # This share takes in PubMed, whose features are 10% non-zero.


@dataclass(frozen=True, eq=False)
class Part:
    """The training, validation or test data of a fold."""

    items: np.ndarray  # ids of nodes or graphs, or [pairs, 2] nodes with the true links first
    labels: np.ndarray
    weights: np.ndarray | None = None  # of the training links, if they have any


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
    def shape(self) -> Shape:
        graphs, offsets = self.graphs, 0 if self.graphs.pos is None else self.graphs.pos.shape[1]
        return Shape(
            self.task,
            len(self.columns.source),
            self.target.outputs,
            self.target.kind,
            edge_features=len(self.edge_columns.source) + offsets,
            weighted=graphs.edge_weight is not None,
            positioned=graphs.pos is not None,
            graphs=len(graphs),
            code_columns=len(self.columns.levels) * self.columns.has_codes,
            edge_code_columns=len(self.edge_columns.levels) * self.edge_columns.has_codes,
            flat=self.flat,
        )

    @cached_property
    def nonzeros(self) -> int | None:
        """The number of non-zero features, if they are few enough to travel as a sparse matrix."""
        if self.task == "graph" or self.shape.features < 32:
            return None
        count = int(np.count_nonzero(self.columns.entries(self.graphs.x)))
        return count if count < SPARSE_BELOW * len(self.graphs.x) * self.shape.features else None

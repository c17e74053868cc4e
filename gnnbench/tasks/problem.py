"""What a worker is handed. Test labels are no part of it: they stay with the coordinator, which scores predictions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gnnbench.data.dataset import Graphs
from gnnbench.metrics import TargetKind
from gnnbench.spec.benchmark import TaskName
from gnnbench.tasks.targets import Target

SPARSE_BELOW = 0.15  # This share takes in PubMed, whose features are 10% non-zero.


@dataclass(frozen=True, eq=False)
class Part:
    """The training, validation or test data of a fold."""

    items: np.ndarray  # ids of nodes or graphs, or [pairs, 2] nodes with the true links first
    labels: np.ndarray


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


@dataclass(frozen=True, eq=False)
class Problem:
    """The part of a benchmark that all its runs share."""

    key: str
    task: TaskName
    metric: str
    graphs: Graphs
    target: Target
    continuous: np.ndarray | None = None  # bool [features]
    scaled: bool = False  # whether the continuous columns are standardised on each fold's training part

    @property
    def shape(self) -> Shape:
        graphs = self.graphs
        return Shape(
            self.task,
            graphs.x.shape[1],
            self.target.outputs,
            self.target.kind,
            edge_features=sum(array.shape[1] for array in (graphs.edge_attr, graphs.pos) if array is not None),
            weighted=graphs.edge_weight is not None,
            positioned=graphs.pos is not None,
            graphs=len(graphs),
        )

    @cached_property
    def nonzeros(self) -> int | None:
        """The number of non-zero features, if they are few enough to travel as a sparse matrix."""
        x = self.graphs.x
        if self.task == "graph" or x.shape[1] < 32:
            return None
        count = int(np.count_nonzero(x))
        return count if count < SPARSE_BELOW * x.size else None

    def fit_scaler(self, rows: np.ndarray | slice) -> np.ndarray | None:
        """Return the shift and the factor [2, features] that standardise these rows. Sparse features get no shift."""
        if self.continuous is None or not self.scaled:
            return None
        x = self.graphs.x[rows]
        x = x if len(x) else np.zeros((1, x.shape[1]))
        mean, std = x.mean(0, dtype=np.float64), x.std(0, dtype=np.float64)
        varies = self.continuous & (std > 1e-7 * np.abs(mean))
        return np.stack([mean * (self.continuous & (self.nonzeros is None)), 1 / np.where(varies, std, 1)])

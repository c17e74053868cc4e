"""The inputs of an inspection. They are NumPy arrays, so that drawing them needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gnnbench.data.dataset import Graphs
from gnnbench.metrics import TargetKind
from gnnbench.spec.benchmark import TaskName


@dataclass(frozen=True, eq=False)
class Predictions:
    """The test predictions of one final run, with the true values of its fold."""

    fold: int
    seed: int
    items: np.ndarray  # [test items] ids of nodes or graphs, or [test items, 2] node pairs
    labels: np.ndarray  # the test items' rows of `Dataset.y`, or 1 for a link and 0 for none
    scores: np.ndarray  # [test items, classes or columns], or [test items] values or link scores


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The embeddings from retraining one final run. Each row is a node, or a graph on a graph task."""

    best_epoch: int
    best: np.ndarray  # [all items, width]
    snapshots: Mapping[int, np.ndarray] = field(default_factory=dict)  # [snapshot items, width] by epoch
    snapshot_items: np.ndarray | None = None  # [snapshot items] ids, if the snapshots hold only a sample


@dataclass(frozen=True, eq=False)
class LinkQuery:
    """A node whose most likely new links are asked for."""

    node: int
    scores: np.ndarray  # [nodes] scores of a link from `node` to each node
    neighbours: np.ndarray  # the nodes that it is already known to link to
    top: int = 10
    unlinkable: Sequence[int] = ()  # the nodes of kinds that no link joins to this node's kind

    def best(self) -> np.ndarray:
        """Return the `top` best-scored nodes that the node is not known to link to, best first."""
        candidates = np.setdiff1d(np.arange(len(self.scores)), [self.node, *self.neighbours, *self.unlinkable])
        return candidates[np.argsort(-self.scores[candidates], kind="stable")[: self.top]]


@dataclass(frozen=True, eq=False)
class Inspection:
    task: TaskName
    title: str  # such as "gcn on cora"
    graphs: Graphs
    predictions: Sequence[Predictions]  # one for each final run that finished, and at least one
    labels: np.ndarray | None = None  # [all items], as in `Dataset.y`
    class_names: Sequence[str] = ()  # empty for regression
    node_names: np.ndarray | None = None
    embeddings: Embeddings | None = None
    weights: Mapping[str, np.ndarray] | None = None
    query: LinkQuery | None = None
    graph_names: np.ndarray | None = None
    target_names: Sequence[str] = ()

    @property
    def has_columns(self) -> bool:
        return self.labels is not None and self.labels.ndim == 2

    @property
    def column_names(self) -> Sequence[str]:
        """Name each of several labels or numbers, by its position if it has no name."""
        assert self.labels is not None
        return self.class_names or self.target_names or [str(column + 1) for column in range(self.labels.shape[1])]

    @property
    def target(self) -> TargetKind:
        if self.task == "link":
            return "links"
        return "numbers" if not self.class_names else "labels" if self.has_columns else "classes"

    def names(self, items: np.ndarray) -> np.ndarray:
        """Return the user's ids for these nodes or graphs, or their numbers if the data has no ids."""
        names = self.graph_names if self.task == "graph" else self.node_names
        return items if names is None else names[items]

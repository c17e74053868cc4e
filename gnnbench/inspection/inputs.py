"""What an inspection is made from: plain NumPy, so that drawing it needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gnnbench.data.dataset import Graphs
from gnnbench.spec.benchmark import Task


@dataclass(frozen=True, eq=False)
class Predictions:
    """What one final run kept, beside its fold's targets."""

    fold: int
    seed: int
    items: np.ndarray  # [test items] ids of nodes or graphs, or [test items, 2] node pairs
    labels: np.ndarray  # [test items] classes, regression targets, or 1 for a link and 0 for none
    scores: np.ndarray  # [test items, classes], or [test items] values or link scores


@dataclass(frozen=True, eq=False)
class Embeddings:
    """From retraining one final run. Rows are nodes, or graphs on a graph task."""

    best_epoch: int
    best: np.ndarray  # [all items, width]
    snapshots: Mapping[int, np.ndarray] = field(default_factory=dict)  # epoch -> [snapshot items, width]
    snapshot_items: np.ndarray | None = None  # their ids, if the snapshots hold only a sample


@dataclass(frozen=True, eq=False)
class LinkQuery:
    """A node whose most likely new links are asked for."""

    node: int
    scores: np.ndarray  # [nodes]
    neighbours: np.ndarray  # the ids that it is known to link to
    top: int = 10


@dataclass(frozen=True, eq=False)
class Inspection:
    task: Task
    title: str  # such as "gcn on cora"
    graphs: Graphs
    predictions: Sequence[Predictions]  # of every final run that finished; at least one
    labels: np.ndarray | None = None  # of all items, as in `Dataset.y`
    class_names: Sequence[str] = ()  # empty for regression
    node_names: np.ndarray | None = None
    embeddings: Embeddings | None = None
    weights: Mapping[str, np.ndarray] | None = None
    query: LinkQuery | None = None
    graph_names: np.ndarray | None = None

    def names(self, items: np.ndarray) -> np.ndarray:
        """The user's ids for nodes or graphs that have them, else the numbers."""
        names = self.graph_names if self.task == "graph" else self.node_names
        return items if names is None else names[items]

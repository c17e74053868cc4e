"""What a worker is handed. Test labels are no part of it: they stay with the coordinator, which scores predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gnnbench.data.dataset import Fold, Graphs, LinkFold, Links, Prepared
from gnnbench.digest import digest
from gnnbench.spec.benchmark import Task

SPARSE_BELOW = 0.15  # PubMed's features are 10% non-zero


@dataclass(frozen=True, eq=False)
class Part:
    items: np.ndarray  # ids of nodes or graphs, or [pairs, 2] nodes with the true links first
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Split:
    fold: int
    train: Part
    val: Part
    test_items: np.ndarray | None  # None for a search run


@dataclass(frozen=True)
class Shape:
    """All that building a model needs to know of the data."""

    task: Task
    features: int
    classes: int  # 0 for regression and links
    edge_features: int = 0
    weighted: bool = False
    positioned: bool = False
    graphs: int = 1

    @property
    def outputs(self) -> int:
        return self.classes or 1


@dataclass(frozen=True, eq=False)
class Problem:
    """The part of a benchmark that all its runs share."""

    key: str
    task: Task
    metric: str
    graphs: Graphs
    classes: int
    continuous: np.ndarray | None  # bool [features]
    scaled: bool  # the continuous columns are standardised on each fold's training part
    own_negatives: bool  # each held-out link is ranked against candidates of its own

    @classmethod
    def of(cls, prepared: Prepared) -> Self:
        benchmark, dataset, first = prepared.benchmark, prepared.dataset, prepared.folds[0]
        graphs, continuous = dataset.graphs, dataset.continuous
        columns = [] if continuous is None else continuous.nonzero()[0].tolist()
        scaled = benchmark.features.scaling == "standard" and bool(columns)
        if benchmark.task == "link":  # its edges include the held-out ones
            no_edges = {"edges": graphs.edges[:, :0], "edge_ptr": np.zeros(2, np.int64)}
            graphs = replace(graphs, **no_edges, edge_attr=None, edge_weight=None, pos=None)
        classes = 0 if benchmark.regression else len(dataset.class_names)
        key = digest(prepared.data_digest, prepared.split_digests, benchmark.task, benchmark.metric, columns, scaled)
        own_negatives = isinstance(first, LinkFold) and first.val.negative.ndim == 3
        return cls(key, benchmark.task, benchmark.metric, graphs, classes, continuous, scaled, own_negatives)

    @property
    def shape(self) -> Shape:
        graphs = self.graphs
        return Shape(
            self.task,
            features=graphs.x.shape[1],
            classes=self.classes,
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

    def scaler(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """(shift, factor) that standardise the continuous columns of these rows. Sparse features are never centred."""
        assert self.continuous is not None
        x = self.graphs.x[rows]
        x = x if len(x) else np.zeros((1, x.shape[1]))
        mean, std = x.mean(0, dtype=np.float64), x.std(0, dtype=np.float64)
        varies = self.continuous & (std > 1e-7 * np.abs(mean))
        return mean * (self.continuous & (self.nonzeros is None)), 1 / np.where(varies, std, 1)


def parts(prepared: Prepared, fold: int) -> tuple[Part, Part, Part]:
    """A fold's training, validation and test data."""
    chosen, y = prepared.folds[fold], prepared.dataset.y
    if isinstance(chosen, Fold):
        assert y is not None
        return Part(chosen.train, y[chosen.train]), Part(chosen.val, y[chosen.val]), Part(chosen.test, y[chosen.test])
    return Part(chosen.train, np.ones(len(chosen.train), np.int8)), _pairs(chosen.val), _pairs(chosen.test)


def _pairs(links: Links) -> Part:
    pairs = np.concatenate([links.positive, links.negative.reshape(-1, 2)]).astype(np.int32)
    return Part(pairs, (np.arange(len(pairs)) < len(links.positive)).astype(np.int8))

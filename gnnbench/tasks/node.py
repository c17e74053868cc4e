"""Node tasks: all runs share one graph, and each has its own training nodes."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from gnnbench.ops.features import SparseInput
from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.spec.base import Params
from gnnbench.tasks.base import Loader, LoaderConfig, Preprocessing, Task, Workload
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.problem import Part, Split
from gnnbench.tasks.targets import Truth, padded


class SingleGraphTask(Task):
    """What node and link tasks share: every step reads the features of all nodes."""

    def index(self, ids: np.ndarray, size: int, ascending: bool = False) -> Index:
        """Move ids [blocks, entries] to the device."""
        longest = max(np.bincount(block, minlength=1).max() for block in ids)
        return Index(self.tensor(ids), size, ascending, int(longest))

    def pattern(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> Pattern:
        """Make a pattern from coordinates [blocks, entries] that are sorted by row."""
        return Pattern(self.index(rows, shape[0], ascending=True), self.index(columns, shape[1]))

    def features(self, preprocessing: Sequence[Preprocessing], sparse: bool) -> Tensor | SparseInput:
        """Return the features as each of these folds scales them, or once for all if they are not scaled."""
        scalers = self.feature_scalers(preprocessing)
        if sparse and self.problem.nonzeros is not None:
            pattern, nonzeros = self._sparse
            return SparseInput(pattern, nonzeros if scalers is None else nonzeros * scalers[:, 1, pattern.columns.flat])
        return self._dense if scalers is None else (self._dense - scalers[:, :1]).mul_(scalers[:, 1:])

    def stored(self, name: str) -> Tensor | None:
        array = (self.problem.graphs.per_node | self.problem.graphs.per_edge).get(name)
        return None if array is None else self.tensor(array)[None]

    @cached_property
    def _dense(self) -> Tensor:
        return self.tensor(self.problem.graphs.x)[None]

    @cached_property
    def _sparse(self) -> SparseInput:
        x = self.problem.graphs.x
        rows, columns = np.divmod(np.flatnonzero(x != 0)[None], x.shape[1])
        return SparseInput(self.pattern(rows, columns, x.shape), self.tensor(x[rows, columns]))


class NodeTask(SingleGraphTask):
    def workload(self, split: Split, params: Params) -> Workload:
        nodes, edges = len(self.problem.graphs.x), self.problem.graphs.edges.shape[1]
        return Workload(nodes, edges, nodes, edges)

    def pack_key(self, split: Split, params: Params, user_code: bool) -> Hashable:
        return split.fold if user_code and self.problem.scaled else None

    def fit(self, train: Part) -> Preprocessing:
        return Preprocessing(self.problem.fit_scaler(train.items), self.problem.target.fit_scaler(train.labels))

    def loader(self, config: LoaderConfig) -> Loader:
        return NodeLoader(self, config)

    @cached_property
    def graph(self) -> Graph:
        (sources, targets), nodes = self.problem.graphs.edges[:, None], len(self.problem.graphs.x)
        return Graph(self.pattern(targets, sources, (nodes, nodes)), self.dtype)


class NodeLoader(Loader):
    def __init__(self, task: NodeTask, config: LoaderConfig) -> None:
        super().__init__(task, config)
        features = task.features(self.distinct(config.preprocessing), config.sparse)
        self.task, self.whole = task, Batch(features, task.graph, stored=task.stored)
        if train := self.distinct(config.train):
            self.training = next(self.held_out([p.items for p in train])), self.truth([p.labels for p in train])

    def step(self, size: Hashable) -> tuple[Batch, Truth]:
        return self.training

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        yield replace(self.whole, picked=self.task.index(padded(items), len(self.task.problem.graphs.x)))

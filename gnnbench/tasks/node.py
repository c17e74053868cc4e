"""Node tasks: one graph for all runs, and each run's own training nodes."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.tasks.base import DeviceData, Loader, LoaderConfig
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.targets import Targets, padded


class OneGraph(DeviceData):
    def pattern(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> Pattern:
        """From coordinates sorted by row."""
        rows_index = Index(self.tensor(rows)[None], shape[0], ascending=True)
        return Pattern(rows_index, Index(self.tensor(columns)[None], shape[1]))

    def features(self, fit_on: np.ndarray | slice, sparse: bool) -> Tensor | tuple[Pattern, Tensor]:
        scaler = [self.tensor(array) for array in self.problem.scaler(fit_on)] if self.problem.scaled else None
        if sparse and self.problem.nonzeros is not None:
            pattern, nonzeros = self._sparse
            return pattern, nonzeros if scaler is None else nonzeros * scaler[1][pattern.columns.flat]
        return self._dense if scaler is None else (self._dense - scaler[0]) * scaler[1]

    @cached_property
    def _dense(self) -> Tensor:
        return self.tensor(self.problem.graphs.x)[None]

    @cached_property
    def _sparse(self) -> tuple[Pattern, Tensor]:
        x = self.problem.graphs.x
        rows, columns = np.divmod(np.flatnonzero(x != 0), x.shape[1])
        return self.pattern(rows, columns, x.shape), self.tensor(x[rows, columns])


class NodeData(OneGraph):
    @cached_property
    def graph(self) -> Graph:
        (sources, targets), nodes = self.problem.graphs.edges, len(self.problem.graphs.x)
        return Graph(self.pattern(targets, sources, (nodes, nodes)), self.dtype)

    def stored(self, name: str) -> Tensor | None:
        array = getattr(self.problem.graphs, name)
        return None if array is None else self.tensor(array)[None]

    def loader(self, config: LoaderConfig) -> Loader:
        return NodeLoader(self, config)


class NodeLoader(Loader):
    """Where features are scaled per fold, a pack holds one fold."""

    def __init__(self, data: NodeData, config: LoaderConfig) -> None:
        super().__init__(data, config)
        train = [split.train for split in config.distinct]
        self.data = data
        self.whole = Batch(data.features(train[0].items, config.sparse), data.graph, stored=data.stored)
        self.train = next(self.held_out([part.items for part in train]))
        self.targets = self.labeller.of([part.labels for part in train])

    def step(self, size: Hashable) -> tuple[Batch, Targets]:
        return self.train, self.targets

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        yield replace(self.whole, picked=Index(self.data.tensor(padded(items)), len(self.data.problem.graphs.x)))

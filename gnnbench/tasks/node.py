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
from gnnbench.tasks.base import Loader, LoaderConfig, Preprocessing, Task, Workload, scaled, unit_of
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

    def batch(self, graph: Graph, scalers: dict[str, Tensor], sparse: bool) -> Batch:
        """Return the whole graph. Its features have a row for each run that has a scaler, or one row for all."""

        def stored(name: str) -> Tensor | None:
            return scaled(self._array(name), scalers.get(name)) if name in self._arrays else None

        if not (sparse and self.problem.nonzeros is not None):
            return Batch(
                self.problem.columns.one_hot(scaled(self._array("x"), scalers.get("x"))), graph, stored, self.problem
            )
        pattern, nonzeros, source = self._sparse
        if "x" in scalers:
            nonzeros = (nonzeros - scalers["x"][:, 0, source]) * scalers["x"][:, 1, source]
        return Batch(SparseInput(pattern, nonzeros), graph, stored, self.problem)

    def _array(self, name: str) -> Tensor:
        if isinstance(array := self._arrays[name], np.ndarray):
            array = self._arrays[name] = self.tensor(array)[None]
        return array

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray | Tensor]:
        """Each array moves to the device when a model first asks for it."""
        return {**self.problem.graphs.per_node, **self.problem.graphs.per_edge}

    @cached_property
    def _sparse(self) -> tuple[Pattern, Tensor, Tensor]:
        """The features' pattern, its values [1, entries], and the column of the data from which each comes."""
        x, columns = self.problem.graphs.x, self.problem.columns
        rows, source = np.divmod(np.flatnonzero(columns.entries(x))[None], x.shape[1])
        values, is_code = x[rows, source], columns.levels[source] > 0
        places = columns.first[source] + (values * is_code).astype(int)
        pattern = self.pattern(rows, places, (len(x), self.shape.features))
        return pattern, self.tensor(np.where(is_code, 1, values)), self.tensor(source[0])


class NodeTask(SingleGraphTask):
    def workload(self, split: Split, params: Params) -> Workload:
        nodes, edges = len(self.problem.graphs.x), self.problem.graphs.edges.shape[1]
        return Workload(nodes, edges, nodes, edges)

    def pack_key(self, split: Split, params: Params, user_code: bool) -> Hashable:
        return split.fold if user_code and self.problem.columns.standardised.any() else None

    def fit(self, train: Part) -> Preprocessing:
        # Edges have no labels, and all of them are known in training.
        return self._fit(train, train.items, slice(None))

    def loader(self, config: LoaderConfig) -> Loader:
        return NodeLoader(self, config)

    @cached_property
    def graph(self) -> Graph:
        (sources, targets), nodes = self.problem.graphs.edges[:, None], len(self.problem.graphs.x)
        weights = None
        if (given := self.problem.graphs.edge_weight) is not None:
            weights = self.tensor(given * unit_of(given))[None, :, None]
        return Graph(self.pattern(targets, sources, (nodes, nodes)), self.dtype, weights=weights)


class NodeLoader(Loader):
    def __init__(self, task: NodeTask, config: LoaderConfig) -> None:
        super().__init__(task, config)
        # Only the nodes' scalers differ between folds.
        scalers = {name: scaler if name == "x" else scaler[:1] for name, scaler in self.scalers.items()}
        self.task, self.whole = task, task.batch(task.graph, scalers, config.sparse)
        if train := self.distinct(config.train):
            self.training = next(self.held_out([p.items for p in train])), self.truth([p.labels for p in train])

    def step(self, size: Hashable) -> tuple[Batch, Truth]:
        return self.training

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        yield replace(self.whole, picked=self.task.index(padded(items), len(self.task.problem.graphs.x)))

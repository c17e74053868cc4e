"""Node tasks: all runs share one graph, and each has its own training nodes."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from gnnbench.data.edges import in_degrees
from gnnbench.ops.features import SparseInput
from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.spec.base import Params
from gnnbench.tasks.base import Loader, LoaderConfig, Preprocessing, Task, Workload, scaled
from gnnbench.tasks.batch import Batch, NotPackableError
from gnnbench.tasks.labels import hidden_label, label_type, with_gaps
from gnnbench.tasks.problem import Part, Split
from gnnbench.tasks.targets import Truth, padded


class _Features:
    """Standardises the continuous columns of a single graph, and scales its words."""

    def __init__(self, task: Task, scaler: Tensor | None, word_scalings: Sequence[str]) -> None:
        self.scaler, self.factors = scaler, None
        if {*word_scalings} - {"given"} and (words := task.problem.words):
            self.is_word, self.factors = task.tensor(words.columns), task.tensor(words.of_runs(word_scalings))

    def dense(self, x: Tensor) -> Tensor:
        x = scaled(x, self.scaler)
        return x if self.factors is None else x * self.factors[..., None].where(self.is_word, 1)

    def sparse(self, pattern: Pattern, nonzeros: Tensor, columns: Tensor) -> SparseInput:
        if self.scaler is not None:
            nonzeros = (nonzeros - self.scaler[:, 0, columns]) * self.scaler[:, 1, columns]
        if self.factors is not None:
            nonzeros = nonzeros * self.factors[:, pattern.rows.flat].where(self.is_word[columns], 1)
        return SparseInput(pattern, nonzeros)


class SingleGraphTask(Task):
    """What node and link tasks share: every step reads the features of all nodes."""

    def index(self, ids: np.ndarray, size: int, ascending: bool = False) -> Index:
        """Move ids [blocks, entries] to the device."""
        longest = max(np.bincount(block, minlength=1).max() for block in ids)
        return Index(self.tensor(ids), size, ascending, int(longest))

    def pattern(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> Pattern:
        """Make a pattern from coordinates [blocks, entries] that are sorted by row."""
        return Pattern(self.index(rows, shape[0], ascending=True), self.index(columns, shape[1]))

    def batch(self, graph: Graph, scalers: dict[str, Tensor], config: LoaderConfig) -> Batch:
        """Return the whole graph. Its features have a row for each run if their scalings differ, or one for all."""
        features = _Features(self, scalers.get("x"), config.word_scalings)

        def stored(name: str) -> Tensor | None:
            if name == "x":
                return features.dense(self._array("x"))
            return scaled(self._array(name), scalers.get(name)) if name in self._arrays else None

        is_sparse, one_hot = config.sparse and self.problem.nonzeros is not None, self.problem.columns.one_hot
        x = features.sparse(*self._sparse) if is_sparse else one_hot(features.dense(self._array("x")))
        return Batch(x, graph, stored, self.problem, collate=lambda: self.extras[0])

    def degrees(self, train: Part) -> np.ndarray:
        return in_degrees(self.problem.graphs)

    @cached_property
    def graph(self) -> Graph:
        """The graph of the problem's own edges."""
        (sources, targets), nodes = self.problem.graphs.edges[:, None], len(self.problem.graphs.x)
        pattern, weights = self.pattern(targets, sources, (nodes, nodes)), None
        if (given := self.problem.graphs.edge_weight) is not None:
            weights = self.tensor(given * self.problem.unit_of(given))[None, :, None]
        return Graph(pattern, self.dtype, weights=weights, has_loops=self.problem.has_loops)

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

    def pack_key(self, split: Split, params: Params) -> Hashable:
        return None

    def fit(self, train: Part) -> Preprocessing:
        # Edges have no labels, and all of them are known in training.
        fitted = self._fit(train, train.items, slice(None))
        if (constant := self._constant_in(train)).any():
            # Such a column, as one of another kind of node, still reaches the training nodes in their messages.
            on_all = self.problem.columns.fit_scaler(self.problem.graphs.x, slice(None))
            fitted.scalers["x"][:, constant] = np.asarray(on_all)[:, constant]
        return replace(fitted, train=train)

    def steps_of_preprocessing(self, trains: Sequence[Part]) -> list[str]:
        steps = super().steps_of_preprocessing(trains)
        if any(self._constant_in(train).any() for train in trains):
            steps.append("columns that are constant in training scaled on all nodes")
        return steps

    def _constant_in(self, train: Part) -> np.ndarray:
        """Find the standardised columns that vary, but not among the training nodes."""
        x = self.problem.graphs.x
        if (scaler := self.problem.columns.fit_scaler(x, train.items)) is None:
            return np.zeros(x.shape[1], bool)
        return (scaler[1] == 0) & (np.ptp(x, axis=0) > 0)

    def loader(self, config: LoaderConfig) -> Loader:
        return NodeLoader(self, config)


class NodeLoader(Loader):
    """A model that takes labels gets a random half of the training ones in a step, and all of them in evaluation."""

    def __init__(self, task: NodeTask, config: LoaderConfig) -> None:
        super().__init__(task, config)
        # Only the nodes' scalers differ between folds.
        scalers = {name: scaler if name == "x" else scaler[:1] for name, scaler in self.scalers.items()}
        self.task, self.whole = task, task.batch(task.graph, scalers, config)
        self.nodes = len(task.problem.graphs.x)
        if config.needs.labels or config.needs.labels_to_predict:
            known = [fitted.train for fitted in self.distinct(config.preprocessing) if fitted.train]
            self.known_nodes = task.tensor(padded([part.items for part in known], self.nodes))
            self.whole = replace(self.whole, y=self._spread(self.known_nodes, self.truth([p.labels for p in known])))
        if train := self.distinct(config.train):
            if config.needs.scored_labels and len({len(part.items) for part in train}) > 1:
                raise NotPackableError("its loss would get padding, since the folds differ in size")
            self.training = next(self.held_out([p.items for p in train])), self.truth([p.labels for p in train])

    def training_batch(self, size: Hashable) -> tuple[Batch, Truth]:
        if not self.config.needs.labels:
            return self.training
        (batch, truth), count = self.training, self.known_nodes.shape[1]
        given, scored = self.draw(count).argsort(stable=True).split([count // 2, count - count // 2], 1)
        y = self._spread(self.known_nodes.take_along_dim(given, 1), truth.at(given))
        picked = Index(self.known_nodes.take_along_dim(scored, 1) % self.nodes, self.nodes)
        return replace(batch, y=y, picked=picked), truth.at(scored)

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        yield replace(self.whole, picked=self.task.index(padded(items), self.nodes))

    def _spread(self, nodes: Tensor, truth: Truth) -> Tensor:
        """Put the labels into the rows of these `nodes` [runs, items], of which one past the last stands for none."""
        labels = with_gaps(truth).to(label_type(truth.target, self.task.dtype))
        y = labels.new_full((len(labels), self.nodes + 1, *labels.shape[2:]), hidden_label(truth.target))
        return y.scatter_(1, nodes.view(*nodes.shape, *[1] * (y.ndim - 2)).expand_as(labels), labels)[:, :-1]

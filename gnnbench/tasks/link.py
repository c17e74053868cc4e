"""Link tasks: each run passes messages over the training links of its own fold, and over no others."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnbench.data.dataset import Graphs, LinkFold, Prepared
from gnnbench.data.edges import link_pairs, pair_keys
from gnnbench.ops.graph import Edges, Graph
from gnnbench.ops.pattern import Index, stable_order
from gnnbench.spec.base import Params
from gnnbench.tasks.base import Loader, LoaderConfig, Preprocessing, Workload, scaled
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.node import SingleGraphTask
from gnnbench.tasks.problem import Part, Problem, Split
from gnnbench.tasks.targets import Links, Truth

HIDDEN_SHARE = 0.25  # With `hide_targets`, each step hides and predicts this share of the training links.


class LinkTask(SingleGraphTask):
    @classmethod
    def problem_of(cls, prepared: Prepared) -> Problem:
        # The data set's edges include the held-out links, so a worker must not get them.
        problem, graphs = super().problem_of(prepared), prepared.dataset.graphs
        # Each fold brings the values of its own links. Here stays only what tells an array's width, codes and types.
        arrays = {name: values[:0] for name, values in graphs.per_edge.items()}
        if "edge_attr" in arrays:
            arrays["edge_attr"] = (problem.edge_columns.levels[None] - 1).clip(min=0).astype(np.float32)
        if graphs.edge_type is not None:
            arrays["edge_type"] = graphs.edge_type.max(initial=0, keepdims=True)
        return replace(problem, graphs=with_edge_arrays(replace(graphs.without_edges(), pos=None), arrays))

    @classmethod
    def target_of(cls, prepared: Prepared) -> Links:
        first = prepared.folds[0]
        assert isinstance(first, LinkFold)
        return Links(own_negatives=first.val.negative.ndim == 3)

    @classmethod
    def parts_of(cls, prepared: Prepared) -> Iterator[list[Part]]:
        weights_of, arrays_of = _weight_lookup(prepared.dataset.graphs), _array_lookup(prepared.dataset.graphs)
        for fold in prepared.folds:
            assert isinstance(fold, LinkFold)
            parts = [Part(fold.train, np.ones(len(fold.train), np.int8), weights_of(fold.train), arrays_of(fold.train))]
            for links in (fold.val, fold.test):
                pairs = np.concatenate([links.positive, links.negative.reshape(-1, 2)]).astype(np.int32)
                parts.append(Part(pairs, (np.arange(len(pairs)) < len(links.positive)).astype(np.int8)))
            yield parts

    def size(self, part: Part) -> int:
        return int(part.labels.sum())

    def workload(self, split: Split, params: Params) -> Workload:
        nodes, edges = len(self.problem.graphs.x), 2 * len(split.train.message_links.items)
        return Workload(nodes, edges, nodes, edges, pairs=2 * len(split.train.items) + len(split.val.items) / 3)

    def pack_key(self, split: Split, params: Params) -> Hashable:
        tested = None if split.test_items is None else len(split.test_items)
        return len(split.train.items), self.size(split.val), len(split.val.items), tested

    def degrees(self, train: Part) -> np.ndarray:
        nodes, links = len(self.problem.graphs.x), train.message_links.items
        return super().degrees(train) if self.problem.transformed else np.bincount(links.ravel(), minlength=nodes)

    def fit(self, train: Part) -> Preprocessing:
        # Every node is known in training, so the features are scaled alike on all folds.
        values = Part(train.items, train.labels) if self.problem.transformed else train
        return replace(self._fit(values, slice(None), slice(None)), train=train)

    def steps_of_preprocessing(self, trains: Sequence[Part]) -> list[str]:
        graphs = self.problem.graphs
        steps = {
            "negatives between the linked kinds of node": graphs.node_type is not None,
            "edge features of the training links": graphs.edge_attr is not None,
        }
        return super().steps_of_preprocessing(trains[:1]) + [step for step, applies in steps.items() if applies]

    def loader(self, config: LoaderConfig) -> Loader:
        return LinkLoader(self, config)


def _weight_lookup(graphs: Graphs) -> Callable[[np.ndarray], np.ndarray | None]:
    """Return a function from links [links, 2] to their weights. A link with one in each direction gets their mean."""
    if graphs.edge_weight is None:
        return lambda links: None
    keys, link = np.unique(pair_keys(graphs.edges.T, len(graphs.x)), return_inverse=True)
    means = np.bincount(link, graphs.edge_weight) / np.bincount(link)
    return lambda links: means[keys.searchsorted(pair_keys(links, len(graphs.x)))]


def _array_lookup(graphs: Graphs) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """Return a function from links [links, 2] to their other arrays. A direction with no edge takes its reverse's."""
    arrays, nodes = {name: rows for name, rows in graphs.per_edge.items() if name != "edge_weight"}, len(graphs.x)
    if not arrays:
        return lambda links: {}
    keys = graphs.edges.T.astype(np.int64) @ [1, nodes]  # These ascend, since the edges are sorted by target.

    def arrays_of(links: np.ndarray) -> dict[str, np.ndarray]:
        wanted = np.concatenate([links, links[:, ::-1]]) @ [1, nodes]
        rows = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        rows = np.where(keys[rows] == wanted, rows, np.roll(rows, len(links)))
        return {name: values[rows] for name, values in arrays.items()}

    return arrays_of


def with_edge_arrays(graphs: Graphs, arrays: dict[str, np.ndarray]) -> Graphs:
    """Give the graphs these arrays, which are named as `Graphs.per_edge` names them."""
    usual: dict[str, Any] = {name: arrays.get(name) for name in ("edge_attr", "edge_weight", "edge_type")}
    return replace(graphs, **usual, edge_arrays={name: rows for name, rows in arrays.items() if name not in usual})


def message_pairs(problem: Problem, train: Part) -> np.ndarray:
    """Return the [links, 2] over which messages pass. A transformed problem is of one fold, and has them itself."""
    if not problem.transformed:
        return train.message_links.items
    pairs = link_pairs(problem.graphs)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def training_edges(train: Part) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return the training links in both directions as [2, edges], sorted by target, each one's link, and arrays."""
    edges = np.concatenate([train.items, train.items[:, ::-1]]).astype(np.int64).T
    order = (edges[1] * (edges.max(initial=0) + 1) + edges[0]).argsort()
    arrays = train.edge_arrays | ({} if train.weights is None else {"edge_weight": np.tile(train.weights, 2)})
    return edges[:, order], order % len(train.items), {name: values[order] for name, values in arrays.items()}


class LinkLoader(Loader):
    """Runs of one fold share its graph. Runs of several folds each get a graph of their own, of the same size."""

    target: Links

    def __init__(self, task: LinkTask, config: LoaderConfig) -> None:
        super().__init__(task, config)
        problem, nodes = task.problem, len(task.problem.graphs.x)
        # The nodes that a transform adds have no links to predict.
        self.task, self.nodes, self.linked = task, nodes, problem.transformed.nodes if problem.transformed else nodes
        parts = [fitted.train for fitted in self.distinct(config.preprocessing) if fitted.train]
        links = np.array([part.items for part in parts], np.int64)
        blocks, self.links = links.shape[:2]
        edges, link_of_edge, arrays = zip(*(training_edges(part.message_links) for part in parts), strict=True)
        sources, targets = np.ascontiguousarray(np.stack(edges, 1))
        by_edge = {name: task.tensor(np.stack([of_fold[name] for of_fold in arrays])) for name in arrays[0]}
        self.whole = self._whole(sources, targets, by_edge)
        self.kinds = None
        if config.train:
            keys = np.sort(np.concatenate([links, links[..., ::-1]], 1) @ [1, nodes])
            self.keys, self.link_of_edge = task.tensor(keys), task.tensor(np.stack(link_of_edge))
            self.whole = replace(
                self.whole, training_links=Edges(task.pattern(*np.divmod(keys, nodes), (nodes, nodes)), None)
            )
            loops = np.tile(np.arange(self.linked if config.params.get("self_links") else 0), (blocks, 2, 1))
            self.positive = task.tensor(np.concatenate([links.mT, loops], 2))  # [blocks, 2, links and loops]
            # A link stands twice in the adjacency matrix, and a loop only once.
            self.weights = task.tensor(np.repeat([1, 0.5], [self.links, loops.shape[2]]))[None]
            if (types := problem.graphs.node_type) is not None:
                types = types[: self.linked]
                counts, ends = np.bincount(types), types[links.mT]
                # The nodes sorted by type, and where and how many are those of the type of each link's two ends.
                self.kinds = [
                    task.tensor(a)
                    for a in (types.argsort(kind="stable"), (counts.cumsum() - counts)[ends], counts[ends])
                ]

    def _whole(self, sources: np.ndarray, targets: np.ndarray, by_edge: dict[str, Tensor]) -> Batch:
        """Return the graph of the training links. A transformed problem is of one fold, and has that graph itself."""
        task, scalers = self.task, {name: scaler[:1] for name, scaler in self.scalers.items()}
        if task.problem.transformed:
            return task.batch(task.graph, scalers, self.config)
        weights = (
            scaled(by_edge["edge_weight"][..., None], self.scalers["edge_weight"]) if task.shape.weighted else None
        )
        graph = Graph(task.pattern(targets, sources, (self.nodes, self.nodes)), task.dtype, weights=weights)
        whole = task.batch(graph, scalers, self.config)

        def stored(name: str) -> Tensor | None:
            return scaled(by_edge[name], self.scalers.get(name)) if name in by_edge else whole.stored(name)

        return replace(whole, stored=stored)

    def training_batch(self, size: Hashable) -> tuple[Batch, Truth]:
        runs, batch, negative = len(self.config.train), self.whole, self._random_pairs()
        links, loops = self.positive.expand(runs, -1, -1).tensor_split([self.links], 2)
        if self.config.params.get("hide_targets"):
            hidden, hidden_loops = self._hidden(self.links), self._hidden(loops.shape[2])
            batch = self._without(hidden)
            links, loops = links.take_along_dim(hidden[:, None], 2), loops.take_along_dim(hidden_loops[:, None], 2)
        count, unlinked = links.shape[2], self._unlinked(negative)
        weights = self.weights[:, self.links - count : self.links + loops.shape[2]].expand(runs, -1)
        if self.config.needs.scored_labels:
            # A model's own loss takes no weights, so it gets just non-links, and as many of them as links.
            negative, unlinked = _first(negative, unlinked, count), weights
        ends = torch.cat([links, loops, negative], 2).flatten(1)
        pairs = Index(ends, self.nodes, longest=batch.graph.edges.targets.longest)
        return replace(batch, pairs=pairs), self.target.weighted(torch.cat([weights, unlinked], 1), weights.shape[1])

    def scored_labels(self, truth: Truth) -> Tensor:
        return (torch.arange(truth.weights.shape[1], device=self.device) < truth.links)[None]

    def _hidden(self, count: int) -> Tensor:
        """Choose a share of so many places for each run. All get equally many, so that their tensors can be stacked."""
        order = stable_order(self.draw(count, below=2**16), 2**16)
        return order[:, : math.ceil(HIDDEN_SHARE * count)].long()

    def _without(self, hidden: Tensor) -> Batch:
        live = self.weights.new_ones(len(hidden), self.links).scatter_(1, hidden, 0)
        live, kept = live.gather(1, self.link_of_edge.expand(len(hidden), -1)), None
        if self.config.needs.edge_index:
            kept = stable_order((live == 0).int(), 2)[:, : 2 * (self.links - hidden.shape[1])].long()
        return replace(self.whole, graph=self.whole.graph.with_only(live[..., None]), kept=kept)

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        ends = np.stack(items).mT.reshape(len(items), -1)
        pairs = Index(self.task.tensor(ends), self.nodes)
        yield replace(self.whole, pairs=pairs)

    def _random_pairs(self) -> Tensor:
        """Draw a pair for each training link, as [runs, 2, links]. Its nodes are of the same types as the link's."""
        if self.kinds is None:
            return self.draw(2, self.links, below=self.linked)
        nodes, first, count = self.kinds
        return nodes[first + self.draw(2, self.links, below=2**62) % count]

    def _unlinked(self, pairs: Tensor) -> Tensor:
        """Tell which pairs [runs, 2, pairs] are no training link. Asking the held-out links too would reveal them."""
        keys = pairs[:, 1].add(pairs[:, 0], alpha=self.nodes).view(len(self.keys), -1)
        nearest = self.keys.gather(1, torch.searchsorted(self.keys, keys).clamp(max=self.keys.shape[1] - 1))
        return (nearest != keys).view(len(pairs), -1) & (pairs[:, 0] != pairs[:, 1])


def _first(pairs: Tensor, wanted: Tensor, count: int) -> Tensor:
    """Take `count` of the pairs [runs, 2, pairs] that are `wanted`, and repeat them if they are too few."""
    order = (~wanted).to(torch.uint8).argsort(stable=True)
    places = torch.arange(count, device=pairs.device) % wanted.sum(1, keepdim=True).clamp(min=1)
    return pairs.take_along_dim(order.gather(1, places)[:, None], 2)

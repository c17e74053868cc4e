"""Link tasks: each run passes messages over the training links of its own fold, and over no others."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gnnbench.data.dataset import Graphs, LinkFold, Prepared
from gnnbench.data.edges import pair_keys
from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index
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
        no_weights = None if graphs.edge_weight is None else graphs.edge_weight[:0]  # Each fold brings its own.
        return replace(problem, graphs=replace(graphs.without_edges(), pos=None, edge_weight=no_weights))

    @classmethod
    def target_of(cls, prepared: Prepared) -> Links:
        first = prepared.folds[0]
        assert isinstance(first, LinkFold)
        return Links(own_negatives=first.val.negative.ndim == 3)

    @classmethod
    def parts_of(cls, prepared: Prepared) -> Iterator[list[Part]]:
        weights_of = _weight_lookup(prepared.dataset.graphs)
        for fold in prepared.folds:
            assert isinstance(fold, LinkFold)
            parts = [Part(fold.train, np.ones(len(fold.train), np.int8), weights_of(fold.train))]
            for links in (fold.val, fold.test):
                pairs = np.concatenate([links.positive, links.negative.reshape(-1, 2)]).astype(np.int32)
                parts.append(Part(pairs, (np.arange(len(pairs)) < len(links.positive)).astype(np.int8)))
            yield parts

    def size(self, part: Part) -> int:
        return int(part.labels.sum())

    def workload(self, split: Split, params: Params) -> Workload:
        nodes, edges = len(self.problem.graphs.x), 2 * len(split.train.items)
        return Workload(nodes, edges, nodes, edges, pairs=edges + len(split.val.items) / 3)

    def pack_key(self, split: Split, params: Params, user_code: bool) -> Hashable:
        tested = None if split.test_items is None else len(split.test_items)
        return split.fold if user_code else (len(split.train.items), self.size(split.val), len(split.val.items), tested)

    def fit(self, train: Part) -> Preprocessing:
        # Every node is known in training, so the features are scaled alike on all folds.
        return replace(self._fit(train, slice(None), slice(None)), links=train)

    def steps_of_preprocessing(self) -> list[str]:
        typed = self.problem.graphs.node_type is not None
        return super().steps_of_preprocessing() + ["negatives between the linked kinds of node"] * typed

    def loader(self, config: LoaderConfig) -> Loader:
        return LinkLoader(self, config)


def _weight_lookup(graphs: Graphs) -> Callable[[np.ndarray], np.ndarray | None]:
    """Return a function from links [links, 2] to their weights. A link with one in each direction gets their mean."""
    if graphs.edge_weight is None:
        return lambda links: None
    keys, link = np.unique(pair_keys(graphs.edges.T, len(graphs.x)), return_inverse=True)
    means = np.bincount(link, graphs.edge_weight) / np.bincount(link)
    return lambda links: means[keys.searchsorted(pair_keys(links, len(graphs.x)))]


class LinkLoader(Loader):
    """Runs of one fold share its graph. Runs of several folds each get a graph of their own, of the same size."""

    target: Links

    def __init__(self, task: LinkTask, config: LoaderConfig) -> None:
        super().__init__(task, config)
        self.task, self.nodes = task, len(task.problem.graphs.x)
        parts = [fitted.links for fitted in self.distinct(config.preprocessing) if fitted.links]
        links = np.array([part.items for part in parts], np.int64)
        blocks, self.links = links.shape[:2]
        keys = np.concatenate([links, links[..., ::-1]], 1) @ [self.nodes, 1]
        order = keys.argsort()
        keys = np.take_along_axis(keys, order, 1)
        pattern, weights = task.pattern(*np.divmod(keys, self.nodes), (self.nodes, self.nodes)), None
        if task.shape.weighted:
            given = np.take_along_axis(np.array([part.weights for part in parts]), order % self.links, 1)
            weights = scaled(task.tensor(given)[..., None], self.scalers["edge_weight"])
        self.graph = Graph(pattern, task.dtype, weights=weights)
        self.whole = task.batch(self.graph, {name: scaler[:1] for name, scaler in self.scalers.items()}, config.sparse)
        self.kinds = None
        if config.train:
            self.keys, self.link_of_edge = task.tensor(keys), task.tensor(order % self.links)
            loops = np.tile(np.arange(self.nodes if config.params.get("self_links") else 0), (blocks, 2, 1))
            self.positive = task.tensor(np.concatenate([links.mT, loops], 2))  # [blocks, 2, links and loops]
            # A link stands twice in the adjacency matrix, and a loop only once.
            self.weights = task.tensor(np.repeat([1, 0.5], [self.links, loops.shape[2]]))[None]
            if (types := task.problem.graphs.node_type) is not None:
                counts, ends = np.bincount(types), types[links.mT]
                # The nodes sorted by type, and where and how many are those of the type of each link's two ends.
                self.kinds = [
                    task.tensor(a)
                    for a in (types.argsort(kind="stable"), (counts.cumsum() - counts)[ends], counts[ends])
                ]

    def step(self, size: Hashable) -> tuple[Batch, Truth]:
        runs, graph = len(self.config.train), self.graph
        negative = self._random_pairs(runs)
        weights = self.weights.expand(runs, -1)
        if self.config.params.get("hide_targets"):
            hidden = (torch.rand(weights.shape, device=self.device) < HIDDEN_SHARE).to(weights.dtype)
            live = 1 - hidden.gather(1, self.link_of_edge.expand(runs, -1))
            graph, weights = (
                Graph(graph.edges.pattern, graph.dtype, live[..., None], weights=graph.weights),
                weights * hidden,
            )
        ends = torch.cat([self.positive.expand(runs, -1, -1), negative], 2).flatten(1)
        pairs = Index(ends, self.nodes, longest=graph.edges.targets.longest)
        truth = self.target.weighted(torch.cat([weights, self._unlinked(negative)], 1), weights.shape[1])
        return replace(self.whole, graph=graph, pairs=pairs), truth

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        ends = np.stack(items).mT.reshape(len(items), -1)
        pairs = Index(self.task.tensor(ends), self.nodes)
        yield replace(self.whole, pairs=pairs)

    def _random_pairs(self, runs: int) -> Tensor:
        """Draw a pair for each training link, as [runs, 2, links]. Its nodes are of the same types as the link's."""
        if self.kinds is None:
            return torch.randint(self.nodes, (runs, 2, self.links), device=self.device)
        nodes, first, count = self.kinds
        return nodes[first + torch.randint(2**62, (runs, 2, self.links), device=self.device) % count]

    def _unlinked(self, pairs: Tensor) -> Tensor:
        """Tell which pairs [runs, 2, pairs] are no training link. Asking the held-out links too would reveal them."""
        keys = pairs[:, 1].add(pairs[:, 0], alpha=self.nodes).view(len(self.keys), -1)
        nearest = self.keys.gather(1, torch.searchsorted(self.keys, keys).clamp(max=self.keys.shape[1] - 1))
        return (nearest != keys).view(len(pairs), -1) & (pairs[:, 0] != pairs[:, 1])

"""Link tasks: each run passes messages over the training links of its own fold, and over no others."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gnnbench.data.dataset import LinkFold, Prepared
from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index
from gnnbench.spec.base import Params
from gnnbench.tasks.base import Loader, LoaderConfig, Preprocessing, Workload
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
        return replace(problem, graphs=replace(graphs.without_edges(), pos=None))

    @classmethod
    def target_of(cls, prepared: Prepared) -> Links:
        first = prepared.folds[0]
        assert isinstance(first, LinkFold)
        return Links(own_negatives=first.val.negative.ndim == 3)

    @classmethod
    def parts_of(cls, prepared: Prepared, fold: int) -> list[Part]:
        chosen = prepared.folds[fold]
        assert isinstance(chosen, LinkFold)
        parts = [Part(chosen.train, np.ones(len(chosen.train), np.int8))]
        for links in (chosen.val, chosen.test):
            pairs = np.concatenate([links.positive, links.negative.reshape(-1, 2)]).astype(np.int32)
            parts.append(Part(pairs, (np.arange(len(pairs)) < len(links.positive)).astype(np.int8)))
        return parts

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
        scalers = self.problem.fit_scaler(slice(None)), self.problem.target.fit_scaler(train.labels)
        return Preprocessing(*scalers, links=train.items)

    def loader(self, config: LoaderConfig) -> Loader:
        return LinkLoader(self, config)


class LinkLoader(Loader):
    """Runs of one fold share its graph. Runs of several folds each get a graph of their own, of the same size."""

    target: Links

    def __init__(self, task: LinkTask, config: LoaderConfig) -> None:
        super().__init__(task, config)
        self.task, self.nodes = task, len(task.problem.graphs.x)
        links = np.array([fitted.links for fitted in self.distinct(config.preprocessing)], np.int64)
        blocks, self.links = links.shape[:2]
        keys = np.concatenate([links, links[..., ::-1]], 1) @ [self.nodes, 1]
        order = keys.argsort()
        keys = np.take_along_axis(keys, order, 1)
        self.graph = Graph(task.pattern(*np.divmod(keys, self.nodes), (self.nodes, self.nodes)), task.dtype)
        self.features = task.features(config.preprocessing[:1], config.sparse)
        if config.train:
            self.keys, self.link_of_edge = task.tensor(keys), task.tensor(order % self.links)
            loops = np.tile(np.arange(self.nodes if config.params.get("self_links") else 0), (blocks, 2, 1))
            self.positive = task.tensor(np.concatenate([links.mT, loops], 2))  # [blocks, 2, links and loops]
            # A link stands twice in the adjacency matrix, and a loop only once.
            self.weights = task.tensor(np.repeat([1, 0.5], [self.links, loops.shape[2]]))[None]

    def step(self, size: Hashable) -> tuple[Batch, Truth]:
        runs, graph = len(self.config.train), self.graph
        negative = torch.randint(self.nodes, (runs, 2, self.links), device=self.device)
        weights = self.weights.expand(runs, -1)
        if self.config.params.get("hide_targets"):
            hidden = (torch.rand(weights.shape, device=self.device) < HIDDEN_SHARE).to(weights.dtype)
            live = 1 - hidden.gather(1, self.link_of_edge.expand(runs, -1))
            graph, weights = Graph(graph.edges.pattern, graph.dtype, live[..., None]), weights * hidden
        ends = torch.cat([self.positive.expand(runs, -1, -1), negative], 2).flatten(1)
        pairs = Index(ends, self.nodes, longest=graph.edges.targets.longest)
        truth = self.target.weighted(torch.cat([weights, self._unlinked(negative)], 1), weights.shape[1])
        return Batch(self.features, graph, pairs=pairs, stored=self.task.stored), truth

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        ends = np.stack(items).mT.reshape(len(items), -1)
        pairs = Index(self.task.tensor(ends), self.nodes)
        yield Batch(self.features, self.graph, pairs=pairs, stored=self.task.stored)

    def _unlinked(self, pairs: Tensor) -> Tensor:
        """Tell which pairs [runs, 2, pairs] are no training link. Asking the held-out links too would reveal them."""
        keys = pairs[:, 1].add(pairs[:, 0], alpha=self.nodes).view(len(self.keys), -1)
        nearest = self.keys.gather(1, torch.searchsorted(self.keys, keys).clamp(max=self.keys.shape[1] - 1))
        return (nearest != keys).view(len(pairs), -1) & (pairs[:, 0] != pairs[:, 1])

"""Link tasks: messages pass over training links alone, and a pack holds one split."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index
from gnnbench.tasks.base import Loader, LoaderConfig
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.node import OneGraph
from gnnbench.tasks.targets import Pairs, Targets

HIDDEN_SHARE = 0.25  # with `hide_targets`, of the training links in each step


class LinkData(OneGraph):
    def loader(self, config: LoaderConfig) -> Loader:
        return LinkLoader(self, config)


class LinkLoader(Loader):
    def __init__(self, data: LinkData, config: LoaderConfig) -> None:
        super().__init__(data, config)
        links, self.nodes, self.data = config.splits[0].train.items.astype(np.int64), len(data.problem.graphs.x), data
        keys = np.concatenate([links, links[:, ::-1]]) @ [self.nodes, 1]
        order = keys.argsort()
        self.keys, self.link_of_edge = data.tensor(keys[order]), data.tensor(order % len(links))
        targets, sources = np.divmod(keys[order], self.nodes)
        self.graph = Graph(data.pattern(targets, sources, (self.nodes, self.nodes)), data.dtype)
        self.features = data.features(slice(None), config.sparse)
        loops = np.arange(self.nodes if config.params.get("self_links") else 0).repeat(2).reshape(-1, 2)
        self.links, self.positive = len(links), data.tensor(np.concatenate([links, loops]).T)
        # A link stands twice in the adjacency matrix, and a loop once.
        self.weights = data.tensor(np.repeat([1, 0.5], [len(links), len(loops)]))[None]

    def step(self, size: Hashable) -> tuple[Batch, Targets]:
        runs, device = len(self.config.splits), self.data.device
        negative = torch.randint(self.nodes, (runs, 2, self.links), device=device)
        graph, weights = self.graph, self.weights
        if self.config.params.get("hide_targets"):
            hidden = (torch.rand(runs, weights.shape[1], device=device) < HIDDEN_SHARE).to(weights.dtype)
            live = 1 - hidden.index_select(1, self.link_of_edge)
            graph, weights = Graph(graph.edges.pattern, graph.dtype, live[..., None]), weights * hidden
        pairs = Index(torch.cat([self.positive.expand(runs, -1, -1), negative], 2).flatten(1), self.nodes)
        return Batch(self.features, graph, pairs=pairs), Pairs(weights, self._unlinked(negative).to(weights.dtype))

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        pairs = Index(self.data.tensor(items[0].T.reshape(1, -1)), self.nodes)
        yield Batch(self.features, self.graph, pairs=pairs)

    def _unlinked(self, pairs: Tensor) -> Tensor:
        """As far as the training links tell: looking at held-out ones would reveal them."""
        keys = pairs[:, 0] * self.nodes + pairs[:, 1]
        nearest = self.keys[torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)]
        return (nearest != keys) & (pairs[:, 0] != pairs[:, 1])

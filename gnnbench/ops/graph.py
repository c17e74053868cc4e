"""The graph that layers pass messages over: one for all runs of a pack, or one each.

Its tensors have a leading run axis and stay outside `vmap`. Its methods take and return one run's tensors.
"""

from functools import cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnbench.ops import sparse
from gnnbench.ops.features import SparseFeatures
from gnnbench.ops.pattern import Index, Pattern, count_to
from gnnbench.ops.pooling import Pooling, pool
from gnnbench.ops.runs import across_runs


def take(index: Index, x: Tensor) -> Tensor:
    """Return `x[index]` for one run's x."""
    return across_runs(partial(sparse.take, index), x)


def inner_products(pairs: Index, x: Tensor) -> Tensor:
    """Score pairs of nodes from one run's embeddings. `pairs` lists all sources, and then all targets."""
    return across_runs(partial(sparse.pair_dots, pairs), x)


class Edges:
    """Weighted edges, sorted by target. An edge of weight 0 is absent, and no weights means all ones."""

    def __init__(self, pattern: Pattern, weights: Tensor | None) -> None:
        self.pattern, self.weights = pattern, weights  # [runs, edges, 1]
        self.targets, self.sources = pattern.rows, pattern.columns

    def spread(self, x: Tensor) -> Tensor:
        """Give each node the weighted sum of its sources' rows of x [nodes, channels]."""
        return across_runs(partial(sparse.product, self.pattern, self.weights), x)

    def spreads_first(self, x: Tensor, weight: Tensor) -> bool:
        """Tell whether to spread x before its linear map, which gives the same and pays if its rows are narrower."""
        is_per_run = self.targets.blocks > 1 or (self.weights is not None and len(self.weights) > 1)
        # Features that the runs share can enter their own graphs only once a run's weights have mapped them.
        is_ready = not isinstance(x, SparseFeatures) and (not is_per_run or torch._C._functorch.is_batchedtensor(x))
        return weight.shape[1] < weight.shape[0] and is_ready

    def spread_heads(self, x: Tensor, scores: Tensor) -> Tensor:
        """Spread x [nodes, heads, channels], with `scores` [edges, heads] as further weights."""
        return across_runs(lambda x, scores: sparse.product(self.pattern, self.weigh(scores), x), x, scores)

    def collect(self, messages: Tensor) -> Tensor:
        """Give each node the weighted sum of its edges' messages [edges, channels]."""
        return across_runs(lambda messages: sparse.total(self.targets, self.weigh(messages)), messages)

    @cached_property
    def unweighted(self) -> "Edges":
        return Edges(self.pattern, None)

    def softmax(self, logits: Tensor) -> Tensor:
        """Take the softmax of logits [edges, heads] over each node's incoming edges, which count by their weights."""

        def present_only(logits: Tensor) -> Tensor:
            return sparse.softmax(self.targets, logits if self.weights is None else logits + self.weights.log())

        return across_runs(present_only, logits)

    def weigh(self, values: Tensor) -> Tensor:
        return values if self.weights is None else values * self.weights


class Graph:
    def __init__(
        self,
        pattern: Pattern,
        dtype: torch.dtype,
        live: Tensor | None = None,
        members: Index | None = None,
        real: Tensor | None = None,
        weights: Tensor | None = None,
        has_loops: bool = False,
    ) -> None:
        """`live` [runs, edges, 1] is 0 for hidden and padding edges, and `real` [runs, nodes, 1] for padding nodes.

        In a batch, `members` gives each node's graph. One last graph, which pooling drops, holds the padding.
        `weights` [runs, edges, 1] are positive, and an edge of weight 2 acts as two parallel edges would.
        Only a transform makes self-loops. As in PyG's GCN, a node that has one is not given another.
        """
        self.has_loops = has_loops
        self.dtype, self.live, self.members, self.real, self.weights = dtype, live, members, real, weights
        self.edges = Edges(pattern, weights if live is None else live if weights is None else live * weights)

    def with_only(self, live: Tensor) -> "Graph":
        """Return the graph without the edges at which `live` [runs, edges, 1] is 0."""
        live = live if self.live is None else live * self.live
        return Graph(self.edges.pattern, self.dtype, live, self.members, self.real, self.weights, self.has_loops)

    @cached_property
    def degree(self) -> Tensor:
        """The number of each node's incoming edges, or the sum of their weights, as [runs, nodes, 1]."""
        targets, weights = self.edges.targets, self.edges.weights
        return targets.counts(self.dtype) if weights is None else sparse.total(targets, weights)

    @property
    def graph_sizes(self) -> Tensor:
        """The number of nodes in each node's graph, as [runs, nodes, 1]."""
        if self.members is None:
            return torch.full_like(self.degree[:1], self.edges.targets.size)
        return sparse.take(self.members, self.members.counts(self.dtype))

    @cached_property
    def averaging(self) -> Edges:
        """The edges, weighted so that spreading takes the mean over each node's sources."""
        share = sparse.take(self.edges.targets, self.degree.clamp(min=1e-30).reciprocal())
        return Edges(self.edges.pattern, self.edges.weigh(share))

    @cached_property
    def looped(self) -> Edges:
        """The edges, with a self-loop after each node's other edges."""
        targets, weights = self.edges.targets, self.edges.weights
        blocks, nodes = targets.blocks, targets.size
        node = count_to(nodes, targets.ids).expand(blocks, -1)
        size = blocks * (targets.entries + nodes)
        # An edge moves back by one place for each loop before it.
        places = (count_to(len(targets.flat), node) + targets.flat).long()
        loop_places = (targets.ptr[1:] + count_to(blocks * nodes, node)).long()

        def merge(edges: Tensor, loops: Tensor) -> Tensor:
            """Interleave the values. Runs that share a structure keep a row each, and blocks make one row."""
            rows = len(edges) // blocks
            out = edges.new_empty(rows, size).index_copy_(1, places, edges.reshape(rows, len(places)))
            return out.index_copy_(1, loop_places, loops.reshape(rows, len(loop_places))).view(len(edges), -1)

        rows, columns = (
            Index(merge(end.ids, node), nodes, end.ascending, end.longest + 1) for end in (targets, self.edges.sources)
        )
        if weights is None and not self.has_loops:
            return Edges(Pattern(rows, columns), None)
        weights = torch.ones_like(targets.ids[..., None], dtype=self.dtype) if weights is None else weights
        loops = self._unlooped[..., 0] if self.has_loops else weights.new_ones(len(weights), nodes)
        return Edges(Pattern(rows, columns), merge(weights[..., 0], loops)[..., None])

    @cached_property
    def _unlooped(self) -> Tensor:
        """[runs, nodes, 1] of 1 for the nodes that have no self-loop, and 0 for the others."""
        edges = self.edges
        loops = edges.weigh((edges.targets.ids == edges.sources.ids)[..., None].to(self.dtype))
        return (sparse.total(edges.targets, loops) == 0).to(self.dtype)

    @cached_property
    def normalized(self) -> Edges:
        """Kipf and Welling's D^-1/2 (A + I) D^-1/2."""
        return self._normalized(self.looped)

    @cached_property
    def normalized_without_loops(self) -> Edges:
        """The same without its diagonal."""
        return self._normalized(self.edges)

    def _normalized(self, edges: Edges) -> Edges:
        at_target, at_source = self.degree_coordinates(edges).chunk(2, 2)
        return Edges(edges.pattern, edges.weigh(at_target * at_source))

    def by_relation(self, relation: Tensor, count: int) -> Edges:
        """Return edges that spread x [nodes × count, channels], which has a row for each node and relation.

        `relation` [blocks, edges] numbers the edges' relations. A node gets the sum of each relation's mean.
        """
        edges = self.edges
        groups, rows = (
            Index(end.ids * count + relation, end.size * count, longest=end.longest)
            for end in (edges.targets, edges.sources)
        )
        totals = groups.counts(self.dtype) if edges.weights is None else sparse.total(groups, edges.weights)
        share = sparse.take(groups, totals).clamp(min=1e-30).reciprocal()
        return Edges(Pattern(edges.targets, rows), edges.weigh(share))

    def degree_coordinates(self, edges: Edges) -> Tensor:
        """Return [runs, edges, 2]: 1 / sqrt(degree + 1) at each edge's target and source."""
        scale = (self.degree + (self._unlooped if self.has_loops else 1)).rsqrt()
        return torch.cat([sparse.take(edges.targets, scale), sparse.take(edges.sources, scale)], 2)

    def pool(self, x: Tensor, how: Pooling) -> Tensor:
        """Pool x [nodes, channels] into one row for each graph of the batch."""
        assert self.members is not None
        return across_runs(partial(pool, self.members, how), x)

    def unpool(self, x: Tensor) -> Tensor:
        """Give each node its graph's row of x [graphs, channels], and padding nodes zeros."""
        assert self.members is not None
        return take(self.members, F.pad(x, (0, 0, 0, 1)))

    @cached_property
    def pooled(self) -> "Graph":
        """A node for each graph of the batch, and no edges. Graphs with no nodes count as padding."""
        assert self.members is not None
        ends = Index(self.members.ids[:, :0], self.members.size - 1, ascending=True)
        return Graph(Pattern(ends, ends), self.dtype, real=self.members.counts(self.dtype)[:, :-1].clamp(max=1))

    def without_padding(self, x: Tensor) -> Tensor:
        real = self.real
        return x if real is None else across_runs(lambda x: torch.where(real > 0, x, 0), x)

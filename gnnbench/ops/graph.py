"""The graph that layers pass messages over: one for all runs of a pack, or one each.

Its tensors have a leading run axis and stay outside `vmap`. Its methods take and return one run's tensors.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal

import torch
from torch import Tensor

from gnnbench.ops import sparse
from gnnbench.ops.pattern import Index, Pattern, count_to
from gnnbench.ops.runs import across_runs

Pooling = Literal["sum", "mean", "max", "mean+max"]


def take(index: Index, x: Tensor) -> Tensor:
    """One run's `x[index]`."""
    return across_runs(partial(sparse.take, index), x)


class Edges:
    """Weighted edges, sorted by target. An edge of weight 0 is absent, and no weights means all ones."""

    def __init__(self, pattern: Pattern, weights: Tensor | None) -> None:
        self.pattern, self.weights = pattern, weights  # [runs, edges, 1]
        self.targets, self.sources = pattern.rows, pattern.columns

    def spread(self, x: Tensor) -> Tensor:
        """Each node's weighted sum of its sources' rows of x [nodes, channels]."""
        return across_runs(partial(sparse.product, self.pattern, self.weights), x)

    def spread_heads(self, x: Tensor, scores: Tensor) -> Tensor:
        """Like `spread`, for x [nodes, heads, channels] and further weights [edges, heads]."""
        return across_runs(lambda x, scores: sparse.product(self.pattern, self.weigh(scores), x), x, scores)

    def collect(self, messages: Tensor) -> Tensor:
        """Each node's weighted sum of its edges' messages [edges, channels]."""
        return across_runs(lambda messages: sparse.total(self.targets, self.weigh(messages)), messages)

    def softmax(self, logits: Tensor) -> Tensor:
        """Over each node's edges, for logits [edges, heads]."""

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
    ) -> None:
        """`live` [runs, edges, 1] is 0 for hidden and padding edges, and `real` [runs, nodes, 1] for padding nodes.

        In a batch, `members` gives each node's graph. One last graph, which pooling drops, holds the padding.
        """
        self.edges, self.dtype, self.members, self.real = Edges(pattern, live), dtype, members, real

    @cached_property
    def degree(self) -> Tensor:
        """[runs, nodes, 1]: the number of incoming edges."""
        targets, live = self.edges.targets, self.edges.weights
        return self._sizes(targets) if live is None else sparse.total(targets, live)

    @property
    def graph_sizes(self) -> Tensor:
        """[runs, nodes, 1]: the number of nodes in each node's graph."""
        if self.members is None:
            return torch.full_like(self.degree, self.edges.targets.size)
        return sparse.take(self.members, self._sizes(self.members))

    @cached_property
    def averaging(self) -> Edges:
        share = sparse.take(self.edges.targets, self.degree.clamp(min=1).reciprocal())
        return Edges(self.edges.pattern, self.edges.weigh(share))

    @cached_property
    def looped(self) -> Edges:
        """With a self-loop after each node's other edges."""
        targets, live = self.edges.targets, self.edges.weights
        blocks, nodes = targets.blocks, targets.size
        node = count_to(nodes, targets.ids).expand(blocks, -1)
        size = blocks * (targets.entries + nodes)
        # An edge moves back by one place for each loop before it.
        places = (count_to(len(targets.flat), node) + targets.flat).long()
        loop_places = (targets.ptr[1:] + count_to(blocks * nodes, node)).long()

        def merge(edges: Tensor, loops: Tensor) -> Tensor:
            """Rows of a shared structure stay apart; per-run blocks are one row."""
            rows = len(edges) // blocks
            out = edges.new_empty(rows, size).index_copy_(1, places, edges.reshape(rows, len(places)))
            return out.index_copy_(1, loop_places, loops.reshape(rows, len(loop_places))).view(len(edges), -1)

        pattern = Pattern(
            Index(merge(targets.ids, node), nodes, ascending=True), Index(merge(self.edges.sources.ids, node), nodes)
        )
        return Edges(pattern, None if live is None else merge(live[..., 0], live.new_ones(len(live), nodes))[..., None])

    @cached_property
    def normalized(self) -> Edges:
        """Kipf and Welling's D^-1/2 (A + I) D^-1/2."""
        at_target, at_source = self.degree_coordinates(self.looped).chunk(2, 2)
        return Edges(self.looped.pattern, self.looped.weigh(at_target * at_source))

    def degree_coordinates(self, edges: Edges) -> Tensor:
        """[runs, edges, 2]: 1 / sqrt(degree + 1) at both ends."""
        scale = (self.degree + 1).rsqrt()
        return torch.cat([sparse.take(edges.targets, scale), sparse.take(edges.sources, scale)], 2)

    def pool(self, x: Tensor, how: Pooling) -> Tensor:
        """[graphs, channels] from x [nodes, channels]; a graph with no nodes gets zeros."""
        members = self.members
        assert members is not None
        pools: dict[str, Callable[[Tensor], Tensor]] = {
            "sum": partial(sparse.total, members),
            "mean": lambda x: sparse.total(members, x) / self._sizes(members).clamp(min=1),
            "max": partial(sparse.maximum, members),
        }
        return torch.cat([across_runs(pools[name], x)[:-1] for name in how.split("+")], 1)

    def without_padding(self, x: Tensor) -> Tensor:
        real = self.real
        return x if real is None else across_runs(lambda x: torch.where(real > 0, x, 0), x)

    def _sizes(self, index: Index) -> Tensor:
        return index.ptr.diff().view(index.blocks, index.size, 1).to(self.dtype)

"""Rewires graphs by double edge swaps, and shuffles rows among the nodes or the edges of one kind."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gnnbench.data.edges import pair_keys
from gnnbench.data.splits.sampling import stream

# Rewiring ends once the mean link has been in so many swaps. In dense graphs most swaps fail, and the rounds end it.
SWAPS, MOST_ROUNDS = 12, 150
IDLE = 0.1  # This share of the swaps is left out, or two links that are alone of their kind would just take turns.


@dataclass(frozen=True, eq=False)
class LinkedPairs:
    """Edges as links. A link holds all the edges between two nodes, in both directions and of all types.

    Two links are of one kind if they join the same kinds of node by the same edges. Such links can exchange an end
    without changing how many edges of any type enter or leave any node.
    """

    ends: np.ndarray  # [2, links]
    kind: np.ndarray  # [links]
    symmetric: np.ndarray  # [links]: whether its two ends play the same part
    link: np.ndarray  # [edges]
    side: np.ndarray  # [edges]: the end of its link at which an edge starts
    edge_type: np.ndarray  # [edges]

    @classmethod
    def of(cls, edges: np.ndarray, node_type: np.ndarray, edge_type: np.ndarray | None) -> Self:
        """`edges` is [2, edges], and has neither self-loops nor repeats of one type."""
        edge_type = np.zeros(edges.shape[1], np.int64) if edge_type is None else edge_type
        keys, link = np.unique(pair_keys(edges.T, len(node_type)), return_inverse=True)
        ends, side = np.stack(np.divmod(keys, len(node_type))), (edges[0] > edges[1]).astype(np.int64)
        # A sum of random 64-bit numbers identifies an end's part: its kind of node, and the edges that start there.
        parts = _tokens(node_type, "nodes")[ends]
        np.add.at(parts, (side, link), _tokens(edge_type, "edges"))
        turned = parts[0] > parts[1]
        low, high = np.unique(np.sort(parts, axis=0).ravel(), return_inverse=True)[1].reshape(2, -1)
        kind = _numbered(low, high)
        return cls(np.where(turned, ends[::-1], ends), kind, low == high, link, side ^ turned[link], edge_type)

    def rewired(self, graph_of: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Return the new ends [2, edges] of each edge. `graph_of` gives each node's graph."""
        ends, group = self.ends.copy(), _numbered(graph_of[self.ends[0]], self.kind)
        # In an order by groups, each group's links pair off at these places and the next ones.
        ordered = np.sort(group)
        is_first = (np.arange(len(group)) - ordered.searchsorted(ordered)) % 2 == 0
        places = np.flatnonzero(is_first[:-1] & (ordered[:-1] == ordered[1:]))
        swaps = 0
        for _ in range(MOST_ROUNDS):
            if swaps >= SWAPS * len(places):
                break
            ends = np.where(self.symmetric & (rng.random_sample(len(group)) < 0.5), ends[::-1], ends)
            order, tried = _random_order(group, rng), places[rng.random_sample(len(places)) >= IDLE]
            swaps += _swap(ends, order[np.stack([tried, tried + 1])], len(graph_of), rng)
        return ends[np.stack([self.side, 1 - self.side]), self.link]

    def shuffled(self, rng: np.random.RandomState) -> np.ndarray:
        """Give each edge the row of its counterpart in a random link of its kind, so both directions move together."""
        order, counts = np.lexsort((self.edge_type, self.side, self.link)), np.bincount(self.link)
        first = counts.cumsum() - counts
        shifts = first[shuffled_within(self.kind, rng)] - first
        return order[order.argsort() + shifts[self.link]]


def shuffled_within(kinds: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Return a random permutation that gives each item the place of one of its own kind."""
    rows = np.empty(len(kinds), np.int64)
    rows[kinds.argsort(kind="stable")] = _random_order(kinds, rng)
    return rows


def _swap(ends: np.ndarray, pairs: np.ndarray, nodes: int, rng: np.random.RandomState) -> int:
    """Let the links [2, pairs] exchange an end, unless that makes a loop or a repeat. Count the pairs that do."""
    side = rng.random_sample(pairs.shape[1]) < 0.5
    first, second = ends[0][pairs], ends[1][pairs]
    proposed = np.stack([np.where(side, first, first[::-1]), np.where(side, second[::-1], second)])
    wanted = pair_keys(proposed.reshape(2, -1).T, nodes)
    _, place, counts = np.unique(np.r_[wanted, pair_keys(ends.T, nodes)], return_inverse=True, return_counts=True)
    is_free = counts[place[: len(wanted)]].reshape(pairs.shape) == 1
    made = (is_free & (proposed[0] != proposed[1])).all(axis=0)
    ends[:, pairs[:, made]] = proposed[:, :, made]
    return int(made.sum())


def _random_order(groups: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Sort items by their group, and at random within it. The keys are distinct, so every machine sorts them alike."""
    items = rng.permutation(len(groups))
    return items[np.sort(groups[items] * len(groups) + np.arange(len(groups))) % len(groups)]


def _numbered(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of two arrays of whole numbers."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def _tokens(types: np.ndarray, purpose: str) -> np.ndarray:
    distinct, place = np.unique(types, return_inverse=True)
    return stream("wiring", purpose).randint(2**64, size=len(distinct), dtype=np.uint64)[place]

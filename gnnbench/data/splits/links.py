"""Splits a graph's links, and draws the non-links that the held-out ones are ranked against."""

from collections.abc import Callable

import numpy as np

from gnnbench.data.dataset import Graphs, LinkFold, Links
from gnnbench.data.edges import link_pairs, pair_keys, sorted_distinct
from gnnbench.data.splits.ordered import time_split
from gnnbench.data.splits.sampling import stream
from gnnbench.errors import InputError
from gnnbench.spec.protocols import ByTime, LinkSplits


def link_splits(graphs: Graphs, protocol: LinkSplits) -> tuple[LinkFold, ...]:
    """Draw the splits. A link and its reverse count as one, so no held-out pair stays in training."""
    links = link_pairs(graphs)
    # The sizes are rounded down, as by Kipf and Welling. The small term keeps 0.29 × 100 from becoming 28.
    val, test = (max(1, int(len(links) * share + 1e-6)) for share in (protocol.validation, protocol.test))
    if len(links) <= val + test:
        raise InputError(f"{len(links)} links are too few for training, validation and test parts. Check the edges.")
    hold_out = _holding_out(graphs, links, protocol.hard_negatives)
    streams = (stream(protocol.seed, "links", split) for split in range(protocol.splits))
    return tuple(hold_out(_distinct_draws(len(links), val + test, rng), val, rng) for rng in streams)


def links_by_time(graphs: Graphs, times: np.ndarray, protocol: ByTime) -> LinkFold:
    """`times` has an entry for each of the `link_pairs`. A non-link is a pair that is linked at no time."""
    links = link_pairs(graphs)
    fold = time_split(np.arange(len(links)), times, protocol)
    hold_out = _holding_out(graphs, links, protocol.hard_negatives)
    return hold_out(np.r_[fold.val, fold.test], len(fold.val), stream("links by time"))


def _holding_out(
    graphs: Graphs, links: np.ndarray, hard: int
) -> Callable[[np.ndarray, int, np.random.RandomState], LinkFold]:
    """Return a function that holds out some of the `links`, the first `val` for validation, and draws non-links."""
    from gnnbench.data.splits.hard_negatives import hard_negatives  # It imports SciPy, which is slow.

    kinds = graphs.node_type
    non_links = NonLinks(links, len(graphs.x)) if kinds is None else TypedNonLinks(links, kinds)

    def hold_out(held_out: np.ndarray, val: int, rng: np.random.RandomState) -> LinkFold:
        kept = np.ones(len(links), bool)
        kept[held_out] = False
        train, positive = links.compress(kept, axis=0), links[held_out]  # This is faster than np.delete.
        if hard:
            negative = hard_negatives(graphs.x, train, positive, hard, rng, kinds)
        elif isinstance(non_links, TypedNonLinks):
            negative = non_links.like(positive, rng)
        else:
            negative = non_links.sample(len(positive), rng)
        return LinkFold(train, Links(positive[:val], negative[:val]), Links(positive[val:], negative[val:]))

    return hold_out


class NonLinks:
    """Numbers the pairs that are not links, so that sampling needs no rejection however dense the graph is."""

    def __init__(self, links: np.ndarray, nodes: int) -> None:
        self.count = nodes * (nodes - 1) // 2 - len(links)
        self._row_starts = np.concatenate([[0], np.arange(nodes - 1, 0, -1).cumsum()])
        low, high = links.T
        self._before_link = self._row_starts[low] + high - low - 1 - np.arange(len(links))

    def sample(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        pairs = _unlinked(self.count, self._before_link, count, rng)
        low = np.searchsorted(self._row_starts, pairs, side="right") - 1
        return np.stack([low, pairs - self._row_starts[low] + low + 1], axis=1)[rng.permutation(count)]


class TypedNonLinks:
    """Gives each link a non-link between the same two kinds of node, so that the kinds alone tell nothing."""

    def __init__(self, links: np.ndarray, kinds: np.ndarray) -> None:
        self._kinds, self._links, self._link_blocks = kinds, links, self._blocks(kinds, links)

    @staticmethod
    def _blocks(kinds: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return pair_keys(kinds[pairs], len(kinds))

    def like(self, positive: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        negative, blocks = np.empty_like(positive), self._blocks(self._kinds, positive)
        for block in np.unique(blocks):
            negative[blocks == block] = self._sample(block, int((blocks == block).sum()), rng)
        return np.sort(negative, axis=1)

    def _sample(self, block: int, count: int, rng: np.random.RandomState) -> np.ndarray:
        first, second = divmod(block, len(self._kinds))
        rows, columns = np.flatnonzero(self._kinds == first), np.flatnonzero(self._kinds == second)
        links = self._links[self._link_blocks == block]
        if first == second:
            return rows[NonLinks(np.searchsorted(rows, links), len(rows)).sample(count, rng)]
        row, column = np.where(self._kinds[links[:, :1]] == first, links, links[:, ::-1]).T
        taken = np.sort(np.searchsorted(rows, row) * len(columns) + np.searchsorted(columns, column))
        pairs = _unlinked(len(rows) * len(columns) - len(taken), taken - np.arange(len(taken)), count, rng)
        return np.stack([rows[pairs // len(columns)], columns[pairs % len(columns)]], axis=1)[rng.permutation(count)]


def _unlinked(available: int, before_link: np.ndarray, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Return the sorted numbers of `count` pairs that are no links. `before_link` counts those before each link."""
    if count > available:
        raise InputError(
            f"the graph is too dense: evaluation needs {count:,} pairs of nodes with no link, and it has "
            f"{available:,}. Lower the protocol's `validation` and `test`."
        )
    # Searching in order is much faster on large graphs.
    numbers = np.sort(_distinct_draws(available, count, rng))
    return numbers + np.searchsorted(before_link, numbers, side="right")


def check_link_fold(fold: LinkFold, nodes: int) -> None:
    parts = {"training": fold.train, "validation": fold.val.positive, "test": fold.test.positive}
    for name, pairs in parts.items():
        if not len(pairs):
            raise InputError(f"the split has no {name} links. Add some, or set `protocol: {{kind: links}}`.")
    keys = np.concatenate([sorted_distinct(pair_keys(pairs, nodes)) for pairs in parts.values()])
    keys.sort()
    if len(shared := keys[1:][keys[1:] == keys[:-1]]):
        low, high = divmod(shared[0], nodes)
        raise InputError(f"the link between nodes {low} and {high} is in two parts of the split. Keep it in one.")


def _distinct_draws(population: int, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Return `count` different numbers below `population` in random order, using memory in proportion to `count`."""
    if population <= 2 * count:
        return rng.permutation(population)[:count]
    drawn = np.empty(0, np.int64)
    while len(drawn) < count:
        drawn = sorted_distinct(np.concatenate([drawn, rng.randint(population, size=count, dtype=np.int64)]))
    return rng.permutation(drawn)[:count]

"""Finds the kinds of node of a link task. A non-link between kinds that no link joins would be far too easy."""

import numpy as np

from gnnbench.data.user.options import Options
from gnnbench.errors import InputError

TYPE_NAMES = ("node_type", "nodetype", "type", "kind", "bipartite")
# Each cycle is even by chance half of the time, so this many even ones and no odd one are no accident.
EVEN_CYCLES = 10
NO_ACCIDENT = 10  # Nor is it one if two types have no link where chance would give them this many.
MOST_KINDS = 20


def node_kinds(edge_index: np.ndarray, nodes: int, listed: np.ndarray | None, options: Options) -> np.ndarray | None:
    """Return each node's kind, or None if all are alike. `listed` holds the types that the data gives, if any."""
    if listed is not None and len(np.unique(listed)) > 1:
        return np.unique(listed, return_inverse=True)[1]
    if options.bipartite is False or not edge_index.size:
        return None
    kinds = _by_end(edge_index, nodes)
    if kinds is None:
        kinds = _by_colour(edge_index, nodes, 0 if options.bipartite else EVEN_CYCLES)
    if kinds is None and options.bipartite:
        raise InputError(
            "The listed nodes cannot be divided into two kinds with every link between them. "
            "Give each kind ids of its own, or pass --no-bipartite."
        )
    return kinds


def separates_links(types: np.ndarray, edge_index: np.ndarray) -> bool:
    """Return whether some two of a few types are never linked. Otherwise they are topics, which models should use."""
    if types.min() < 0 or types.max() >= MOST_KINDS:
        return False
    joined = np.zeros((types.max() + 1,) * 2, bool)
    joined[tuple(types[edge_index])] = True
    shares = np.bincount(types[edge_index].ravel(), minlength=len(joined)) / edge_index.size
    expected = np.outer(shares, shares) * edge_index.shape[1]  # Rare types may be unlinked by chance.
    return bool((~(joined | joined.T) & (expected > NO_ACCIDENT)).any())


def _by_end(edge_index: np.ndarray, nodes: int) -> np.ndarray | None:
    """Return 0 for sources and 1 for targets if no node is both. A node with no link gets 2, as it could be either."""
    kinds = np.full(nodes, 2)
    kinds[edge_index[0]], kinds[edge_index[1]] = 0, 1
    return None if kinds[edge_index[0]].any() else kinds


def _by_colour(edge_index: np.ndarray, nodes: int, cycles: int) -> np.ndarray | None:
    """Colour the graph with two colours, as one must if each link is listed in both directions or in either."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edge_index = edge_index.compress(edge_index[0] != edge_index[1], axis=1).astype(np.int64, copy=False)
    # The first edges of most graphs already hold an odd cycle, which spares looking at them all.
    for source, target in (edge_index[:, : 2 * nodes], edge_index):
        # Each node has a copy for either colour, and an edge joins unlike copies. An odd cycle joins a node's own two.
        ends = np.r_[source, source + nodes], np.r_[target + nodes, target]
        cover = coo_array((np.ones(len(ends[0]), bool), ends), shape=(2 * nodes, 2 * nodes)).tocsr()
        count, part = connected_components(cover, directed=False)
        if (part[:nodes] == part[nodes:]).any():
            return None
    if (cover + cover.T).nnz // 4 - nodes + count // 2 < cycles:
        return None
    linked = np.bincount(edge_index.ravel(), minlength=nodes) > 0
    return np.where(linked, part[:nodes] > part[nodes:], 2)

"""Finds the kinds of node of a link task. A non-link between kinds that no link joins would be far too easy."""

from typing import TYPE_CHECKING

import numpy as np

from gnnbench.data.edges import adjacency, pair_keys, sorted_distinct
from gnnbench.data.user.encoding import Locate
from gnnbench.data.user.options import Options
from gnnbench.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TYPE_NAMES = ("node_type", "nodetype", "type", "kind", "bipartite")
# Each cycle is even by chance half of the time, so this many even ones and no odd one are no accident.
EVEN_CYCLES = 10
NO_ACCIDENT = 10  # Nor is it one if two types have no link where chance would give them this many.
MOST_KINDS = 20
STRAY_SHARE = 0.05  # With so few links within a side for each cycle, the two sides are no accident either.
ROUNDS, WORK = 200, 10**8  # A large graph gets fewer rounds, so that they visit about this many edges in all.


def node_kinds(
    edge_index: np.ndarray, nodes: int, listed: np.ndarray | None, options: Options, locate: Locate
) -> np.ndarray | None:
    """Return each node's kind, or None if all are alike. `listed` holds the types that the data gives, if any."""
    if listed is not None and len(np.unique(listed)) > 1:
        return np.unique(listed, return_inverse=True)[1]
    if options.bipartite is False or not edge_index.size:
        return None
    kinds = _by_end(edge_index, nodes)
    if kinds is None:
        kinds = _by_colour(edge_index, nodes, bool(options.bipartite), locate)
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


def _by_colour(edge_index: np.ndarray, nodes: int, asked_for: bool, locate: Locate) -> np.ndarray | None:
    """Colour the graph with two colours, as one must if each link is listed in both directions or in either."""
    joins = edge_index[0] != edge_index[1]
    matrix = adjacency(edge_index[:, joins].T, nodes)
    side, components = _sides(matrix)
    cycles = matrix.nnz // 2 - nodes + components
    within = joins & (side[edge_index[0]] == side[edge_index[1]])
    if not within.any():
        return np.where(np.diff(matrix.indptr), side, 2) if asked_for or cycles >= EVEN_CYCLES else None
    strays = len(sorted_distinct(pair_keys(edge_index[:, within].T, nodes)))
    # Cycles are counted and not links, since the links of any tree cross two sides.
    if strays <= STRAY_SHARE * cycles:
        raise InputError(
            f"{locate(int(within.argmax()))}: all but {strays:,} of the {matrix.nnz // 2:,} links cross between two "
            "sides, such as readers and books, and this one does not. If the sides are two kinds of node, remove such "
            "links, or name each node's kind with --node-type. If all nodes are of one kind, pass --no-bipartite."
        )
    return None


def _sides(matrix: "csr_array") -> tuple[np.ndarray, int]:
    """Return two sides that many links cross, and all if that is possible. Also count the connected components."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    count, component = connected_components(matrix, connection="strong")
    degrees = np.diff(matrix.indptr)
    by_degree = np.argsort(-degrees, kind="stable")
    hubs = by_degree[np.unique(component[by_degree], return_index=True)[1]]
    leaning = dijkstra(matrix, indices=hubs, min_only=True) % 2 - 0.5
    # A stray link misplaces the nodes that were reached over it, so each node then moves away from its neighbours.
    for _ in range(min(ROUNDS, 1 + WORK // (matrix.nnz + len(degrees)))):
        leaning -= matrix @ leaning / degrees.clip(min=1)
    side, first = leaning > 0, np.unique(component, return_index=True)[1]
    return side != side[first[component]], count

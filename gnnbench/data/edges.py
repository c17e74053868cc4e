"""Edge lists in any order, with any faults, to the canonical form of `Graphs`, and back."""

import numpy as np
from scipy.sparse import csr_array

from gnnbench.data.dataset import Graphs
from gnnbench.errors import InputError


def build_graphs(
    x: np.ndarray,
    edge_index: np.ndarray,
    node_ptr: np.ndarray | None = None,
    *,
    undirected: bool,
    edge_attr: np.ndarray | None = None,
    edge_weight: np.ndarray | None = None,
    pos: np.ndarray | None = None,
) -> tuple[Graphs, dict[str, int]]:
    """Canonical graphs from [2, edges] (source, target) row numbers of `x`, and the non-zero counts of what changed.

    Of repeated edges the first keeps its values, and an added reverse takes those of its edge.
    """
    nodes = len(x)
    node_ptr = np.asarray([0, nodes] if node_ptr is None else node_ptr, np.int64)
    source, target = np.asarray(edge_index, np.int64)
    graph_of = owners(node_ptr)
    _check_ends(source, target, graph_of)

    rows = np.flatnonzero(source != target)
    cleaned = {"self-loops dropped": len(source) - len(rows)}
    has_values = edge_attr is not None or edge_weight is not None
    keys, kept = _distinct(target[rows] * nodes + source[rows], rows if has_values else None)
    cleaned["repeated edges dropped"] = len(rows) - len(keys)
    if undirected:
        one_way = len(keys)
        both_ways = np.concatenate([keys, keys % nodes * nodes + keys // nodes])
        keys, kept = _distinct(both_ways, None if kept is None else np.tile(kept, 2))
        cleaned["reverse edges added"] = len(keys) - one_way

    edge_ptr = np.searchsorted(keys, node_ptr * nodes)
    first_node = np.repeat(node_ptr[:-1], np.diff(edge_ptr))
    edges = np.empty((2, len(keys)), _smallest_type(np.diff(node_ptr).max(initial=0)))
    edges[0], edges[1] = keys % nodes - first_node, keys // nodes - first_node
    graphs = Graphs(
        x=np.ascontiguousarray(x, np.float32),
        node_ptr=node_ptr,
        edges=edges,
        edge_ptr=edge_ptr,
        edge_attr=None if edge_attr is None else np.asarray(edge_attr, np.float32)[kept],
        edge_weight=None if edge_weight is None else np.asarray(edge_weight, np.float32)[kept],
        pos=None if pos is None else within_unit_square(np.ascontiguousarray(pos, np.float32)),
    )
    return graphs, {change: count for change, count in cleaned.items() if count}


def owners(ptr: np.ndarray) -> np.ndarray:
    """The segment that each element belongs to."""
    return np.repeat(np.arange(len(ptr) - 1), np.diff(ptr))


def sorted_distinct(keys: np.ndarray) -> np.ndarray:
    # np.unique hashes integers, which is many times slower than sorting millions of them.
    keys = np.sort(keys)
    return keys[_starts(keys)]


def global_edges(graphs: Graphs) -> np.ndarray:
    """int64 [2, edges] row numbers of `x`; only the first graph's if the topology is shared."""
    first_nodes = graphs.node_ptr[: len(graphs.edge_ptr) - 1]
    return graphs.edges + np.repeat(first_nodes, np.diff(graphs.edge_ptr))


def in_degrees(graphs: Graphs) -> np.ndarray:
    if graphs.shares_topology:
        return np.tile(np.bincount(graphs.edges[1], minlength=graphs.node_ptr[1]), len(graphs))
    return np.bincount(global_edges(graphs)[1], minlength=len(graphs.x))


def adjacency(pairs: np.ndarray, nodes: int) -> csr_array:
    """The symmetric 0/1 matrix of [links, 2] node pairs."""
    matrix = csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(nodes, nodes))
    return (matrix + matrix.T).sign()


def link_pairs(graphs: Graphs) -> np.ndarray:
    """int64 [links, 2]: each pair of joined nodes of one graph once, the lower id first, in order."""
    nodes = len(graphs.x)
    return np.stack(np.divmod(sorted_distinct(pair_keys(graphs.edges.T, nodes)), nodes), axis=1)


def pair_keys(pairs: np.ndarray, nodes: int) -> np.ndarray:
    """One integer for each of [..., 2] node pairs, the same for both directions."""
    first, second = pairs[..., 0].astype(np.int64), pairs[..., 1]
    return np.minimum(first, second) * nodes + np.maximum(first, second)


def _check_ends(source: np.ndarray, target: np.ndarray, graph_of: np.ndarray) -> None:
    def refuse(faulty: np.ndarray, problem: str) -> None:
        if faulty.any():
            row = faulty.argmax()
            raise InputError(f"Edge {row} ({source[row]} -> {target[row]}, counted from 0) {problem}.")

    nodes = len(graph_of)
    outside = (np.minimum(source, target) < 0) | (np.maximum(source, target) >= nodes)
    refuse(outside, f"names a node that does not exist: there are {nodes}")
    if nodes and graph_of[0] != graph_of[-1]:
        refuse(graph_of[source] != graph_of[target], "joins nodes of two different graphs")


def _distinct(keys: np.ndarray, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The distinct keys in order, each with the row of its first occurrence."""
    if rows is None:
        return sorted_distinct(keys), None
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(_starts(keys))
    return keys[starts], rows[np.minimum.reduceat(order, starts)]


def _starts(ordered: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def _smallest_type(nodes: int) -> type[np.integer]:
    return np.uint8 if nodes <= 2**8 else np.int16 if nodes <= 2**15 else np.int32


def within_unit_square(pos: np.ndarray) -> np.ndarray:
    """Positions shifted and scaled into [0, 1], with their proportions kept."""
    if ((pos >= 0) & (pos <= 1)).all():
        return pos
    shifted = pos - pos.min(axis=0)
    return shifted / (shifted.max() or 1)

"""Cleans edge lists into the sorted form that `Graphs` holds, and derives other views of the edges from it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from gnnbench.data.dataset import Graphs
from gnnbench.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def build_graphs(
    x: np.ndarray,
    edge_index: np.ndarray,
    node_ptr: np.ndarray | None = None,
    *,
    undirected: bool,
    edge_attr: np.ndarray | None = None,
    edge_weight: np.ndarray | None = None,
    pos: np.ndarray | None = None,
    node_type: np.ndarray | None = None,
    edge_type: np.ndarray | None = None,
    node_arrays: Mapping[str, np.ndarray] = {},
    edge_arrays: Mapping[str, np.ndarray] = {},
) -> tuple[Graphs, dict[str, int]]:
    """Return clean graphs, and how many edges each step of the cleaning dropped or added.

    `edge_index` is [2, edges], and holds the rows of `x` where each edge starts and ends. Of repeated edges, the first
    keeps its values, and an added reverse edge copies those of its edge. Edges of different types are not repeats.
    """
    nodes = len(x)
    node_ptr = np.asarray([0, nodes] if node_ptr is None else node_ptr, np.int64)
    source, target = np.asarray(edge_index, np.int64)
    _check_ends(source, target, owners(node_ptr))
    _check_rows("node", nodes, node_type, node_arrays)
    _check_rows("edge", len(source), edge_type, edge_arrays)

    # Each edge becomes one integer, so that one sort orders the edges and brings repeats together.
    rows = np.flatnonzero(source != target)
    cleaned = {"self-loops dropped": len(source) - len(rows)}
    types = None if edge_type is None else np.asarray(edge_type, np.int64)
    has_values = bool(edge_arrays) or any(values is not None for values in (edge_attr, edge_weight, types))
    keys, kept = _distinct(target[rows] * nodes + source[rows], rows if has_values else None, types)
    cleaned["repeated edges dropped"] = len(rows) - len(keys)
    if undirected:
        one_way = len(keys)
        both_ways = np.concatenate([keys, keys % nodes * nodes + keys // nodes])
        keys, kept = _distinct(both_ways, None if kept is None else np.tile(kept, 2), types)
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
        node_type=None if node_type is None else np.asarray(node_type, np.int64),
        edge_type=None if types is None else types[kept],
        node_arrays=dict(node_arrays),
        edge_arrays={name: values[kept] for name, values in edge_arrays.items()},
    )
    return graphs, {change: count for change, count in cleaned.items() if count}


def sort_by_graph(
    x: np.ndarray, edge_index: np.ndarray, graph_of: np.ndarray, graphs: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `x`, `edge_index` and `node_ptr` for `build_graphs`, given the graph of each node in any order."""
    node_ptr = np.r_[0, np.bincount(graph_of, minlength=graphs).cumsum()]
    if graphs == 1:
        return x, edge_index, node_ptr
    order = np.argsort(graph_of, kind="stable")
    return x[order], np.argsort(order)[edge_index], node_ptr


def owners(ptr: np.ndarray) -> np.ndarray:
    """Return the segment of each element. For `node_ptr`, this is PyG's `batch` vector."""
    return np.repeat(np.arange(len(ptr) - 1), np.diff(ptr))


def sorted_distinct(keys: np.ndarray) -> np.ndarray:
    # np.unique hashes integers, which is many times slower than sorting millions of them.
    keys = np.sort(keys)
    return keys[_starts(keys)]


def global_edges(graphs: Graphs) -> np.ndarray:
    """Return the edges as int64 [2, edges] rows of `x`. If the graphs share their edges, these are the first one's."""
    first_nodes = graphs.node_ptr[: len(graphs.edge_ptr) - 1]
    return graphs.edges + np.repeat(first_nodes, np.diff(graphs.edge_ptr))


def in_degrees(graphs: Graphs) -> np.ndarray:
    if graphs.shares_topology:
        return np.tile(np.bincount(graphs.edges[1], minlength=graphs.node_ptr[1]), len(graphs))
    return np.bincount(global_edges(graphs)[1], minlength=len(graphs.x))


def adjacency(pairs: np.ndarray, nodes: int) -> "csr_array":
    """Return the symmetric 0/1 matrix of [links, 2] node pairs."""
    from scipy.sparse import csr_array  # SciPy is slow to import, and a cached benchmark does not need it.

    matrix = csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(nodes, nodes))
    return (matrix + matrix.T).sign()


def link_pairs(graphs: Graphs) -> np.ndarray:
    """Return each pair of joined nodes of a single graph once, as sorted int64 [links, 2] with the lower id first."""
    nodes = len(graphs.x)
    return np.stack(np.divmod(sorted_distinct(pair_keys(graphs.edges.T, nodes)), nodes), axis=1)


def weight_columns(graphs: Graphs) -> list[int]:
    """Return the columns of `edge_attr` that repeat the weights, in any unit."""
    if graphs.edge_attr is None or (weights := graphs.edge_weight) is None:
        return []
    columns = enumerate(graphs.edge_attr.T)
    return [at for at, column in columns if np.allclose(column * weights.sum(), weights * column.sum(), 1e-3, 0)]


def pair_keys(pairs: np.ndarray, nodes: int) -> np.ndarray:
    """Return one integer for each of [..., 2] node pairs, which is the same for both directions."""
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


def _check_rows(noun: str, rows: int, types: np.ndarray | None, arrays: Mapping[str, np.ndarray]) -> None:
    if types is not None and (types.shape != (rows,) or types.dtype.kind not in "iu" or (types < 0).any()):
        raise InputError(f"The {noun} types should be {rows:,} whole numbers, counted from 0.")
    for name, values in arrays.items():
        if len(values) != rows:
            raise InputError(f"The array '{name}' has {len(values):,} rows for {rows:,} {noun}s.")


def _distinct(
    keys: np.ndarray, rows: np.ndarray | None, types: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the distinct keys in order, and the first of the `rows` for each. A key stays once for each type."""
    if rows is None:
        return sorted_distinct(keys), None
    order = np.argsort(keys) if types is None else np.lexsort((types[rows], keys))
    keys = keys[order]
    starts = np.flatnonzero(_starts(keys) if types is None else _starts(keys) | _starts(types[rows[order]]))
    return keys[starts], rows[np.minimum.reduceat(order, starts)]


def _starts(ordered: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def _smallest_type(nodes: int) -> type[np.integer]:
    return np.uint8 if nodes <= 2**8 else np.int16 if nodes <= 2**15 else np.int32


def within_unit_square(pos: np.ndarray) -> np.ndarray:
    """Shift and scale [nodes, 2] positions into [0, 1], keeping their proportions."""
    if ((pos >= 0) & (pos <= 1)).all():
        return pos
    shifted = pos - pos.min(axis=0)
    return shifted / (shifted.max() or 1)

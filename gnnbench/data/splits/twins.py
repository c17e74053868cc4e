"""Finds twins, which are isomorphic graphs with equal node features and node types."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import Graphs
from gnnbench.data.edges import global_edges
from gnnbench.data.structural import is_named_like_encoding


def with_values_on_nodes(graphs: Graphs) -> Graphs:
    """Add each node's other arrays and a hash of its edges' to its features, so that twins agree in those too."""
    if graphs.shares_topology:
        return graphs
    columns = _as_columns({name: rows for name, rows in graphs.per_node.items() if name != "node_type"})
    if values := _as_columns(graphs.per_edge):
        heard = np.zeros(len(graphs.x), np.uint64)
        np.add.at(heard, global_edges(graphs)[1], _row_hashes(np.column_stack(values)))
        columns.append((heard >> 40).astype(np.float32))  # float32 holds 24 bits exactly.
    return replace(graphs, x=np.column_stack(columns))


def _as_columns(arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Leave out the encodings, since two copies of a graph get eigenvectors with other signs and other rounding."""
    kept = [rows for name, rows in arrays.items() if not is_named_like_encoding(name)]
    return [rows.reshape(len(rows), math.prod(rows.shape[1:])).astype(np.float32, copy=False) for rows in kept]


def twin_groups(graphs: Graphs) -> np.ndarray:
    """Return, for each graph, the number of the first graph that is its twin."""
    groups = np.arange(len(graphs))
    # Most graphs are told apart by their features alone, without a look at their edges.
    outlines = np.array([_feature_colours(graphs, graph).sum() for graph in range(len(graphs))])
    _, outline, sharing = np.unique(outlines, return_inverse=True, return_counts=True)
    distinct: dict[bytes, dict[int, np.ndarray]] = defaultdict(dict)
    for graph in np.flatnonzero(sharing[outline] > 1).tolist():
        edges = graphs.edges if graphs.shares_topology else graphs.edges[:, slice(*graphs.edge_ptr[graph : graph + 2])]
        colours = _refined(_feature_colours(graphs, graph), edges)
        order = np.argsort(colours, kind="stable")
        colours, edges = colours[order], np.argsort(order)[edges]
        edges = edges[:, np.lexsort(edges)]
        alike = distinct[colours.tobytes()]
        groups[graph] = next((first for first, other in alike.items() if _isomorphic(colours, edges, other)), graph)
        alike.setdefault(groups[graph], edges)
    return groups


def _mix(values: np.ndarray) -> np.ndarray:
    """Hash uint64 values, as SplitMix64 does."""
    values = values + 0x9E3779B97F4A7C15
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


def _feature_colours(graphs: Graphs, graph: int) -> np.ndarray:
    """Hash each node's features and type into one uint64."""
    nodes = slice(*graphs.node_ptr[graph : graph + 2])
    x = graphs.x[nodes]
    if graphs.node_type is not None:
        x = np.column_stack([x, graphs.node_type[nodes].astype(np.float32)])
    return _row_hashes(x)


def _row_hashes(x: np.ndarray) -> np.ndarray:
    x = x + np.float32(0)  # Adding zero turns -0.0 into 0.0, which has other bits.
    columns = np.arange(x.shape[1], dtype=np.uint64) << 32
    return _mix(_mix(x.view(np.uint32) + columns).sum(axis=1))


def _refined(colours: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Run rounds of Weisfeiler-Lehman colour refinement until no colour splits any more."""
    source, target = edges
    while True:
        heard = np.zeros_like(colours)
        np.add.at(heard, target, _mix(colours)[source])
        before, colours = colours, _mix(colours + _mix(heard))
        if len(np.unique(colours)) <= len(np.unique(before)):
            return colours


def _isomorphic(colours: np.ndarray, edges: np.ndarray, other: np.ndarray) -> bool:
    """Test exactly. Equal colours are no proof, since a hexagon has the same ones as two triangles."""
    if np.array_equal(edges, other):
        return True
    import networkx as nx

    pair = [nx.DiGraph(), nx.DiGraph()]
    for graph, ends in zip(pair, (edges, other), strict=True):
        graph.add_nodes_from((node, {"colour": colour}) for node, colour in enumerate(colours.tolist()))
        graph.add_edges_from(ends.T.tolist())
    return nx.vf2pp_is_isomorphic(*pair, node_label="colour")

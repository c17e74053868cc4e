"""Joins any reader's nodes and edges into a data set, under one set of rules for weights, repeats and self-loops."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import build_graphs, owners
from gnnbench.data.user.attributes import Attributes
from gnnbench.data.user.encoding import Encoded, Locate, encode_features
from gnnbench.data.user.labels import with_positive
from gnnbench.data.user.node_kinds import node_kinds
from gnnbench.data.user.options import Options, flag
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

TINY = np.finfo(np.float32).tiny  # A tiny weight, such as a p-value, must stay positive.


@dataclass(frozen=True, eq=False)
class Edges:
    """The edges as the user gave them."""

    index: np.ndarray  # [2, edges]
    weights: np.ndarray | None  # float64 [edges]
    features: Encoded
    locate: Locate


def assemble(
    nodes: Encoded,
    edges: Edges,
    node_ptr: np.ndarray,
    options: Options,
    task: TaskName,
    *,
    pos: np.ndarray | None = None,
    listed_types: np.ndarray | None = None,
    graph_features: Encoded | None = None,
    attributes: Attributes | None = None,
    **fields: Any,
) -> Dataset:
    """`fields` are further fields of the data set."""
    if options.node_type is not None and task != "link":
        raise InputError(f"--node-type chooses the non-links of a link task, and has no effect on a {task} task.")
    if edges.weights is None and (options.negative_weights or options.repeats not in (None, "first")):
        option = "--negative-weights" if options.negative_weights else flag("repeats", options.repeats)
        raise InputError(
            f"The edges have no weights, so {option} has no effect. Name them with --weight, or remove it."
        )
    if graph_features and graph_features.kinds:
        fields["plain_nodes"] = not nodes.kinds
        nodes = nodes.beside(graph_features, owners(node_ptr))
    index, weights, features, dropped = edges.index, edges.weights, edges.features, dict[str, int]()
    edge_attr, attributes = features.x, attributes or Attributes()
    of_nodes, of_edges = dict(attributes.of_nodes), dict(attributes.of_edges)
    # Edges of two types may join the same nodes, but a link task holds out each pair of nodes as one link.
    edge_type = None if task == "link" else of_edges.pop("edge_type", None)
    if not options.legacy and (weights is not None or edge_attr.size or of_edges):
        rows, weights, dropped = _weighted_rows(edges, options)
        index, edge_attr = index[:, rows], edge_attr[rows]
        of_edges = {name: values[rows] for name, values in of_edges.items()}
        edge_type = None if edge_type is None else edge_type[rows]
        values = [edge_attr, *of_edges.values()]
        weights = _merge_repeats(index, edge_type, weights, values, options, lambda row: edges.locate(int(rows[row])))
        if weights is not None and task != "link" and not options.drop_self_loops:
            _refuse_weighted_loops(index, weights, lambda row: edges.locate(int(rows[row])))
    if weights is not None and not edge_attr.size and options.legacy:
        features = encode_features(weights[:, None], (), "The weights", options.legacy)
        edge_attr = features.x
    if weights is not None and not options.legacy:
        weights = weights.clip(TINY)
    node_type = of_nodes.pop("node_type", None)
    if task == "link" and not options.legacy:
        given, node_type = node_type, node_kinds(edges.index, len(nodes.x), listed_types, options, edges.locate)
        if given is not None and (node_type is None or not np.array_equal(given, node_type)):
            raise InputError(
                "On a link task, models get the kinds of node as 'node_type', and the attribute of that name differs "
                "from them. Number two or more kinds from 0 without gaps, or rename it."
            )
    graphs, cleaned = build_graphs(
        nodes.x,
        index,
        node_ptr,
        undirected=not options.directed,
        edge_attr=edge_attr if edge_attr.size else None,
        edge_weight=weights,
        pos=pos,
        node_type=node_type,
        edge_type=edge_type,
        node_arrays=of_nodes,
        edge_arrays=of_edges,
    )
    if graphs.edge_attr is None and graphs.edge_weight is not None and graphs.edge_weight.size:
        # A model may weigh its messages by this column, so it loses its unit but is never centred.
        relative = (graphs.edge_weight / graphs.edge_weight.mean(dtype=np.float64)).clip(TINY)
        features = Encoded(relative.astype(np.float32)[:, None], ("unscaled",), features.cleaned)
        graphs = replace(graphs, edge_attr=features.x)
    return with_positive(nodes.dataset(graphs, dropped | cleaned, features, **fields), options.positive)


def _weighted_rows(edges: Edges, options: Options) -> tuple[np.ndarray, np.ndarray | None, dict[str, int]]:
    """Return the rows that are edges, their positive weights, and what was changed."""
    if (weights := edges.weights) is None:
        return np.arange(edges.index.shape[1]), None, {}
    negative = weights < 0
    if negative.any() and options.negative_weights is None:
        row = int(negative.argmax())
        raise InputError(
            f"{edges.locate(row)}: the negative weight {weights[row]:g} could mean no edge, or an edge of that size. "
            f"Pass {flag('negative_weights', 'drop')} or {flag('negative_weights', 'absolute')}. "
            "To keep the signs, name the weights in --edge-features."
        )
    absolute = options.negative_weights == "absolute"
    changes = {
        "edges of weight 0 dropped": int((weights == 0).sum()),
        "negative weights made positive" if absolute else "edges of negative weight dropped": int(negative.sum()),
    }
    rows = np.flatnonzero(weights != 0 if absolute else weights > 0)
    return rows, np.abs(weights[rows]), {change: count for change, count in changes.items() if count}


def _merge_repeats(
    index: np.ndarray,
    types: np.ndarray | None,
    weights: np.ndarray | None,
    values: list[np.ndarray],
    options: Options,
    locate: Locate,
) -> np.ndarray | None:
    """Give every row of a repeated edge the merged weight, since `build_graphs` keeps only the first."""
    source, target = index.astype(np.int64, copy=False)
    keys = source * (target.max(initial=0) + 1) + target
    if types is not None and types.shape == keys.shape:  # `build_graphs` refuses any other shape.
        keys = np.unique(np.column_stack([keys, types]), axis=0, return_inverse=True)[1]
    if options.repeats == "first" or np.diff(np.sort(keys)).all():
        return weights
    _, first, edge = np.unique(keys, return_index=True, return_inverse=True)
    if options.repeats is None:
        compared = values if weights is None else [weights, *values]
        unequal = [(rows != rows[first[edge]]).any(axis=tuple(range(1, rows.ndim))) for rows in compared]
        if (differs := np.any(unequal, axis=0) & (source != target)).any():
            merge = "" if weights is None else f"{flag('repeats', 'sum')} (or mean, or max) to merge the weights, or "
            raise InputError(
                f"{locate(int(differs.argmax()))} repeats an edge with other values, and an edge is kept only once. "
                f"Merge such rows, or pass {merge}{flag('repeats', 'first')} to keep the first."
            )
    if options.repeats is None or weights is None:
        return weights
    merged = np.zeros(len(first))
    (np.maximum if options.repeats == "max" else np.add).at(merged, edge, weights)
    return (merged / np.bincount(edge) if options.repeats == "mean" else merged)[edge]


def _refuse_weighted_loops(index: np.ndarray, weights: np.ndarray, locate: Locate) -> None:
    """Self-loops that all weigh the same say nothing about their nodes, so only others are a loss."""
    loops = np.flatnonzero(index[0] == index[1])
    if len(np.unique(weights[loops])) > 1:
        raise InputError(
            f"{locate(int(loops[0]))} is one of {len(loops):,} self-loops with weights of their own, and no self-loop "
            "is kept. If they come from a normalisation such as GCNNorm, give the graph without it, since the models "
            "normalise it themselves. To do without their weights, pass --drop-self-loops."
        )

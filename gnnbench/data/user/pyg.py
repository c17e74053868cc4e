"""Gathers every attribute of PyG objects into arrays, so that none can be lost unnoticed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnbench.data.user.arrays import NAMES, Arrays
from gnnbench.data.user.index_splits import MASKS, as_masks, holds_split, pop_split
from gnnbench.data.user.options import ArrayOptions, flag
from gnnbench.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.data import Data

WHERE = "The PyG data"
_STRUCTURE = ("edge_index", "adj_t", "num_nodes")
_PER_NODE, _PER_EDGE = ("x", "pos"), ("edge_attr", "edge_weight")


def gather(data: Any, options: ArrayOptions, links: bool, split: Any = None) -> Arrays:
    """The arrays are copies, so a later change to `data` does not reach them."""
    graphs = _as_graphs(data)
    node_counts = [graph.num_nodes or 0 for graph in graphs]
    node_ptr = np.cumsum([0, *node_counts])
    edges = [to_numpy(graph.edge_index) for graph in graphs]
    for number, (pairs, nodes) in enumerate(zip(edges, node_counts, strict=True)):
        check_edges(pairs, nodes, nodes, f"Graph {number}")
    counts = {"node": node_counts, "edge": [pairs.shape[1] for pairs in edges], "item": [1] * len(graphs)}
    if len(graphs) == 1:
        counts["item"] = node_counts

    stores, named = [graph.to_dict() for graph in graphs], {}
    refuse_split_links(stores[0], options)
    if len(graphs) == 1 and not links and (split is not None or not stores[0].keys() & MASKS):
        own = pop_split(stores[0], options.ignore)
        split = own if split is None else split
    chosen = (options.label, options.weight, *(options.features or ()), *(options.edge_features or ()))
    chosen += (*(options.graph_features or ()), *options.attributes, options.time, options.group)
    for key in dict.fromkeys(key for store in stores for key in store if key not in _STRUCTURE):
        values = [store.get(key) for store in stores]
        of_nodes = links and key in ("y", *MASKS) and _lengths(values) != counts["edge"]
        if key in options.ignore or ((key in NAMES or of_nodes) and key not in chosen):
            named[key] = np.zeros(0)
        elif key in (options.graph_features or ()):
            named[key] = _per_graph(key, values)
        elif key in (*_PER_NODE, *_PER_EDGE):
            named[key] = _joined(key, values, counts["node" if key in _PER_NODE else "edge"])
        elif key in (options.label or "y", *MASKS) and not links:
            if len(graphs) > 1 and counts["item"] != _lengths(values) == node_counts:
                raise InputError(
                    f"'{key}' has a row for each node of several graphs, as in PPI, and a node task takes one graph. "
                    "Join the graphs into one Data, with masks that keep each in one part."
                )
            in_a_row = len(graphs) > 1 and all(value is not None and to_numpy(value).ndim == 1 for value in values)
            several = in_a_row and key not in MASKS and min(_lengths(values)) > 1
            named[key] = _per_graph(key, values) if several else _joined(key, values, counts["item"])
        elif key in chosen or not is_remark(values):
            lengths = _lengths(values)
            if lengths in counts.values():
                named[key] = _joined(key, values, lengths)
            else:
                alike = len(graphs) > 1 and min(lengths) and len({to_numpy(value).shape for value in values}) == 1
                named[key] = _per_graph(key, values) if alike else np.zeros(0)
    if split is not None or not named.keys() & MASKS:
        named = {key: values for key, values in named.items() if key not in MASKS}
        named |= given_masks(data, split, sum(counts["item"]), options)
    shifted = [pairs + first for pairs, first in zip(edges, node_ptr, strict=False) if pairs.size]
    return Arrays(WHERE, node_ptr, np.hstack([np.zeros((2, 0), np.int64), *shifted]), named)


def check_edges(pairs: np.ndarray, sources: int, targets: int, where: str) -> None:
    if (
        pairs.ndim != 2
        or len(pairs) != 2
        or (pairs.size and (pairs.min() < 0 or (pairs.max(1) >= (sources, targets)).any()))
    ):
        limits = " and ".join(map(str, dict.fromkeys((sources, targets))))
        raise InputError(f"{where}: edge_index should be [2, edges], of node numbers below {limits}.")


def refuse_split_links(keys: Iterable[str], options: ArrayOptions) -> None:
    if split := [key for key in keys if key.endswith("edge_label_index") and key not in options.ignore]:
        raise InputError(
            f"{WHERE} has '{split[0]}', as after RandomLinkSplit, so some of its links are held out. "
            "Give the unsplit graph with `task='link'`, and its splits will be drawn."
        )


def _as_graphs(data: Any) -> list["Data"]:
    from torch_geometric.data import Batch, Data, Dataset

    if isinstance(data, Batch):
        data = data.to_data_list()
    graphs = list(data) if isinstance(data, Dataset | list | tuple) else [data]
    if not graphs:
        raise InputError("The data set has no graphs.")
    for graph in graphs:
        if not isinstance(graph, Data):
            raise InputError(f"Expected a PyG Data, or a Dataset or list of them, not {type(graph).__name__}.")
    return [_with_edge_index(graph) for graph in graphs]


def _with_edge_index(graph: "Data") -> "Data":
    """Undo `ToSparseTensor`, whose matrix is transposed and holds the weights or else the edges' features."""
    from torch_geometric.utils import to_edge_index

    if graph.edge_index is not None:
        return graph
    if "adj_t" not in graph:
        raise InputError("A graph has no edge_index. For one without edges, give an empty one of shape [2, 0].")
    index, values = to_edge_index(graph.adj_t)
    changes = {"edge_index": index.flip(0), "num_nodes": graph.adj_t.size(0)}
    if values is not None and (values != 1).any():
        changes["edge_weight" if values.ndim == 1 else "edge_attr"] = values
    return type(graph).from_dict(graph.to_dict() | changes)


def given_masks(data: Any, split: Any, items: int, options: ArrayOptions, kind: str = "") -> dict[str, np.ndarray]:
    """Return the masks of `split`, or else of a data set such as OGB's, which keeps its split apart from its graphs."""

    def numbers(part: Any) -> np.ndarray:
        """OGB lists a part of a typed graph under the name of the labelled kind."""
        return to_numpy(part[kind] if isinstance(part, Mapping) and kind in part else part)

    if split is not None:
        return as_masks(split, items, "The split", numbers)
    if ignored := {"get_edge_split", "get_idx_split"}.intersection(options.ignore):
        return dict.fromkeys(ignored, np.zeros(0))
    if hasattr(data, "get_edge_split"):
        raise InputError(
            "The data set has its own split of the links, and only drawn ones can be used. "
            f"To draw them from the links in edge_index, pass {flag('ignore', 'get_edge_split')}."
        )
    if not hasattr(data, "get_idx_split"):
        return {}
    # A slice of a data set keeps the split of the whole, and its numbers then mean other graphs.
    kept, items = (np.asarray(data.indices()), data.len()) if len(data) > 1 else (slice(None), items)
    try:
        masks = as_masks(data.get_idx_split(), items, "get_idx_split()", numbers)
    except InputError as error:
        raise InputError(f"{error} To have folds drawn instead, pass {flag('ignore', 'get_idx_split')}.") from None
    return {name: mask[kept] for name, mask in masks.items()}


def is_remark(values: Sequence[Any]) -> bool:
    """Text only describes its graph unless it is a category, and so does a number that no other graph has."""
    levels = len({value for value in values if isinstance(value, str)})
    if 1 < levels <= len(values) / 2 or any(map(holds_split, values)):
        return False
    return all(isinstance(value, str | dict | None) or len(values) == to_numpy(value).size == 1 for value in values)


def _lengths(values: Sequence[Any]) -> list[int]:
    return [0 if value is None else len(np.atleast_1d(to_numpy(value))) for value in values]


def _per_graph(key: str, values: Sequence[Any]) -> np.ndarray:
    rows = [None if value is None else to_numpy(value).reshape(1, -1) for value in values]
    return _joined(key, rows, [1] * len(values))


def _joined(key: str, values: Sequence[Any], counts: Sequence[int]) -> np.ndarray:
    """Concatenate an attribute of all graphs. A graph with no such rows need not have it."""
    parts: list[np.ndarray] = []
    flat = True
    for number, (value, rows) in enumerate(zip(values, counts, strict=True)):
        if not rows:
            continue
        part = np.zeros(0) if value is None else np.atleast_1d(to_numpy(value))
        flat &= part.ndim == 1
        part = part[:, None] if part.ndim == 1 else part
        if len(part) != rows or (parts and part.shape[1:] != parts[0].shape[1:]):
            found = "nothing" if value is None else f"the shape {list(part.shape)}"
            raise InputError(f"Graph {number}: {key} should have {rows:,} row(s), as wide in every graph, not {found}.")
        parts.append(part)
    joined = np.concatenate(parts) if parts else np.zeros(0)
    return joined.ravel() if flat else joined


def to_numpy(value: Any) -> np.ndarray:
    import torch

    if isinstance(value, torch.Tensor):
        dense = value.detach().cpu().to_dense()
        return (dense.float() if dense.dtype == torch.bfloat16 else dense).numpy()
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(list(map(str, value)))  # Its rows are of unequal length.
    return array.astype(str) if array.dtype == object else array

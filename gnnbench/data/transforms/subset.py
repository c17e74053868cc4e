"""Takes a seeded sample of a data set's graphs."""

from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Graphs
from gnnbench.data.splits.sampling import stratified_pick, stream
from gnnbench.errors import InputError
from gnnbench.spec.benchmark import Subset


def take_subset(dataset: Dataset, subset: Subset) -> Dataset:
    """The chosen graphs keep their order, and they keep their part in the folds that come with the data."""
    assert dataset.y is not None
    total = len(dataset.graphs)
    count = round(subset.size * total if subset.size < 1 else subset.size)
    if not 3 <= count <= total:
        raise InputError(f"a subset should have from 3 to {total:,} graphs, not {count:,}. Change its `size`.")
    ids, _ = stratified_pick(np.arange(total), dataset.y, count, stream(subset.seed, "subset"))
    folds = tuple(Fold(*(np.flatnonzero(np.isin(ids, part)) for part in vars(f).values())) for f in dataset.given_folds)
    names = ids if dataset.graph_names is None else dataset.graph_names[ids]
    taken = replace(dataset, graphs=_take(dataset.graphs, ids), y=dataset.y[ids], given_folds=folds, graph_names=names)
    return replace(taken, split_keys={name: keys[ids] for name, keys in dataset.split_keys.items()})


def _take(graphs: Graphs, ids: np.ndarray) -> Graphs:
    nodes = _members(graphs.node_ptr, ids)
    taken = replace(
        graphs,
        x=graphs.x[nodes],
        node_ptr=np.cumsum(np.r_[0, graphs.node_counts[ids]]),
        node_type=_rows(graphs.node_type, nodes),
        node_arrays={name: values[nodes] for name, values in graphs.node_arrays.items()},
    )
    if graphs.shares_topology:
        return taken
    edges = _members(graphs.edge_ptr, ids)
    return replace(
        taken,
        edges=graphs.edges.compress(edges, axis=1),
        edge_ptr=np.cumsum(np.r_[0, graphs.edge_counts[ids]]),
        edge_attr=_rows(graphs.edge_attr, edges),
        edge_weight=_rows(graphs.edge_weight, edges),
        edge_type=_rows(graphs.edge_type, edges),
        edge_arrays={name: values[edges] for name, values in graphs.edge_arrays.items()},
        pos=_rows(graphs.pos, nodes),
    )


def _members(ptr: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return np.repeat(np.isin(np.arange(len(ptr) - 1), ids), np.diff(ptr))


def _rows(values: np.ndarray | None, kept: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[kept]

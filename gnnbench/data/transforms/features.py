"""Makes the node features that a benchmark asks for. Nothing here is fitted to the data, so nothing can leak."""

from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import ColumnKind, Dataset, Graphs, column_kinds
from gnnbench.data.edges import in_degrees
from gnnbench.data.splits.sampling import stream
from gnnbench.errors import InputError
from gnnbench.spec.benchmark import Features

_RANDOM_WIDTH = 64


def with_features(dataset: Dataset, features: Features, *, links: bool) -> Dataset:
    """Return the data set with its final `x`. The task applies `scaling: standard` later, since it needs the fold."""
    graphs = dataset.graphs
    x, name = graphs.x, dataset.feature_set or f"{graphs.x.shape[1]} features"
    kinds = dataset.x_kinds or column_kinds(x)
    if x.shape[1] == 0:
        x, name = _fallback(graphs, features, links)
        kinds = column_kinds(x, "unscaled")
    elif features.scaling == "rows":
        if "code" in kinds:
            raise InputError("some features are codes, which `scaling: rows` would destroy. Choose another scaling.")
        totals = np.abs(x).sum(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
        x, name = x / np.where(totals > 0, totals, 1), f"{name}, row-normalised"
        kinds = _tabular_shares(x, kinds) if dataset.tabular else column_kinds(x)
    if dataset.plain_nodes:
        own, own_name = _fallback(graphs, features, links)
        x, name, kinds = np.hstack([own, x]), f"{own_name} + {name}", column_kinds(own, "unscaled") + kinds
    if features.positions and graphs.pos is not None:
        pos = np.tile(graphs.pos, (len(graphs), 1)) if graphs.shares_topology else graphs.pos
        x, name = np.hstack([x, pos]), f"{name} + position"
        kinds += ("continuous",) * pos.shape[1]
    if features.scaling == "standard" and "continuous" in kinds:
        name += ", standardised"
    edge_kinds = dataset.edge_attr_kinds or column_kinds(graphs.edge_attr)
    return replace(dataset, graphs=replace(graphs, x=x), x_kinds=kinds, edge_attr_kinds=edge_kinds, feature_set=name)


def without_degrees(graphs: Graphs, features: Features) -> Graphs:
    """Make the degrees in `x` zero: a column of them in any unit, or a one-hot block as `OneHotDegree` makes."""
    x = graphs.x.copy()
    for degrees in (in_degrees(graphs), in_degrees(replace(graphs, edges=graphs.edges[::-1]))):
        low, high = degrees.argmin(), degrees.argmax()
        shares, spans = (degrees - degrees[low]) / max(np.ptp(degrees), 1), x[high] - x[low]
        for column in np.flatnonzero(spans):
            if np.allclose((x[:, column] - x[low, column]) / spans[column], shares, 0, 1e-5):
                x[:, column] = 0
        for places in (degrees, degrees.clip(max=features.max_degree)):
            _reset_one_hot(x, places)
    return replace(graphs, x=x)


def _reset_one_hot(x: np.ndarray, places: np.ndarray) -> None:
    """In each block of columns that marks these places, mark the first place instead."""
    columns = np.arange(places.max() + 1)
    for first in np.flatnonzero(x[0, places[0] :] == 1):
        block = x[:, first : first + len(columns)]
        is_marked = block.shape[1] == len(columns) and (block[np.arange(len(x)), places] == 1).all()
        if is_marked and np.count_nonzero(block) == len(x):
            block[:] = columns == 0


def _tabular_shares(x: np.ndarray, before: tuple[ColumnKind, ...]) -> tuple[ColumnKind, ...]:
    """Return the kinds after row normalisation, which turns the ones of a binary column into shares."""
    after = column_kinds(x, "unscaled")
    return tuple(old if old == "continuous" else new for old, new in zip(before, after, strict=True))


def _fallback(graphs: Graphs, features: Features, links: bool) -> tuple[np.ndarray, str]:
    """Return features and their description for data that has none."""
    nodes, cap = len(graphs.x), features.max_degree
    if features.fallback == "constant":
        return np.ones((nodes, 1), np.float32), "constant"
    # A link task must not get degrees, because they count the held-out links too.
    if features.fallback == "random" or links:
        noise = stream("features").standard_normal((nodes, _RANDOM_WIDTH))
        return noise.astype(np.float32), f"{_RANDOM_WIDTH} fixed random features"
    x = np.zeros((nodes, cap + 1), np.float32)
    x[np.arange(nodes), in_degrees(graphs).clip(max=cap)] = 1
    return x, f"one-hot degree up to {cap}"

"""Node features as a benchmark asks for them. Nothing here is fitted to the data."""

from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import Dataset, Graphs
from gnnbench.data.edges import in_degrees
from gnnbench.data.sampling import stream
from gnnbench.spec.benchmark import Features

_RANDOM_WIDTH = 64


def with_features(dataset: Dataset, features: Features, *, links: bool) -> Dataset:
    """`scaling: standard` is left to the task, which fits it on each fold's `continuous` columns."""
    graphs = dataset.graphs
    x, continuous, name = graphs.x, dataset.continuous, dataset.feature_set or f"{graphs.x.shape[1]} features"
    if x.shape[1] == 0:
        x, name = _fallback(graphs, features, links)
        continuous = np.zeros(x.shape[1], bool)
    elif features.scaling == "rows":
        totals = np.abs(x).sum(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
        x, name = x / np.where(totals > 0, totals, 1), f"{name}, row-normalised"
    if continuous is None:
        continuous = ((x != 0) & (x != 1)).any(axis=0)
    if features.positions and graphs.pos is not None:
        pos = np.tile(graphs.pos, (len(graphs), 1)) if graphs.shares_topology else graphs.pos
        x, name = np.hstack([x, pos]), f"{name} + position"
        continuous = np.concatenate([continuous, np.ones(pos.shape[1], bool)])
    if features.scaling == "standard" and continuous.any():
        name += ", standardised"
    return replace(dataset, graphs=replace(graphs, x=x), continuous=continuous, feature_set=name)


def _fallback(graphs: Graphs, features: Features, links: bool) -> tuple[np.ndarray, str]:
    nodes, cap = len(graphs.x), features.max_degree
    if features.fallback == "constant":
        return np.ones((nodes, 1), np.float32), "constant"
    # Degrees count the held-out links too.
    if features.fallback == "random" or links:
        noise = stream("features").standard_normal((nodes, _RANDOM_WIDTH))
        return noise.astype(np.float32), f"{_RANDOM_WIDTH} fixed random features"
    x = np.zeros((nodes, cap + 1), np.float32)
    x[np.arange(nodes), in_degrees(graphs).clip(max=cap)] = 1
    return x, f"one-hot degree up to {cap}"

"""MNISTSuperpixels (Monti et al. 2017) in PyG's file: [train, test] lists of dicts with x, pos, edge_index and y."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset, Graphs
from gnnbench.data.edges import build_graphs, within_unit_square
from gnnbench.data.sources.images import DIGITS, mnist_fold
from gnnbench.errors import InputError

SIZES = (60_000, 10_000)
_NODES = 75


def read_superpixels(file: Path) -> Dataset:
    import torch

    try:
        return _convert(*torch.load(file, weights_only=True))
    except (UnpicklingError, RuntimeError, EOFError, OSError, ValueError, TypeError, LookupError, AttributeError):
        raise InputError(
            f"{file} is not PyG's MNISTSuperpixels file, which holds {SIZES[0]:,} + {SIZES[1]:,} graphs of {_NODES} "
            "nodes as plain tensors. Replace it with a fresh copy."
        ) from None


def _convert(train: list[dict[str, Any]], test: list[dict[str, Any]]) -> Dataset:
    if (len(train), len(test)) != SIZES:
        raise ValueError("wrong number of graphs")
    items = train + test
    x = np.concatenate([item["x"].numpy().reshape(_NODES, 1) for item in items], dtype=np.float32)
    pos = np.concatenate([item["pos"].numpy().reshape(_NODES, 2) for item in items], dtype=np.float32)
    y = np.array([int(item["y"]) for item in items])
    edges, cleaned = [], dict[str, int]()
    # Graph by graph, so that the 98 million edges are never copied as int64. They are not symmetric, and stay so.
    for item in items:
        graph, changes = build_graphs(x[:_NODES], item["edge_index"].numpy(), undirected=False)
        edges.append(graph.edges)
        cleaned |= {change: cleaned.get(change, 0) + count for change, count in changes.items()}
    graphs = Graphs(
        x=x,
        node_ptr=np.arange(len(items) + 1) * _NODES,
        edges=np.hstack(edges),
        edge_ptr=np.cumsum([0, *(ends.shape[1] for ends in edges)]),
        pos=within_unit_square(pos),
    )
    return Dataset(graphs, y, DIGITS, given_folds=(mnist_fold(*SIZES),), feature_set="intensity", cleaned=cleaned)

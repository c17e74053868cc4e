"""MNISTSuperpixels (Monti et al. 2017), read from the file that PyG downloads."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset, Graphs
from gnnbench.data.edges import build_graphs, within_unit_square
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.downloads import RawFiles
from gnnbench.data.sources.images import image_dataset
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

SIZES = (60_000, 10_000)
_NODES = 75
_FILE = "MNISTSuperpixels.pt"


class MnistSuperpixels(BuiltinSource):
    """The file holds a training list and a test list of dictionaries with `x`, `pos`, `edge_index` and `y`."""

    def tasks(self) -> tuple[TaskName, ...]:
        return ("graph",)

    def raw_files(self) -> RawFiles:
        return RawFiles("MNISTSuperpixels/raw", "https://data.pyg.org/datasets/MNISTSuperpixels.zip", {_FILE: None})

    def read(self, folder: Path) -> Dataset:
        import torch

        try:
            return _convert(*torch.load(folder / _FILE, weights_only=True))
        except (UnpicklingError, RuntimeError, EOFError, OSError, ValueError, TypeError, LookupError, AttributeError):
            raise InputError(
                f"{folder / _FILE} is not PyG's MNISTSuperpixels file, which holds {SIZES[0]:,} + {SIZES[1]:,} graphs "
                f"of {_NODES} nodes as plain tensors. Replace it with a fresh copy."
            ) from None


def _convert(train: list[dict[str, Any]], test: list[dict[str, Any]]) -> Dataset:
    if (len(train), len(test)) != SIZES:
        raise ValueError("wrong number of graphs")
    items = train + test
    x = np.concatenate([item["x"].numpy().reshape(_NODES, 1) for item in items], dtype=np.float32)
    pos = np.concatenate([item["pos"].numpy().reshape(_NODES, 2) for item in items], dtype=np.float32)
    y = np.array([int(item["y"]) for item in items])
    edges, cleaned = [], Counter[str]()
    # One graph is cleaned at a time, so that the 98 million edges are never copied as int64. They stay asymmetric.
    for item in items:
        graph, changes = build_graphs(x[:_NODES], item["edge_index"].numpy(), undirected=False)
        edges.append(graph.edges)
        cleaned.update(changes)
    graphs = Graphs(
        x=x,
        node_ptr=np.arange(len(items) + 1) * _NODES,
        edges=np.hstack(edges),
        edge_ptr=np.cumsum([0, *(ends.shape[1] for ends in edges)]),
        pos=within_unit_square(pos),
    )
    return replace(image_dataset(graphs, y, train=len(train)), cleaned=dict(cleaned))

"""Graphs that gnnbench builds from the MNIST images."""

import gzip
from pathlib import Path
from typing import Literal

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.clusters import cluster_graphs
from gnnbench.data.sources.downloads import GITHUB, RawFiles
from gnnbench.data.sources.images import grid_graphs, image_dataset
from gnnbench.messages import say
from gnnbench.spec.base import TaskName

_CHECKSUMS = {
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
}


class Mnist(BuiltinSource):
    """The form `clusters` has 75 nodes per image, and `grid` has one per pixel."""

    form: Literal["clusters", "grid"]

    def tasks(self) -> tuple[TaskName, ...]:
        return ("graph",)

    def raw_files(self) -> RawFiles:
        return RawFiles("MNIST/raw", f"{GITHUB}/fgnt/mnist/ae608a02b796c9ee908c082585a5f006fe05258e/{{}}", _CHECKSUMS)

    def read(self, folder: Path) -> Dataset:
        say("Building graphs from the MNIST images; later runs find them in the cache.")
        parts = ("train", "t10k")
        labels = [_idx_bytes(folder / f"{part}-labels-idx1-ubyte.gz", header=8) for part in parts]
        pixels = np.concatenate([_idx_bytes(folder / f"{part}-images-idx3-ubyte.gz", header=16) for part in parts])
        images = pixels.reshape(-1, 28, 28)
        graphs = grid_graphs(images / np.float32(255)) if self.form == "grid" else cluster_graphs(images)
        return image_dataset(graphs, np.concatenate(labels).astype(np.int64), train=len(labels[0]))


def _idx_bytes(file: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header)

"""Graphs made from images of digits."""

import gzip
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Graphs
from gnnbench.data.edges import build_graphs
from gnnbench.data.sources.clusters import cluster_graphs
from gnnbench.spec.sources import Digits, Mnist

DIGITS = tuple("0123456789")
_NEAREST = 5


def read_digits(source: Digits) -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    y = digits.target.astype(np.int64)
    if source.form == "grid":
        return Dataset(grid_graphs(digits.images / 16), y, DIGITS, feature_set="intensity")
    # Pixels are small whole numbers, so these distances are exact and ties fall the same way everywhere.
    products = digits.data @ digits.data.T
    distances = products.diagonal() - 2 * products
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :_NEAREST]
    edges = np.stack([nearest.ravel(), np.arange(len(y)).repeat(_NEAREST)])
    return Dataset(build_graphs(digits.data / 16, edges, undirected=True)[0], y, DIGITS, feature_set="64 pixels")


def read_mnist(source: Mnist, folder: Path) -> Dataset:
    print("Building graphs from the MNIST images; later runs find them in the cache.", file=sys.stderr)
    parts = ("train", "t10k")
    labels = [_idx_bytes(folder / f"{part}-labels-idx1-ubyte.gz", header=8) for part in parts]
    pixels = np.concatenate([_idx_bytes(folder / f"{part}-images-idx3-ubyte.gz", header=16) for part in parts])
    images = pixels.reshape(-1, 28, 28)
    graphs = grid_graphs(images / np.float32(255)) if source.form == "grid" else cluster_graphs(images)
    fold = mnist_fold(*map(len, labels))
    return Dataset(
        graphs, np.concatenate(labels).astype(np.int64), DIGITS, given_folds=(fold,), feature_set="intensity"
    )


def mnist_fold(train: int, test: int) -> Fold:
    """The last twelfth of the training images validates: 55,000 / 5,000 / 10,000."""
    return Fold(*np.split(np.arange(train + test), [train - train // 12, train]))


def grid_graphs(images: np.ndarray) -> Graphs:
    """A node for each pixel of [images, side, side], joined to its eight neighbours. The topology is stored once."""
    count, side, _ = images.shape
    pos = np.indices((side, side))[::-1].reshape(2, -1).T
    edges = np.stack(np.nonzero(np.abs(pos[:, None] - pos).max(axis=2) == 1))
    grid, _ = build_graphs(np.empty((side**2, 0)), edges, undirected=True, pos=pos)
    return replace(grid, x=np.asarray(images, np.float32).reshape(-1, 1), node_ptr=np.arange(count + 1) * side**2)


def _idx_bytes(file: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header)

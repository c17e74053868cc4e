"""What the data sets of handwritten digits share."""

from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Graphs, column_kinds
from gnnbench.data.edges import build_graphs

DIGITS = tuple("0123456789")


def image_dataset(graphs: Graphs, y: np.ndarray, train: int | None = None) -> Dataset:
    """Return a data set with one graph per image. If `train` is given, the images after that many are the test part.

    The last twelfth of the training images validates, which splits MNIST into 55,000, 5,000 and 10,000.
    """
    folds = () if train is None else (Fold(*np.split(np.arange(len(y)), [train - train // 12, train])),)
    return Dataset(graphs, y, DIGITS, given_folds=folds, x_kinds=column_kinds(graphs.x), feature_set="intensity")


def grid_graphs(images: np.ndarray) -> Graphs:
    """Give each pixel of [images, side, side] a node, joined to its eight neighbours. The edges are stored once."""
    count, side, _ = images.shape
    pos = np.indices((side, side))[::-1].reshape(2, -1).T
    edges = np.stack(np.nonzero(np.abs(pos[:, None] - pos).max(axis=2) == 1))
    grid, _ = build_graphs(np.empty((side**2, 0)), edges, undirected=True, pos=pos)
    return replace(grid, x=np.asarray(images, np.float32).reshape(-1, 1), node_ptr=np.arange(count + 1) * side**2)

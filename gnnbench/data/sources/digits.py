"""The 1,797 images of digits that are bundled with scikit-learn, so they need no download."""

from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np

from gnnbench.data.dataset import Dataset, column_kinds
from gnnbench.data.edges import build_graphs
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.images import DIGITS, grid_graphs, image_dataset
from gnnbench.spec.base import TaskName

_NEAREST = 5


class Digits(BuiltinSource):
    """The form `knn` is one graph that joins each image to its nearest ones, and `grid` is a graph per image."""

    form: Literal["knn", "grid"]

    def tasks(self) -> tuple[TaskName, ...]:
        return ("node", "link") if self.form == "knn" else ("graph",)

    def raw_files(self) -> None:
        return None

    def fingerprint(self, folder: Path) -> str:
        return version("scikit-learn")

    def read(self, folder: Path) -> Dataset:
        from sklearn.datasets import load_digits

        digits = load_digits()
        y = digits.target.astype(np.int64)
        if self.form == "grid":
            return image_dataset(grid_graphs(digits.images / 16), y)
        # Pixels are small whole numbers, so these distances are exact and ties fall the same way on every machine.
        products = digits.data @ digits.data.T
        distances = products.diagonal() - 2 * products
        np.fill_diagonal(distances, np.inf)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :_NEAREST]
        edges = np.stack([nearest.ravel(), np.arange(len(y)).repeat(_NEAREST)])
        graphs, _ = build_graphs(digits.data / 16, edges, undirected=True)
        return Dataset(graphs, y, DIGITS, x_kinds=column_kinds(graphs.x), feature_set="64 pixels")

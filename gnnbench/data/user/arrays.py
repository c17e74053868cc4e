"""Checks and encodes arrays, whether they come from an .npz file or from PyG."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import build_graphs
from gnnbench.data.user.encoding import (
    Locate,
    as_float32,
    encode_features,
    encode_labels,
    folds_from_masks,
    name_features,
)
from gnnbench.data.user.limits import check_size
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


@dataclass(frozen=True, eq=False)
class Arrays:
    """A user's arrays as they were given, before any check."""

    where: str  # This names the data in messages.
    node_ptr: np.ndarray
    edge_index: np.ndarray  # [2, edges]
    x: np.ndarray | None = None
    y: np.ndarray | None = None
    masks: Sequence[np.ndarray | None] = ()  # training, validation and test masks, each [splits, rows] or [rows]
    class_names: Sequence[str] = ()  # indexed by label
    edge_attr: np.ndarray | None = None
    edge_weight: np.ndarray | None = None
    pos: np.ndarray | None = None

    def to_dataset(self, task: TaskName, regression: bool | None, directed: bool) -> Dataset:
        nodes = int(self.node_ptr[-1])
        check_size(self.where, nodes, "nodes")
        if self.edge_index.ndim != 2 or len(self.edge_index) != 2 or self.edge_index.dtype.kind not in "iu":
            found = f"{self.edge_index.dtype} {list(self.edge_index.shape)}"
            raise InputError(f"{self.where}: the edges should be pairs of integers, not {found}.")
        edges = self.edge_index.shape[1]
        check_size(self.where, edges, "edges")

        numbers = self._matrix(self.x, nodes, "node features")
        features = encode_features(numbers, (), self.where)
        edge_attr = encode_features(self._matrix(self.edge_attr, edges, "edge features"), (), self.where).x
        weights = self._complete(self.edge_weight, edges, "edge weights")
        if weights is not None and (weights.shape[1] > 1 or (weights < 0).any()):
            raise InputError(f"{self.where}: each edge needs one weight of 0 or more. Pass other values as edge_attr.")
        graphs, cleaned = build_graphs(
            features.x,
            self.edge_index,
            self.node_ptr,
            undirected=not directed,
            edge_attr=edge_attr if edge_attr.size else weights,
            edge_weight=None if weights is None else weights[:, 0],
            pos=self._complete(self.pos, nodes, "positions"),
        )
        y, class_names = (None, ()) if task == "link" else self._labels(task, regression, len(graphs), nodes)
        folds = () if y is None else folds_from_masks(self._masks(len(y)), y)
        name = name_features({"feature": numbers.shape[1]})
        return features.dataset(graphs, cleaned, y=y, class_names=class_names, given_folds=folds, feature_set=name)

    def _locate(self, name: str) -> Locate:
        return lambda row: f"{self.where}, row {row} of the {name}"

    def _rows(self, values: np.ndarray, rows: int, name: str, kinds: str = "biuf") -> np.ndarray:
        if values.ndim not in (1, 2) or len(values) != rows or values.dtype.kind not in kinds:
            found = f"{values.dtype} {list(values.shape)}"
            raise InputError(f"{self.where}: the {name} should be {rows:,} rows of numbers, not {found}.")
        return values[:, None] if values.ndim == 1 else values

    def _matrix(self, values: np.ndarray | None, rows: int, name: str) -> np.ndarray:
        if values is None:
            return np.zeros((rows, 0), np.float32)
        return as_float32(self._rows(values, rows, name), self._locate(name))

    def _complete(self, values: np.ndarray | None, rows: int, name: str) -> np.ndarray | None:
        if values is None:
            return None
        matrix = self._matrix(values, rows, name)
        if len(gaps := np.argwhere(np.isnan(matrix))):
            raise InputError(f"{self._locate(name)(int(gaps[0, 0]))} is NaN. Give it a value.")
        return matrix

    def _labels(
        self, task: TaskName, regression: bool | None, graphs: int, nodes: int
    ) -> tuple[np.ndarray, tuple[str, ...]]:
        if self.y is None:
            raise InputError(f"{self.where} has no labels. Add them, or choose the task link.")
        values = self._rows(self.y, nodes if task == "node" else graphs, f"{task} labels", "biufU")
        if values.shape[1] == 1:
            values = values[:, 0]
        elif not regression and np.isin(values, (0, 1)).all() and values.sum(axis=1).max() == 1:
            values = np.where(values.any(axis=1), values.argmax(axis=1), np.nan)
        else:
            raise InputError(f"{self.where} has {values.shape[1]} labels per {task}. Keep the one to predict.")
        if values.dtype.kind == "U":
            if regression:
                raise InputError(f"{self.where}: the labels are text. Choose a metric for classes, such as accuracy.")
            names = np.unique(values[values != ""])
            return np.where(values == "", -1, np.searchsorted(names, values)), tuple(names.tolist())

        y, class_names = encode_labels(values, regression, self._locate("labels"))
        if task == "node" and set(class_names) - {"-1", "1"}:
            # By custom a negative class marks an unlabelled node, except where the two classes are -1 and 1.
            y, class_names = encode_labels(np.where(values < 0, np.nan, values), False, self._locate("labels"))
        if class_names and 0 <= int(class_names[0]) <= int(class_names[-1]) < len(self.class_names):
            class_names = tuple(self.class_names[int(name)] for name in class_names)
        return y, class_names

    def _masks(self, rows: int) -> list[np.ndarray]:
        """Return three bool [splits, rows] masks. An absent mask is empty, and a single one serves all splits."""
        if all(mask is None for mask in self.masks):
            return []
        masks = [np.zeros((1, rows)) if mask is None else np.atleast_2d(mask) for mask in self.masks]
        splits = max(map(len, masks))
        for mask in masks:
            if mask.shape not in ((1, rows), (splits, rows)) or not np.isin(mask, (0, 1)).all():
                raise InputError(
                    f"{self.where}: a split mask is {mask.dtype} {list(mask.shape)}. "
                    f"Each needs {rows:,} booleans per split, and all need the same number of splits."
                )
        return [np.broadcast_to(mask.astype(bool), (splits, rows)) for mask in masks]

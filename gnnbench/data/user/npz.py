"""Reads one graph from an .npz file, in the layout of Shchur et al. (2018) or of Platonov et al. (2023)."""

import zlib
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy.sparse import csr_array

from gnnbench.data.user.arrays import Arrays
from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


class NpzFile(FileSource):
    path: Path

    def default_task(self) -> TaskName:
        return "node"

    def read(self, task: TaskName, regression: bool | None) -> Reading:
        if task == "graph":
            raise InputError("An .npz file holds one graph, so its task is node or link, not graph.")
        check_file(self.path)
        try:
            with self.path.open("rb") as stream, ZipFile(stream) as zipped:
                check_size(f"{self.path}, unpacked,", sum(entry.file_size for entry in zipped.infolist()), "bytes")
                arrays = _Archive(self.path, np.lib.npyio.NpzFile(stream, allow_pickle=False)).arrays()
        except (BadZipFile, OSError) as error:
            raise InputError(f"Cannot read {self.path}: {error}. Save it again with numpy.savez.") from None
        return Reading(arrays.to_dataset(task, regression, self.directed), self)


class _Archive:
    def __init__(self, file: Path, archive: np.lib.npyio.NpzFile) -> None:
        self.file, self.archive = file, archive

    def arrays(self) -> Arrays:
        if (adjacency := self.sparse("adj")) is not None:
            x, y = self.dense("attr", "attr_matrix"), self.dense("labels", "labels")
            nodes, edge_index = adjacency.shape[0], np.stack(adjacency.nonzero())
        elif (edges := self.get("edges")) is not None:
            x, y = self.get("node_features"), self.get("node_labels")
            per_node = y if x is None else x
            if per_node is None or not per_node.ndim:
                raise InputError(f"{self.file} needs node_features or node_labels, with a row for each node.")
            nodes, edge_index = len(per_node), edges.T if edges.shape[1:] == (2,) else edges
        else:
            raise InputError(
                f"{self.file} holds {', '.join(self.archive) or 'nothing'}. It needs either edges, node_features and "
                "node_labels, or the CSR arrays adj_data, adj_indices, adj_indptr and adj_shape."
            )
        masks = [self.get(f"{part}_masks", f"{part}_mask") for part in ("train", "val", "test")]
        masks = [mask.T if mask is not None and mask.shape[-1:] != (nodes,) else mask for mask in masks]
        return Arrays(str(self.file), np.array([0, nodes]), edge_index, x, y, masks, self.class_names())

    def get(self, *spellings: str) -> np.ndarray | None:
        key = next((key for key in spellings if key in self.archive.files), None)
        try:
            return None if key is None else np.asarray(self.archive[key])
        except (ValueError, EOFError, MemoryError, zlib.error) as error:
            raise InputError(
                f"{self.file}: '{key}' is damaged, or holds Python objects, which are never unpickled ({error}). "
                "Save it as a plain array."
            ) from None

    def sparse(self, name: str) -> csr_array | None:
        names = ("data", "indices", "indptr", "shape")
        parts = {part: self.get(f"{name}_{part}", f"{name}_matrix.{part}") for part in names}
        data, indices, indptr, shape = parts.values()
        if shape is None or any(array is None for array in parts.values()):
            absent = [f"{name}_{part}" for part, array in parts.items() if array is None]
            if len(absent) == len(parts):
                return None
            raise InputError(f"{self.file} lacks {', '.join(absent)}. A CSR matrix needs all four of its arrays.")
        try:
            matrix = csr_array((data, indices, indptr), shape=tuple(shape))
            matrix.check_format(full_check=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.file}: the {name}_* arrays are not a CSR matrix: {error}.") from None
        return matrix

    def dense(self, sparse_name: str, dense_name: str) -> np.ndarray | None:
        if (matrix := self.sparse(sparse_name)) is None:
            return self.get(dense_name)
        check_size(self.file, matrix.shape[0] * matrix.shape[-1], "feature values")
        return matrix.toarray()

    def class_names(self) -> list[str]:
        # Some published files hold the names as Python objects. The classes then go by their numbers.
        with suppress(InputError):
            if (names := self.get("class_names")) is not None:
                return [str(name) for name in names.ravel()]
        return []

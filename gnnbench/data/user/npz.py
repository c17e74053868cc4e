"""Reads and writes .npz files: the layouts of Shchur et al. (2018) and Platonov et al. (2023), or PyG's names."""

import zlib
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from scipy.sparse import csr_array

from gnnbench.data.user.arrays import Arrays
from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.index_splits import MASKS, as_masks, index_names
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.data.user.options import ArrayOptions
from gnnbench.data.user.typed import Types
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


class NpzFile(ArrayOptions, FileSource):
    path: Path

    def default_task(self) -> TaskName:
        return "node"

    def read(self, task: TaskName, regression: bool | None) -> Reading:
        arrays = self._arrays()
        if task == "graph" and len(arrays.node_ptr) <= 2:
            raise InputError(f"{self.path} holds one graph, so its task is node or link, not graph.")
        listed = {name: arrays.named[name] for name in index_names(arrays.named, self.ignore)}
        if listed and task != "link" and not self.legacy and not arrays.named.keys() & MASKS:
            items = len(arrays.node_ptr) - 1 if task == "graph" else int(arrays.node_ptr[-1])
            others = {name: values for name, values in arrays.named.items() if name not in listed}
            arrays = replace(arrays, named=others | as_masks(listed, items, arrays.where))
        return arrays.read(self, task, regression)

    def _arrays(self) -> Arrays:
        check_file(self.path)
        try:
            with self.path.open("rb") as stream, ZipFile(stream) as zipped:
                check_size(f"{self.path}, unpacked,", sum(entry.file_size for entry in zipped.infolist()), "bytes")
                return _Archive(self.path, np.lib.npyio.NpzFile(stream, allow_pickle=False)).arrays(self.legacy)
        except (BadZipFile, OSError) as error:
            raise InputError(f"Cannot read {self.path}: {error}. Save it again with numpy.savez.") from None


def write_npz(arrays: Arrays, stream: BinaryIO) -> None:
    """Write the arrays under PyG's names. `ptr` says where each graph's nodes start, as in a PyG `Batch`."""
    # np.savez takes the names as keywords, so an attribute called `file` would break it.
    with ZipFile(stream, "w", ZIP_DEFLATED) as zipped:
        structure = {"edge_index": arrays.edge_index, "ptr": arrays.node_ptr} | (
            vars(arrays.types) if arrays.types else {}
        )
        for name, values in (arrays.named | structure).items():
            with zipped.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, values, allow_pickle=False)


class _Archive:
    def __init__(self, file: Path, archive: np.lib.npyio.NpzFile) -> None:
        self.file, self.archive = file, archive
        self.unread = list(archive.files)

    def arrays(self, legacy: bool) -> Arrays:
        if {"edge_index", "ptr"} <= {*self.unread}:
            return self.saved()
        weights = None
        if (adjacency := self.sparse("adj")) is not None:
            x, y = self.dense("attr", "attr_matrix"), self.dense("labels", "labels")
            nodes, edge_index = adjacency.shape[0], np.stack(adjacency.nonzero())
            weights = adjacency.data[adjacency.data != 0]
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
        named = {"x": x, "y": y, "edge_weight": None if legacy or weights is None or (weights == 1).all() else weights}
        for name in MASKS:
            mask = self.get(f"{name}s", name)
            named[name] = mask.T if mask is not None and mask.shape[-1:] == (nodes,) else mask
        given, class_names = {name: values for name, values in named.items() if values is not None}, self.class_names()
        # Published files also hold notes as Python objects. Those are never unpickled, and no model could take them.
        for name in () if legacy else tuple(self.unread):
            with suppress(InputError):
                if (values := self.get(name)) is not None and (values.size > 1 or index_names([name], ())):
                    given.setdefault(name, values)
        return Arrays(str(self.file), np.array([0, nodes]), edge_index, given, class_names, coded=())

    def saved(self) -> Arrays:
        named = {name: np.atleast_1d(values) for name in tuple(self.unread) if (values := self.get(name)) is not None}
        ptr = named.pop("ptr")
        if ptr.ndim != 1 or ptr.dtype.kind != "i" or len(ptr) < 2 or ptr[0] or (np.diff(ptr) < 0).any():
            raise InputError(f"{self.file}: ptr should rise from 0 to the number of nodes, with a step for each graph.")
        keys = [field.name for field in fields(Types)]
        types = Types(*map(named.pop, keys)) if {*keys, "node_type"} <= named.keys() else None
        return Arrays(str(self.file), ptr, named.pop("edge_index"), named, types=types)

    def get(self, *spellings: str) -> np.ndarray | None:
        key = next((key for key in spellings if key in self.archive.files), None)
        self.unread = [name for name in self.unread if name != key]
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

"""Reads a data set in the format of the TU Dortmund collection (Morris et al. 2020)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import build_graphs, sort_by_graph
from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.encoding import Encoded, as_float32, category_codes, encode_features, name_features
from gnnbench.data.user.labels import Labels, encode_labels
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


class TuFolder(FileSource):
    path: Path
    label: PositiveInt | None = None  # This picks one of several target columns, counting from 1.

    def default_task(self) -> TaskName:
        return "graph"

    def read(self, task: TaskName, regression: bool | None) -> Reading:
        if task != "graph":
            raise InputError(f"A TU data set holds labelled graphs, so its task is graph, not {task}.")
        found = read_tu(self.path, regression=regression, target=self.label, directed=self.directed, legacy=self.legacy)
        return Reading(found, {})


@dataclass(frozen=True)
class _File:
    """One file of the format, which holds rows of comma-separated numbers."""

    path: Path

    def lines(self) -> Iterator[tuple[int, str]]:
        with self.path.open(encoding="utf-8-sig", errors="replace") as stream:
            for number, line in enumerate(stream, 1):
                if text := line.rstrip(", \t\n"):
                    yield number, text

    def locate(self, row: int) -> str:
        return f"{self.path}, line {next(islice(self.lines(), row, None))[0]}"

    def read(self, columns: int | None = None) -> np.ndarray:
        """Return the numbers as float64 [rows, columns]."""
        check_file(self.path)
        if not any(self.lines()):
            return np.zeros((0, columns or 0))
        number, text = 0, ""

        def texts() -> Iterator[str]:
            nonlocal number, text
            for number, text in self.lines():  # noqa: B007 - The message below names the line that NumPy stops at.
                yield text

        try:
            values = np.loadtxt(texts(), delimiter=",", quotechar='"', comments=None, ndmin=2)
        except ValueError:
            raise InputError(
                f"{self.path}, line {number}: cannot read {text[:60]!r}. "
                "Every line needs the same count of numbers, with commas between them and no header."
            ) from None
        if columns not in (None, values.shape[1]):
            raise InputError(f"{self.locate(0)} has {values.shape[1]} values, but the TU format has {columns} here.")
        return values

    def read_rows(self, rows: int, noun: str) -> np.ndarray:
        """Read a file with one row for each node or edge. An absent file gives no columns."""
        if not self.path.exists():
            return np.zeros((rows, 0))
        values = self.read()
        if len(values) != rows:
            raise InputError(f"{self.path} has {len(values):,} rows for {rows:,} {noun}s. It needs one per {noun}.")
        return values

    def read_ids(self, columns: int, last: int, noun: str) -> np.ndarray:
        """Read numbers from 1 to `last`, and return them as indices from 0."""
        values = self.read(columns)
        if len(bad := np.argwhere(~((values >= 1) & (values <= last) & (values == np.floor(values))))):
            raise InputError(
                f"{self.locate(int(bad[0, 0]))}: there is no {noun} {values[tuple(bad[0])]:.15g}. "
                f"The other files have {last:,} {noun}s, numbered from 1."
            )
        return values.astype(np.int64) - 1


def read_tu(
    folder: Path,
    *,
    regression: bool | None = False,
    target: int | None = None,
    directed: bool = False,
    legacy: bool = False,
) -> Dataset:
    """Read a folder. The features of nodes and of edges are their attributes, followed by their one-hot labels.

    A regression takes its targets from the graph attributes, if there are any. With `regression=None` the files
    decide. `target` picks one of several target columns, counting from 1.
    """
    prefix = _prefix(folder)
    y, class_names = _read_targets(prefix, regression, target, legacy)
    graph_of = _part(prefix, "graph_indicator").read_ids(1, len(y), "graph")[:, 0]
    check_size(folder, len(graph_of), "nodes")
    adjacency = _part(prefix, "A")
    edges = adjacency.read_ids(2, len(graph_of), "node").T
    check_size(folder, edges.shape[1], "edges")
    if len(crossing := np.flatnonzero(graph_of[edges[0]] != graph_of[edges[1]])):
        raise InputError(
            f"{adjacency.locate(int(crossing[0]))}: this edge joins two graphs. Check the graph indicator."
        )

    nodes, feature_set = _read_features(prefix, "node", len(graph_of), legacy)
    edge_features = _read_features(prefix, "edge", edges.shape[1], legacy)[0]
    graphs, cleaned = build_graphs(
        *sort_by_graph(nodes.x, edges, graph_of, len(y)),
        undirected=not directed,
        edge_attr=edge_features.x if edge_features.x.size else None,
    )
    return nodes.dataset(graphs, cleaned, edge_features, y=y, class_names=class_names, feature_set=feature_set)


def _prefix(folder: Path) -> Path:
    """Return FOLDER/NAME for the files FOLDER/NAME_*.txt. They may lie one folder down, as in PyG's `raw`."""
    found = sorted(folder.glob("[!.]*_A.txt")) or sorted(folder.glob("*/[!.]*_A.txt"))
    if not found:
        raise InputError(f"There is no NAME_A.txt in {folder}. Give the folder of an unzipped TU data set.")
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}. Give each data set its own folder.")
    return found[0].with_name(found[0].name.removesuffix("_A.txt"))


def _part(prefix: Path, name: str) -> _File:
    return _File(Path(f"{prefix}_{name}.txt"))


def _read_targets(prefix: Path, regression: bool | None, target: int | None, legacy: bool) -> Labels:
    file, attributes = _part(prefix, "graph_labels"), _part(prefix, "graph_attributes")
    if attributes.path.exists() and (regression or not file.path.exists()):
        file, regression = attributes, regression is not False
    values = file.read()
    columns = values.shape[1]
    if not columns:
        raise InputError(f"{file.path} is empty. It needs a line for each graph.")
    if columns > 1 if target is None else target > columns:
        raise InputError(f"{file.path} has {columns} columns. Choose the target with --label, from 1 to {columns}.")
    return encode_labels(values[:, (target or 1) - 1], regression, file.locate, legacy)


def _read_features(prefix: Path, noun: str, rows: int, legacy: bool) -> tuple[Encoded, str]:
    attributes = _part(prefix, f"{noun}_attributes")
    numbers = attributes.read_rows(rows, noun)
    as_float32(numbers, attributes.locate)
    categories = [category_codes(column) for column in _part(prefix, f"{noun}_labels").read_rows(rows, noun).T]
    levels = sum(int(codes.max()) + 1 for codes in categories)
    name = name_features({"attribute": numbers.shape[1], f"{noun} label": levels})
    return encode_features(numbers, categories, prefix.parent, legacy), name

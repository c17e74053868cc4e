"""Reads a data set in the format of the TU Dortmund collection (Morris et al. 2020)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import sort_by_graph
from gnnbench.data.user.assembly import Edges, assemble
from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.encoding import Encoded, as_float32, category_codes, encode_features, name_features
from gnnbench.data.user.labels import Labels, encode_labels
from gnnbench.data.user.leaks import Leaks
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.data.user.options import Names, Options, flag
from gnnbench.errors import InputError, unknown
from gnnbench.spec.base import TaskName

OPTIONAL = [f"{noun}_{kind}" for noun in ("node", "edge", "graph") for kind in ("attributes", "labels")]


class TuFolder(FileSource):
    path: Path
    label: PositiveInt | None = None  # This picks one of several target columns, counting from 1.
    # These name files by their endings, such as `node_labels`.
    features: Names | None = None
    edge_features: Names | None = None
    ignore: Names = ()
    repeats: Literal["first"] | None = None

    def default_task(self) -> TaskName:
        return "graph"

    def read(self, task: TaskName, regression: bool | None) -> Reading:
        if task != "graph":
            raise InputError(f"A TU data set holds labelled graphs, so its task is graph, not {task}.")
        options = Options(**self.model_dump(include={*Options.model_fields} - {"label"}))
        return _read(self.path, options, regression, self.label)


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
        """Read a file with one row for each node or edge."""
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


class _Features:
    """The attributes of the nodes or of the edges, followed by their one-hot labels."""

    def __init__(self, prefix: Path, noun: str, rows: int, options: Options) -> None:
        self.prefix, self.noun, self.options = prefix, noun, options
        self.key = "features" if noun == "node" else "edge_features"
        names, chosen = (f"{noun}_attributes", f"{noun}_labels"), getattr(options, self.key)
        present = [name for name in names if _part(prefix, name).path.exists()]
        if missing := [name for name in chosen or () if name not in present]:
            raise unknown(f"file of {noun} features", missing[0], present)
        self.used = [name for name in present if name not in options.ignore] if chosen is None else list(chosen)
        self.numbers, labels = (
            _part(prefix, name).read_rows(rows, noun) if name in self.used else np.zeros((rows, 0)) for name in names
        )
        as_float32(self.numbers, _part(prefix, names[0]).locate)
        self.categories = [category_codes(column) for column in labels.T]

    def encoded(self) -> Encoded:
        return encode_features(self.numbers, self.categories, self.prefix.parent, self.options.legacy)

    def name(self) -> str:
        levels = sum(int(codes.max()) + 1 for codes in self.categories)
        return name_features({"attribute": self.numbers.shape[1], f"{self.noun} label": levels})

    def refuse_leaks(self, leaks: Leaks) -> None:
        """Files that the user chose by name are what they meant, so only the others are tested."""
        if getattr(self.options, self.key) is not None or self.options.legacy:
            return
        for kind, columns in {"attributes": self.numbers.T, "labels": self.categories}.items():
            name = f"{self.noun}_{kind}"
            for number, values in enumerate(columns, 1):
                if problem := leaks.given_away(values, kind == "labels"):
                    raise InputError(
                        f"{_part(self.prefix, name).path}: column {number} {problem}. Remove it, or leave the file "
                        f"out with {flag('ignore', *self.options.ignore, name)}. "
                        f"If it is a fair feature, pass {flag(self.key, *self.used)}."
                    )


def read_tu(
    folder: Path, *, regression: bool | None = False, target: int | None = None, directed: bool = False
) -> Dataset:
    """Read a folder with all its features.

    A regression takes its targets from the graph attributes, if there are any. With `regression=None` the files
    decide. `target` picks one of several target columns, counting from 1.
    """
    return _read(folder, Options(directed=directed), regression, target).dataset


def _read(folder: Path, options: Options, regression: bool | None, target: int | None) -> Reading:
    prefix = _prefix(folder)
    optional = [name for name in OPTIONAL if _part(prefix, name).path.exists()]
    label = "graph_labels"
    if "graph_attributes" in optional and (regression or label not in optional):
        label, regression = "graph_attributes", regression is not False
    for name in options.ignore:
        if name not in optional or name == label:
            raise unknown("file of features", name, [other for other in optional if other != label])
    y, class_names = _read_targets(_part(prefix, label), regression, target, options.legacy)
    graph_of = _part(prefix, "graph_indicator").read_ids(1, len(y), "graph")[:, 0]
    check_size(folder, len(graph_of), "nodes")
    adjacency = _part(prefix, "A")
    edges = adjacency.read_ids(2, len(graph_of), "node").T
    check_size(folder, edges.shape[1], "edges")
    if len(crossing := np.flatnonzero(graph_of[edges[0]] != graph_of[edges[1]])):
        raise InputError(
            f"{adjacency.locate(int(crossing[0]))}: this edge joins two graphs. Check the graph indicator."
        )

    nodes = _Features(prefix, "node", len(graph_of), options)
    edge_features = _Features(prefix, "edge", edges.shape[1], options)
    encoded = nodes.encoded()
    x, sorted_edges, node_ptr = sort_by_graph(encoded.x, edges, graph_of, len(y))
    dataset = assemble(
        replace(encoded, x=x),
        Edges(sorted_edges, None, edge_features.encoded(), adjacency.locate),
        node_ptr,
        options,
        "graph",
        y=y,
        class_names=class_names,
        feature_set=nodes.name(),
    )
    nodes.refuse_leaks(Leaks(dataset, edges, y[graph_of]))
    edge_features.refuse_leaks(Leaks(dataset, edges, y[graph_of[edges[0]]]))
    roles = {"label": [label], "node features": nodes.used, "edge features": edge_features.used}
    roles["not used"] = [name for name in optional if not any(name in names for names in roles.values())]
    notes = (f"  {role}: {', '.join(map(repr, names))}" for role, names in roles.items() if names)
    return Reading(dataset, {}, (f"{prefix}_*.txt", *notes))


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


def _read_targets(file: _File, regression: bool | None, target: int | None, legacy: bool) -> Labels:
    values = file.read()
    columns = values.shape[1]
    if not columns:
        raise InputError(f"{file.path} is empty. It needs a line for each graph.")
    if columns > 1 if target is None else target > columns:
        raise InputError(f"{file.path} has {columns} columns. Choose the target with --label, from 1 to {columns}.")
    return encode_labels(values[:, (target or 1) - 1], regression, file.locate, legacy)

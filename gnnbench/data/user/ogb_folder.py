"""Reads a folder in the format of the Open Graph Benchmark (Hu et al. 2020), with labels on its graphs or its nodes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnbench.data.edges import owners
from gnnbench.data.user.arrays import Arrays
from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.index_splits import as_masks
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.data.user.options import ArrayOptions, flag
from gnnbench.errors import InputError, unknown
from gnnbench.spec.base import TaskName

PARTS = ("train", "valid", "test")
_STRUCTURE = ("edge", "num-node-list", "num-edge-list")


class OgbFolder(ArrayOptions, FileSource):
    """Options call the features and labels by PyG's names, and any further file by its own, such as `node_year`."""

    path: Path
    split: str | None = None  # This names a folder in split/, such as `scaffold`.

    def default_task(self) -> TaskName:
        return "graph" if "graph-label" in self._raw_files() else "node"

    def read(self, task: TaskName, regression: bool | None) -> Reading:
        files, labelled = self._raw_files(), self.default_task()
        if (task == "graph") != (labelled == "graph"):
            raise InputError(f"{self.path} has labels for its {labelled}s, so it fits no {task} task. Remove --task.")
        node_ptr, edge_index = _structure(*map(files.pop, _STRUCTURE))
        counts = {"graph": len(node_ptr) - 1, "node": int(node_ptr[-1]), "edge": edge_index.shape[1]}
        usual = {"node-feat": ("x", "node"), "edge-feat": ("edge_attr", "edge"), f"{labelled}-label": ("y", labelled)}
        named = {}
        for stem, file in files.items():
            name, noun = usual.get(stem, (stem.replace("-", "_"), None))
            values = np.zeros(0) if name in self.ignore else _numbers(file, counts[labelled] if name == "y" else None)
            if noun and name not in self.ignore and len(values) != counts[noun]:
                raise InputError(
                    f"{file} has {len(values):,} rows for {counts[noun]:,} {noun}s. It needs one for each."
                )
            named[name] = values
        # Classes with gaps are saved as 3.0, which the arrays' reader would take for a quantity.
        y = named.get(str(self.label or "y"))
        if regression is None and y is not None and y.shape[1:] == (1,) and not (y % 1 > 0).any():
            regression = False
        split = None if task == "link" or self.time or self.group else self._split_folder()
        if split:
            parts = {part: _column(file) for part, file in _csv_files(split).items()}
            named |= as_masks(parts, counts[labelled], str(split))
        reading = Arrays(str(self.path), node_ptr, edge_index, named).read(self, task, regression)
        return replace(reading, settled={"split": split.name} if split and split != self.path / "split" else {})

    def _raw_files(self) -> dict[str, Path]:
        raw = self.path / "raw"
        files = _csv_files(raw)
        if "num-node-dict" in files or any(raw.glob("*.npz")):
            raise InputError(
                f"{raw} is in OGB's form for typed or very large graphs, which is not read. Load it with OGB, and pass "
                "it to gnnbench.from_pyg."
            )
        if absent := [stem for stem in _STRUCTURE if stem not in files]:
            raise InputError(
                f"There is no {absent[0]}.csv.gz or .csv in {raw}. Give the folder that holds raw/ and split/."
            )
        if not files.keys() & {"graph-label", "node-label"}:
            raise InputError(f"{raw} has neither graph-label nor node-label. OGB's link sets are not read.")
        return files

    def _split_folder(self) -> Path | None:
        root = self.path / "split"
        folders = {folder.name: folder for folder in sorted(root.glob("[!.]*/"))}
        if self.split is not None and self.split not in folders:
            raise unknown(f"folder in {root}:", self.split, folders)
        if self.split is None and len(folders) > 1:
            raise InputError(f"{root} holds {', '.join(folders)}. Choose one, such as {flag('split', min(folders))}.")
        folder = folders[self.split or min(folders)] if folders else root
        if folder.is_dir() and not _csv_files(folder):
            raise InputError(f"{folder} has no train, valid and test as .csv.gz or .csv files. Save the split so.")
        return folder if folder.is_dir() else None


def _csv_files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sorted([*folder.glob("[!.]*.csv"), *folder.glob("[!.]*.csv.gz")]):
        if (other := files.setdefault(file.name.removesuffix(".gz").removesuffix(".csv"), file)) != file:
            raise InputError(f"{folder} holds both {other.name} and {file.name}. Remove one of them.")
    return files


def _structure(edge_file: Path, node_counts: Path, edge_counts: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return `node_ptr` and `edge_index`. The files number the nodes within each graph."""
    nodes, edges = _column(node_counts), _column(edge_counts)
    check_size(node_counts, int(nodes.sum(dtype=float)), "nodes")
    check_size(edge_counts, int(edges.sum(dtype=float)), "edges")
    if len(nodes) != len(edges):
        raise InputError(f"{node_counts} lists {len(nodes):,} graphs, and {edge_counts.name} lists {len(edges):,}.")
    pairs = _whole_numbers(edge_file, 2)
    if len(pairs) != edges.sum():
        raise InputError(f"{edge_file} has {len(pairs):,} edges, and {edge_counts.name} counts {edges.sum():,}.")
    node_ptr, graph_of = np.r_[0, nodes.cumsum()], owners(np.r_[0, edges.cumsum()])
    if len(strays := np.flatnonzero(pairs.max(axis=1) >= nodes[graph_of])):
        raise InputError(
            f"{edge_file}, row {strays[0] + 1}: there is no node {pairs[strays[0]].max()}. Each graph's nodes are "
            f"numbered from 0, and this one has {nodes[graph_of[strays[0]]]:,}."
        )
    return node_ptr, pairs.T + node_ptr[graph_of]


def _column(file: Path) -> np.ndarray:
    return _whole_numbers(file, 1)[:, 0]


def _whole_numbers(file: Path, columns: int) -> np.ndarray:
    values = _numbers(file)
    if values.shape[1] != columns:
        raise InputError(f"{file} has {values.shape[1]} values in a row, but OGB's format has {columns} here.")
    if len(bad := np.argwhere(~((values >= 0) & (values < 2**53) & (values == np.floor(values))))):
        raise InputError(f"{file}, row {bad[0, 0] + 1}: {values[tuple(bad[0])]} is not a whole number from 0.")
    return values.astype(np.int64)


def _numbers(file: Path, labels: int | None = None) -> np.ndarray:
    """Return [rows, columns], as integers if all are. In a file with so many `labels`, an empty line is a gap."""
    import pyarrow as pa
    from pyarrow import csv

    check_file(file)
    advice = "Every row needs the same count of numbers, with commas between them and no header."
    try:
        with pa.input_stream(file) as stream:
            text = stream.read().removesuffix(b"\n") + b"\n"  # Arrow cannot read a lone line that has no end.
        options = csv.ReadOptions(autogenerate_column_names=True), csv.ParseOptions(ignore_empty_lines=labels is None)
        table = csv.read_csv(pa.BufferReader(text), *options)
        # A comma at the end of each line makes a column with no values. Any other such column keeps its place.
        columns = table.columns[:-1] if table.columns[-1].type == pa.null() else table.columns
        values = np.column_stack([(c if c.type == pa.int64() else c.cast(pa.float64())).to_numpy() for c in columns])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {file} ({str(error)[:200]}). {advice}") from None
    return values[:labels] if labels and np.isnan(values[labels:]).all() else values

"""Makes benchmarks from data that is already in Python, as PyG objects or as pandas frames."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import pandas as pd
import pyarrow.parquet

from gnnbench.data.dataset import Dataset
from gnnbench.data.user.arrays import Arrays
from gnnbench.data.user.base import FileSource, PythonSource, Reading
from gnnbench.data.user.defaults import named_task
from gnnbench.data.user.draft import Draft, check_file_name
from gnnbench.data.user.frames import Frames, with_index_as_id
from gnnbench.data.user.hetero import gather_typed, typed_graph
from gnnbench.data.user.npz import NpzFile, write_npz
from gnnbench.data.user.options import ArrayOptions, Column, ColumnOptions, Options, options_spelt_for
from gnnbench.data.user.pyg import gather
from gnnbench.data.user.table_files import TableFiles
from gnnbench.errors import InputError
from gnnbench.messages import say
from gnnbench.spec.benchmark import Benchmark, TaskName

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData

UNNAMED = "my-data"  # Once it is saved, such a benchmark goes by the name of its file.


@dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """A benchmark with its data, to pass to `gnnbench.run`."""

    _draft: Draft
    _given: Arrays | Frames
    _options: Options

    @property
    def benchmark(self) -> Benchmark:
        return self._draft.benchmark

    @property
    def dataset(self) -> Dataset:
        return self._draft.reading.dataset

    def save(self, file: str | Path) -> Path:
        """Write a benchmark file with the data beside it, for `gnnbench run`. No file is ever replaced."""
        check_file_name(file := Path(file).expanduser())
        source, writers = self._files(file)
        text = self._draft.as_yaml(source, file.resolve().parent, named=self.benchmark.name != UNNAMED).encode()
        writers[file] = lambda stream: stream.write(text)
        if taken := [path for path in writers if path.exists()]:
            raise InputError(f"{taken[0]} exists. Choose another name, or remove the file.")
        written = []
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            for path, write in writers.items():
                with path.open("xb") as stream:
                    written.append(path)
                    write(stream)
        except OSError as error:
            for path in written:
                path.unlink()
            raise InputError(f"Cannot write {file}: {error.strerror}. Choose another place.") from None
        return file

    def _files(self, file: Path) -> tuple[FileSource, dict[Path, Callable[[BinaryIO], object]]]:
        """Return the source that reads the saved data, and a writer for each of its files."""
        options = dict(self._options)
        if isinstance(self._given, Arrays):
            path = file.with_suffix(".npz")
            return NpzFile(source="npz", path=path, **options), {path: partial(write_npz, self._given)}
        tables = self._given.tables
        paths = {noun: file.with_name(f"{file.stem}-{noun}.parquet") for noun in tables}
        source = TableFiles.parse({"source": "tables"} | paths | options)
        return source, {paths[noun]: partial(pyarrow.parquet.write_table, table) for noun, table in tables.items()}


def from_pyg(
    data: "Data | HeteroData | Iterable[Data]",
    *,
    name: str = UNNAMED,
    task: TaskName | None = None,
    metric: str | None = None,
    folds: int | None = None,
    split: Any = None,
    directed: bool | None = None,
    **settings: Any,
) -> InMemory:
    """Make a benchmark from a PyG `Data`, `HeteroData`, `Dataset` or list of graphs, and say what was understood.

    Several graphs make a graph task. A single graph makes a node task if it has labels, and a link task if it has not.
    The data's own split gives the folds, unless `folds` asks for drawn ones. `split` takes its place: a dictionary with
    the numbers of the train, valid and test items, or a list with one for each fold. Reverse edges are added only for a
    link task or with `directed=False`. `settings` are options of `gnnbench new`, with attributes in place of columns,
    such as `features=["x", "pe"]`, and further keys of a benchmark file, such as `epochs=100`.
    """
    with options_spelt_for("python"):
        options = ArrayOptions.parse(_take_options(settings, ArrayOptions), "from_pyg")
        if (typed := typed_graph(data)) is not None:
            arrays, options = gather_typed(typed, data, split, options, named_task(task))
        else:
            arrays = gather(data, options, named_task(task) == "link", split)
        graphs = len(arrays.node_ptr) - 1
        labelled = options.label is not None or "y" in arrays.named.keys() - options.ignore
        task = named_task(task) or ("graph" if graphs > 1 else "node" if labelled else "link")
        if (task == "graph") != (graphs > 1):
            needed = "several graphs" if task == "graph" else "one graph"
            raise InputError(f"A {task} task needs {needed}, but the data has {graphs:,}. Choose another task.")
        if split is not None and (task == "link" or folds is not None):
            raise InputError("`split` has no effect on a link task or with `folds`, where splits are drawn. Remove it.")
        if split is not None and (options.time is not None or options.group is not None):
            raise InputError("Both `split` and --time or --group say how to split the data. Keep one.")
        options = options.model_copy(update={"directed": task != "link" if directed is None else directed})
        return _in_memory(arrays, options, name, task, settings | {"metric": metric, "folds": folds})


def from_frames(
    edges: pd.DataFrame | None = None,
    nodes: pd.DataFrame | None = None,
    graphs: pd.DataFrame | None = None,
    *,
    name: str = UNNAMED,
    task: TaskName | None = None,
    metric: str | None = None,
    folds: int | None = None,
    source: Column | None = None,
    target: Column | None = None,
    **settings: Any,
) -> InMemory:
    """Make a benchmark from pandas frames, read like the tables of `gnnbench new`, and say what was understood.

    `settings` are options of `gnnbench new`, such as `label="topic"` or `ignore=["title"]`, and further keys of a
    benchmark file. Without an id column, the nodes' index holds the ids. Molecules need no `edges`: pass
    their frame as `graphs`, and name its column of SMILES in `smiles`.
    """
    with options_spelt_for("python"):
        roles = {"edge_source": source, "edge_target": target} | _take_options(settings, ColumnOptions)
        options = with_index_as_id(ColumnOptions.parse(roles, "from_frames"), nodes)
        task = named_task(task) or options.task_for(has_nodes=nodes is not None, has_graphs=graphs is not None)
        frames = Frames.of(options, edges=edges, nodes=nodes, graphs=graphs)
        return _in_memory(frames, options, name, task, settings | {"metric": metric, "folds": folds})


def _take_options(settings: dict[str, Any], kind: type[Options]) -> dict[str, Any]:
    """Remove and return the options of reading. A dictionary under `features` is the benchmark file's key."""
    keys = [key for key, value in settings.items() if key in kind.model_fields and not isinstance(value, dict)]
    return {key: settings.pop(key) for key in keys}


def _read(given: Any, options: Options, changes: dict[str, Any], task: TaskName, regression: bool | None) -> Reading:
    return given.read(options.model_copy(update=changes), task, regression)


def _in_memory(given: Arrays | Frames, options: Options, name: str, task: TaskName, settings: dict) -> InMemory:
    source = PythonSource(source="memory", directed=options.directed, rules=options.rules)
    source._read = partial(_read, given, options)
    draft = Draft.settle(name, source, partial(source.read_with, {}), task, **settings)
    say("\n".join(draft.summary()))
    return InMemory(draft, given, options)

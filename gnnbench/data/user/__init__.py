"""Reads a user's own data: TU folders, .npz files and tables."""

from gnnbench.data.dataset import Dataset
from gnnbench.data.user.reading import Reading, check_reading
from gnnbench.data.user.tu import read_tu
from gnnbench.errors import InputError
from gnnbench.spec.benchmark import Benchmark, Task
from gnnbench.spec.user_sources import NpzFile, Tables, TuFolder, UserSource


def read(source: UserSource, benchmark: Benchmark) -> Dataset:
    dataset = interpret(source, benchmark.task, benchmark.regression).dataset
    check_reading(dataset, benchmark)
    return dataset


def interpret(source: UserSource, task: Task, regression: bool | None) -> Reading:
    """The data, and what was understood of it. With `regression=None` the labels decide."""
    # Imported on demand, since the shipped benchmarks come here for `read_tu` alone.
    match source:
        case TuFolder():
            if task != "graph":
                raise InputError(f"A TU data set holds labelled graphs, so its task is graph, not {task}.")
            return Reading(read_tu(source.path, regression=regression, target=source.label, directed=source.directed))
        case NpzFile():
            from gnnbench.data.user.npz import read_npz

            return Reading(read_npz(source.path, task, regression=regression, directed=source.directed))
        case Tables():
            from gnnbench.data.user.tables import read_tables

            return read_tables(source, task, regression)
    raise InputError(
        "This benchmark's data was handed over in Python, and there is no file to read it from. "
        "Pass the result of gnnbench.from_pyg or gnnbench.from_frames to gnnbench.run."
    )

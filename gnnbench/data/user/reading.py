"""What follows every reader: the benchmark that suits the data, and the checks that the two fit."""

from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.sampling import labelled
from gnnbench.data.user.encoding import REGRESSION_FIX
from gnnbench.data.user.limits import check_size
from gnnbench.errors import InputError, unknown
from gnnbench.metrics import metric_named
from gnnbench.spec.benchmark import Benchmark, Task
from gnnbench.spec.user_sources import Columns, Tables, TuFolder, UserSource

FOLDS = 10


@dataclass(frozen=True, eq=False)
class Reading:
    dataset: Dataset
    notes: tuple[str, ...] = ()  # how the input was understood, line by line


def wants_regression(metric: str | None) -> bool | None:
    """Asked before the data is read, so that a misspelt metric is not blamed on the labels."""
    return None if metric is None else "numbers" in metric_named(metric).targets


def named_task(name: str | None) -> Task | None:
    if name not in (None, *get_args(Task)):
        raise unknown("task", name, get_args(Task))
    return cast(Task | None, name)


def default_task(source: UserSource) -> Task:
    if isinstance(source, Tables):
        return table_task(source, has_nodes=source.nodes is not None, has_graphs=source.graphs is not None)
    return "graph" if isinstance(source, TuFolder) else "node"


def table_task(columns: Columns, *, has_nodes: bool, has_graphs: bool) -> Task:
    if has_graphs or columns.graph is not None:
        return "graph"
    return "node" if has_nodes or columns.label is not None else "link"


def default_settings(dataset: Dataset, task: Task, metric: str | None, folds: int | None) -> dict[str, Any]:
    """A benchmark file's keys but for the name and the data. `folds` overrules the data's own splits."""
    if task == "link":
        protocol, usual = {"kind": "links", "splits": FOLDS if folds is None else folds}, "roc_auc"
    else:
        drawn = {"kind": "cv", "folds": FOLDS if folds is None else folds}
        protocol = {"kind": "given"} if dataset.given_folds and folds is None else drawn
        usual = "accuracy" if dataset.class_names else "mae"
    continuous = dataset.continuous is not None and dataset.continuous.any()
    return {
        "task": task,
        "metric": metric or usual,
        "protocol": protocol,
        "features": {"scaling": "standard" if continuous else "none"},
    }


def check_reading(dataset: Dataset, benchmark: Benchmark) -> None:
    if benchmark.task == "link" and getattr(benchmark.data, "directed", False):
        raise InputError("Links are predicted without their direction. Remove `directed`.")
    if dataset.y is None:
        return
    distinct = np.unique(dataset.y[labelled(dataset.y)])
    if len(distinct) < 2:
        problem = "the same label" if len(distinct) else "a blank label"
        raise InputError(f"Every {benchmark.task} has {problem}, so there is nothing to predict. Check the labels.")
    check_size("The label", len(dataset.class_names), "classes", REGRESSION_FIX)

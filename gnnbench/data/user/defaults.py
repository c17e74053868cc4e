"""Chooses the benchmark settings that suit a user's data, and checks that settings and data fit together."""

from typing import Any, cast

from gnnbench.data.dataset import Dataset, Fold, is_labelled, labels_vary
from gnnbench.data.user.labels import REGRESSION_FIX
from gnnbench.data.user.limits import check_size
from gnnbench.errors import InputError, unknown
from gnnbench.metrics import metric_named
from gnnbench.spec.base import TASKS, TaskName
from gnnbench.spec.benchmark import Benchmark

FOLDS = 10
_USUAL_METRICS = {"classes": "accuracy", "labels": "roc_auc", "numbers": "mae", "links": "roc_auc"}


def wants_regression(metric: str | None) -> bool | None:
    """Call this before reading the data, so that a misspelt metric is not blamed on the labels."""
    return None if metric is None else "numbers" in metric_named(metric.lower()).targets


def named_task(name: str | None) -> TaskName | None:
    name = name and name.lower()
    if name not in (None, *TASKS):
        raise unknown("task", name, TASKS)
    return cast(TaskName | None, name)


def default_settings(dataset: Dataset, task: TaskName, metric: str | None, folds: int | None) -> dict[str, Any]:
    """Return the keys of a benchmark file, without its name and data. `folds` overrules the splits of the data."""
    protocol: dict[str, Any] = {"kind": "cv", "folds": FOLDS if folds is None else folds}
    keys = dataset.split_keys
    if "time" in keys:
        if folds is not None:
            raise InputError("With --time there is one split, so --folds has no effect. Remove it.")
        protocol = {"kind": "time"}
    elif task == "link":
        protocol = {"kind": "links", "splits": protocol["folds"]}
    # A lone training mask, such as that of the karate club, is no split.
    elif (
        folds is None
        and "group" not in keys
        and any(isinstance(fold, Fold) and len(fold.val) + len(fold.test) for fold in dataset.given_folds)
    ):
        protocol = {"kind": "given"}
    # Few molecules are active, so chemists rank them, as they do with several labels.
    is_screen = "scaffold" in keys and len(dataset.class_names) == 2
    return {
        "task": task,
        "metric": metric or _USUAL_METRICS["labels" if is_screen else dataset.target_kind],
        "protocol": protocol,
        "features": {"scaling": "standard"},  # Even if no column needs it yet, one may be added to the file.
    }


def check_user_data(dataset: Dataset, benchmark: Benchmark) -> None:
    if benchmark.task == "link" and getattr(benchmark.data, "directed", False):
        raise InputError("Links are predicted without their direction. Remove `directed`.")
    if dataset.y is not None and not labels_vary(dataset.y):
        problem = "the same label" if is_labelled(dataset.y).any() else "a blank label"
        raise InputError(f"Every {benchmark.task} has {problem}, so there is nothing to predict. Check the labels.")
    check_size("The label", len(dataset.class_names), "classes", REGRESSION_FIX)

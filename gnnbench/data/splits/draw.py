"""Draws the folds that a benchmark's protocol asks for, and checks that they can be trained and scored."""

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Folds, LinkFold, labelled, labels_vary
from gnnbench.data.splits.folds import cross_validation, hold_outs, per_class_splits
from gnnbench.data.splits.links import check_link_fold, link_splits
from gnnbench.data.splits.twins import twin_groups
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.protocols import CrossValidation, HoldOut, LinkSplits, PerClass, PublishedFolds


def draw_folds(benchmark: Benchmark, dataset: Dataset) -> tuple[Folds, str]:
    """Return the folds, and a description of them for captions."""
    folds, caption = _draw(benchmark, dataset)
    for number, fold in enumerate(folds):
        if isinstance(fold, LinkFold):
            check_link_fold(fold, len(dataset.graphs.x))
        elif isinstance(fold, Fold) and dataset.y is not None:
            _check_fold(fold, number, benchmark, dataset.y)
    return folds, caption


def _draw(benchmark: Benchmark, dataset: Dataset) -> tuple[Folds, str]:
    protocol, y = benchmark.protocol, dataset.y
    manner = "stratified" if dataset.target_kind == "classes" else "random"
    match protocol:
        case LinkSplits():
            shares = _percentages(1 - protocol.validation - protocol.test, protocol.validation, protocol.test)
            negatives = f"{protocol.hard_negatives} hard" if protocol.hard_negatives else "random"
            caption = f"{_splits(protocol.splits, 'link')} of {shares} with {negatives} negatives"
            return link_splits(dataset.graphs, protocol), caption
        case CrossValidation() if y is not None:
            groups = twin_groups(dataset.graphs) if protocol.grouped else None
            caption = f"nested {manner} {protocol.folds}-fold" + " with isomorphic graphs together" * protocol.grouped
            return cross_validation(y, protocol, groups), caption
        case HoldOut() if y is not None:
            rest = 1 - protocol.test
            shares = _percentages(rest * (1 - protocol.validation), rest * protocol.validation, protocol.test)
            return hold_outs(y, protocol), f"{_splits(protocol.splits, manner)} of {shares}"
        case PerClass() if y is not None:
            if dataset.target_kind != "classes":
                raise InputError(f"the protocol 'per-class' needs one class for each {benchmark.task}. Use 'cv'.")
            caption = f"{_splits(protocol.splits, 'random')} with {protocol.train}/{protocol.validation} per class"
            return per_class_splits(y, protocol, dataset.class_names), caption
        case PublishedFolds() if dataset.given_folds:
            return dataset.given_folds, protocol.caption
    if not dataset.given_folds:
        kind = "links" if benchmark.task == "link" else "cv"
        raise InputError(f"the data comes with no {benchmark.task} split. Set `protocol: {{kind: {kind}}}`.")
    return dataset.given_folds, _splits(len(dataset.given_folds), "fixed")


def _check_fold(fold: Fold, number: int, benchmark: Benchmark, y: np.ndarray) -> None:
    task = benchmark.task
    ids = np.concatenate([fold.train, fold.val, fold.test])
    if len(unlabelled := ids[~np.isin(ids, labelled(y))]):
        raise InputError(f"fold {number} holds {task} {unlabelled[0]}, which has no label. Take it out of the split.")
    if len(repeated := np.flatnonzero(np.bincount(ids) > 1)):
        raise InputError(f"fold {number} holds {task} {repeated[0]} twice. Put each {task} in one part only.")
    for name, part in {"training": fold.train, "validation": fold.val, "test": fold.test}.items():
        if not len(part):
            raise InputError(f"the {name} part of fold {number} is empty. Add labelled {task}s, or split otherwise.")
        if metric_named(benchmark.metric).needs_two_classes and not labels_vary(y[part]):
            raise InputError(
                f"the {name} part of fold {number} holds one class only, so {benchmark.metric} is undefined. "
                f"Use fewer folds or larger parts{', or `metric: f1`' if y.ndim == 1 else ''}."
            )


def _splits(count: int, kind: str) -> str:
    return f"one {kind} split" if count == 1 else f"{count} {kind} splits"


def _percentages(*shares: float) -> str:
    return "/".join(f"{100 * share:.3g}" for share in shares)

"""Draws the folds that a benchmark's protocol asks for, and checks that they can be trained and scored."""

from dataclasses import replace
from functools import partial

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Folds, Graphs, LinkFold, labelled, labels_vary
from gnnbench.data.splits.folds import by_group, cross_validation, hold_outs, per_class_splits, with_validation
from gnnbench.data.splits.links import check_link_fold, link_splits
from gnnbench.data.splits.twins import twin_groups, with_values_on_nodes
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.protocols import CrossValidation, Drawn, HoldOut, LinkSplits, PerClass, PublishedFolds
from gnnbench.spec.sources import follows_todays_rules
from gnnbench.spec.user_sources import UserSource


def draw_folds(benchmark: Benchmark, dataset: Dataset) -> tuple[Folds, str]:
    """Return the folds, and a description of them for captions."""
    groups = _groups(benchmark, dataset)
    folds, caption = _draw(benchmark, dataset, groups)
    caption += "" if groups is None else " with isomorphic graphs together"
    for number, fold in enumerate(folds):
        if isinstance(fold, LinkFold):
            check_link_fold(fold, len(dataset.graphs.x))
        elif isinstance(fold, Fold) and dataset.y is not None:
            _check_fold(fold, number, benchmark, dataset.y)
    return folds, caption


def _groups(benchmark: Benchmark, dataset: Dataset) -> np.ndarray | None:
    """Return the groups of graphs that no split may divide, or None if there are none."""
    protocol = benchmark.protocol
    if benchmark.task != "graph" or not isinstance(protocol, Drawn):
        return None
    if protocol.grouped is None and isinstance(benchmark.data, UserSource):
        groups = twin_groups(with_values_on_nodes(dataset.graphs))
        return groups if (groups != np.arange(len(groups))).any() else None
    return twin_groups(dataset.graphs) if protocol.grouped else None


def _draw(benchmark: Benchmark, dataset: Dataset, groups: np.ndarray | None) -> tuple[Folds, str]:
    protocol, y = benchmark.protocol, dataset.y
    manner = "stratified" if dataset.target_kind == "classes" else "random"
    match protocol:
        case LinkSplits():
            shares = _percentages(1 - protocol.validation - protocol.test, protocol.validation, protocol.test)
            negatives = f"{protocol.hard_negatives} hard" if protocol.hard_negatives else "random"
            caption = f"{_splits(protocol.splits, 'link')} of {shares} with {negatives} negatives"
            unitless = protocol.hard_negatives and follows_todays_rules(benchmark.data)
            return link_splits(_standardised(dataset) if unitless else dataset.graphs, protocol), caption
        case CrossValidation() if y is not None:
            return cross_validation(y, protocol, groups), f"nested {manner} {protocol.folds}-fold"
        case HoldOut() if y is not None:
            rest = 1 - protocol.test
            shares = _percentages(rest * (1 - protocol.validation), rest * protocol.validation, protocol.test)
            caption = f"{_splits(protocol.splits, manner)} of {shares}"
            return by_group(partial(hold_outs, protocol=protocol), y, groups), caption
        case PerClass() if y is not None:
            if dataset.target_kind != "classes":
                raise InputError(f"the protocol 'per-class' needs one class for each {benchmark.task}. Use 'cv'.")
            caption = f"{_splits(protocol.splits, 'random')} with {protocol.train}/{protocol.validation} per class"
            return by_group(
                partial(per_class_splits, protocol=protocol, class_names=dataset.class_names), y, groups
            ), caption
        case PublishedFolds() if dataset.given_folds:
            return dataset.given_folds, protocol.caption
    if not dataset.given_folds:
        kind = "links" if benchmark.task == "link" else "cv"
        raise InputError(f"the data comes with no {benchmark.task} split. Set `protocol: {{kind: {kind}}}`.")
    caption = _splits(len(dataset.given_folds), "fixed")
    folds = [fold for fold in dataset.given_folds if isinstance(fold, Fold)]
    if y is None or not isinstance(benchmark.data, UserSource) or all(len(fold.val) for fold in folds):
        return dataset.given_folds, caption
    return tuple(with_validation(fold, y) for fold in folds), f"{caption}, validating on a tenth of the training part"


def _standardised(dataset: Dataset) -> Graphs:
    """Hard negatives are chosen by the features' cosine, which the column with the largest unit would decide alone."""
    x, columns = dataset.graphs.x.copy(), dataset.continuous
    values = x[:, columns].astype(np.float64)
    x[:, columns] = (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-30)
    return replace(dataset.graphs, x=x)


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

"""Draws the folds that a benchmark's protocol asks for, and checks that they can be trained and scored."""

from dataclasses import replace
from functools import partial

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Folds, Graphs, LinkFold, labelled, labels_vary
from gnnbench.data.splits.folds import (
    by_group,
    cross_validation,
    grouped_hold_outs,
    hold_outs,
    per_class_splits,
    with_validation,
)
from gnnbench.data.splits.groups import Groups, groups_for
from gnnbench.data.splits.links import check_link_fold, link_splits, links_by_time
from gnnbench.data.splits.ordered import scaffold_split, time_split
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.protocols import (
    ByTime,
    CrossValidation,
    Drawn,
    HoldOut,
    LinkSplits,
    PerClass,
    PublishedFolds,
    Scaffold,
)
from gnnbench.spec.sources import follows_todays_rules
from gnnbench.spec.user_sources import UserSource


def draw_folds(benchmark: Benchmark, dataset: Dataset) -> tuple[Folds, str]:
    """Return the folds, and a description of them for captions."""
    _refuse_unused_columns(benchmark, dataset)
    groups = groups_for(benchmark, dataset)
    if isinstance(benchmark.protocol, CrossValidation) and dataset.y is not None:
        _check_enough(benchmark.protocol.folds, labelled(dataset.y), groups)
    folds, caption = _draw(benchmark, dataset, groups.of_item if groups else None)
    if groups and isinstance(benchmark.protocol, Drawn):
        caption += f" with {groups.kept_together} together"
    for number, fold in enumerate(folds):
        if isinstance(fold, LinkFold):
            check_link_fold(fold, len(dataset.graphs.x))
        elif isinstance(fold, Fold) and dataset.y is not None:
            _check_fold(fold, number, benchmark, dataset.y)
            _check_columns(fold, number, benchmark, dataset)
    return folds, caption


def _refuse_unused_columns(benchmark: Benchmark, dataset: Dataset) -> None:
    """Whoever names a column of times or groups counts on a split that respects it."""
    for key, fitting, usual in (("time", ByTime, "time"), ("group", Drawn, "cv")):
        if key in dataset.split_keys and not isinstance(benchmark.protocol, fitting):
            raise InputError(
                f"the protocol '{benchmark.protocol.kind}' takes no notice of --{key}. "
                f"Choose the protocol '{usual}', or name that column in --ignore instead."
            )


def _check_enough(folds: int, ids: np.ndarray, groups: Groups | None) -> None:
    count, units = (len(np.unique(groups.of_item[ids])), groups.units) if groups else (len(ids), "labelled items")
    if count < folds:
        fix = f", or {groups.fix}" if groups and groups.fix else ""
        raise InputError(f"{folds} folds need at least as many {units}, and there are {count}. Lower `folds`{fix}.")


def _draw(benchmark: Benchmark, dataset: Dataset, groups: np.ndarray | None) -> tuple[Folds, str]:
    protocol, y = benchmark.protocol, dataset.y
    manner = "stratified" if dataset.target_kind == "classes" else "random"
    match protocol:
        case LinkSplits():
            shares = _percentages(1 - protocol.validation - protocol.test, protocol.validation, protocol.test)
            caption = f"{_splits(protocol.splits, 'link')} of {shares} {_negatives(protocol)}"
            return link_splits(_for_negatives(benchmark, dataset, protocol), protocol), caption
        case ByTime() if y is None:
            links = links_by_time(_for_negatives(benchmark, dataset, protocol), _key(dataset, "time"), protocol)
            shares = _sizes(links.train, links.val.positive, links.test.positive)
            return (links,), f"one link split by time of {shares} {_negatives(protocol)}"
        case ByTime() if y is not None:
            fold = time_split(labelled(y), _key(dataset, "time"), protocol)
            return (fold,), f"one split by time of {_sizes(*vars(fold).values())}"
        case Scaffold() if y is not None:
            fold = scaffold_split(labelled(y), _key(dataset, "scaffold"), protocol)
            return (fold,), f"one scaffold split of {_sizes(*vars(fold).values())}"
        case CrossValidation() if y is not None:
            uneven = bool(dataset.split_keys)
            return cross_validation(y, protocol, groups, uneven), f"nested {manner} {protocol.folds}-fold"
        case HoldOut() if y is not None:
            if groups is not None and dataset.split_keys:
                drawn = grouped_hold_outs(y, protocol, groups)
            else:
                drawn = by_group(partial(hold_outs, protocol=protocol), y, groups)
            rest = 1 - protocol.test
            shares = _percentages(rest * (1 - protocol.validation), rest * protocol.validation, protocol.test)
            if groups is not None:
                shares = _sizes(*map(np.concatenate, zip(*(vars(fold).values() for fold in drawn), strict=True)))
            return drawn, f"{_splits(protocol.splits, manner)} of {shares}"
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
    caption += ", validating on a tenth of the training part"
    return tuple(with_validation(fold, y, groups) for fold in folds), caption


def _key(dataset: Dataset, kind: str) -> np.ndarray:
    if kind not in dataset.split_keys:
        needed = "a column of times, named with --time" if kind == "time" else "molecules, read with --smiles"
        raise InputError(f"the protocol '{kind}' needs {needed}. Give that, or choose another protocol.")
    return dataset.split_keys[kind]


def _for_negatives(benchmark: Benchmark, dataset: Dataset, protocol: LinkSplits | ByTime) -> Graphs:
    """Hard negatives are chosen by the features' cosine, which the column with the largest unit would decide alone."""
    if not protocol.hard_negatives or not follows_todays_rules(benchmark.data):
        return dataset.graphs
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
        if benchmark.metric == "r2" and name != "training" and not labels_vary(y[part]):
            raise InputError(f"the {name} part of fold {number} holds one value only, so r2 is undefined. Use rmse.")


def _check_columns(fold: Fold, number: int, benchmark: Benchmark, dataset: Dataset) -> None:
    """A column that cannot be learnt must not be scored, since it would swamp the mean of the columns."""
    names, classes = dataset.class_names or dataset.target_names, dataset.target_kind == "labels"
    for column, y in enumerate(dataset.y.T if dataset.y is not None and dataset.y.ndim == 2 else ()):
        if labels_vary(y[fold.train]):
            continue
        is_scored = labels_vary if classes or benchmark.metric == "r2" else lambda values: len(labelled(values))
        if is_scored(y[fold.val]) or is_scored(y[fold.test]):
            held = f"one {'class' if classes else 'value'} only" if len(labelled(y[fold.train])) else "no value"
            raise InputError(
                f"the label '{names[column] if names else column}' has {held} in the training part of fold {number}, "
                "so it would be scored but not learnt. Leave that label out, or split otherwise."
            )


def _splits(count: int, kind: str) -> str:
    return f"one {kind} split" if count == 1 else f"{count} {kind} splits"


def _negatives(protocol: LinkSplits | ByTime) -> str:
    return f"with {protocol.hard_negatives} hard negatives" if protocol.hard_negatives else "with random negatives"


def _sizes(*parts: np.ndarray) -> str:
    """Give the shares that the parts really have, since ties and groups can move them far from the protocol's."""
    return "/".join(f"{100 * len(part) / sum(map(len, parts)):.0f}" for part in parts)


def _percentages(*shares: float) -> str:
    return "/".join(f"{100 * share:.3g}" for share in shares)

"""What happens to every data set once it is read: subset, features, folds, digests."""

from dataclasses import replace
from typing import Literal

import numpy as np

from gnnbench.data.arrays import content_digest
from gnnbench.data.dataset import Dataset, Fold, LinkFold, Prepared
from gnnbench.data.features import with_features
from gnnbench.data.folds import cross_validation, hold_outs, per_class_splits
from gnnbench.data.links import check_link_fold, link_splits
from gnnbench.data.sampling import labelled
from gnnbench.data.subset import take_subset
from gnnbench.data.twins import twin_groups
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.protocols import CrossValidation, Errica, Heart, HoldOut, LinkSplits, PerClass

_PARTS = {"train": "training", "val": "validation", "test": "test"}


def assemble(benchmark: Benchmark, dataset: Dataset) -> Prepared:
    try:
        dataset = _for_task(benchmark, dataset)
        if benchmark.subset:
            dataset = take_subset(dataset, benchmark.subset)
        featured = with_features(dataset, benchmark.features, links=benchmark.task == "link")
        folds, caption = _draw_folds(benchmark, dataset)
        for number, fold in enumerate(folds):
            if isinstance(fold, LinkFold):
                check_link_fold(fold, len(dataset.graphs.x))
            elif isinstance(fold, Fold):
                _check_fold(fold, number, benchmark, dataset)
    except InputError as error:
        raise InputError(f"{benchmark.name}: {error}") from None
    return Prepared(
        benchmark=benchmark,
        dataset=featured,
        folds=folds,
        data_digest=content_digest(featured.graphs, featured.y, featured.continuous),
        split_digests=tuple(content_digest(fold) for fold in folds),
        protocol=caption + (f" on a subset of {len(dataset.graphs):,} graphs" if benchmark.subset else ""),
        pairing=_pairing(benchmark, len(folds)),
    )


def _for_task(benchmark: Benchmark, dataset: Dataset) -> Dataset:
    task, graphs, y = benchmark.task, dataset.graphs, dataset.y
    if task != "graph" and len(graphs) != 1:
        raise InputError(f"a {task} task needs one graph, and the data has {len(graphs):,}. Set `task: graph`.")
    fitting: tuple = tuple(fold for fold in dataset.given_folds if isinstance(fold, LinkFold) == (task == "link"))
    if task == "link":
        return replace(dataset, y=None, class_names=(), given_folds=fitting)
    items = len(graphs) if task == "graph" else len(graphs.x)
    if y is None or y.shape != (items,):
        raise InputError(f"a {task} task needs one label for each of the {items:,} {task}s.")
    if benchmark.regression != (y.dtype.kind == "f"):
        kind, metric = ("classes", "accuracy") if benchmark.regression else ("continuous values", "mae")
        raise InputError(f"the labels are {kind}, which {benchmark.metric} does not score. Set `metric: {metric}`.")
    if not benchmark.regression and len(np.unique(y[labelled(y)])) < 2:
        raise InputError("the labels hold fewer than two classes, so there is nothing to learn. Check the labels.")
    return replace(dataset, given_folds=fitting)


def _draw_folds(benchmark: Benchmark, dataset: Dataset) -> tuple[tuple[Fold, ...] | tuple[LinkFold, ...], str]:
    """The folds, and their description for captions."""
    protocol, y = benchmark.protocol, dataset.y
    manner = "random" if benchmark.regression else "stratified"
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
            caption = f"{_splits(protocol.splits, 'random')} with {protocol.train}/{protocol.validation} per class"
            return per_class_splits(y, protocol, dataset.class_names), caption
        case Errica() if dataset.given_folds:
            return dataset.given_folds, "nested 10-fold of Errica et al."
        case Heart() if dataset.given_folds:
            return dataset.given_folds, "HeaRT's split with 500 hard negatives"
    if not dataset.given_folds:
        kind = "links" if benchmark.task == "link" else "cv"
        raise InputError(f"the data comes with no {benchmark.task} split. Set `protocol: {{kind: {kind}}}`.")
    return dataset.given_folds, _splits(len(dataset.given_folds), "fixed")


def _check_fold(fold: Fold, number: int, benchmark: Benchmark, dataset: Dataset) -> None:
    assert dataset.y is not None
    task, y = benchmark.task, dataset.y
    ids = np.concatenate([fold.train, fold.val, fold.test])
    if len(unlabelled := ids[~np.isin(ids, labelled(y))]):
        raise InputError(f"fold {number} holds {task} {unlabelled[0]}, which has no label. Take it out of the split.")
    if len(repeated := np.flatnonzero(np.bincount(ids) > 1)):
        raise InputError(f"fold {number} holds {task} {repeated[0]} twice. Put each {task} in one part only.")
    for part, name in _PARTS.items():
        labels = y[getattr(fold, part)]
        if not len(labels):
            raise InputError(f"the {name} part of fold {number} is empty. Add labelled {task}s, or split otherwise.")
        if metric_named(benchmark.metric).needs_two_classes and len(np.unique(labels)) < 2:
            raise InputError(
                f"the {name} part of fold {number} holds one class only, so {benchmark.metric} is undefined. "
                "Use fewer folds or larger parts, or `metric: f1`."
            )


def _pairing(benchmark: Benchmark, folds: int) -> Literal["corrected", "paired", "single"]:
    if folds == 1:
        return "single"
    return "paired" if isinstance(benchmark.protocol, PerClass) else "corrected"


def _splits(count: int, kind: str) -> str:
    return f"one {kind} split" if count == 1 else f"{count} {kind} splits"


def _percentages(*shares: float) -> str:
    return "/".join(f"{100 * share:.3g}" for share in shares)

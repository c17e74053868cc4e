"""Takes data that has been read, checks that it fits its benchmark, makes the features and draws the folds."""

from dataclasses import replace

from gnnbench.data.dataset import Dataset, LinkFold, Prepared, labels_vary
from gnnbench.data.serialize import content_digest
from gnnbench.data.splits.draw import draw_folds
from gnnbench.data.transforms.features import with_features
from gnnbench.data.transforms.subset import take_subset
from gnnbench.data.transforms.units import without_units
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.protocols import PerClass
from gnnbench.spec.sources import follows_todays_rules

# For each kind of target, these are the words that a message uses for it and a metric that scores it.
_TARGETS = {
    "classes": ("classes", "accuracy"),
    "labels": ("several yes-or-no answers", "roc_auc"),
    "numbers": ("continuous values", "mae"),
}


def finish(benchmark: Benchmark, dataset: Dataset) -> Prepared:
    try:
        dataset = _for_task(benchmark, dataset)
        if benchmark.subset:
            dataset = take_subset(dataset, benchmark.subset)
        if benchmark.features.scaling == "standard" and follows_todays_rules(benchmark.data):
            dataset = without_units(dataset)
        featured = with_features(dataset, benchmark.features, links=benchmark.task == "link")
        folds, caption = draw_folds(benchmark, dataset)
    except InputError as error:
        raise InputError(f"{benchmark.name}: {error}") from None
    # The values do not show which columns are codes, so data that has any adds its kinds to the digest.
    kinds = featured.x_kinds + featured.edge_attr_kinds
    codes = [kinds] if "code" in kinds else []
    return Prepared(
        benchmark=benchmark,
        dataset=featured,
        folds=folds,
        data_digest=content_digest(featured.graphs, featured.y, featured.continuous, *codes),
        split_digests=tuple(content_digest(fold) for fold in folds),
        protocol=caption + (f" on a subset of {len(dataset.graphs):,} graphs" if benchmark.subset else ""),
        pairing="single" if len(folds) == 1 else "paired" if isinstance(benchmark.protocol, PerClass) else "corrected",
    )


def _for_task(benchmark: Benchmark, dataset: Dataset) -> Dataset:
    """Check that the data fits the task and the metric, and drop the labels and folds that belong to other tasks."""
    task, graphs, y = benchmark.task, dataset.graphs, dataset.y
    if task != "graph" and len(graphs) != 1:
        raise InputError(f"a {task} task needs one graph, and the data has {len(graphs):,}. Set `task: graph`.")
    fitting: tuple = tuple(fold for fold in dataset.given_folds if isinstance(fold, LinkFold) == (task == "link"))
    if task == "link":
        return replace(dataset, y=None, class_names=(), given_folds=fitting)
    items = len(graphs) if task == "graph" else len(graphs.x)
    if y is None or len(y) != items or y.ndim > (1 if dataset.target_kind == "classes" else 2):
        raise InputError(f"a {task} task needs one label for each of the {items:,} {task}s.")
    if dataset.target_kind not in metric_named(benchmark.metric).targets:
        words, metric = _TARGETS[dataset.target_kind]
        raise InputError(f"the labels are {words}, which {benchmark.metric} does not score. Set `metric: {metric}`.")
    if dataset.target_kind != "numbers" and not labels_vary(y):
        raise InputError("the labels hold fewer than two classes, so there is nothing to learn. Check the labels.")
    return replace(dataset, given_folds=fitting)

"""Turns a benchmark's definition into its data and its folds."""

from dataclasses import replace
from pathlib import Path

from gnnbench.data.cache import cached, file_digests
from gnnbench.data.dataset import Dataset, LinkFold, Prepared, labels_vary
from gnnbench.data.serialize import content_digest
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.downloads import RawFiles, fetch
from gnnbench.data.splits.draw import draw_folds
from gnnbench.data.transforms.features import with_features
from gnnbench.data.transforms.subset import take_subset
from gnnbench.data.transforms.units import without_units
from gnnbench.data.user.base import FileSource
from gnnbench.data.user.defaults import check_user_data
from gnnbench.data.user.options import follows_todays_rules, options_spelt_for
from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.metrics import metric_named
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.protocols import PerClass

# For each kind of target, these are the words that a message uses for it and a metric that scores it.
_TARGETS = {
    "classes": ("classes", "accuracy"),
    "labels": ("several yes-or-no answers", "roc_auc"),
    "numbers": ("continuous values", "mae"),
}


def prepare(benchmark: Benchmark, data: Path | None, given: Dataset | None = None) -> Prepared:
    """Read the benchmark's source, or take `given` in its place, then make the features and draw the folds.

    Raw files come from the folder `data`, or from a download if it is None. Only shipped data sets are cached.
    """
    source = benchmark.data
    if given is not None:
        return _assemble(benchmark, given)
    if isinstance(source, BuiltinSource):
        return _prepare_shipped(benchmark, source, data)
    if isinstance(source, FileSource):
        with options_spelt_for("yaml"):
            dataset = source.read(benchmark.task, benchmark.regression).dataset
            check_user_data(dataset, benchmark)
            return _assemble(benchmark, dataset)
    raise InputError(
        "This benchmark's data was handed over in Python, and there is no file to read it from. "
        "Pass the result of gnnbench.from_pyg or gnnbench.from_frames to gnnbench.run."
    )


def needed_files(benchmark: Benchmark) -> list[RawFiles]:
    """Return the published files that `prepare` would fetch for this benchmark."""
    source = benchmark.data
    if not isinstance(source, BuiltinSource):
        return []
    return [files for files in (source.raw_files(), source.split_files(benchmark.protocol.kind)) if files]


def _prepare_shipped(benchmark: Benchmark, source: BuiltinSource, data: Path | None) -> Prepared:
    files, split_files = source.raw_files(), source.split_files(benchmark.protocol.kind)
    folder = fetch(files, data) if files else Path()
    split_folder = fetch(split_files, data) if split_files else None
    # The keys cover this package's code, so that no version reads the arrays that another version made.
    code = file_digests(Path(__file__).parent.rglob("*.py"))
    source_key = digest(source.model_dump(), source.fingerprint(folder), code)
    options = benchmark.model_dump(include={"task", "subset", "features", "protocol", "metric"})

    def build() -> dict[str, object]:
        dataset = cached(source_key, lambda: source.read(folder))
        if split_folder:
            dataset = replace(dataset, given_folds=source.read_split(split_folder))
        return {name: value for name, value in vars(_assemble(benchmark, dataset)).items() if name != "benchmark"}

    fields: dict = cached(digest(source_key, split_files and split_files.checksums, options), build)
    return Prepared(benchmark, **fields)


def _assemble(benchmark: Benchmark, dataset: Dataset) -> Prepared:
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

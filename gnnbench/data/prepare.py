"""From a benchmark's definition to its data and folds."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from gnnbench.data.cache import cached, file_digest
from gnnbench.data.dataset import Dataset, Prepared
from gnnbench.data.downloads import fetch
from gnnbench.data.remotes import source_files, split_files
from gnnbench.digest import digest
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.sources import BuiltinSource, TuCollection
from gnnbench.spec.user_sources import UserSource

_HERE = Path(__file__).parent
_SHAPING_FIELDS = {"task", "subset", "features", "protocol", "metric"}


def prepare(benchmark: Benchmark, data: Path | None, given: Dataset | None = None) -> Prepared:
    """Read the source (or take `given` in its place), make the features and draw the folds.

    Raw files come from the folder `data`, or from a download if it is None. Only shipped data sets are cached.
    """
    source = benchmark.data
    if given is not None:
        return _assemble(benchmark, given)
    if isinstance(source, UserSource):
        from gnnbench.data.user import read

        return _assemble(benchmark, read(source, benchmark))
    return _prepare_shipped(benchmark, source, data)


def _prepare_shipped(benchmark: Benchmark, source: BuiltinSource, data: Path | None) -> Prepared:
    files, published = source_files(source), split_files(source, benchmark.protocol)
    folder = fetch(files, data) if files else None
    splits_folder = fetch(published, data) if published else None
    source_key = _source_key(source, [folder / name for name in files.files] if files and folder else [])
    options = benchmark.model_dump(include=_SHAPING_FIELDS)
    key = digest(source_key, published and published.files, options, _digests(list(_HERE.glob("*.py"))))

    def build() -> tuple:
        from gnnbench.data.published import published_folds
        from gnnbench.data.sources import read

        dataset = cached(source_key, lambda: read(source, folder))
        if splits_folder:
            dataset = replace(dataset, given_folds=published_folds(source, splits_folder))
        return tuple(field for name, field in vars(_assemble(benchmark, dataset)).items() if name != "benchmark")

    return Prepared(benchmark, *cached(key, build))


def _source_key(source: BuiltinSource, raw: list[Path]) -> str:
    """Covers the reader's code too, so that an upgrade never meets stale arrays."""
    code = [*_HERE.glob("sources/*.py"), _HERE / "edges.py"]
    if isinstance(source, TuCollection):
        # The TU reader also takes optional files, if it finds them.
        code, raw = [*code, *_HERE.glob("user/*.py")], list(raw[0].parent.glob("*.txt"))
    return digest(source.model_dump(), _digests(raw) or version("scikit-learn"), _digests(code))


def _assemble(benchmark: Benchmark, dataset: Dataset) -> Prepared:
    # Imported late: a cached benchmark needs no SciPy.
    from gnnbench.data.assemble import assemble

    return assemble(benchmark, dataset)


def _digests(files: list[Path]) -> list[tuple[str, str]]:
    return sorted((file.name, file_digest(file)) for file in files)

"""Turns a benchmark's definition into its data and its folds."""

from dataclasses import replace
from pathlib import Path

from gnnbench.data.cache import cached, file_digests
from gnnbench.data.dataset import Dataset, Prepared
from gnnbench.data.finishing import finish
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.downloads import RawFiles, fetch
from gnnbench.data.user.base import FileSource
from gnnbench.data.user.defaults import check_user_data
from gnnbench.data.user.options import options_spelt_for
from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.spec.benchmark import Benchmark


def prepare(benchmark: Benchmark, data: Path | None, given: Dataset | None = None) -> Prepared:
    """Read the benchmark's source, or take `given` in its place, then make the features and draw the folds.

    Raw files come from the folder `data`, or from a download if it is None. Only shipped data sets are cached.
    """
    source = benchmark.data
    if given is not None:
        return finish(benchmark, given)
    if isinstance(source, BuiltinSource):
        return _prepare_shipped(benchmark, source, data)
    if isinstance(source, FileSource):
        with options_spelt_for("yaml"):
            dataset = source.read(benchmark.task, benchmark.regression).dataset
            check_user_data(dataset, benchmark)
            return finish(benchmark, dataset)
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
        return {name: value for name, value in vars(finish(benchmark, dataset)).items() if name != "benchmark"}

    fields: dict = cached(digest(source_key, split_files and split_files.checksums, options), build)
    return Prepared(benchmark, **fields)

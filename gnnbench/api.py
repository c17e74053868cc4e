"""`gnnbench.run`, `verify` and `inspect`, which the commands of those names wrap."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnbench.errors import InputError, unknown
from gnnbench.messages import say
from gnnbench.planning.requests import assignments_in, expand, plain
from gnnbench.spec.settings import Budget, Execution
from gnnbench.workers import local

if TYPE_CHECKING:
    import pandas as pd

    from gnnbench.planning.experiments import Row
    from gnnbench.report.results import Results
    from gnnbench.store.ledger import Ledger
    from gnnbench.verification.rebuild import Rebuilder
    from gnnbench.verification.verifier import Verification
    from gnnbench.workers.pool import Workers

DEFAULT_OUT = "gnnbench-out"
DEFAULT_SAMPLE = 20


def run(
    benchmarks: Any = (),
    *,
    out: str | Path = DEFAULT_OUT,
    data: str | Path | None = None,
    mlflow: bool = True,
    tracking_uri: str | None = None,
    log_trials: bool = False,
    **settings: Any,
) -> "Results":
    """Compare models on benchmarks, recording every run in `out`. The same call again resumes.

    `benchmarks` is a name, a suite, a YAML file, a PyG `Data` or `Dataset`, what `from_pyg` or `from_frames` gives, or
    a list of these. `settings` are the command's options: `models`, `trials`, `wave`, `prune`, `seeds`, `folds`,
    `epochs`, `patience`, `max_params`, `seed`, `set` (a dictionary or a row), `device`, `workers`, `pack`, `cluster`
    and `timeout`.
    """
    if not mlflow and (tracking_uri or log_trials):
        raise InputError("--no-mlflow contradicts --tracking-uri and --log-trials. Drop one of them.")
    with _resolved(benchmarks, data, settings) as (rows, workers, pack):
        from gnnbench.mirror import mirroring
        from gnnbench.report.formats import protect_summary, write_summary
        from gnnbench.report.results import load
        from gnnbench.scheduling.command import resumed, train
        from gnnbench.store import ledger

        folder = Path(out).expanduser()
        protect_summary(folder)
        with ledger.write(folder) as book, mirroring(folder, tracking_uri, log_trials) if mlflow else nullcontext():
            train(resumed(rows, book), book, workers, pack)
            workers.executor.shutdown()
            results = load(folder)
            write_summary(results, folder)
            if mlflow:
                say("Bringing MLflow up to date.")  # On a busy machine the mirror lags, and is waited for.
    return results.only(row.record.key for row in rows)


def plan(
    benchmarks: Any = (), *, out: str | Path = DEFAULT_OUT, data: str | Path | None = None, **settings: Any
) -> "pd.DataFrame":
    """Tell the runs, packs and rough seconds that `run` would take for each result, and write nothing to `out`."""
    with _resolved(benchmarks, data, settings) as (rows, workers, pack):
        from gnnbench.scheduling.command import preview
        from gnnbench.store import ledger

        folder = Path(out).expanduser()
        with ledger.read(folder) if (folder / ledger.FILE).is_file() else nullcontext() as book:
            return preview(rows, book, workers, pack).assign(reason=[row.record.reason for row in rows])


def verify(
    out: str | Path = DEFAULT_OUT,
    *,
    sample: int | None = DEFAULT_SAMPLE,
    data: str | Path | None = None,
    device: str = "auto",
    models: Any = None,
    benchmarks: Any = (),
) -> "Verification":
    """Audit every run in `out`, and train `sample` packs again (None: all) to compare. Writes nothing to `out`.

    `models` and `benchmarks`, as for `run`, supply those that have moved or that lived only in memory.
    """
    if sample is not None and sample < 0:
        raise InputError(f"--sample is a number of packs, not {sample}.")
    with _reopened(out, data, device, models, benchmarks) as opened:
        from gnnbench.verification.verifier import Verifier

        return Verifier(*opened).verify(sample)


def inspect(
    out: str | Path,
    benchmark: str,
    model: str,
    *,
    node: str | int | None = None,
    data: str | Path | None = None,
    device: str = "auto",
    models: Any = None,
    benchmarks: Any = (),
) -> list[Path]:
    """Write the figures, embeddings and weights of one leaderboard row under `out`/inspect, and return their paths.

    `node` is the id whose likeliest new links are listed. `models` and `benchmarks` are as for `verify`.
    """
    if not (isinstance(benchmark, str) and isinstance(model, str)):
        raise InputError("Give the leaderboard's names. Objects go in benchmarks=[...] and models=[...].")
    with _reopened(out, data, device, models, benchmarks) as (book, rebuilder, workers):
        from gnnbench.inspection.gather import find_result, inspect_result

        return inspect_result(book, find_result(book, benchmark, model), rebuilder, workers, node)


def data_folder(given: str | Path | None) -> Path | None:
    given = given or os.environ.get("GNNBENCH_DATA")
    if given and not Path(given).expanduser().is_dir():
        raise InputError(f"The data folder {given} does not exist. Correct --data or GNNBENCH_DATA, or unset it.")
    return Path(given).expanduser() if given else None


@contextmanager
def _resolved(
    benchmarks: Any, data: str | Path | None, settings: Mapping[str, Any]
) -> "Iterator[tuple[Sequence[Row], Workers, int | None]]":
    given = {key: plain(value) for key, value in settings.items() if value is not None}
    given["set"] = assignments_in(given.get("set", {}))
    known = Budget.model_fields | Execution.model_fields
    if strange := sorted(given.keys() - known):
        raise unknown("setting", strange[0], known)
    given["device"] = str(given.get("device", "auto"))  # It may be a torch.device.
    execution = Execution.parse({key: given.pop(key) for key in Execution.model_fields if key in given})
    flags, folder = Budget.parse(given), data_folder(data)
    requests = expand(_listed(benchmarks), flags)
    if execution.cluster is None:
        local.warm_up(execution.device)
    # The slow imports wait until the cheap checks have passed and the workers' own imports are under way.
    from gnnbench.planning.experiments import resolve_rows
    from gnnbench.workers.pool import workers_for

    with workers_for(execution) as workers:
        yield resolve_rows(requests, flags, folder, execution.timeout), workers, execution.pack


@contextmanager
def _reopened(
    out: str | Path, data: str | Path | None, device: str, models: Any, benchmarks: Any
) -> "Iterator[tuple[Ledger, Rebuilder, Workers]]":
    from gnnbench.store import ledger

    stand_ins = Budget.parse({"models": models or None}).models or ()
    requests = expand(targets, Budget()) if (targets := _listed(benchmarks)) else []
    folder = data_folder(data)
    with ledger.read(Path(out).expanduser()) as book:
        local.warm_up(str(device))
        from gnnbench.verification.rebuild import Rebuilder, home_device
        from gnnbench.workers.pool import workers_for

        with workers_for(Execution.parse({"device": home_device(book, str(device))})) as workers:
            yield book, Rebuilder(folder, stand_ins, requests), workers


def _listed(benchmarks: Any) -> Sequence[Any]:
    return benchmarks if isinstance(benchmarks, list | tuple) else [benchmarks]

"""Expands what was asked for into benchmarks, each with its own budget. Needs no torch, so that typos fail at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gnnbench.data.dataset import Dataset
from gnnbench.errors import InputError, unknown
from gnnbench.spec import catalog
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.models import SUMMARIES
from gnnbench.spec.settings import DEFAULT_MODELS, DEFAULT_TRIALS, DEFAULT_WAVE, Budget, Suite

DEFAULTS = Budget(models=DEFAULT_MODELS, trials=DEFAULT_TRIALS, wave=DEFAULT_WAVE, seed=0)


@dataclass(frozen=True)
class Request:
    benchmark: Benchmark
    budget: Budget
    folder: Path = Path()  # that model files are relative to
    in_suite: bool = False  # which runs what it has data for
    given: Dataset | None = None


def expand(targets: Sequence[Any], flags: Budget) -> list[Request]:
    requests = [request for target in targets or ["demo"] for request in _expand(target, flags)]
    for model in (model for request in requests for model in request.budget.models or ()):
        if isinstance(model, str) and ":" not in model and not model.endswith(".py") and model not in SUMMARIES:
            raise unknown("model", model, SUMMARIES)
    return requests


def _expand(target: Any, flags: Budget) -> list[Request]:
    if not isinstance(target, str | Path):
        from gnnbench.data.user.memory import InMemory, from_pyg

        own = target if isinstance(target, InMemory) else from_pyg(target)
        return [Request(own.benchmark, flags.over(DEFAULTS), given=own.dataset)]
    file = catalog.locate(target)
    content = catalog.read_yaml(file)
    if not catalog.is_suite(content):
        return [Request(catalog.load_benchmark(file), flags.over(DEFAULTS))]
    suite, requests = Suite.parse(content, str(file)), []
    for entry in suite.benchmarks:
        located = catalog.locate(entry.benchmark, file.parent)
        if located.resolve() == file.resolve():
            raise InputError(f"{file} names itself. A suite lists benchmarks.")
        budget = flags.over(entry).over(suite).over(DEFAULTS)
        requests.append(Request(catalog.load_benchmark(located), budget, Path() if flags.models else file.parent, True))
    return requests

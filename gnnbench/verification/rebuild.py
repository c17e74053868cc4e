"""From a result's record back to its data, its model and its packs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gnnbench.data.prepare import prepare
from gnnbench.digest import digest
from gnnbench.engine.plans import Plan, Run, Stopping
from gnnbench.errors import InputError
from gnnbench.models.base import Hyper, Model
from gnnbench.models.registry import MODELS
from gnnbench.planning.evaluator import Evaluator
from gnnbench.planning.requests import Request
from gnnbench.planning.resolve import resolve
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.user_sources import Memory
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import ResultRecord

Manifest = dict[str, Any]


class Rebuilder:
    """`models` and `benchmarks` stand in for those that have moved, or that lived only in memory."""

    def __init__(self, data: Path | None, models: Sequence[Any], benchmarks: Sequence[Request]) -> None:
        self.data, self.models = data, models
        self.benchmarks = {request.benchmark.name: request for request in benchmarks}
        self._evaluators: dict[str, Evaluator] = {}

    def evaluator(self, record: ResultRecord) -> Evaluator:
        """The data, freshly loaded. Refused unless it and its folds are those that the result was scored on."""
        assert record.data is not None
        key = digest(record.definition)
        if key not in self._evaluators:
            self._evaluators[key] = self._load(Benchmark.parse(record.definition, f"The ledger's {record.benchmark}"))
        prepared, splits = self._evaluators[key].prepared, record.data.split_digests
        if prepared.data_digest != record.data.digest:
            raise InputError(
                f"The data of {record.benchmark} has changed: its digest was {record.data.digest[:12]} "
                f"and is {prepared.data_digest[:12]}. Restore the data, or run again."
            )
        if list(prepared.split_digests[: len(splits)]) != splits:
            raise InputError(f"The folds of {record.benchmark} have changed. Restore them, or run again.")
        return self._evaluators[key]

    def model(self, record: ResultRecord, params: Hyper) -> Model:
        """A user's model must be unchanged. A built-in one is this gnnbench's, whose digest the caller judges."""
        if record.model_reference in MODELS:
            return MODELS[record.model_reference]
        trouble = "it lived only in memory"
        for given in filter(None, [*self.models, record.model_reference]):
            entry = given if isinstance(given, dict) else {"model": given}
            try:
                # A run's hyperparameters hold the arguments without which it cannot be built.
                spec = resolve(entry | {"name": record.model, "params": params}, Path(), {})
            except InputError as error:
                trouble = str(error)
                continue
            if spec.model and spec.model.digest == record.model_digest:
                return spec.model
            trouble = spec.error or "its code has changed"
        raise InputError(
            f"Cannot rebuild the model {record.model}: {trouble.rstrip('.')}. "
            "Give it as it was, with --models FILE.py:NAME or in Python with models=[...]."
        )

    def _load(self, benchmark: Benchmark) -> Evaluator:
        if stand_in := self.benchmarks.get(benchmark.name):
            moved = benchmark.model_copy(update={"data": stand_in.benchmark.data})
            return Evaluator(prepare(moved, self.data, stand_in.given))
        if isinstance(benchmark.data, Memory):
            raise InputError(
                f"The data of {benchmark.name} lived only in memory. "
                "Call gnnbench.verify or gnnbench.inspect in Python, and give it as benchmarks=[...]."
            )
        return Evaluator(prepare(benchmark, self.data))


def plan_of(manifest: Manifest, evaluator: Evaluator, model: Model) -> Plan:
    stage = manifest["stage"]
    runs = [
        Run(run["key"], run["seed"], run["params"], evaluator.split(run["fold"], stage)) for run in manifest["runs"]
    ]
    return Plan(evaluator.problem, model, Stopping(**manifest["stopping"]), runs)


def home_device(ledger: Ledger, wanted: str) -> str:
    """What was trained on a CPU is replayed on one, where it can give the same bits."""
    on_gpu = any("cuda" in json.loads(text) for text in set(ledger.packs()["environment"]))
    return "cpu" if wanted == "auto" and not on_gpu else wanted

"""Rebuilds the data, the model and the packs of a recorded result, which an earlier gnnbench may have written."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gnnbench.data.prepare import prepare
from gnnbench.data.user.base import PythonSource
from gnnbench.data.user.migration import FIRST_READING, migrated
from gnnbench.digest import digest
from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import Hyper, Model
from gnnbench.planning import ablations
from gnnbench.planning.evaluator import Evaluator
from gnnbench.planning.fitting import failing_alone, surveyed, with_transform
from gnnbench.planning.requests import Request
from gnnbench.planning.resolve import resolve
from gnnbench.scheduling.manifests import plan_of as plan_of
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.sources import Rules
from gnnbench.spec.user_sources import Memory
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import ResultRecord
from gnnbench.usercode.model import UserCode


class Rebuilder:
    """The given `models` and `benchmarks` stand in for those that have moved, or that lived only in memory."""

    def __init__(self, data: Path | None, models: Sequence[Any], benchmarks: Sequence[Request]) -> None:
        self.data, self.models = data, models
        self.benchmarks = {request.benchmark.name: request for request in benchmarks}
        self._evaluators: dict[str, Evaluator] = {}

    def evaluator(self, record: ResultRecord) -> Evaluator:
        """Load the data afresh, and refuse it unless it and its folds are those that the result was scored on.

        The folds are drawn from the definition in the ledger, so a later version of the benchmark does not matter.
        """
        assert record.data is not None
        key = digest(record.definition)
        if key not in self._evaluators:
            benchmark = Benchmark.parse(migrated(record.definition), f"The ledger's {record.benchmark}")
            self._evaluators[key] = self._load(benchmark)
        prepared, splits = self._evaluators[key].prepared, record.data.split_digests
        if prepared.data_digest != record.data.digest:
            raise InputError(
                f"The data of {record.benchmark} has changed: its digest was {record.data.digest[:12]} "
                f"and is {prepared.data_digest[:12]}. Restore the data, or run again."
            )
        if list(prepared.split_digests[: len(splits)]) != splits:
            raise InputError(f"The folds of {record.benchmark} have changed. Restore them, or run again.")
        if (ablation := record.ablation) is None:
            return self._evaluators[key]
        if ablation.version != ablations.VERSION:
            raise InputError(f"Another version of gnnbench made the data of {record.model}. Use that, or run again.")
        return self._evaluators[key].ablated(ablation.settings, record.seed, len(splits))

    def model(self, record: ResultRecord, params: Hyper) -> Model:
        """Return today's version of the model. A user's code is refused unless it is unchanged."""
        evaluator, trouble = self.evaluator(record), "it lived only in memory"
        recorded = {"model": record.model_reference, "transform": record.transform.get("steps") or None}
        for given in [*self.models, *[recorded] * bool(record.model_reference)]:
            entry = given if isinstance(given, dict) else recorded | {"model": given}
            try:
                # A run's hyperparameters hold the arguments that the constructor requires. The recorded name is not
                # used as it is, because a later release may have a built-in model of that name.
                spec = resolve(entry | {"name": f"the recorded {record.model}", "params": params}, Path(), {})
                if spec.model is None:
                    raise InputError(spec.error)
                if not isinstance(spec.model, UserCode) and spec.reference != record.model_reference:
                    continue
                with failing_alone():
                    model = with_transform(spec.model, spec.transform, evaluator.problem)
                    if (model.transform and model.transform.digest) != record.transform.get("digest"):
                        raise InputError("its transform has changed, or lived only in memory")
                    problem = evaluator.problem_for(model)
                model = surveyed(model, spec, model.defaults(record.task) | params, problem).model
            except (InputError, ModelError) as error:
                trouble = str(error)
                continue
            if not isinstance(model, UserCode) or model.had_digest(record.model_digest):
                return model
            trouble = "its code has changed"
        raise InputError(
            f"Cannot rebuild the model {record.model}: {trouble.rstrip('.')}. "
            "Give it as it was, with --models FILE.py:NAME or in Python with models=[...]."
        )

    def _load(self, benchmark: Benchmark) -> Evaluator:
        if stand_in := self.benchmarks.get(benchmark.name):
            data, given = stand_in.benchmark.data, stand_in.given
            # Today's options answer questions that the first reading never asked, so only the data's place is taken.
            if isinstance(benchmark.data, Rules) and benchmark.data.legacy and isinstance(data, type(benchmark.data)):
                if isinstance(data, PythonSource):
                    given = data.read_with(FIRST_READING, benchmark.task, benchmark.regression).dataset
                data = benchmark.data.model_copy(update={key: path for key, path in data if isinstance(path, Path)})
            return Evaluator(prepare(benchmark.model_copy(update={"data": data}), self.data, given))
        if isinstance(benchmark.data, Memory):
            raise InputError(
                f"The data of {benchmark.name} lived only in memory. "
                "Call gnnbench.verify or gnnbench.inspect in Python, and give it as benchmarks=[...]."
            )
        return Evaluator(prepare(benchmark, self.data))


def home_device(ledger: Ledger, wanted: str) -> str:
    """Choose the CPU for replaying what a CPU trained, since only there can it give the same bits."""
    on_gpu = any("cuda" in json.loads(text) for text in set(ledger.packs()["environment"]))
    return "cpu" if wanted == "auto" and not on_gpu else wanted

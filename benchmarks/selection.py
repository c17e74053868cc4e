"""Judges rules for choosing a fold's trial on inner hold-outs. It never reads a benchmark's test part.

python -m benchmarks.selection record DIR BENCHMARK:MODEL:SEARCHES ...
python -m benchmarks.selection judge DIR

`record` runs default searches, and trains each trial that ends again with fresh seeds, as final runs are. `judge` shows
what each rule's choice then scores on the hold-out. Every benchmark must be scored by a share, such as accuracy.
"""

import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

from benchmarks import inner
from gnnbench.api import data_folder
from gnnbench.digest import seed_for
from gnnbench.engine.jobs import run_job
from gnnbench.engine.plans import Origin, Outcome, Plan, Run
from gnnbench.metrics import metric_named
from gnnbench.planning.evaluator import Evaluator
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.search.choice import chosen
from gnnbench.search.selection import waves
from gnnbench.spec.settings import Budget
from gnnbench.store.records import RunRecord

FRESH_SEEDS = 2


class Trial(NamedTuple):
    position: int
    record: RunRecord
    held: float  # the mean hold-out score of its fresh runs
    validated: int  # the size of the validation part


class InnerSearch:
    """The search of this number takes the next fold, and a seed of its own."""

    def __init__(self, benchmark: str, model: str, number: int) -> None:
        flags = Budget(models=(model,))
        (row,) = resolve_rows(expand([benchmark], flags), flags, data_folder(None))
        assert row.experiment is not None
        prepared = inner.held_out(row.experiment.evaluator.prepared)
        one = replace(prepared, folds=(prepared.folds[number % len(prepared.folds)],))
        one = replace(one, split_digests=(f"{number}",))
        self.experiment = replace(row.experiment, evaluator=Evaluator(one), folds=1, seed=number)
        self.origins: dict[str, Origin] = {}

    def trials(self) -> list[Trial]:
        search, last = waves(self.experiment), {}
        wave = next(search)
        while wave.stage == "search":
            origins = [self.origins[record.key] for record in wave.earlier] or [None] * len(wave.runs)
            runs = [replace(run, origin=origin) for run, origin in zip(wave.runs, origins, strict=True)]
            records = [RunRecord(run.key, run.seed, run.params, **vars(self.train(run))) for run in runs]
            last |= dict(zip(wave.positions, records, strict=True))
            wave = search.send(records)
        ended, size = (
            {at: last[at] for at in sorted(last) if last[at].status == "ok"},
            self.experiment.evaluator.validated(0),
        )
        return [Trial(at, record, self.held(record), size) for at, record in ended.items()]

    def train(self, run: Run) -> Outcome:
        plan = Plan(self.experiment.problem, self.experiment.model, self.experiment.variant.stopping, [run])
        ((finished,),), _ = run_job([plan], "cpu")
        self.origins[run.key] = Origin(run.key, run.key, plan, finished.states.get(run.key, b""))
        return finished.outcomes[run.key]

    def held(self, record: RunRecord) -> float:
        evaluator, seeds = self.experiment.evaluator, (seed_for(record.key, at) for at in range(FRESH_SEEDS))
        runs = (self.train(Run("", seed, record.params, evaluator.split(0, "final"))) for seed in seeds)
        scores = [evaluator.score(0, run.predictions) for run in runs if run.predictions is not None]
        return float(np.mean([100 * score[evaluator.problem.metric] for score in scores]))


def record_one(folder: Path, benchmark: str, model: str, number: int) -> None:
    if not (file := folder / f"{Path(benchmark).stem}:{model}:{number}.pkl").exists():
        file.write_bytes(pickle.dumps(list(map(tuple, InnerSearch(benchmark, model, number).trials()))))


def record(folder: Path, *cases: str) -> None:
    folder.mkdir(exist_ok=True)
    parts = (case.rsplit(":", 2) for case in cases)
    searches = sorted((number, benchmark, model) for benchmark, model, count in parts for number in range(int(count)))
    joblib.Parallel(-1, batch_size=1)(joblib.delayed(record_one)(folder, *case, number) for number, *case in searches)


def by_score(epochs: int, errors: float, trials: list[Trial]) -> Trial:
    best = chosen([trial.record for trial in trials], metric_named("accuracy"), trials[0].validated, errors, epochs)
    return next(trial for trial in trials if trial.record is best)


RULES: dict[str, Callable[[list[Trial]], Trial]] = {
    f"{epochs} epochs in a row, {errors:g} errors": partial(by_score, epochs, errors)
    for epochs in (1, 5, 20)
    for errors in (0, 0.5, 1)
} | {"lowest validation loss": partial(min, key=lambda trial: trial.record.curves[:, 1].min())}


def judge(folder: Path) -> None:
    """Show the mean gain over the recipe, in points, for each benchmark and over all of them."""
    rows = []
    for file in sorted(folder.glob("*.pkl")):
        trials = [Trial(*trial) for trial in pickle.loads(file.read_bytes())]
        gains = {name: rule(trials).held - trials[0].held for name, rule in RULES.items()}
        rows.append({"benchmark": file.stem.rpartition(":")[0]} | gains)
    groups = pd.DataFrame(rows).groupby("benchmark")
    means = groups.mean().T
    print(means.assign(mean=means.mean(axis=1), worst=means.min(axis=1)).round(2).to_string())
    print(f"Searches: {groups.size().to_dict()}")


if __name__ == "__main__":
    {"record": record, "judge": judge}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

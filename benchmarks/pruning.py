"""Judges rules for pruning on inner hold-outs. It never reads a benchmark's test part.

python benchmarks/pruning.py record DIR    trains each case's unpruned search, and three slow starters
python benchmarks/pruning.py replay DIR    applies candidate rules to those curves
python benchmarks/pruning.py search DIR    trains each case's pruned search, and compares it with the unpruned one
"""

import pickle
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnbench.api import data_folder
from gnnbench.digest import seed_for
from gnnbench.engine.jobs import run_job
from gnnbench.engine.plans import Origin, Plan, Run
from gnnbench.planning.experiments import resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.search.halving import HALVING, Halving
from gnnbench.search.selection import merit, waves
from gnnbench.spec.settings import Budget
from gnnbench.store.records import RunRecord
from gnnbench.tasks.problem import Part, Problem, Split

# Each is a benchmark, a model and a fold. All of them choose their epoch by a score of which more is better.
CASES = """cora.gcn.0 cora.gat.0 citeseer.gcn.0 cora-cv.gcn.0 cora-cv.sage.1 cora-link.gcn.0 cora-link.sage.1
mutag.gin.0 mutag.gcn.1 enzymes.gin.0"""
CANDIDATES = {
    "no pruning": Halving(multiples=()),
    "ours": HALVING,
    "scores alone": replace(HALVING, climbers=0, slow=0),
    "one in three": replace(HALVING, one_in=3),
    "one in six": replace(HALVING, one_in=6),
    "rungs 1, 2, 4, one in two": replace(HALVING, multiples=(1, 2, 4), one_in=2),
    "rungs 1, 2, 4, one in three": replace(HALVING, multiples=(1, 2, 4), one_in=3),
    "rungs 2, 6": replace(HALVING, multiples=(2, 6)),
}
SLOW_STARTERS = ("small rate", "warm-up", "deep")
DRAWS = 10  # Each case is replayed so often, with the recipe, the slow starters and a random 28 of its other trials.
Trial = dict[str, Any]


def split_again(problem: Problem, split: Split) -> tuple[Split, Part]:
    """Hold out half of the validation part if that is the larger one, and otherwise some of the training part."""

    def rows_of(part: Part, rows: np.ndarray) -> Part:
        return Part(part.items[rows], part.labels[rows])

    random, train, val = np.random.default_rng(split.fold), split.train, split.val
    if len(val.items) > len(train.items):
        held = random.permutation(len(val.items)) < len(val.items) // 2
        return replace(split, val=rows_of(val, ~held)), rows_of(val, held)
    held = random.permutation(len(train.items)) < len(train.items) // (10 if problem.task == "link" else 5)
    out = rows_of(train, held)
    if problem.task == "link":
        pairs = random.integers(len(problem.graphs.x), size=out.items.shape)
        out = Part(np.concatenate([out.items, pairs]).astype(np.int32), np.concatenate([out.labels, 0 * out.labels]))
    return replace(split, train=rows_of(train, ~held)), out


class InnerSearch:
    """One fold's default search, in which each trial that ends also predicts the inner hold-out."""

    def __init__(self, case: str, prune: bool) -> None:
        benchmark, model, fold = case.split(".")
        flags = Budget(models=(model,), prune=prune)
        (row,) = resolve_rows(expand([benchmark], flags), flags, data_folder(None))
        assert row.experiment is not None
        self.experiment = replace(row.experiment, folds=1, seed=int(fold))
        self.split, self.held = split_again(row.experiment.problem, row.experiment.evaluator.split(int(fold), "search"))
        self.trials: list[Trial] = []
        self.origins: dict[str, Origin] = {}

    def run(self) -> dict[str, Any]:
        """Train the search, and return the hyperparameters that it chooses."""
        search = waves(self.experiment)
        wave = next(search)
        while wave.stage == "search":
            origins = [self.origins[record.key] for record in wave.earlier] or [None] * len(wave.runs)
            wave = search.send([self.train(replace(r, origin=o)) for r, o in zip(wave.runs, origins, strict=True)])
        return wave.runs[0].params

    def train(self, run: Run, kind: str = "default") -> RunRecord:
        experiment, split = self.experiment, replace(self.split, test_items=self.held.items)
        plan = Plan(experiment.problem, experiment.model, experiment.variant.stopping, [replace(run, split=split)])
        start = time.process_time()
        ((finished,),), _ = run_job([plan], "cpu")
        outcome, seconds = finished.outcomes[run.key], time.process_time() - start
        self.origins[run.key] = Origin(run.key, run.key, plan, finished.states.get(run.key, b""))
        held = np.nan
        if outcome.status == "ok" and outcome.predictions is not None:
            held = experiment.evaluator.task.score(outcome.predictions, self.held)[experiment.problem.metric]
        self.trials.append({"kind": kind, "params": run.params, "seconds": seconds, "held": held} | vars(outcome))
        return RunRecord(run.key, run.seed, run.params, **vars(outcome))


def record(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for case in CASES.split():
        search = InnerSearch(case, prune=False)
        best, experiment = search.run(), search.experiment
        changes = {"lr": best["lr"] / 8}, {"warmup": 60}, {"layers": 8, "residual": True, "lr": best["lr"] / 2}
        for kind, change in zip(SLOW_STARTERS, changes, strict=True):
            params = experiment.model.validated(best | change, experiment.problem.task)
            search.train(Run(kind, seed_for(kind, experiment.seed), params, search.split), kind)
        (folder / f"{case}.pkl").write_bytes(pickle.dumps((experiment.variant.stopping, search.trials)))


def recorded(folder: Path) -> Iterator[tuple[str, int, list[Trial]]]:
    for case in CASES.split():
        stopping, trials = pickle.loads((folder / f"{case}.pkl").read_bytes())
        yield case, stopping.epochs, trials


def after(trial: Trial, epochs: int) -> RunRecord:
    """Return the record that a recorded trial would have left at a rung."""
    if len(trial["curves"]) <= epochs:
        return RunRecord("", 0, trial["params"], trial["status"], val=trial["val"], val_loss=trial["val_loss"])
    return RunRecord("", 0, trial["params"], "pruned", epochs=epochs, curves=trial["curves"][:epochs])


def choice(trials: list[Trial]) -> Trial:
    return max((trial for trial in trials if trial["status"] == "ok"), key=lambda t: merit(after(t, sys.maxsize), 1))


def replayed(rule: Halving, epochs: int, trials: list[Trial]) -> dict[str, float]:
    """The cost is that of the default trials. The slow starters would make it too high for a default search."""
    stops: dict[int, int] = {}
    for rung, until in enumerate(rule.rungs(epochs)):
        reached = {at: after(trial, until) for at, trial in enumerate(trials) if at not in stops}
        going = rule.survivors(reached, len(trials), rung, 1)
        stops |= {at: until for at, each in reached.items() if each.status == "pruned" and at not in going}
    seconds = np.array([trial["seconds"] * (trial["kind"] == "default") for trial in trials])
    shares = [stops[at] / len(trial["curves"]) if at in stops else 1 for at, trial in enumerate(trials)]
    ended = [trial for at, trial in enumerate(trials) if at not in stops]
    row = {"cost": seconds @ shares / seconds.sum()} | {name: 100 * choice(ended)[name] for name in ("val", "held")}
    return row | {kind: any(trial["kind"] == kind for trial in ended) for kind in SLOW_STARTERS}


def replay(folder: Path) -> None:
    random, rows = np.random.default_rng(0), []
    for _, epochs, (recipe, *others) in recorded(folder):
        for _ in range(DRAWS):
            drawn = [recipe, *(others[at] for at in np.sort(random.permutation(31)[:28])), *others[31:]]
            rows += [{"rule": name} | replayed(rule, epochs, drawn) for name, rule in CANDIDATES.items()]
    print(pd.DataFrame(rows).groupby("rule", sort=False).mean().round(2).to_string())


def search(folder: Path) -> None:
    rows = {}
    for case, _, trials in recorded(folder):
        pruned, whole = InnerSearch(case, prune=True), [trial for trial in trials if trial["kind"] == "default"]
        pruned.run()
        both = {"unpruned": whole, "pruned": pruned.trials}
        seconds = {name: sum(trial["seconds"] for trial in each) for name, each in both.items()}
        rows[case] = {"seconds": seconds["unpruned"], "cost": seconds["pruned"] / seconds["unpruned"]}
        rows[case] |= {f"{part}, {name}": 100 * choice(both[name])[part] for part in ("val", "held") for name in both}
        rows[case]["held, recipe"] = 100 * whole[0]["held"]
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string())


if __name__ == "__main__":
    {"record": record, "replay": replay, "search": search}[sys.argv[1]](Path(sys.argv[2]))

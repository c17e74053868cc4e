"""Counts what a default search costs on a GPU, and needs none: python -m benchmarks.speed.counts

Scores and stopping epochs are drawn at random. Everything else is the real search, packer and engine, which run on
the null GPU of tests/nullgpu. With a CPU build of torch, only the sizes of the packs and users' models are counted.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.speed.cases import CASES
from gnnbench.api import data_folder
from gnnbench.engine.devices import Machine
from gnnbench.engine.jobs import open_trainer, regroup, run_job
from gnnbench.engine.plans import Plan, Run
from gnnbench.engine.training import Trainer
from gnnbench.planning.experiments import Experiment, resolve_rows
from gnnbench.planning.requests import expand
from gnnbench.scheduling.packing import Packer
from gnnbench.search.selection import waves
from gnnbench.spec.settings import DEFAULT_MODELS, Budget
from gnnbench.store.records import RunRecord
from gnnbench.tasks.base import CPU

TEN_FOLDS = (
    *("cora-cv", "citeseer-cv", "cora-link", "citeseer-link", "enzymes", "proteins", "mutag"),
    *("imdb-binary", "imdb-binary-grouped", "imdb-multi"),
)
SEARCHES = {"cora-cv": "gcn", "cora-link": "gcn", "enzymes": "gin"}
USERS_SEARCHES = ("users-gin-search", "users-link-search")
H100 = Packer(Machine(True, 80 * 2**30, {}))


def experiment_of(benchmark: str, model: str, prune: bool = False) -> Experiment:
    flags = Budget.parse({"models": model, "prune": prune})
    (row,) = resolve_rows(expand([benchmark], flags), flags, data_folder(None))
    assert row.experiment is not None
    return row.experiment


def packs_of(experiment: Experiment) -> Iterator[Plan]:
    """Yield the packs of a whole search and of its final runs."""
    search, random = waves(experiment), np.random.default_rng(0)
    wave = next(search)
    while True:
        yield from H100.packs(experiment, wave.runs)
        if wave.stage == "final":
            return
        wave = search.send(
            [RunRecord(r.key, r.seed, r.params, "ok", val=random.random(), val_loss=0) for r in wave.runs]
        )


def runs_a_pack(prune: bool) -> pd.DataFrame:
    """With pruning, only the packs of the first rung are counted, since the later ones follow real curves."""

    def mean_size(benchmark: str, model: str) -> float:
        experiment = experiment_of(benchmark, model, prune)
        plans = H100.packs(experiment, next(waves(experiment)).runs) if prune else packs_of(experiment)
        return np.mean([len(plan.runs) for plan in plans])

    networks = [model for model in DEFAULT_MODELS if model != "gbt"]
    return pd.DataFrame({model: {name: mean_size(name, model) for name in TEN_FOLDS} for model in networks})


def last_epoch(plan: Plan, run: Run) -> int:
    """Each run stops at a random epoch between the patience and the limit."""
    return plan.stopping.patience + run.seed % (plan.stopping.epochs - plan.stopping.patience)


def still_training(trainer: Trainer) -> list[bool]:
    trainer.stream.wait()
    return [trainer.epoch < last_epoch(trainer.plan, run) for run in trainer.runs]


def device_counts(benchmark: str, model: str) -> dict[str, float]:
    import nullgpu

    counters, plans = nullgpu.counters(), list(packs_of(experiment_of(benchmark, model)))
    before = {name: counters[name] for name in nullgpu.COUNTERS}
    with patch.object(Trainer, "still_training", still_training):
        packs = [pack for plan in plans for pack in run_job([plan], "cuda")[0][0]]
    assert not counters.violations and not any(pack.note or pack.path == "failed" for pack in packs)
    counted, runs = {name: counters[name] - before[name] for name in before}, sum(len(plan.runs) for plan in plans)

    with open_trainer(plans[0], torch.device("cuda", 0)) as trainer:  # The first pack holds the recipe.
        size = next(trainer.loader.steps(1))
        for _ in range(3):  # A step is run, then captured, and then only replayed.
            kernels = counters.kernels
            trainer.stream.call(size, lambda: trainer._step(size))
    return {
        "runs a pack": runs / len(plans),
        "kernels a step": counters.kernels - kernels,
        "kernels a run": counted["kernels"] / runs,
        "synchronisations a run": counted["synchronisations"] / runs,
        "captures a pack": counted["captures"] / len(plans),
        "new Triton variants": counted["triton_variants"],
    }


class Operations(TorchDispatchMode):
    """Counts the operations that would each launch a kernel or more. Views and allocations launch none."""

    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not (operation.is_view or "empty" in operation.name() or "unsafe_view" in operation.name())
        return operation(*args, **(kwargs or {}))


def operations_an_epoch(plan: Plan) -> int:
    with open_trainer(plan, CPU) as trainer, Operations() as operations:
        next(trainer.train())
    return operations.count


def users_counts(benchmark: str, model: str) -> dict[str, float]:
    """Count on a CPU, since a user's code reads sizes from its device, and the null GPU would answer with zeros."""
    packed, alone, runs, packs = 0, 0, 0, 0
    for whole in packs_of(experiment_of(benchmark, model)):
        for positions in regroup(whole, "cpu")[0]:
            plan = whole.of([whole.runs[position] for position in positions])
            epochs = [last_epoch(plan, run) for run in plan.runs]
            packed += operations_an_epoch(plan) * max(epochs)
            alone += operations_an_epoch(plan.of(plan.runs[:1])) * sum(epochs)
            runs, packs = runs + len(epochs), packs + 1
    return {
        "runs a pack": runs / packs,
        "operations a run": packed / runs,
        "alone": alone / runs,
        "ratio": alone / packed,
    }


if __name__ == "__main__":
    if "NULL_GPU_COUNTERS" in os.environ:
        table = pd.DataFrame({f"{name} {model}": device_counts(name, model) for name, model in SEARCHES.items()})
        print(table.round(1).to_string())
    else:
        for title, prune in (("with no pruning", False), ("up to the first rung", True)):
            print(f"Runs a pack, {title}\n{runs_a_pack(prune).round(1).to_string()}\n", flush=True)
        users = {name: users_counts(CASES[name].benchmark, CASES[name].model) for name in USERS_SEARCHES}
        print(f"{pd.DataFrame(users).round(1).to_string()}\n", flush=True)
        if not torch.version.cuda:
            sys.exit("The other counts need a CUDA build of torch.")
        sys.exit(subprocess.call([sys.executable, Path(__file__).parents[2] / "tests/nullgpu", "-m", __spec__.name]))

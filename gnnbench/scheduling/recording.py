"""Turns what a worker returns into the ledger's records, scoring test predictions on the way."""

import os
import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from shutil import which

import gnnbench
from gnnbench.digest import digest
from gnnbench.engine.plans import Finished, Outcome, Plan, Run
from gnnbench.planning.evaluator import Evaluator
from gnnbench.scheduling.manifests import manifest_of
from gnnbench.store.records import PackRecord, RunRecord


def pack_record(evaluator: Evaluator, plan: Plan, finished: Finished, environment: dict[str, str]) -> PackRecord:
    runs = [run for run in plan.runs if run.key in finished.outcomes]
    manifest = manifest_of(plan, runs)
    records = [_run_record(evaluator, run, finished.outcomes[run.key], finished.seconds / len(runs)) for run in runs]
    return PackRecord(digest(manifest), manifest, finished.path, finished.note, environment | provenance(), records)


def _run_record(evaluator: Evaluator, run: Run, outcome: Outcome, seconds: float) -> RunRecord:
    metrics = {} if outcome.predictions is None else evaluator.score(run.split.fold, outcome.predictions)
    test = metrics.get(evaluator.problem.metric)
    return RunRecord(run.key, run.seed, run.params, test=test, metrics=metrics, seconds=seconds, **vars(outcome))


@cache
def provenance() -> dict[str, str]:
    found = {"gnnbench": gnnbench.__version__, "optuna": version("optuna"), "python": platform.python_version()}
    found |= {"commit": os.environ.get("GNNBENCH_COMMIT") or _commit(), "image": os.environ.get("GNNBENCH_IMAGE", "")}
    return {name: value for name, value in found.items() if value}


def _commit() -> str:
    checkout = Path(gnnbench.__file__).parents[1]
    if not ((checkout / ".git").exists() and which("git")):
        return ""
    command = ["git", "--no-optional-locks", "-C", str(checkout), "describe", "--always", "--abbrev=12", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()

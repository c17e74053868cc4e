"""Checks that each stored number follows from the others. This needs no training, so it covers every run."""

import json
from collections.abc import Callable, Iterator, Mapping
from math import isclose
from typing import Any

import numpy as np
import pandas as pd

from gnnbench.digest import seed_for
from gnnbench.metrics import metric_named
from gnnbench.planning.evaluator import Evaluator
from gnnbench.scheduling.manifests import Manifest
from gnnbench.search.choice import STANDARD_ERRORS, chosen
from gnnbench.spec.base import Params
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import CURVES, ResultRecord, RunRecord
from gnnbench.verification.rungs import mispruned

ROUNDING = 1e-9  # Another version of scikit-learn may sum in another order.


def _best_validation_score(ledger: Ledger, record: ResultRecord, trials: pd.DataFrame) -> Params:
    ranked = trials.assign(val=-metric_named(record.metric).sign * trials["val"])
    return json.loads(ranked.sort_values(["val", "val_loss", "position"])["params"].iloc[0])


def _clear_winner(ledger: Ledger, record: ResultRecord, trials: pd.DataFrame) -> Params:
    assert record.data is not None
    runs = trials.sort_values("position").itertuples()
    records = [ledger.settled(run.key) or RunRecord(run.key, 0, json.loads(run.params), "failed") for run in runs]
    validated = record.data.validated[trials["fold"].iloc[0]]
    return chosen(records, metric_named(record.metric), validated, STANDARD_ERRORS[record.task]).params


# A selection rule returns the `params` that a fold's trials choose. Each is listed under the first engine version that
# used it. When the search gets a new rule, add it here and keep the old ones, by which older results are audited.
SELECTION_RULES: dict[int, Callable[[Ledger, ResultRecord, pd.DataFrame], Params]] = {
    1: _best_validation_score,
    3: _clear_winner,
}


def run_name(run: Any) -> str:
    return f"fold {run.fold}, {'trial' if run.stage == 'search' else 'final run'} {run.position}"


def changed_preprocessing(record: ResultRecord, evaluator: Evaluator) -> str:
    """Say how the result's data was preprocessed otherwise than it is today, or nothing if it was not."""
    assert record.data is not None
    then, now = record.data.preprocessing, evaluator.record(len(record.data.split_digests)).preprocessing
    if set(then) == set(now):
        return ""
    return f"its preprocessing was {'; '.join(then) or 'none'}, and today's is {'; '.join(now) or 'none'}"


def audit(
    ledger: Ledger,
    record: ResultRecord,
    runs: pd.DataFrame,
    manifests: Mapping[str, Manifest],
    evaluator: Evaluator | None,
) -> Iterator[str]:
    """Yield each fault of one result, whose `runs` include those of earlier rungs.

    `manifests` holds the intact ones. Test scores need an `evaluator`.
    """
    is_sound = True
    for run in runs.itertuples():
        faults = [_misplaced(record, run, manifests.get(run.pack)), _off_curve(run, ledger.curves(run.key))]
        faults.append(_oversized(record, run))
        if evaluator:
            faults.append(_misscored(evaluator, run, ledger.predictions(run.key)))
        is_sound &= not any(faults)
        yield from (f"{run_name(run)}: {fault}" for fault in faults if fault)
    if record.state == "finished":
        versions = [manifests[pack]["engine"] for pack in set(runs["pack"]) if pack in manifests]
        yield from _misselected(ledger, record, runs[~runs["continued"]], max(versions, default=1))
        if is_sound:  # The rungs can be judged only from intact curves and manifests.
            yield from mispruned(ledger, record, runs, manifests)
    if evaluator:
        yield from _mislabelled(ledger, record, evaluator)


def _misplaced(record: ResultRecord, run: Any, manifest: Manifest | None) -> str | None:
    if manifest is None:
        return "its pack's manifest is missing or was edited"
    seed = seed_for(record.seed, run.stage, run.fold, run.position)
    expected = {"key": run.key, "fold": run.fold, "seed": seed, "params": json.loads(run.params)}
    if expected not in manifest["runs"] or (run.seed, run.stage) != (seed, manifest["stage"]):
        return "its seed, fold or hyperparameters are not those of its pack's manifest"
    return "it was trained with another model" if manifest["model"] != record.model_digest else None


def _oversized(record: ResultRecord, run: Any) -> str | None:
    most = record.overrides.get("max_params")
    return f"it has {run.parameters:,} parameters, and may have {most:,}" if most and run.parameters > most else None


def _off_curve(run: Any, curves: np.ndarray | None) -> str | None:
    if run.status not in ("ok", "pruned"):
        return None if np.isnan([run.val, run.test]).all() else f"it is {run.status}, but has a score"
    if curves is None and not run.epochs:  # A control has no learning curve.
        return None
    if curves is None or len(curves) != run.epochs or pd.isna(run.best_epoch) or not 0 < run.best_epoch <= run.epochs:
        return "its epochs are not those of its learning curve"
    for name, label in (("val", "score"), ("val_loss", "loss")):
        stored, kept = getattr(run, name), curves[run.best_epoch - 1, CURVES.index(name)]
        if np.float32(stored) != kept:
            return f"its validation {label} is {stored:.9g}, but its learning curve gives {kept:.9g}"
    return None


def _misscored(evaluator: Evaluator, run: Any, predictions: np.ndarray | None) -> str | None:
    stored = json.loads(run.metrics)
    if (run.stage, run.status) != ("final", "ok"):
        tested = predictions is not None or stored or not np.isnan(run.test)
        return "it has test results, which only a finished final run can" if tested else None
    try:
        assert predictions is not None
        scored = evaluator.score(run.fold, predictions)
    except (AssertionError, IndexError, ValueError):
        return "its test predictions are missing, or do not fit the test data"
    for name, value in [(evaluator.problem.metric, run.test), *stored.items()]:
        if not isclose(value, given := scored.get(name, np.nan), rel_tol=ROUNDING):
            return f"its test {name} is {value:.12g}, but its predictions give {given:.12g}"
    return None


def _misselected(ledger: Ledger, record: ResultRecord, runs: pd.DataFrame, engine_version: int) -> Iterator[str]:
    assert record.data is not None
    rule = SELECTION_RULES[max(first for first in SELECTION_RULES if first <= engine_version)]
    budget = record.trials if (runs["stage"] == "search").any() else 0  # The model may have had nothing to tune.
    for fold in range(len(record.data.split_digests)):
        trials, finals = (runs[(runs["fold"] == fold) & (runs["stage"] == stage)] for stage in ("search", "final"))
        if (len(trials), len(finals)) != (budget, record.seeds):
            yield f"fold {fold} has {len(trials)} trials and {len(finals)} final runs, not {budget} and {record.seeds}"
        elif budget and any(json.loads(params) != rule(ledger, record, trials) for params in {*finals["params"]}):
            yield f"fold {fold}'s final runs do not have the hyperparameters of its best trial"


def _mislabelled(ledger: Ledger, record: ResultRecord, evaluator: Evaluator) -> Iterator[str]:
    assert record.data is not None
    for fold, split in enumerate(record.data.split_digests):
        (items, labels), test = ledger.targets(record.data.digest, split), evaluator.test(fold)
        if not (np.array_equal(items, test.items) and np.array_equal(labels, test.labels, equal_nan=True)):
            yield f"the ledger's copy of fold {fold}'s test labels differs from the data"

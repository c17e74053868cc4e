"""Estimates which hyperparameters mattered in a search, with Optuna's PED-ANOVA."""

import json
import warnings
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from gnnbench.quiet import quiet_optuna

FEWEST_TRIALS, MOST_TRIALS = 32, 160


def importance(trials: np.ndarray, sign: int) -> dict[str, float]:
    """Return each hyperparameter's share of 1, from the trials of all folds, or nothing if they say too little."""
    trials = trials[~np.isnan(trials["val"])][:MOST_TRIALS]
    if len(trials) < FEWEST_TRIALS:
        return {}
    # Folds differ in difficulty, so a trial counts by how far it is above its own fold's mean.
    _, fold = np.unique(trials["fold"], return_inverse=True)
    gains = sign * (trials["val"] - (np.bincount(fold, trials["val"]) / np.bincount(fold))[fold])
    proposals = [json.loads(params) for params in trials["params"]]
    tried = {name: [params.get(name) for params in proposals] for name in sorted(set().union(*proposals))}
    space = {name: _distribution(values) for name, values in tried.items() if len(set(values)) > 1}
    if len(space) < 2 or np.ptp(gains) < 1e-12:
        return {}
    with quiet_optuna():
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler())
        study.add_trials(
            optuna.trial.create_trial(params={name: tried[name][i] for name in space}, distributions=space, value=gain)
            for i, gain in enumerate(gains.tolist())
        )
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator()
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _distribution(values: list[Any]) -> BaseDistribution:
    """Infer a range from the values that were tried, because the ledger does not keep the search space."""
    if all(type(value) in (int, float) for value in values) and any(type(value) is float for value in values):
        return FloatDistribution(min(values), max(values), log=min(values) > 0 and not _evenly_spread(values))
    return CategoricalDistribution(list(dict.fromkeys(values)))


def _evenly_spread(values: list[float]) -> bool:
    """Say whether the values are spread more evenly on a linear scale than on a logarithmic one."""
    low, median, high = np.percentile(values, [0, 50, 100])
    return bool(abs((median - low) / (high - low) - 0.5) < abs(np.log(median / low) / np.log(high / low) - 0.5))

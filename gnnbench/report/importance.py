"""Which hyperparameters mattered in a search, by Optuna's PED-ANOVA."""

import json
import warnings
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from gnnbench.quiet import quiet_optuna

FEWEST_TRIALS, MOST_TRIALS = 32, 160


def importance(trials: np.ndarray, sign: int) -> dict[str, float]:
    """Shares that sum to 1, from the finished trials of a result's folds together; empty if they say too little."""
    trials = trials[trials["status"] == "ok"][:MOST_TRIALS]
    if len(trials) < FEWEST_TRIALS:
        return {}
    # Folds differ in difficulty, so a trial counts by how far it is above its own fold's mean.
    _, fold = np.unique(trials["fold"], return_inverse=True)
    gains = sign * (trials["val"] - (np.bincount(fold, trials["val"]) / np.bincount(fold))[fold])
    proposals = [json.loads(params) for params in trials["params"]]
    tried = {name: [own.get(name) for own in proposals] for name in sorted(set().union(*proposals))}
    space = {name: _distribution(values) for name, values in tried.items() if len(set(values)) > 1}
    if len(space) < 2 or np.ptp(gains) < 1e-12:
        return {}
    with quiet_optuna():
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler())
        study.add_trials(
            optuna.trial.create_trial(params={name: own.get(name) for name in space}, distributions=space, value=gain)
            for own, gain in zip(proposals, gains.tolist(), strict=True)
        )
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator()
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _distribution(values: list[Any]) -> BaseDistribution:
    """The ledger keeps proposals and not the space that they came from, so the space is what was tried."""
    if all(type(value) in (int, float) for value in values) and any(type(value) is float for value in values):
        return FloatDistribution(min(values), max(values), log=min(values) > 0 and not _flat(values))
    return CategoricalDistribution(list(dict.fromkeys(values)))


def _flat(values: list[float]) -> bool:
    """Whether the values are spread more evenly on a linear scale than on a logarithmic one."""
    low, median, high = np.percentile(values, [0, 50, 100])
    return bool(abs((median - low) / (high - low) - 0.5) < abs(np.log(median / low) / np.log(high / low) - 0.5))

"""Which of a fold's trials the final runs repeat. benchmarks/selection.py compares this rule with others."""

import math
from collections.abc import Sequence

import numpy as np

from gnnbench.metrics import Metric
from gnnbench.spec.base import TaskName
from gnnbench.store.records import CURVES, RunRecord

EPOCHS_IN_A_ROW = 5
# On the inner hold-outs of link tasks, a margin gained nothing.
STANDARD_ERRORS: dict[TaskName, float] = {"node": 1, "graph": 1, "link": 0}


def chosen(
    trials: Sequence[RunRecord],
    metric: Metric,
    validated: int,
    errors: float,
    epochs: int = EPOCHS_IN_A_ROW,
) -> RunRecord:
    """The first trial is the recipe, which stays unless another beats it by more than `validated` items can resolve."""
    recipe, scored = trials[0], [trial for trial in trials if trial.val is not None]
    if not scored:
        return recipe
    # A pruned trial is chosen only if none has ended, and of equal ones `max` keeps the earliest.
    best = max(scored, key=lambda t: (t.status == "ok", _steady_score(t, metric, epochs), -(t.val_loss or 0)))
    if recipe.status != "ok" or recipe.val is None:
        return best
    variance = metric.variance(recipe.val)
    errors /= 2 if metric.needs_two_classes else 1  # Two models' rankings err on much the same items.
    gain = _steady_score(best, metric, epochs) - _steady_score(recipe, metric, epochs)
    return best if gain > errors * math.sqrt(max(variance, 0) / validated) else recipe


def _steady_score(trial: RunRecord, metric: Metric, epochs: int) -> float:
    """Return the best mean of so many epochs in a row, signed so that more is better. A control has only one score."""
    curves = trial.curves
    scores = curves[:, CURVES.index("val")] if curves is not None and len(curves) else np.array([trial.val])
    if trial.best_epoch == len(scores):  # As under `monitor: last`, no earlier epoch would be tested.
        scores = scores[-epochs:]
    windows = np.lib.stride_tricks.sliding_window_view(metric.sign * scores.astype(float), min(epochs, len(scores)))
    return float(windows.mean(1).max())

"""Scores one final run's test predictions, with scikit-learn where it has the metric."""

import numpy as np
import sklearn
import torch
from sklearn import metrics

from gnnbench.tasks.metrics import class_odds, link_metric
from gnnbench.tasks.problem import Problem

_AREAS = {"roc_auc": metrics.roc_auc_score, "ap": metrics.average_precision_score}


def score(problem: Problem, predictions: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The benchmark's metric, and the others that fit its task."""
    scorer = _links if problem.task == "link" else _classes if problem.classes else _values
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        return {name: float(value) for name, value in scorer(problem, predictions, labels).items()}


def _classes(problem: Problem, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    predicted = scores.argmax(1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted, average="macro", zero_division=0
    )
    scored = {"accuracy": np.mean(predicted == labels), "precision": precision, "recall": recall, "f1": f1}
    present, binary = np.unique(labels), problem.classes == 2
    # One class against the rest costs more than a packed run's training, so only on request.
    if len(present) > 1 and (binary or problem.metric in _AREAS):
        odds = class_odds(torch.tensor(scores)).numpy()
        for name, area in _AREAS.items():
            scored[name] = np.mean([area(labels == c, odds[:, c]) for c in ([1] if binary else present)])
    return scored


def _values(problem: Problem, values: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    values, targets = values.astype(np.float64), targets.astype(np.float64)
    return {
        "mae": metrics.mean_absolute_error(targets, values),
        "rmse": metrics.root_mean_squared_error(targets, values),
    }


def _links(problem: Problem, scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    ranked = {
        name: link_metric(name, torch.tensor(scores)[None], int(labels.sum()), problem.own_negatives).item()
        for name in sorted({"mrr", "hits@10", problem.metric} - set(_AREAS))
    }
    return {name: area(labels, scores) for name, area in _AREAS.items()} | ranked

"""Scores one final run's test predictions, with scikit-learn wherever it has the metric."""

from collections.abc import Callable

import numpy as np
import sklearn
import torch
from sklearn import metrics

from gnnbench.metrics import METRICS, TargetKind
from gnnbench.tasks.comparisons import class_odds
from gnnbench.tasks.targets import Target

_AREAS = {"roc_auc": metrics.roc_auc_score, "ap": metrics.average_precision_score}
_ERRORS = {"mae": metrics.mean_absolute_error, "rmse": metrics.root_mean_squared_error}
Scores = dict[str, float]


def score(target: Target, metric: str, predictions: np.ndarray, labels: np.ndarray) -> Scores:
    """Return the benchmark's `metric`, and the other metrics that fit the target."""
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        scores = _BY_SCIKIT_LEARN[target.kind](predictions, labels, metric)
    fitting = {
        name
        for name, other in METRICS.items()
        if target.kind in other.targets and not (other.needs_two_classes or other.of_positive_class)
    }
    for name in sorted((fitting | {metric}) - scores.keys()):
        unscaled = np.repeat([[[0.0], [1.0]]], target.outputs, 2)
        outputs = torch.tensor(predictions if target.kind == "links" else predictions.reshape(len(labels), -1))
        scores[name] = target.truth([labels], unscaled, outputs.device).metric(name, outputs[None]).item()
    return {name: float(value) for name, value in scores.items()}


def column_scores(kind: TargetKind, predictions: np.ndarray, labels: np.ndarray) -> list[Scores]:
    """Score each of several labels or numbers alone. A metric that is undefined on a column is left out."""
    columns = zip(predictions.reshape(labels.shape).T, labels.T, strict=True)
    return [_BY_SCIKIT_LEARN[kind](found, true, "") for found, true in columns]


def _classes(scores: np.ndarray, labels: np.ndarray, metric: str) -> Scores:
    predicted = scores.argmax(1)
    found = {"accuracy": np.mean(predicted == labels)}
    for prefix, average in [("", "macro"), *[("binary_", "binary")] * (scores.shape[1] == 2)]:
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            labels, predicted, average=average, zero_division=0
        )
        found |= {f"{prefix}precision": precision, f"{prefix}recall": recall, f"{prefix}f1": f1}
    # Ranking each of many classes against the rest costs more than a packed run's training, so it must be asked for.
    if scores.shape[1] > 2 and metric not in _AREAS:
        return found
    classes = np.array([1]) if scores.shape[1] == 2 else np.unique(labels)
    return found | _labels(class_odds(torch.tensor(scores)).numpy()[:, classes], labels[:, None] == classes, metric)


def _labels(scores: np.ndarray, labels: np.ndarray, metric: str) -> Scores:
    return _macro(_AREAS, [(true, found) for true, found in _columns(labels, scores) if true.any() and not true.all()])


def _numbers(values: np.ndarray, labels: np.ndarray, metric: str) -> Scores:
    columns = _columns(labels.astype(np.float64), values.astype(np.float64))
    return _macro(_ERRORS, columns) | _macro({"r2": metrics.r2_score}, [pair for pair in columns if np.ptp(pair[0])])


def _columns(labels: np.ndarray, predictions: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pair each column's known labels with their predictions."""
    pairs = zip(labels.reshape(len(labels), -1).T, predictions.reshape(len(predictions), -1).T, strict=True)
    return [(true[known], found[known]) for true, found in pairs if (known := np.isfinite(true)).any()]


def _macro(scorers: dict[str, Callable[..., float]], columns: list[tuple[np.ndarray, np.ndarray]]) -> Scores:
    return {name: float(np.mean([scorer(*pair) for pair in columns])) for name, scorer in scorers.items() if columns}


_BY_SCIKIT_LEARN: dict[TargetKind, Callable[[np.ndarray, np.ndarray, str], Scores]] = {
    "classes": _classes,
    "labels": _labels,
    "numbers": _numbers,
    "links": _labels,
}

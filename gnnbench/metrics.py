"""The table of metrics. It imports no torch, since reports and settings read it too."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from gnnbench.errors import unknown

# What is predicted: one of several classes, several yes-or-no labels, one or several numbers, or links.
TargetKind = Literal["classes", "labels", "numbers", "links"]


@dataclass(frozen=True)
class Metric:
    title: str  # as a table's heading shows it
    targets: tuple[TargetKind, ...]
    # Computes one value for each run of a pack, from the target's class in `tasks/comparisons.py`.
    formula: Callable[[Any], Any]
    higher_is_better: bool = True
    percent: bool = True  # whether tables show it multiplied by 100
    needs_two_classes: bool = False  # whether it is undefined on items that all have one class
    of_positive_class: bool = False  # whether, with two classes, it depends on which is the second and so the positive

    @property
    def sign(self) -> int:
        """Multiplied by this, a higher score is always the better one."""
        return 1 if self.higher_is_better else -1

    @property
    def bounds(self) -> tuple[float, float]:
        """A metric is a share, an error, or like R² one minus a relative error."""
        return (0, 1) if self.percent else (-math.inf, 1) if self.higher_is_better else (0, math.inf)

    def shortfall(self, score: float) -> float:
        """Return the distance from a perfect score."""
        return abs(self.higher_is_better - score)

    def variance(self, score: float) -> float:
        """Estimate the variance of one item's part in a score. R² holds a squared error, which doubles its noise."""
        if self.percent:
            return score * (1 - score)
        return (self.shortfall(score) * (2 if self.higher_is_better else 1)) ** 2


_RANKED: tuple[TargetKind, ...] = ("classes", "labels", "links")


def _hits_at(k: int) -> Metric:
    return Metric(f"hits@{k}", ("links",), lambda c: (c.ranks <= k).double().mean(1))


METRICS = {
    "accuracy": Metric("accuracy", ("classes",), lambda c: c.mean(c.correct)),
    "precision": Metric("macro precision", ("classes",), lambda c: c.macro(c.precision)),
    "recall": Metric("macro recall", ("classes",), lambda c: c.macro(c.recall)),
    "f1": Metric("macro F1", ("classes",), lambda c: c.macro(c.f1)),
    "binary_precision": Metric("precision", ("classes",), lambda c: c.positive(c.precision), of_positive_class=True),
    "binary_recall": Metric("recall", ("classes",), lambda c: c.positive(c.recall), of_positive_class=True),
    "binary_f1": Metric("F1", ("classes",), lambda c: c.positive(c.f1), of_positive_class=True),
    "roc_auc": Metric("AUC", _RANKED, lambda c: c.roc_auc(), needs_two_classes=True),
    "ap": Metric("AP", _RANKED, lambda c: c.average_precision(), needs_two_classes=True, of_positive_class=True),
    "mae": Metric(
        "MAE", ("numbers",), lambda c: c.macro(c.mean(c.errors.abs())), higher_is_better=False, percent=False
    ),
    "rmse": Metric(
        "RMSE", ("numbers",), lambda c: c.macro(c.mean(c.errors.square()).sqrt()), higher_is_better=False, percent=False
    ),
    "r2": Metric("R²", ("numbers",), lambda c: c.r2(), percent=False),
    "mrr": Metric("MRR", ("links",), lambda c: (1 / c.ranks).mean(1)),
    "hits@10": _hits_at(10),
}


def metric_named(name: str) -> Metric:
    """Look a metric up. `hits@K` exists for every K."""
    if re.fullmatch(r"hits@[1-9]\d*", name):
        return _hits_at(int(name.removeprefix("hits@")))
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name]


def check_metric(name: str, kinds: tuple[TargetKind, ...], description: str) -> None:
    """Refuse a metric that can score none of these kinds of target."""
    fitting = [other for other, metric in METRICS.items() if {*metric.targets} & {*kinds}]
    if re.sub(r"^hits@[1-9]\d*$", "hits@10", name) not in fitting:
        raise unknown(description, name, fitting)

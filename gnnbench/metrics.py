"""The table of metrics. It imports no torch, since reports and settings read it too."""

import re
from dataclasses import dataclass
from typing import Literal

from gnnbench.errors import unknown

# What is predicted: one of several classes, several yes-or-no labels, one or several numbers, or links.
TargetKind = Literal["classes", "labels", "numbers", "links"]


@dataclass(frozen=True)
class Metric:
    title: str  # as a table's heading shows it
    targets: tuple[TargetKind, ...]
    higher_is_better: bool = True
    percent: bool = True  # whether tables show it multiplied by 100
    needs_two_classes: bool = False  # whether it is undefined on items that all have one class

    @property
    def sign(self) -> int:
        """Multiplied by this, a higher score is always the better one."""
        return 1 if self.higher_is_better else -1


METRICS = {
    "accuracy": Metric("accuracy", ("classes",)),
    "precision": Metric("precision", ("classes",)),
    "recall": Metric("recall", ("classes",)),
    "f1": Metric("F1", ("classes",)),
    "roc_auc": Metric("AUC", ("classes", "labels", "links"), needs_two_classes=True),
    "ap": Metric("AP", ("classes", "labels", "links"), needs_two_classes=True),
    "mae": Metric("MAE", ("numbers",), higher_is_better=False, percent=False),
    "rmse": Metric("RMSE", ("numbers",), higher_is_better=False, percent=False),
    "mrr": Metric("MRR", ("links",)),
    "hits@10": Metric("hits@10", ("links",)),
}


def metric_named(name: str) -> Metric:
    """Look a metric up. `hits@K` exists for every K."""
    if re.fullmatch(r"hits@[1-9]\d*", name):
        return Metric(name, ("links",))
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name]


def check_metric(name: str, kinds: tuple[TargetKind, ...], description: str) -> None:
    """Refuse a metric that can score none of these kinds of target."""
    fitting = [other for other, metric in METRICS.items() if {*metric.targets} & {*kinds}]
    if re.sub(r"^hits@[1-9]\d*$", "hits@10", name) not in fitting:
        raise unknown(description, name, fitting)

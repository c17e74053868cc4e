"""A benchmark: data set + task + protocol + metric."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gnnbench.errors import unknown
from gnnbench.spec.base import Frozen, Params
from gnnbench.spec.protocols import Protocol
from gnnbench.spec.sources import BuiltinSource
from gnnbench.spec.user_sources import UserSource

Task = Literal["node", "graph", "link"]
Monitor = Literal["metric", "loss"]

CLASS_METRICS = ("accuracy", "precision", "recall", "f1", "roc_auc", "ap")
REGRESSION_METRICS = ("mae", "rmse")
LINK_METRICS = ("roc_auc", "ap", "mrr", "hits@10")


def higher_is_better(metric: str) -> bool:
    return metric not in REGRESSION_METRICS


class Features(Frozen):
    """How node features are made from what the source holds."""

    scaling: Literal["none", "rows", "standard"] = "none"
    fallback: Literal["degree", "constant"] = "degree"
    max_degree: PositiveInt = 64
    positions: bool = True


class Published(Frozen):
    """A score from the literature under this same protocol, as a fraction."""

    mean: float
    std: float | None = None
    source: str


class Benchmark(Frozen):
    name: str = Field(min_length=1)
    version: PositiveInt = 1
    task: Task
    description: str = ""
    data: Annotated[BuiltinSource | UserSource, Field(discriminator="source")]
    features: Features = Features()
    protocol: Protocol
    metric: str
    epochs: PositiveInt = 200
    patience: NonNegativeInt = 50
    monitor: Monitor = "metric"
    # Hyperparameters per model; a recipe may also set epochs, patience and monitor.
    recipes: dict[str, Params] = {}
    published: dict[str, Published] = {}

    @property
    def regression(self) -> bool:
        return self.metric in REGRESSION_METRICS

    @model_validator(mode="after")
    def _metric_fits_task(self) -> Self:
        known = LINK_METRICS if self.task == "link" else CLASS_METRICS + REGRESSION_METRICS
        if re.sub(r"^hits@[1-9]\d*$", "hits@10", self.metric) not in known:
            raise unknown(f"{self.task} metric", self.metric, known)
        return self

"""A benchmark is a data set, a task, a protocol that splits the data, and a metric."""

from collections.abc import Collection
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from gnnbench.errors import unknown
from gnnbench.metrics import check_metric, metric_named
from gnnbench.spec.base import Frozen, Params, TaskName
from gnnbench.spec.protocols import PROTOCOLS, ByTime, Drawn, PerClass, Protocol, PublishedFolds
from gnnbench.spec.sources import SOURCES, Source
from gnnbench.spec.user_sources import UserSource

Monitor = Literal["metric", "loss", "penalised", "last"]


class Features(Frozen):
    """How node features are made from what the source holds."""

    scaling: Literal["none", "rows", "standard"] = "none"
    # Data with no features gets these. A link task gets `random` in place of `degree`, which would give links away.
    fallback: Literal["degree", "constant", "random"] = "degree"
    max_degree: int = Field(64, ge=1, le=4096)
    positions: bool = True


class Subset(Frozen):
    """A seeded sample of the graphs, which is stratified if the labels are classes."""

    size: float = Field(gt=0)  # a number of graphs, or a fraction if below 1
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _is_count_or_fraction(self) -> Self:
        if self.size >= 1 and (self.size == 1 or not self.size.is_integer()):
            raise ValueError(f"size should be a fraction below 1 or a whole number above 1, not {self.size:g}.")
        return self


class Published(Frozen):
    """A score from the literature under this same protocol, as a fraction."""

    mean: float
    std: float | None = None
    source: str


class Benchmark(Frozen):
    name: str = Field(min_length=1)
    version: PositiveInt = 1
    task: TaskName
    description: str = ""
    data: Source
    subset: Subset | None = None
    features: Features = Field(Features(), validate_default=True)
    protocol: Annotated[Protocol, Field(discriminator="kind")]
    metric: str
    epochs: PositiveInt = 200
    patience: NonNegativeInt = 50
    monitor: Monitor = "metric"
    # A recipe holds one model's hyperparameters. It may also set epochs, patience and monitor.
    recipes: dict[str, Params] = Field(default_factory=dict)
    published: dict[str, Published] = Field(default_factory=dict)

    @property
    def regression(self) -> bool:
        return "numbers" in metric_named(self.metric).targets

    @field_validator("data", mode="before")
    @classmethod
    def _load_source(cls, given: Any) -> Any:
        if isinstance(given, Source):
            return given
        given = _tagged(given, "source", SOURCES)
        return resolve_name(SOURCES[given["source"]]).model_validate(given)

    @field_validator("features")
    @classmethod
    def _scale_users_data(cls, features: Features, info: ValidationInfo) -> Features:
        """A user's columns come in any unit, so they are standardised unless the file says otherwise."""
        if isinstance(info.data.get("data"), UserSource) and "scaling" not in features.model_fields_set:
            return features.model_copy(update={"scaling": "standard"})
        return features

    @field_validator("metric")
    @classmethod
    def _in_lower_case(cls, metric: str) -> str:
        return metric.lower()

    @field_serializer("data")
    def _dump_source(self, source: Source, info: SerializationInfo) -> dict[str, Any]:
        """Pydantic would write only the fields of the base class, and so lose the source's options."""
        return source.model_dump(mode=info.mode, exclude_defaults=info.exclude_defaults)

    @field_validator("protocol", mode="before")
    @classmethod
    def _kind_is_known(cls, given: Any) -> Any:
        return given if isinstance(given, Frozen) else _tagged(given, "kind", PROTOCOLS)

    @model_validator(mode="after")
    def _metric_fits_task(self) -> Self:
        kinds: tuple = ("links",) if self.task == "link" else ("classes", "labels", "numbers")
        check_metric(self.metric, kinds, f"{self.task} metric")
        return self

    @model_validator(mode="after")
    def _data_fits_task(self) -> Self:
        if self.subset and self.task != "graph":
            raise ValueError(f"subset picks graphs, so it does not fit a {self.task} task. Remove it.")
        if self.task not in (tasks := self.data.tasks()):
            raise ValueError(f"this data does not fit a {self.task} task. Set task to {' or '.join(tasks)}.")
        return self

    @model_validator(mode="after")
    def _protocol_fits(self) -> Self:
        protocol = self.protocol
        if self.task not in protocol.tasks:
            kinds = [kind for kind, other in PROTOCOLS.items() if self.task in other.tasks]
            raise ValueError(
                f"the protocol '{protocol.kind}' does not fit a {self.task} task. Choose from: {', '.join(kinds)}."
            )
        if isinstance(protocol, Drawn) and protocol.grouped and self.task != "graph":
            raise ValueError("grouped keeps isomorphic graphs together, so it needs a graph task. Remove it.")
        if isinstance(protocol, ByTime) and protocol.hard_negatives and self.task != "link":
            raise ValueError("hard_negatives are non-links, so they need a link task. Remove them.")
        if isinstance(protocol, PerClass) and self.regression:
            raise ValueError(f"the protocol 'per-class' needs classes, and {self.metric} scores values. Use 'cv'.")
        if isinstance(protocol, PublishedFolds) and protocol.kind != self.data.published_protocol():
            raise ValueError(protocol.misfit)
        return self


def _tagged(given: Any, key: str, choices: Collection[str]) -> dict[str, Any]:
    """Put the `source` or the `kind` in lower case. If it is missing or misspelt, say so more plainly than pydantic."""
    if not isinstance(given, dict) or key not in given:
        raise ValueError(f"write it as {{{key}: NAME, ...}}, with NAME one of: {', '.join(choices)}.")
    if str(given[key]).lower() not in choices:
        raise unknown(key, given[key], choices)
    return given | {key: given[key].lower()}

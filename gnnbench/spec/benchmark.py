"""A benchmark: data set + task + protocol + metric."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from gnnbench.errors import unknown
from gnnbench.metrics import check_metric, metric_named
from gnnbench.spec.base import Frozen, Params
from gnnbench.spec.protocols import PROTOCOLS, CrossValidation, Errica, Heart, PerClass, Protocol
from gnnbench.spec.sources import BuiltinSource, Planetoid, TuCollection, is_one_graph
from gnnbench.spec.user_sources import UserSource

Task = Literal["node", "graph", "link"]
Monitor = Literal["metric", "loss"]


class Features(Frozen):
    """How node features are made from what the source holds."""

    scaling: Literal["none", "rows", "standard"] = "none"
    # For data with no features. A link task gets `random` for `degree`, which would give away held-out links.
    fallback: Literal["degree", "constant", "random"] = "degree"
    max_degree: int = Field(64, ge=1, le=4096)
    positions: bool = True


class Subset(Frozen):
    """A seeded sample of the graphs, stratified for classes."""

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
    task: Task
    description: str = ""
    data: Annotated[BuiltinSource | UserSource, Field(discriminator="source")]
    subset: Subset | None = None
    features: Features = Features()
    protocol: Protocol
    metric: str
    epochs: PositiveInt = 200
    patience: NonNegativeInt = 50
    monitor: Monitor = "metric"
    # Hyperparameters per model; a recipe may also set epochs, patience and monitor.
    recipes: dict[str, Params] = Field(default_factory=dict)
    published: dict[str, Published] = Field(default_factory=dict)

    @property
    def regression(self) -> bool:
        return "numbers" in metric_named(self.metric).targets

    @field_validator("data", mode="before")
    @classmethod
    def _source_is_known(cls, given: Any) -> Any:
        return _check_tag(given, "source", get_args(BuiltinSource | UserSource))

    @field_validator("protocol", mode="before")
    @classmethod
    def _kind_is_known(cls, given: Any) -> Any:
        return _check_tag(given, "kind", PROTOCOLS)

    @model_validator(mode="after")
    def _metric_fits_task(self) -> Self:
        check_metric(self.metric, ("links",) if self.task == "link" else ("classes", "numbers"), f"{self.task} metric")
        return self

    @model_validator(mode="after")
    def _data_fits_task(self) -> Self:
        if self.subset and self.task != "graph":
            raise ValueError(f"subset picks graphs, so it does not fit a {self.task} task. Remove it.")
        if isinstance(self.data, BuiltinSource):
            tasks = ("node", "link") if is_one_graph(self.data) else ("graph",)
            if self.task not in tasks:
                raise ValueError(f"this data does not fit a {self.task} task. Set task to {' or '.join(tasks)}.")
        return self

    @model_validator(mode="after")
    def _protocol_fits(self) -> Self:
        protocol, data = self.protocol, self.data
        if self.task not in protocol.tasks:
            kinds = _tags("kind", [other for other in PROTOCOLS if self.task in other.tasks])
            raise ValueError(
                f"the protocol '{protocol.kind}' does not fit a {self.task} task. Choose from: {', '.join(kinds)}."
            )
        if isinstance(protocol, CrossValidation) and protocol.grouped and self.task != "graph":
            raise ValueError("grouped keeps isomorphic graphs together, so it needs a graph task. Remove it.")
        if isinstance(protocol, PerClass) and self.regression:
            raise ValueError(f"the protocol 'per-class' needs classes, and {self.metric} scores values. Use 'cv'.")
        if isinstance(protocol, Errica) and not (isinstance(data, TuCollection) and data.name != "MUTAG"):
            raise ValueError("Errica et al.'s folds are for ENZYMES, PROTEINS and the IMDB sets. Use 'cv'.")
        if isinstance(protocol, Heart) and data != Planetoid(source="planetoid", name="CiteSeer"):
            raise ValueError("HeaRT's files are for the whole of CiteSeer. Use 'links' with hard_negatives.")
        return self


def _tags(key: str, choices: Sequence[type[Frozen]]) -> list[str]:
    return [tag for choice in choices for tag in get_args(choice.model_fields[key].annotation)]


def _check_tag(given: Any, key: str, choices: Sequence[type[Frozen]]) -> Any:
    """Plainer words than pydantic's for a missing or misspelt `source` or `kind`."""
    if isinstance(given, Frozen):
        return given
    tags = _tags(key, choices)
    if not isinstance(given, dict) or key not in given:
        raise ValueError(f"write it as {{{key}: NAME, ...}}, with NAME one of: {', '.join(tags)}.")
    if given[key] not in tags:
        raise unknown(key, given[key], tags)
    return given

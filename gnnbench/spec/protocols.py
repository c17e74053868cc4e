"""How a benchmark's data is split into folds."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gnnbench.spec.base import Frozen

Share = Annotated[float, Field(gt=0, lt=1)]
Repeats = Annotated[int, Field(ge=1, le=1000)]


class Given(Frozen):
    """The folds that come with the data."""

    tasks: ClassVar = ("node", "graph", "link")
    kind: Literal["given"]


class CrossValidation(Frozen):
    """Nested k-fold, stratified for classes."""

    tasks: ClassVar = ("node", "graph")
    kind: Literal["cv"]
    folds: int = Field(10, ge=2, le=1000)
    validation: float = Field(0.1, gt=0, le=0.5)  # of what is not test data
    grouped: bool = False  # keep isomorphic graphs in one part
    seed: NonNegativeInt = 0


class HoldOut(Frozen):
    """Random splits by fractions, stratified for classes."""

    tasks: ClassVar = ("node", "graph")
    kind: Literal["holdout"]
    test: Share = 0.2
    validation: Share = 0.1  # of what is not test data
    splits: Repeats = 1
    seed: NonNegativeInt = 0


class PerClass(Frozen):
    """Shchur et al. 2018: so many of each class for training and validation, and the rest for testing."""

    tasks: ClassVar = ("node", "graph")
    kind: Literal["per-class"]
    train: PositiveInt = 20
    validation: PositiveInt = 30
    splits: Repeats = 100
    seed: NonNegativeInt = 0


class Errica(Frozen):
    """The ten folds that Errica et al. 2020 published for some TU data sets."""

    tasks: ClassVar = ("graph",)
    kind: Literal["errica"]


class LinkSplits(Frozen):
    """Random train/validation/test splits of the undirected edges."""

    tasks: ClassVar = ("link",)
    kind: Literal["links"]
    splits: Repeats = 10
    validation: Share = 0.05  # of all links
    test: Share = 0.1
    # Per held-out link, by HeaRT's method. With 0, a part has as many random non-links as links.
    hard_negatives: int = Field(0, ge=0, le=1000, multiple_of=2)
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _leaves_training_links(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no links for training. Make their sum less than 1.")
        return self


class Heart(Frozen):
    """The links and hard negatives that Li et al. 2023 published for CiteSeer."""

    tasks: ClassVar = ("link",)
    kind: Literal["heart"]


PROTOCOLS = (Given, CrossValidation, HoldOut, PerClass, Errica, LinkSplits, Heart)
Protocol = Annotated[
    Given | CrossValidation | HoldOut | PerClass | Errica | LinkSplits | Heart, Field(discriminator="kind")
]

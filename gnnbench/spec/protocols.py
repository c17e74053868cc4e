"""How a benchmark's data is split into folds."""

from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gnnbench.spec.base import Frozen

Share = Annotated[float, Field(gt=0, lt=1)]
Repeats = Annotated[int, Field(ge=1, le=1000)]
# HeaRT's method draws this many for each held-out link. With 0, a part gets as many random non-links as links.
HardNegatives = Annotated[int, Field(ge=0, le=1000, multiple_of=2)]


class Given(Frozen):
    """The folds that come with the data."""

    tasks: ClassVar = ("node", "graph", "link")
    kind: Literal["given"]


class Drawn(Frozen):
    """Folds of nodes or graphs that are drawn at random."""

    tasks: ClassVar = ("node", "graph")
    # True keeps isomorphic graphs in one part, whatever their edges' values. None does so for the twins in users' data.
    # Both keep the molecules of a scaffold in one part, if the data was read from SMILES.
    grouped: bool | None = None


class CrossValidation(Drawn):
    """Nested k-fold cross-validation, which is stratified if the labels are classes."""

    kind: Literal["cv"]
    folds: int = Field(10, ge=2, le=1000)
    validation: float = Field(0.1, gt=0, le=0.5)  # a share of what is not test data
    seed: NonNegativeInt = 0


class HoldOut(Drawn):
    """Random splits into parts of given shares, which are stratified if the labels are classes."""

    kind: Literal["holdout"]
    test: Share = 0.2
    validation: Share = 0.1  # a share of what is not test data
    splits: Repeats = 1
    seed: NonNegativeInt = 0


class PerClass(Drawn):
    """A fixed number of each class trains and validates, and the rest is tested (Shchur et al. 2018)."""

    kind: Literal["per-class"]
    train: PositiveInt = 20
    validation: PositiveInt = 30
    splits: Repeats = 100
    seed: NonNegativeInt = 0


class PublishedFolds(Frozen):
    """Folds that a paper published as files. The source that they belong to fetches and reads them."""

    caption: ClassVar[str]
    misfit: ClassVar[str]  # the message for any other data


class Errica(PublishedFolds):
    """The ten folds that Errica et al. 2020 published for some TU data sets."""

    tasks: ClassVar = ("graph",)
    caption = "nested 10-fold of Errica et al."
    misfit = "Errica et al.'s folds are for ENZYMES, PROTEINS and the IMDB sets. Use 'cv'."
    kind: Literal["errica"]


class Shares(Frozen):
    """The sizes of the held-out parts, as shares of all items or links."""

    validation: Share = 0.1
    test: Share = 0.1

    @model_validator(mode="after")
    def _leaves_a_training_part(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing for training. Make their sum less than 1.")
        return self


class Scaffold(Shares):
    """OGB's split of molecules, which trains on the commonest Murcko scaffolds and tests on the rarest."""

    tasks: ClassVar = ("graph",)
    kind: Literal["scaffold"]


class ByTime(Shares):
    """The earliest items or links train, the next ones validate, and the latest are tested."""

    tasks: ClassVar = ("node", "graph", "link")
    kind: Literal["time"]
    hard_negatives: HardNegatives = 0


class LinkSplits(Shares):
    """Random train/validation/test splits of the undirected edges."""

    tasks: ClassVar = ("link",)
    kind: Literal["links"]
    splits: Repeats = 10
    validation: Share = 0.05
    hard_negatives: HardNegatives = 0
    seed: NonNegativeInt = 0


class Heart(PublishedFolds):
    """The links and hard negatives that Li et al. 2023 published for CiteSeer."""

    tasks: ClassVar = ("link",)
    caption = "HeaRT's split with 500 hard negatives"
    misfit = "HeaRT's files are for the whole of CiteSeer. Use 'links' with hard_negatives."
    kind: Literal["heart"]


Protocol = Given | CrossValidation | HoldOut | PerClass | Errica | LinkSplits | Heart | Scaffold | ByTime
PROTOCOLS = {get_args(protocol.model_fields["kind"].annotation)[0]: protocol for protocol in get_args(Protocol)}

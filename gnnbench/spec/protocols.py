"""How a benchmark's data is split into folds."""

from typing import Annotated, Literal

from pydantic import Field

from gnnbench.spec.base import Frozen


class Given(Frozen):
    """The folds that come with the data."""

    kind: Literal["given"]


class CrossValidation(Frozen):
    """Nested k-fold, stratified for classes."""

    kind: Literal["cv"]
    folds: int = Field(10, ge=2)


class LinkSplits(Frozen):
    """Random train/validation/test splits of the undirected edges."""

    kind: Literal["links"]
    splits: int = Field(10, ge=1)


Protocol = Annotated[Given | CrossValidation | LinkSplits, Field(discriminator="kind")]

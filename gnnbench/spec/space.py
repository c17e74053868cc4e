"""Search spaces, and a model as a suite file or a Python dictionary declares it."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from gnnbench.spec.base import Frozen, Params, Value


class Range(Frozen):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low < high, and low > 0 with log.")
        return self

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


Dimension = Range | tuple[Value, ...]


class Space(Frozen):
    """A search space has few architectures and otherwise ranges, so that a wave of trials makes few, large packs."""

    # Each changes the recipe, which is a candidate too. Any values of `dimensions` in one are those of its first trial.
    architectures: tuple[Params, ...] = ()
    dimensions: dict[str, Dimension] = {}


class ModelEntry(Frozen):
    model: Any  # This is a built-in model's name, a reference such as ./my.py:MyNet, a class or a factory.
    name: str | None = Field(None, min_length=1)
    params: Params = {}  # These go into its recipe.
    transform: Any = None  # This is a callable, a reference, a reference with arguments, or a list of these.
    space: dict[str, Dimension] = {}

    @field_validator("params", mode="before")
    @classmethod
    def _single_values(cls, params: Any) -> Any:
        for key, given in params.items() if isinstance(params, dict) else ():
            if isinstance(given, list | tuple | dict):
                raise ValueError(
                    f"'{key}' needs one number, word or flag. To search it, put it in `space`. To pass a list, name a "
                    "function that builds the model with it."
                )
        return params

    @field_validator("space", mode="before")
    @classmethod
    def _choices_or_ranges(cls, space: Any) -> Any:
        for key, given in space.items() if isinstance(space, dict) else ():
            if isinstance(given, dict):
                Range.parse(given, key)
            elif not (isinstance(given, list) and given):  # A tuple could mean choices or a range.
                raise ValueError(f"'{key}' needs a list of choices, or a range: {{'low': 0.1, 'high': 0.5}}.")
        return space

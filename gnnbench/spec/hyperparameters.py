"""How a model declares a hyperparameter: its default, the values that it may take, and where the search looks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from gnnbench.errors import InputError
from gnnbench.spec.base import Value, explain
from gnnbench.spec.space import Dimension

RATES = ("dropout", "attention_dropout")
DECAYS = ("weight_decay", "conv_decay")
LOSS = ("label_smoothing", "class_weight")
SCHEDULE = ("lr", "schedule", "lr_decay", "lr_step", "lr_patience", "warmup")
OPTIMISER = ("optimizer", "weight_decay", "decay_on", "clip", *SCHEDULE, *LOSS)
# The runs of one pack may differ in these and in their rates, because the engine keeps one value of each for every run.
PER_RUN = (*OPTIMISER, "word_scaling")


@dataclass(frozen=True)
class Hyperparameter:
    default: Value
    allowed: TypeAdapter[Any]
    # Each trial draws a value from this. Trials that differ in a layer's argument cannot share a pack, so a network
    # varies such arguments through its few architectures instead.
    search: Dimension | None = None

    def validated(self, value: Value, where: str) -> Value:
        """Convert `value` to this hyperparameter's type, or raise an `InputError` that begins with `where`."""
        # Booleans and None go in as text, so that true is not taken for 1, and so that `norm: null` means "none".
        as_text = value is None or isinstance(value, bool)
        try:
            return self.allowed.validate_python(str(value).lower() if as_text else value)
        except ValidationError as error:
            raise InputError(f"{where}: {explain(error)}") from None

    def allows(self, value: Value) -> bool:
        try:
            self.validated(value, "")
        except InputError:
            return False
        return True


Hyperparameters = dict[str, Hyperparameter]


def number(default: float, search: Dimension | None = None, **bounds: Any) -> Hyperparameter:
    """Declare an int or a float, as `default` is. The `bounds` are pydantic's `gt`, `ge`, `lt` and `le`."""
    kind: Any = Annotated[type(default), Field(allow_inf_nan=False, **bounds)]
    return Hyperparameter(default, TypeAdapter(kind), search)


def choice(*options: str) -> Hyperparameter:
    """Declare a choice among `options`, of which the first is the default."""
    return Hyperparameter(options[0], TypeAdapter(Literal[options]))  # type: ignore[arg-type]


def flag(default: bool) -> Hyperparameter:
    return Hyperparameter(default, TypeAdapter(bool))


# These keys change the data that any model sees. With the prefix, they cannot be taken for a constructor's argument.
ABLATIONS = {"edges": choice("given", "rewired", "none"), "features": choice("given", "random")}
DATA_PREFIX = "data_"


def is_ablation(key: str, values: Iterable[Value]) -> bool:
    """Tell whether `--set KEY=VALUES` reads like an ablation, as `features=random` does and `features=32` does not."""
    if (declared := ABLATIONS.get(key.removeprefix(DATA_PREFIX))) is None:
        return False
    return key.startswith(DATA_PREFIX) or any(map(declared.allows, values))


def with_defaults(declared: Hyperparameters, **defaults: Value) -> Hyperparameters:
    """Copy `declared`, with other defaults for some of its keys."""
    return declared | {key: replace(declared[key], default=value) for key, value in defaults.items()}

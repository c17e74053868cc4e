"""The settings of a command. Each comes from a flag, or else from the suite, or else from the defaults."""

import json
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from gnnbench.errors import InputError
from gnnbench.spec.base import Frozen, Params, Value

DEFAULT_MODELS = ("mlp", "gbt", "gcn", "sage", "gat", "gin")
DEFAULT_TRIALS = 32
DEFAULT_WAVE, PRUNED_WAVE = 8, 16  # A wave that trains only to the first rung is short, and wider to fill the packs.
FOLD_KEY = 12  # A fold is named by so many characters of its split's digest.


class Choices(Frozen):
    """The hyperparameters of each fold, which take the place of a search."""

    by: str = Field(min_length=1)  # This says how they were chosen. Only results that agree in it are ranked together.
    folds: dict[str, Params]

    def of(self, splits: Iterable[str], benchmark: str) -> list[Params]:
        """On any other split, a choice may have been validated on what is now the test part."""
        try:
            return [self.folds[split[:FOLD_KEY]] for split in splits]
        except KeyError as error:
            raise InputError(
                f"The suite has no choice for the fold {error} of {benchmark}. They were made on other or fewer folds."
            ) from None


class Budget(Frozen):
    """What to train, and how much. A setting that is None is left to the next source."""

    model_config = ConfigDict(allow_inf_nan=True)  # Each hyperparameter refuses these itself, with a clearer message.

    models: tuple[Any, ...] | None = None
    trials: int | None = Field(None, ge=0, le=10_000)
    wave: int | None = Field(None, ge=1, le=10_000)
    prune: bool | None = None
    seeds: int | None = Field(None, ge=1, le=100_000)
    folds: int | None = Field(None, ge=1)
    epochs: int | None = Field(None, ge=1, le=100_000)
    patience: int | None = Field(None, ge=0)
    max_params: int | None = Field(None, ge=1, le=10**12)
    seed: int | None = None
    set: dict[str, tuple[Value, ...]] = {}  # This maps KEY or MODEL.KEY to values, and each value gives a row.
    choices: Choices | None = None

    @model_validator(mode="after")
    def _choices_fit_one_row(self) -> Self:
        is_one_row = len(self.models or ()) == 1 and all(len(values) == 1 for values in self.set.values())
        if self.choices and (self.trials or self.max_params or not is_one_row):
            raise ValueError("choices need one model beside them, and no trials, max_params or list of values in set.")
        return self

    @field_validator("models", mode="before")
    @classmethod
    def _one_or_many(cls, models: Any) -> Any:
        if isinstance(models, str):
            models = [name.strip() for name in models.split(",") if name.strip()]
        if isinstance(models, list | tuple) and not models:
            raise ValueError("name at least one, such as gcn.")
        return models if models is None or isinstance(models, list | tuple) else [models]

    @field_validator("trials", "wave", "seeds", "folds", "epochs", "patience", "max_params", "seed", mode="before")
    @classmethod
    def _no_flags(cls, number: Any) -> Any:
        if isinstance(number, bool):
            raise ValueError("should be a number, not yes or no.")
        return number

    @field_validator("max_params", mode="before")
    @classmethod
    def _with_unit(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d\d?)?)([km]?)", given.strip().lower())
        if not match or (count := Fraction(match[1]) * {"": 1, "k": 10**3, "m": 10**6}[match[2]]) % 1:
            raise ValueError(f"should be a whole number such as 100000, 100k or 1.5M, not '{given}'.")
        return int(count)

    @field_validator("set", mode="before")
    @classmethod
    def _value_lists(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        lists = {key: values if isinstance(values, list | tuple) else [values] for key, values in given.items()}
        for key, values in lists.items():
            if not values:
                raise ValueError(f"give '{key}' at least one value.")
            if isinstance(values[0], dict):
                raise ValueError(f"write a model's keys as '{key}.KEY: VALUE'.")
        return lists

    def over(self, lower: "Budget") -> Self:
        """Return these settings, with their gaps filled from `lower`."""
        if lower.choices and (self.models or self.trials or self.max_params or self.set):
            raise InputError("The suite's choices fix each model. Drop --models, --trials, --max-params and --set.")
        if self.choices:  # Its model is settled, and nothing is searched.
            lower = lower.model_copy(update={"trials": 0, "max_params": None, "set": {}})
        gaps = {key: getattr(lower, key) for key in Budget.model_fields if getattr(self, key) is None}
        # A bare key also replaces the lower source's MODEL.KEY.
        kept = {key: values for key, values in lower.set.items() if key.rpartition(".")[2] not in self.set}
        return self.model_copy(update=gaps | {"set": kept | self.set})


class SuiteEntry(Budget):
    benchmark: str


class Suite(Budget):
    description: str = ""
    benchmarks: tuple[SuiteEntry, ...] = Field(min_length=1)

    @field_validator("benchmarks", mode="before")
    @classmethod
    def _names_are_entries(cls, entries: Any) -> Any:
        entries = entries if isinstance(entries, list) else [entries]
        return [{"benchmark": entry} if isinstance(entry, str) else entry for entry in entries]


class Execution(Frozen):
    """Where the work runs. Only `device` and `pack` can change a number's last bits."""

    device: str = "auto"
    workers: int | None = Field(None, ge=1, le=1024)
    pack: int | None = Field(None, ge=1, le=10_000)
    timeout: float | None = Field(None, gt=0, le=1e8, strict=True)  # This counts seconds without progress.
    cluster: Any = None  # This is a Dask client, or the address of a scheduler.


def parse_assignments(assignments: Iterable[str]) -> dict[str, list[Value]]:
    """Parse the `--set [MODEL.]KEY=VALUE[,VALUE...]` options."""
    parsed: dict[str, list[Value]] = {}
    for assignment in assignments:
        key, _, values = (part.strip() for part in assignment.partition("="))
        if not key or not all(value.strip() for value in values.split(",")):
            raise InputError(f"--set needs KEY=VALUE, such as --set hidden=64, not '{assignment}'.")
        parsed.setdefault(key, []).extend(scalar(value.strip()) for value in values.split(","))
    return parsed


def spelling(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def scalar(text: str) -> Value:
    """Read a value as `--set` and the names of rows spell it."""
    try:
        value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except json.JSONDecodeError:
        try:
            return float(text)  # People write .5 and 5., which JSON does not allow.
        except ValueError:
            return text
    return text if isinstance(value, list | dict) else value

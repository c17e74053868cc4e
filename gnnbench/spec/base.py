"""The base class of all settings. They are frozen, refuse unknown keys, and say plainly what is wrong."""

from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from gnnbench.errors import InputError, unknown

Value = bool | int | float | str | None
Params = dict[str, Value]
TaskName = Literal["node", "graph", "link"]
TASKS: tuple[TaskName, ...] = get_args(TaskName)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return given

    @classmethod
    def parse(cls, given: object, where: str = "") -> Self:
        """Validate what a user wrote. `where` names the file or option that it came from."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(f"{where}: {explain(error)}" if where else explain(error)) from None


def explain(error: ValidationError) -> str:
    """Return the first of pydantic's complaints as one sentence that starts with the key."""
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "value_error":
        problem = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        problem = "this key is required."
    else:
        problem = f"{first['msg'].replace('Input should', 'should')}, not {first['input']!r}."
    return f"{key}: {problem}" if key else problem

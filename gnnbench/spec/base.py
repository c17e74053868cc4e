"""The base class of all settings. They are frozen, refuse unknown keys, and say plainly what is wrong."""

from typing import Any, Literal, Self, get_args, get_origin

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
    def _as_people_write(cls, given: Any) -> Any:
        """Refuse an unknown key. Take an empty key for its default, and a choice in any letter case."""
        if not isinstance(given, dict):
            return given
        tidy = {}
        for key, value in given.items():
            if (field := cls.model_fields.get(key)) is None:
                raise unknown("key", key, cls.model_fields)
            if isinstance(value, str):
                value = next((word for word in _choices(field.annotation) if word.lower() == value.lower()), value)
            if value is not None or field.is_required() or type(None) in get_args(field.annotation):
                tidy[key] = value
        return tidy

    @classmethod
    def parse(cls, given: object, where: str = "") -> Self:
        """Validate what a user wrote. `where` names the file or option that it came from."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(f"{where}: {explain(error)}" if where else explain(error)) from None


def _choices(annotation: Any) -> list[str]:
    """Return the words of a `Literal`, which may be optional."""
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [word for part in get_args(annotation) if get_origin(part) is Literal for word in _choices(part)]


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

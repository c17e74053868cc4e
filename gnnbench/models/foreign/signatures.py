"""Reads from a user's signatures how to build and call their code."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from gnnbench.errors import InputError

REQUIRED = inspect.Parameter.empty
_INPUT_WIDTH = re.compile(r"(^|_)(in|inp|input|inputs)(_|$)|^(n|num)_?(node_)?feat|^features$")
_OUTPUT_WIDTH = re.compile(r"(^|_)(out|output|outputs)(_|$)|^((n|num)_?)?class(es)?$")


def parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """The named ones, with their defaults."""
    named = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


@dataclass(frozen=True)
class Constructor:
    inputs: str  # the name of the input width
    outputs: str
    required: tuple[str, ...]
    optional: dict[str, float | None]  # with the default, where that is a float
    open_ended: bool

    @classmethod
    def of(cls, target: Callable[..., Any], name: str) -> Self:
        given = parameters(target)
        required = [key for key, default in given.items() if default is REQUIRED]
        widths = [next(filter(pattern.search, given), None) for pattern in (_INPUT_WIDTH, _OUTPUT_WIDTH)]
        if not any(widths) and len(required) == 2 and not target.__module__.startswith("torch_geometric"):
            widths = [*required]
        inputs, outputs = widths
        if inputs is None or outputs is None or inputs == outputs:
            raise InputError(
                f"{name} must be built as {name}(in_channels, out_channels, ...), but takes ({', '.join(given)}). "
                "Wrap it in a function with those arguments."
            )
        rest = {key: default for key, default in given.items() if key not in widths}
        kinds = [parameter.kind for parameter in inspect.signature(target).parameters.values()]
        return cls(
            inputs,
            outputs,
            tuple(key for key in required if key in rest),
            {key: v if isinstance(v, float) else None for key, v in rest.items() if v is not REQUIRED},
            inspect.Parameter.VAR_KEYWORD in kinds,
        )

    def names(self, key: str) -> bool:
        return key in self.required or key in self.optional

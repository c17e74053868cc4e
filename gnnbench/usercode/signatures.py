"""Reads from a constructor's signature how a user's model is built."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, get_args

from gnnbench.errors import InputError
from gnnbench.spec.base import Params, Value

REQUIRED = inspect.Parameter.empty
_INPUT_WIDTH = re.compile(r"(^|_)(in|inp|input|inputs)(_|$)|^(n|num)_?(node_)?feat|^features$")
_OUTPUT_WIDTH = re.compile(r"(^|_)(out|output|outputs)(_|$)|^((n|num)_?)?class(es)?$")
# A name such as `out_heads` or `edge_in_dim` fits those patterns, but is no width of the nodes.
_NO_WIDTH = re.compile(r"drop|head|layer|edge|act|norm|bias|hid|deg")


def parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """Map each named parameter to its default, or to `REQUIRED`."""
    named = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _width(given: dict[str, Any], usual: str, pattern: re.Pattern[str], name: str) -> str | None:
    if usual in given:
        return usual
    alike = [key for key in given if pattern.search(key) and not _NO_WIDTH.search(key)]
    alike = [key for key in alike if given[key] is REQUIRED or given[key] is None or type(given[key]) is int]
    alike = [key for key in alike if given[key] is REQUIRED] or alike
    if len(alike) > 1:
        raise InputError(
            f"Either of {name}'s arguments '{alike[0]}' and '{alike[1]}' could be its {usual}. "
            "Wrap it in a function that takes (in_channels, out_channels)."
        )
    return next(iter(alike), None)


@dataclass(frozen=True)
class Constructor:
    """The arguments of a user's class or factory. `inputs` and `outputs` name those that take the two widths."""

    inputs: str
    outputs: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    defaults: Params  # These are the defaults that a ledger can hold, less those that a `functools.partial` has fixed.
    open_ended: bool  # It takes **kwargs.

    @classmethod
    def of(cls, target: Callable[..., Any], name: str) -> Self:
        given = parameters(target)
        required = [key for key, default in given.items() if default is REQUIRED]
        kinds = [parameter.kind for parameter in inspect.signature(target).parameters.values()]
        open_ended = inspect.Parameter.VAR_KEYWORD in kinds
        widths = [_width(given, "in_channels", _INPUT_WIDTH, name), _width(given, "out_channels", _OUTPUT_WIDTH, name)]
        if not any(widths) and not target.__module__.startswith("torch_geometric"):
            if len(required) == 2:
                widths = [*required]
            elif open_ended and not given:
                widths = ["in_channels", "out_channels"]
        inputs, outputs = widths
        if inputs is None or outputs is None or inputs == outputs:
            raise InputError(
                f"{name} must be built as {name}(in_channels, out_channels, ...), but takes ({', '.join(given)}). "
                "Wrap it in a function with those arguments."
            )
        rest = {key: default for key, default in given.items() if key not in widths}
        chosen = target.keywords if isinstance(target, partial) else {}
        optional = tuple(key for key in rest if key not in required)
        defaults = {key: rest[key] for key in optional if type(rest[key]) in get_args(Value) and key not in chosen}
        return cls(inputs, outputs, tuple(key for key in required if key in rest), optional, defaults, open_ended)

    def names(self, key: str) -> bool:
        return key in self.required or key in self.optional

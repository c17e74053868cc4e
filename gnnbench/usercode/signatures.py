"""Reads from signatures how a user's model is built, and what its methods are to be given."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, Self, get_args

from gnnbench.errors import InputError
from gnnbench.spec.base import Params, Value
from gnnbench.usercode.sizes import (
    INPUT_WIDTH,
    NO_WIDTH,
    OUTPUT_WIDTH,
    RARE_INPUT_WIDTH,
    RARE_OUTPUT_WIDTH,
    Arguments,
    Sizes,
    size_named,
)

REQUIRED = inspect.Parameter.empty
_WIDTHS = {"in_channels": (INPUT_WIDTH, RARE_INPUT_WIDTH), "out_channels": (OUTPUT_WIDTH, RARE_OUTPUT_WIDTH)}
_ALIASES = {"pairs": "edge_label_index", "label_mask": "train_mask"}
_DATASET = re.compile(r"data_?(set)?")
_NAMESPACE = re.compile(r"args|opts?|options|conf|config|cfg|h?params|net_params")
_DATA = re.compile(r"(\w+_)?(data|batch|graphs?)|[dgG]|data_\w+")
# An argument with one of these names gets that input, whichever place it has.
PYG_NAMES = ("x", "edge_index", "edge_attr", "edge_weight", "batch", "pos", "y", "train_mask", "edge_label_index")


def parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """Map each named parameter to its default, or to `REQUIRED`."""
    named = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _width(
    given: dict[str, Any], usual: str, patterns: Sequence[re.Pattern[str]], unset: list[str], name: str
) -> str | None:
    """Find the argument for a width. `unset` lists the required ones to which the user gives no value."""
    if usual in given:
        return usual
    alike = [key for key in given if patterns[0].search(key) and not NO_WIDTH.search(key)]
    alike = [key for key in alike if given[key] is REQUIRED or given[key] is None or type(given[key]) is int]
    required = [key for key in alike if given[key] is REQUIRED]
    alike = [key for key in alike if key in unset] or required or alike or list(filter(patterns[1].search, unset))
    if len(alike) > 1:
        raise InputError(
            f"Either of {name}'s arguments '{alike[0]}' and '{alike[1]}' could be its {usual}. "
            "Give the other one a value, or wrap it in a function that takes (in_channels, out_channels)."
        )
    return next(iter(alike), None)


@dataclass(frozen=True)
class Constructor:
    """The arguments of a user's class or factory. `inputs` and `outputs` name those that take the two widths."""

    inputs: str | None
    outputs: str | None
    dataset: str | None  # This takes all the sizes at once.
    namespace: str | None  # This takes all the settings at once, as a script's parsed arguments.
    sizes: dict[str, str]  # This maps further arguments to the sizes that they get, unless the user sets them.
    required: tuple[str, ...]
    optional: tuple[str, ...]
    defaults: Params  # These are the defaults that a ledger can hold, less those that a `functools.partial` has fixed.
    open_ended: bool  # It takes **kwargs.

    @classmethod
    def of(cls, target: Callable[..., Any], name: str, set_by_user: Collection[str] = ()) -> Self:
        given, chosen = parameters(target), target.keywords if isinstance(target, partial) else {}
        required = [key for key, default in given.items() if default is REQUIRED]
        kinds = [parameter.kind for parameter in inspect.signature(target).parameters.values()]
        open_ended = inspect.Parameter.VAR_KEYWORD in kinds
        dataset, namespace = (
            next((key for key in required if pattern.fullmatch(key) and key not in set_by_user), None)
            for pattern in (_DATASET, _NAMESPACE)
        )
        # With a number as its default, `deg` is the degree of a polynomial.
        sizes = {key: size for key in given if (size := size_named(key)) and key not in chosen}
        sizes = {key: size for key, size in sizes.items() if size != "deg" or given[key] in (REQUIRED, None)}
        unset = [key for key in required if key not in set_by_user and key not in sizes]
        widths = [_width(given, usual, patterns, unset, name) for usual, patterns in _WIDTHS.items()]
        if not (any(widths) or dataset or namespace or target.__module__.startswith("torch_geometric")):
            if len(required) == len(unset) == 2:
                widths = [*required]
            elif open_ended and not given and not hasattr(target, "predict"):
                widths = ["in_channels", "out_channels"]
        inputs, outputs = widths
        if inputs and inputs == outputs:
            raise InputError(f"{name}'s argument '{inputs}' could be either of its widths. Wrap it in a function.")
        rest = {key: default for key, default in given.items() if key not in (*widths, dataset, namespace)}
        needed = tuple(key for key in required if key in rest and key not in sizes)
        optional = tuple(key for key in rest if key not in needed)
        defaults = {key: rest[key] for key in optional if type(rest[key]) in get_args(Value) and key not in chosen}
        return cls(inputs, outputs, dataset, namespace, sizes, needed, optional, defaults, open_ended)

    def names(self, key: str) -> bool:
        return key in self.required or key in self.optional

    def arguments(self, sizes: Sizes, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return all that the constructor is called with."""
        filled = {self.inputs: sizes.num_features, self.outputs: sizes.num_classes, self.dataset: sizes}
        filled |= {key: getattr(sizes, size) for key, size in self.sizes.items()}
        if self.namespace:
            filled[self.namespace] = Arguments(sizes, **settings)
            settings = {key: value for key, value in settings.items() if self.names(key)}
        return {key: value for key, value in filled.items() if key} | dict(settings)


@dataclass(frozen=True)
class Signature:
    """The arguments of a method that takes the data, each with whether it is required."""

    takes: dict[str, bool]

    @classmethod
    def of(cls, method: Callable[..., Any], skip: int = 0) -> Self:
        """The first `skip` arguments are left out, since they get something other than the data."""
        return cls({key: default is REQUIRED for key, default in list(parameters(method).items())[skip:]})

    def roles(self, offered: Collection[str]) -> dict[str, str]:
        """Map each argument of `forward` to the input that it stands for.

        A name that the data has stands for itself. Otherwise the first two are `x` and `edge_index`, or the first is
        the whole `data`.
        """
        roles = {key: key if key in offered else _ALIASES.get(key, key) for key in self.takes}
        first, second = [*roles, "", ""][:2]
        is_free = {key: roles[key] not in (*PYG_NAMES, *offered) for key in (first, second) if key}
        has_edges = self.takes.get(second) and (second == "edge_index" or is_free[second])
        if _DATA.fullmatch(first) and not has_edges:
            return roles | {first: "data"}
        if is_free.get(first) and "x" not in roles:
            roles[first] = "x"
        if is_free.get(second) and roles[first] == "x" and "edge_index" not in roles:
            roles[second] = "edge_index"
        return roles

    def given(self, offered: Collection[str]) -> dict[str, str]:
        """Keep the roles of the arguments that are required, or that the data has."""
        return {key: role for key, role in self.roles(offered).items() if self.takes[key] or role in (*offered, "data")}

    def named(self, offered: Collection[str]) -> dict[str, str]:
        """Like `given`, for the further arguments of a loss or a decoder, which all go by their names."""
        return {key: key for key, required in self.takes.items() if required or key in offered}

    def by_place(self, given: Collection[str]) -> int:
        """Count how many of the first two arguments are given, and so can be passed by position."""
        return len(list(takewhile(given.__contains__, list(self.takes)[:2])))

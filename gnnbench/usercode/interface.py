"""Builds a user's class on trial, to learn whether it is a layer or a whole model, and what its `forward` takes."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from gnnbench.errors import InputError, ModelError
from gnnbench.ops.features import SparseFeatures
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.spec.base import Params
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.adapters import rehearse
from gnnbench.usercode.isolation import building
from gnnbench.usercode.signatures import REQUIRED, Constructor, parameters

NAMED_INPUTS = ("batch", "edge_attr", "edge_weight", "pos")


@dataclass(frozen=True)
class Interface:
    constructor: Constructor
    takes: dict[str, bool]  # This maps each argument of `forward` after the first two to whether it is required.
    is_layer: bool = False
    maps_first: bool = False  # The layer begins with a linear map, and so keeps sparse features sparse.
    any_width: bool = False  # The layer can be built with any output width, and so can give the class scores.


def construct(target: Callable[..., Any], /, **arguments: Any) -> nn.Module:
    with building():
        module = target(**arguments)
    if not isinstance(module, nn.Module):
        raise ModelError(f"it must build a torch.nn.Module, not a {type(module).__name__}.")
    return module


def interface_of(target: Callable[..., Any], constructor: Constructor, known: Params, name: str) -> Interface:
    required = {key: known[key] for key in constructor.required}

    def build(outputs: int) -> nn.Module:
        return construct(target, **{constructor.inputs: 64, constructor.outputs: outputs}, **required)

    module = build(64)
    if any(parameter.requires_grad for parameter in {*module.parameters()} & {*build(64).parameters()}):
        raise InputError(
            f"{name} returns the same parameters each time, which would carry weights from one run to the next. "
            "Build every part inside it."
        )
    takes = _further_inputs(module, name)
    if not isinstance(module, MessagePassing):
        return Interface(constructor, takes)
    maps_first, any_width = _maps_first(module, takes), False
    if maps_first is None and "edge_attr" in takes:
        # Some layers declare `edge_attr` as optional, but fail without it.
        insisting = takes | {"edge_attr": True}
        if (maps_first := _maps_first(module, insisting)) is not None:
            takes = insisting
    with suppress(Exception):
        any_width = build(7) is not None
    return Interface(constructor, takes, True, bool(maps_first), any_width)


def _maps_first(layer: nn.Module, takes: dict[str, bool]) -> bool | None:
    """Tell whether the layer leaves a sparse input sparse. Return None if it fails, which training will report."""
    diagonal = torch.arange(4)[None]
    x = SparseFeatures.of(Pattern(Index(diagonal, 4, ascending=True), Index(diagonal, 64)), torch.ones(4))
    try:
        with redirect_stdout(sys.stderr):
            rehearse(layer, x, Shape("node", 64, 7), tuple(name for name, required in takes.items() if required))
    except Exception:
        return None
    return x.dense is None


def _further_inputs(module: nn.Module, name: str) -> dict[str, bool]:
    arguments = parameters(module.forward)
    keys = list(arguments)
    takes = {key: arguments[key] is REQUIRED for key in keys[2:]}
    unknown = [key for key, required in takes.items() if required and key not in NAMED_INPUTS]
    if len(keys) < 2 or unknown or {*keys[:2]} & {*NAMED_INPUTS} or keys[0] == "edge_index":
        raise InputError(
            f"{name}.forward must take (x, edge_index) and any of {', '.join(NAMED_INPUTS)}, "
            f"but takes ({', '.join(keys)}). Wrap it in a module that does."
        )
    return takes

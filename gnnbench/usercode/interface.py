"""Builds a user's class on trial, to learn whether it is a layer, a whole model or fitted in one go."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn
from torch_geometric.nn import GAE, MessagePassing

from gnnbench.errors import InputError, ModelError
from gnnbench.ops.features import SparseFeatures
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.spec.base import Params
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.adapters import Wiring, rehearse
from gnnbench.usercode.isolation import building
from gnnbench.usercode.parts import decode_signature, encoder_of, loss_signature
from gnnbench.usercode.signatures import Constructor, Signature
from gnnbench.usercode.sizes import Sizes

WIDTH = 64  # Most numbers of heads divide this.


@dataclass(frozen=True)
class Interface:
    kind: Literal["layer", "model", "fitted"]
    constructor: Constructor
    signature: Signature  # of the method that gives its outputs
    method: str = "forward"
    loss: Signature | None = None  # These two hold the further arguments of methods that gnnbench could call.
    decode: Signature | None = None
    maps_first: bool = False  # The layer begins with a linear map, and so keeps sparse features sparse.
    any_width: bool = False  # The layer can be built with any output width, and so can give the class scores.


def construct(target: Callable[..., Any], /, **arguments: Any) -> Any:
    with building():
        return target(**arguments)


def interface_of(target: Callable[..., Any], constructor: Constructor, settings: Params, name: str) -> Interface:
    def build(outputs: int) -> Any:
        sizes = Sizes(WIDTH, outputs, deg=torch.ones(4, dtype=torch.long))
        return construct(target, **constructor.arguments(sizes, settings))

    module = build(WIDTH)
    if _is_fitted(module, name):
        return Interface("fitted", constructor, Signature.of(module.predict, skip=1), "predict")
    if any(parameter.requires_grad for parameter in {*module.parameters()} & {*build(WIDTH).parameters()}):
        raise InputError(
            f"{name} returns the same parameters each time, which would carry weights from one run to the next. "
            "Build every part inside it."
        )
    encodes = isinstance(module, GAE) or (type(module).forward is nn.Module.forward and hasattr(module, "encode"))
    signature = Signature.of(encoder_of(module) if encodes else module.forward)
    if not signature.takes:
        raise InputError(f"{name} needs a `forward` that names its inputs, such as (x, edge_index) or (data).")
    if not isinstance(module, MessagePassing) or constructor.dataset or "data" in signature.roles(()).values():
        parts = loss_signature(module), decode_signature(module)
        return Interface("model", constructor, signature, "encode" if encodes else "forward", *parts)
    if not (constructor.inputs and constructor.outputs):
        raise InputError(
            f"{name} is a layer, and must be built as {name}(in_channels, out_channels, ...). "
            "Wrap it in a function with those arguments."
        )
    maps_first, any_width = _maps_first(module, signature), False
    if maps_first is None and "edge_attr" in signature.takes:
        # Some layers declare `edge_attr` as optional, but fail without it.
        insisting = Signature(signature.takes | {"edge_attr": True})
        if (maps_first := _maps_first(module, insisting)) is not None:
            signature = insisting
    with suppress(Exception):
        any_width = build(7) is not None
    return Interface("layer", constructor, signature, maps_first=bool(maps_first), any_width=any_width)


def _is_fitted(model: Any, name: str) -> bool:
    if all(callable(getattr(model, method, None)) for method in ("fit", "predict")):
        fit, predict = ([*Signature.of(method).takes.values()] for method in (model.fit, model.predict))
        if fit and predict and not any(fit[1:] + predict[2:]):
            return True
        if not isinstance(model, nn.Module):
            raise InputError(f"{name} needs fit(data) and predict(data). Wrap it in a class with those methods.")
    if not isinstance(model, nn.Module):
        raise ModelError(
            f"it must build a torch.nn.Module or have `fit` and `predict`, and is a {type(model).__name__}."
        )
    return False


def _maps_first(layer: nn.Module, signature: Signature) -> bool | None:
    """Tell whether the layer leaves a sparse input sparse. Return None if it fails, which training will report."""
    diagonal = torch.arange(4)[None]
    x = SparseFeatures.of(Pattern(Index(diagonal, 4, ascending=True), Index(diagonal, WIDTH)), torch.ones(4))
    roles = signature.given(("x", "edge_index"))
    try:
        with redirect_stdout(sys.stderr):
            rehearse(layer, x, Wiring(Shape("node", WIDTH, 7), roles, tuple(roles.values()), signature.by_place(roles)))
    except Exception:
        return None
    return x.dense is None

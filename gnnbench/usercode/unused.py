"""Finds the parts of a user's model that gnnbench would never use, and without which it is another model."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from unittest.mock import Mock

import numpy as np
import torch
from torch import Tensor, nn

from gnnbench.tasks.base import CPU
from gnnbench.tasks.targets import Target
from gnnbench.usercode.adapters import as_logits, ending_of
from gnnbench.usercode.signatures import parameters

_LOSS = re.compile(r"^(?!_)(\w+_)?(loss(_fn|_func|_function)?|criterion)$")
_TRAINING = ("configure_optimizers", "training_step")
# PyG's layers have optional arguments with these names, which hold no data, and many users' layers copy them.
_NO_DATA = re.compile(r"size|batch_size|dim_size|ptr|lambda_max|(return|num)_\w+")


def unused_methods(module: nn.Module, forward: Callable[[], Tensor], target: Target) -> Iterator[str]:
    """Describe each method that `forward` does not call, and that differs from what gnnbench does in its place."""
    names = [name for name in dir(module) if _LOSS.match(name) or name in _TRAINING or name == "decode"]
    methods = {name: method for name in names if callable(method := getattr(module, name, None))}
    vars(module).update({name: Mock(wraps=method) for name, method in methods.items()})
    out = torch.randn(4, target.outputs).log_softmax(1)  # This stands in if the model cannot take so small a graph.
    with suppress(Exception):
        out = forward()
    for name, method in methods.items():
        if name == "decode":
            harmless = target.kind != "links" or _is_inner_product(method, out)
            instead = "scores links by inner products"
        elif name in _TRAINING:
            harmless, instead = False, "has its own training loop, with Adam"
        else:
            harmless, instead = _is_task_loss(method, out, target), "uses the task's loss alone"
        if not harmless and not getattr(module, name).called:
            yield (
                f"`{name}` would never be called, since gnnbench {instead}. "
                f"To train without it, remove it or set `{name} = None` in a subclass"
            )
    for part in module.modules():
        for name, value in vars(part).items():
            if _LOSS.match(name) and isinstance(value, Tensor) and value.requires_grad:
                yield f"`{name}` would never be added to the loss. To train without it, do not keep it, or detach it"
        if part is not module and callable(getattr(part, "get_attention_loss", None)):
            yield (
                f"{type(part).__name__} would train without its attention loss. "
                "To accept that, set `get_attention_loss = None` in a subclass of that layer"
            )


def unused_arguments(module: nn.Module, offered: tuple[str, ...]) -> Iterator[str]:
    """Describe each optional argument of `forward` that seems to be meant for data, and is not `offered`."""
    if not module.forward.__module__.startswith("torch_geometric"):
        for name, default in list(parameters(module.forward).items())[2:]:
            if default is None and name not in offered and not _NO_DATA.fullmatch(name):
                fix = "Let the constructor take `edge_dim`" if name == "edge_attr" else "Compute it inside the model"
                yield f"forward would never be given `{name}`. {fix}, or to train without it, remove the argument"


def _is_inner_product(decode: Callable[..., Tensor], out: Tensor) -> bool:
    z, pairs = torch.randn(out.shape), torch.tensor([[0, 0, 1, 3], [1, 2, 3, 2]])
    expected = (z[pairs[0]] * z[pairs[1]]).sum(1)
    return any(_gives(wanted, decode, z, pairs) for wanted in (expected, expected.sigmoid()))


def _is_task_loss(loss: Callable[..., Tensor], out: Tensor, target: Target) -> bool:
    if target.kind == "links":
        out, labels = torch.randn(4), torch.tensor([1.0, 1, 0, 0])
    elif target.kind == "classes":
        labels = torch.arange(len(out)) % target.outputs
    else:
        labels = torch.randn(out.shape) if target.kind == "numbers" else torch.randint(2, out.shape).float()
    with suppress(Exception):
        logits = out if target.kind == "links" else as_logits(out, target.kind, target.outputs, ending_of(out))
        unscaled = np.repeat([[[0.0], [1.0]]], target.outputs, 2)
        expected = target.truth([labels.numpy()], unscaled, CPU).loss(logits[None])
        return _gives(expected, loss, out, labels) or _gives(expected, loss, out, labels.float().view_as(out))
    return False


def _gives(expected: Tensor, method: Callable[..., Tensor], *arguments: Any) -> bool:
    with suppress(Exception):
        found = method(*arguments)
        return torch.allclose(found.double().flatten(), expected.double().flatten(), rtol=1e-5, atol=1e-6)
    return False

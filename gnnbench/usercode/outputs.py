"""Reads what a user's model returns."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnbench.errors import ModelError
from gnnbench.ops.features import SparseFeatures

Ending = Literal["", "softmax", "sigmoid"]  # This is the last step of a model that returns probabilities.


def first_and_rest(returned: Any, method: str) -> tuple[Tensor, tuple[Any, ...]]:
    """Of a tuple, the first item is the one that is scored."""
    first, *rest = returned if isinstance(returned, tuple | list) and returned else [returned]
    if not isinstance(first, Tensor):
        raise ModelError(
            f"{method} must return a tensor, or a tuple that begins with one, not a {type(first).__name__}."
        )
    return first.densified() if isinstance(first, SparseFeatures) else first, tuple(rest)


def is_loss_term(item: Any) -> bool:
    return isinstance(item, Tensor) and item.is_floating_point() and item.shape in ((), (1,))


def ending_of(out: Tensor) -> Ending:
    """Tell whether these outputs are probabilities. A sigmoid shows only in outputs that carry gradients."""
    if out.ndim == 2 and out.shape[1] > 1 and out.min() >= 0 and (out.sum(1) - 1).abs().max() < 1e-4:
        return "softmax"
    step = out.grad_fn
    while step and step.name().startswith(("View", "Squeeze", "Unsqueeze", "Reshape", "Index", "Select")):
        step = step.next_functions[0][0]
    return "sigmoid" if step and step.name().startswith("Sigmoid") else ""


def as_logits(out: Tensor, target: str, outputs: int, ending: Ending) -> Tensor:
    """Give the losses the logits that they expect, or they would apply a second softmax or sigmoid."""
    out = out[:, None] if out.ndim == 1 and target != "links" else out
    one_for_two = target == "classes" and outputs == 2 and out.shape[1:] == (1,)
    if ending == "softmax" and target == "classes":
        out = out.clamp(min=torch.finfo(out.dtype).tiny).log()
    elif ending == "sigmoid" and (target in ("labels", "links") or one_for_two):
        # Unlike a clamp, this keeps the order and the gradients of the smallest probabilities.
        tiny = torch.finfo(out.dtype).tiny ** 0.5
        out = (out + tiny).log() - (1 - out + tiny).log()
    return F.pad(out, (1, 0)) if one_for_two else out

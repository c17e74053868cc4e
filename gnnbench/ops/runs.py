"""Lets code that is written for one run, and called through `vmap`, work on the whole pack at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def in_pack() -> bool:
    """Tell whether the caller is inside `vmap`. A run that trains alone is not."""
    return torch._C._are_functorch_transforms_active()


def across_runs(operation: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Call `operation` once for all runs, and return this run's part of its result.

    It gets each of the tensors with a leading run axis, of length 1 where the runs share the tensor.
    """
    if in_pack():
        return _AcrossRuns.apply(operation, *tensors)
    return _AcrossRuns.forward(operation, *tensors)


class _AcrossRuns(torch.autograd.Function):
    """This exists for its `vmap` rule alone. Autograd differentiates what the operation itself does."""

    @staticmethod
    def forward(operation: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        result = operation(*(tensor[None] for tensor in tensors))
        # Unlike result[0], this fails if the runs' results differ.
        return result.view(result.shape[1:])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], operation: Callable[..., Tensor], *tensors: Tensor) -> Any:
        stacked = (t[None] if axis is None else t.movedim(axis, 0) for t, axis in zip(tensors, axes[1:], strict=True))
        return operation(*stacked), 0

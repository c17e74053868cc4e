"""The step from one run's view, inside `vmap`, to the whole pack's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def in_pack() -> bool:
    """Whether this is inside `vmap`, and not a run alone."""
    return torch._C._are_functorch_transforms_active()


def across_runs(operation: Callable[..., Tensor], *own: Tensor) -> Tensor:
    """Call `operation` once for all runs, and return this run's part of its result.

    It gets each of `own` with a leading run axis, of length 1 where the runs share the tensor.
    """
    if in_pack():
        return _AcrossRuns.apply(operation, *own)
    return _AcrossRuns.forward(operation, *own)


class _AcrossRuns(torch.autograd.Function):
    """Here for its `vmap` rule alone: autograd differentiates what the operation does."""

    @staticmethod
    def forward(operation: Callable[..., Tensor], *own: Tensor) -> Tensor:
        result = operation(*(tensor[None] for tensor in own))
        # Unlike result[0], this fails if the runs' results differ.
        return result.view(result.shape[1:])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], operation: Callable[..., Tensor], *own: Tensor) -> Any:
        stacked = (t[None] if axis is None else t.movedim(axis, 0) for t, axis in zip(own, axes[1:], strict=True))
        return operation(*stacked), 0

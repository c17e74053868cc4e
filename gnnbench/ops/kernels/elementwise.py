"""Dropout and Adam's update, each in one pass over memory. A program handles a block of one run's numbers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnbench.ops.kernels.variants import kernel

BLOCK = 1024


@kernel("x", "draws", "out", "size")
def _drop(x, draws, rates, out, size, BLOCK: tl.constexpr):
    run, column = tl.program_id(1).to(tl.int64), tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    place, live, rate = run * size + column, column < size, tl.load(rates + run)
    kept = tl.load(draws + place, live, 0).to(tl.float32) >= rate * 65536 - 32768
    tl.store(out + place, tl.load(x + place, live, 0.0) * (kept.to(tl.float32) / (1 - rate)), live)


class Drop(torch.autograd.Function):
    """Dropout of x [runs, ...] at `rates` [runs], decided by uniform 16-bit `draws` of the shape of x."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, draws: Tensor, rates: Tensor) -> Tensor:
        ctx.save_for_backward(draws, rates)
        return Drop.masked(x, draws, rates)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return Drop.masked(grad, *ctx.saved_tensors), None, None

    @staticmethod
    def masked(x: Tensor, draws: Tensor, rates: Tensor) -> Tensor:
        out, size = x.new_empty(x.shape), x[0].numel()
        _drop[triton.cdiv(size, BLOCK), len(x)](x.contiguous(), draws, rates.contiguous(), out, size, BLOCK)
        return out


@kernel()
def _adam(
    weights, grads, means, squares, decays, rates, powers, size, decay_run_stride, decay_stride,
    BETA1: tl.constexpr, BETA2: tl.constexpr, EPSILON: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    run, column = tl.program_id(1).to(tl.int64), tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    place, live = run * size + column, column < size
    weight, decay = (
        tl.load(weights + place, live),
        tl.load(decays + run * decay_run_stride + column * decay_stride, live),
    )
    grad, mean = tl.load(grads + place, live) + weight * decay, tl.load(means + place, live)
    mean += (1 - BETA1) * (grad - mean)
    square = BETA2 * tl.load(squares + place, live) + (1 - BETA2) * grad * grad
    root = tl.sqrt(1 - tl.load(powers + 2 * run + 1))
    step = (tl.load(rates + run) * root / (1 - tl.load(powers + 2 * run))).to(tl.float32)
    tl.store(weights + place, weight - step * mean / (tl.sqrt(square) + root.to(tl.float32) * EPSILON), live)
    tl.store(means + place, mean, live)
    tl.store(squares + place, square, live)


def adam_update(
    state: tuple[Tensor, ...], decay: Tensor, lr: Tensor, powers: Tensor, constants: tuple[float, ...]
) -> None:
    """Update `state` in place: the weights, gradients, means and squares, each a contiguous [runs, parameters].

    `powers` [runs, 1, 2] holds both betas to the power of the step, and `constants` both betas and epsilon.
    """
    runs, size = state[0].shape
    strides = decay.expand(runs, size).stride()
    _adam[triton.cdiv(size, BLOCK), runs](*state, decay, lr, powers, size, *strides, *constants, BLOCK)

"""Batch norm over each run's real nodes. A program handles one run and a block of channels."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnbench.ops.kernels.variants import kernel

TILE = 128, 16  # nodes and channels


@triton.jit
def _tile(real, first, nodes, channels, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Return the places of ROWS nodes in this program's channels, which of them exist, and which are no padding."""
    node, channel = first + tl.arange(0, ROWS)[:, None], tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    row, inside = tl.program_id(0).to(tl.int64) * nodes + node, (node < nodes) & (channel < channels)
    return row * channels + channel, inside, inside & (tl.load(real + row, node < nodes, 0.0) > 0)


@kernel("x", "out", "channels")
def _batch_norm(
    x, real, weights, biases, running_means, running_variances, out, statistics, weight_stride, bias_stride,
    momentum, epsilon, nodes, channels, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    run, channel = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live = channel < channels
    total, counted = tl.zeros([ROWS, BLOCK], tl.float32), tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, channels, ROWS, BLOCK)
        total += tl.load(x + place, is_real, 0.0)
        counted += is_real.to(tl.float32)
    count = tl.maximum(tl.sum(counted, 0), 1.0)
    mean, squares = tl.sum(total, 0) / count, tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, channels, ROWS, BLOCK)
        centred = tl.where(is_real, tl.load(x + place, is_real, 0.0) - mean[None, :], 0.0)
        squares += centred * centred
    variance = tl.sum(squares, 0) / count
    inverse_std = 1 / tl.sqrt(variance + epsilon)
    scale = tl.load(weights + run * weight_stride + channel, live, 0.0) * inverse_std
    bias = tl.load(biases + run * bias_stride + channel, live, 0.0)
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, channels, ROWS, BLOCK)
        centred = tl.where(is_real, tl.load(x + place, is_real, 0.0) - mean[None, :], 0.0)
        tl.store(out + place, centred * scale[None, :] + bias[None, :], inside)
    slot = run * channels + channel
    tl.store(statistics + 3 * slot, count, live)
    tl.store(statistics + 3 * slot + 1, mean, live)
    tl.store(statistics + 3 * slot + 2, inverse_std, live)
    old_mean, old_variance = tl.load(running_means + slot, live, 0.0), tl.load(running_variances + slot, live, 0.0)
    tl.debug_barrier()  # Several warps hold each channel, and all must have read it before one writes it.
    learns, unbiased = live & (count > 1), variance * count / tl.maximum(count - 1, 1.0)
    tl.store(running_means + slot, old_mean + momentum * (mean - old_mean), learns)
    tl.store(running_variances + slot, old_variance + momentum * (unbiased - old_variance), learns)


@kernel("x", "grad", "x_grad", "channels")
def _batch_norm_backward(
    x, real, weights, statistics, grad, x_grad, weight_grads, bias_grads, weight_stride, nodes, channels,
    ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    run, channel = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    slot, live = run * channels + channel, channel < channels
    count = tl.load(statistics + 3 * slot, live, 1.0)[None, :]
    mean = tl.load(statistics + 3 * slot + 1, live, 0.0)[None, :]
    inverse_std = tl.load(statistics + 3 * slot + 2, live, 0.0)[None, :]
    total, products = tl.zeros([ROWS, BLOCK], tl.float32), tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, channels, ROWS, BLOCK)
        given = tl.load(grad + place, is_real, 0.0)
        total += given
        products += given * (tl.load(x + place, is_real, 0.0) - mean) * inverse_std
    bias_grad, weight_grad = tl.sum(total, 0), tl.sum(products, 0)
    scale = tl.load(weights + run * weight_stride + channel, live, 0.0)[None, :] * inverse_std
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, channels, ROWS, BLOCK)
        standardised = (tl.load(x + place, is_real, 0.0) - mean) * inverse_std
        through_statistics = (bias_grad[None, :] + standardised * weight_grad[None, :]) / count
        result = (tl.load(grad + place, is_real, 0.0) - through_statistics) * scale
        tl.store(x_grad + place, tl.where(is_real, result, 0.0), inside)
    tl.store(weight_grads + slot, weight_grad, live)
    tl.store(bias_grads + slot, bias_grad, live)


class BatchNorm(torch.autograd.Function):
    """Normalises x [runs, nodes, channels] in training, and updates the running statistics [runs, channels]."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, real: Tensor, momentum: float, epsilon: float, *per_channel: Tensor) -> Tensor:
        weight, bias, running_mean, running_variance = per_channel
        assert running_mean.is_contiguous() and running_variance.is_contiguous()
        runs, (nodes, channels) = len(weight), x.shape[1:]
        x, real = (tensor.expand(runs, -1, -1).contiguous() for tensor in (x, real))
        out, statistics = torch.empty_like(x), x.new_empty(runs, channels, 3)
        ctx.grid, strides = (runs, triton.cdiv(channels, TILE[1])), (weight.stride(0), bias.stride(0))
        _batch_norm[ctx.grid](
            x, real, *per_channel, out, statistics, *strides, momentum, epsilon, nodes, channels, *TILE
        )
        ctx.save_for_backward(x, real, weight, statistics)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, _, weight, _ = ctx.saved_tensors
        x_grad, weight_grad, bias_grad = (x.new_empty(like.shape) for like in (x, weight, weight))
        _batch_norm_backward[ctx.grid](
            *ctx.saved_tensors, grad.contiguous(), x_grad, weight_grad, bias_grad, weight.stride(0), *x.shape[1:], *TILE
        )
        return x_grad, None, None, None, weight_grad, bias_grad, None, None

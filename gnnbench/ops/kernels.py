"""Triton kernels. Each sums in a fixed order, with no atomics, so results repeat exactly.

A lane is one (run, head, channel). Every kernel has a torch form in `sparse` or `norm`, which tests hold it to.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


def _grid(rows: int, lanes: int) -> tuple[tuple[int, int], int]:
    block = max(32, min(256, triton.next_power_of_2(lanes)))
    return (rows, triton.cdiv(lanes, block)), block


@triton.jit
def _product(  # type: ignore[no-untyped-def]
    ptr, col, weights, x, out, runs, rows, x_run, w_run, w_entry, w_head,
    WIDTH: tl.constexpr, CHANNELS: tl.constexpr, WEIGHTED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0)
    lane = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    run, feature = (lane // WIDTH).to(tl.int64), lane % WIDTH
    live = run < runs
    total = tl.zeros([BLOCK], tl.float32)
    for entry in range(tl.load(ptr + row), tl.load(ptr + row + 1)):
        value = tl.load(x + run * x_run + tl.load(col + entry).to(tl.int64) * WIDTH + feature, live, 0.0)
        if WEIGHTED:
            value *= tl.load(weights + run * w_run + entry * w_entry + feature // CHANNELS * w_head, live, 0.0)
        total += value
    tl.store(out + (run * rows + row) * WIDTH + feature, total, live)


def product(ptr: Tensor, col: Tensor, weights: Tensor | None, x: Tensor) -> Tensor:
    runs, heads, channels = len(x), x.shape[2:-1].numel(), x.shape[-1]
    rows, x = len(ptr) - 1, x.contiguous()
    out = x.new_empty(runs, rows, *x.shape[2:])
    strides = (0, 0, 0) if weights is None else weights.expand(runs, -1, heads).stride()
    grid, block = _grid(rows, runs * heads * channels)
    _product[grid](
        *(ptr, col, x if weights is None else weights, x, out, runs, rows, x[0].numel(), *strides),
        *(heads * channels, channels, weights is not None, block),
        num_warps=min(2, block // 32),
    )
    return out


@triton.jit
def _entry_dots(  # type: ignore[no-untyped-def]
    row, col, left, right, out, entries, left_run, right_run, total,
    HEADS: tl.constexpr, CHANNELS: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = place < total
    head, entry, run = place % HEADS, place // HEADS % entries, place // HEADS // entries
    left_start = run * left_run + (tl.load(row + entry, live, 0).to(tl.int64) * HEADS + head) * CHANNELS
    right_start = run * right_run + (tl.load(col + entry, live, 0).to(tl.int64) * HEADS + head) * CHANNELS
    channel = tl.arange(0, PADDED)[None, :]
    inside = live[:, None] & (channel < CHANNELS)
    a = tl.load(left + left_start[:, None] + channel, inside, 0.0)
    b = tl.load(right + right_start[:, None] + channel, inside, 0.0)
    tl.store(out + place, tl.sum(a * b, 1), live)


def entry_dots(row: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
    runs, _, heads, channels = left.shape
    out, padded = left.new_empty(runs, len(row), heads), triton.next_power_of_2(channels)
    block = max(1, 2048 // padded)
    _entry_dots[(triton.cdiv(out.numel(), block),)](
        *(row, col, left.contiguous(), right.contiguous(), out, len(row), left[0].numel(), right[0].numel()),
        *(out.numel(), heads, channels, padded, block),
    )
    return out


@triton.jit
def _softmax(ptr, logits, out, runs, entries, HEADS: tl.constexpr, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    lane = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live, base = lane // HEADS < runs, (lane // HEADS).to(tl.int64) * entries * HEADS + lane % HEADS
    first, end = tl.load(ptr + tl.program_id(0)), tl.load(ptr + tl.program_id(0) + 1)
    peak, total = tl.full([BLOCK], float("-inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    for entry in range(first, end):
        peak = tl.maximum(peak, tl.load(logits + base + entry * HEADS, live, 0.0))
    for entry in range(first, end):
        total += tl.exp(tl.load(logits + base + entry * HEADS, live, 0.0) - peak)
    for entry in range(first, end):
        place = base + entry * HEADS
        tl.store(out + place, tl.exp(tl.load(logits + place, live, 0.0) - peak) / total, live)


@triton.jit
def _softmax_backward(  # type: ignore[no-untyped-def]
    ptr, shares, grad, out, runs, entries, HEADS: tl.constexpr, BLOCK: tl.constexpr
):
    lane = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live, base = lane // HEADS < runs, (lane // HEADS).to(tl.int64) * entries * HEADS + lane % HEADS
    first, end = tl.load(ptr + tl.program_id(0)), tl.load(ptr + tl.program_id(0) + 1)
    mean = tl.zeros([BLOCK], tl.float32)
    for entry in range(first, end):
        mean += tl.load(shares + base + entry * HEADS, live, 0.0) * tl.load(grad + base + entry * HEADS, live, 0.0)
    for entry in range(first, end):
        place = base + entry * HEADS
        tl.store(out + place, tl.load(shares + place, live, 0.0) * (tl.load(grad + place, live, 0.0) - mean), live)


def _over_rows(kernel: triton.KernelInterface, ptr: Tensor, *per_entry: Tensor) -> Tensor:
    runs, entries, heads = per_entry[0].shape
    out = torch.empty_like(per_entry[0], memory_format=torch.contiguous_format)
    grid, block = _grid(len(ptr) - 1, runs * heads)
    kernel[grid](
        ptr, *(t.contiguous() for t in per_entry), out, runs, entries, heads, block, num_warps=min(2, block // 32)
    )
    return out


def softmax(ptr: Tensor, logits: Tensor) -> Tensor:
    return _over_rows(_softmax, ptr, logits)


def softmax_backward(ptr: Tensor, shares: Tensor, grad: Tensor) -> Tensor:
    return _over_rows(_softmax_backward, ptr, shares, grad)


@triton.jit
def _tile(real, first, nodes, CHANNELS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    """The places of ROWS nodes × this program's channels, which of them exist, and which hold real nodes."""
    node, channel = first + tl.arange(0, ROWS)[:, None], tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    row, inside = tl.program_id(0).to(tl.int64) * nodes + node, (node < nodes) & (channel < CHANNELS)
    return row * CHANNELS + channel, inside, inside & (tl.load(real + row, node < nodes, 0.0) > 0)


@triton.jit
def _standardize(  # type: ignore[no-untyped-def]
    x, real, counts, weights, biases, out, means, variances, nodes, epsilon,
    CHANNELS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    own, live = tl.program_id(0) * CHANNELS + channel, channel < CHANNELS
    count = tl.load(counts + tl.program_id(0))
    total, squares = tl.zeros([ROWS, BLOCK], tl.float32), tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, CHANNELS, ROWS, BLOCK)
        total += tl.load(x + place, is_real, 0.0)
    mean = tl.sum(total, 0) / count
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, CHANNELS, ROWS, BLOCK)
        centred = tl.where(is_real, tl.load(x + place, is_real, 0.0) - mean[None, :], 0.0)
        squares += centred * centred
    variance = tl.sum(squares, 0) / count
    scale, bias = tl.load(weights + own, live, 0.0) / tl.sqrt(variance + epsilon), tl.load(biases + own, live, 0.0)
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, CHANNELS, ROWS, BLOCK)
        centred = tl.where(is_real, tl.load(x + place, is_real, 0.0) - mean[None, :], 0.0)
        tl.store(out + place, centred * scale[None, :] + bias[None, :], inside)
    tl.store(means + own, mean, live)
    tl.store(variances + own, variance, live)


@triton.jit
def _standardize_backward(  # type: ignore[no-untyped-def]
    x, real, counts, weights, grad, means, variances, x_grad, weight_grads, bias_grads, nodes, epsilon,
    CHANNELS: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    own, live = tl.program_id(0) * CHANNELS + channel, channel < CHANNELS
    count, mean = tl.load(counts + tl.program_id(0)), tl.load(means + own, live, 0.0)[None, :]
    inverse = 1 / tl.sqrt(tl.load(variances + own, live, 1.0) + epsilon)[None, :]
    total, products = tl.zeros([ROWS, BLOCK], tl.float32), tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, CHANNELS, ROWS, BLOCK)
        given = tl.load(grad + place, is_real, 0.0)
        total += given
        products += given * (tl.load(x + place, is_real, 0.0) - mean) * inverse
    bias_grad, weight_grad = tl.sum(total, 0), tl.sum(products, 0)
    scale = tl.load(weights + own, live, 0.0)[None, :] * inverse
    for first in range(0, nodes, ROWS):
        place, inside, is_real = _tile(real, first, nodes, CHANNELS, ROWS, BLOCK)
        through = (
            bias_grad[None, :] + (tl.load(x + place, is_real, 0.0) - mean) * inverse * weight_grad[None, :]
        ) / count
        tl.store(
            x_grad + place, tl.where(is_real, (tl.load(grad + place, is_real, 0.0) - through) * scale, 0.0), inside
        )
    tl.store(weight_grads + own, weight_grad, live)
    tl.store(bias_grads + own, bias_grad, live)


class Standardize(torch.autograd.Function):
    """Batch norm over the real nodes of x [runs, nodes, channels]; also gives the mean and the variance."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, real: Tensor, count: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Any:
        runs, nodes, channels = x.shape
        given = [t.expand(runs, -1, -1).contiguous() for t in (x, real, count, weight)]
        out, mean, variance = x.new_empty(x.shape), *(x.new_empty(runs, 1, channels) for _ in range(2))
        ctx.grid, ctx.sizes = (runs, triton.cdiv(channels, 16)), (nodes, epsilon, channels, 128, 16)
        _standardize[ctx.grid](*given, bias.contiguous(), out, mean, variance, *ctx.sizes)
        ctx.save_for_backward(*given, mean, variance)
        ctx.mark_non_differentiable(mean, variance)
        return out, mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> Any:
        *given, mean, variance = ctx.saved_tensors
        x_grad, weight_grad, bias_grad = (torch.empty_like(like) for like in (given[0], mean, mean))
        _standardize_backward[ctx.grid](
            *given, grad.contiguous(), mean, variance, x_grad, weight_grad, bias_grad, *ctx.sizes
        )
        return x_grad, None, None, weight_grad, bias_grad, None

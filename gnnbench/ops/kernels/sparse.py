"""Products and the softmax over the rows of a CSR structure.

A program handles one row for a block of lanes, where a lane is one (run, head, channel).
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gnnbench.ops.kernels.variants import kernel


def _launch_by_row(function: Any, ptr: Tensor, lanes: int, *arguments: object) -> None:
    block = 64 if lanes <= 128 else 256
    function[len(ptr) - 1, triton.cdiv(lanes, block)](ptr, *arguments, block, num_warps=2)


@kernel("x", "out", "width", "channels")
def _product(
    ptr, col, weights, x, out, runs, rows, columns, width, channels, run_stride, entry_stride, head_stride,
    WEIGHTED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row, lane = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    run, feature = (lane // width).to(tl.int64), lane % width
    live = run < runs
    total = tl.zeros([BLOCK], tl.float32)
    for entry in range(tl.load(ptr + row), tl.load(ptr + row + 1)):
        value = tl.load(x + (run * columns + tl.load(col + entry)) * width + feature, live, 0.0)
        if WEIGHTED:
            place = run * run_stride + entry * entry_stride + feature // channels * head_stride
            value *= tl.load(weights + place, live, 0.0)
        total += value
    tl.store(out + (run * rows + row) * width + feature, total, live)


def product(ptr: Tensor, col: Tensor, weights: Tensor | None, x: Tensor) -> Tensor:
    """Multiply x [runs, columns, ..., channels] by a CSR matrix with `weights` [runs, entries, heads], or with ones."""
    runs, rows, heads, channels = len(x), len(ptr) - 1, x.shape[2:-1].numel(), x.shape[-1]
    out, width = x.new_empty(runs, rows, *x.shape[2:]), heads * channels
    strides = (0, 0, 0) if weights is None else weights.expand(runs, -1, heads).stride()
    tensors = col, x if weights is None else weights, x.contiguous(), out
    sizes = runs, rows, x.shape[1], width, channels
    _launch_by_row(_product, ptr, runs * width, *tensors, *sizes, *strides, weights is not None)
    return out


@kernel("left", "right", "channels")
def _entry_dots(
    row, col, left, right, out, size, entries, rows, columns, heads, channels, BLOCK: tl.constexpr, TILE: tl.constexpr
):
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = place < size
    head, entry, run = place % heads, place // heads % entries, place // heads // entries
    left_start = ((run * rows + tl.load(row + entry, live, 0)) * heads + head) * channels
    right_start = ((run * columns + tl.load(col + entry, live, 0)) * heads + head) * channels
    total = tl.zeros([BLOCK, TILE], tl.float32)
    for first in range(0, channels, TILE):
        channel = first + tl.arange(0, TILE)[None, :]
        inside = live[:, None] & (channel < channels)
        from_left = tl.load(left + left_start[:, None] + channel, inside, 0.0)
        total += from_left * tl.load(right + right_start[:, None] + channel, inside, 0.0)
    tl.store(out + place, tl.sum(total, 1), live)


def entry_dots(row: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Return [runs, entries, heads]: the dot products of `left[:, row]` and `right[:, col]` over their channels."""
    runs, rows, heads, channels = left.shape
    out, tile = left.new_empty(runs, len(row), heads), 8 if channels <= 16 else 64
    sizes = out.numel(), len(row), rows, right.shape[1], heads, channels
    grid = (triton.cdiv(out.numel(), 2048 // tile),)
    _entry_dots[grid](row, col, left.contiguous(), right.contiguous(), out, *sizes, 2048 // tile, tile)
    return out


@kernel()
def _softmax(ptr, logits, out, runs, entries, heads, BLOCK: tl.constexpr):
    lane = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live, base = lane // heads < runs, (lane // heads).to(tl.int64) * entries * heads + lane % heads
    first, end = tl.load(ptr + tl.program_id(0)), tl.load(ptr + tl.program_id(0) + 1)
    peak, total = tl.full([BLOCK], float("-inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    for entry in range(first, end):
        peak = tl.maximum(peak, tl.load(logits + base + entry * heads, live, 0.0))
    for entry in range(first, end):
        total += tl.exp(tl.load(logits + base + entry * heads, live, 0.0) - peak)
    for entry in range(first, end):
        place = base + entry * heads
        tl.store(out + place, tl.exp(tl.load(logits + place, live, 0.0) - peak) / total, live)


@kernel()
def _softmax_backward(ptr, shares, grad, out, runs, entries, heads, BLOCK: tl.constexpr):
    lane = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live, base = lane // heads < runs, (lane // heads).to(tl.int64) * entries * heads + lane % heads
    first, end = tl.load(ptr + tl.program_id(0)), tl.load(ptr + tl.program_id(0) + 1)
    mean = tl.zeros([BLOCK], tl.float32)
    for entry in range(first, end):
        mean += tl.load(shares + base + entry * heads, live, 0.0) * tl.load(grad + base + entry * heads, live, 0.0)
    for entry in range(first, end):
        place = base + entry * heads
        tl.store(out + place, tl.load(shares + place, live, 0.0) * (tl.load(grad + place, live, 0.0) - mean), live)


def _map_entries(function: Any, ptr: Tensor, *per_entry: Tensor) -> Tensor:
    runs, entries, heads = per_entry[0].shape
    out = per_entry[0].new_empty(runs, entries, heads)
    _launch_by_row(function, ptr, runs * heads, *(t.contiguous() for t in per_entry), out, runs, entries, heads)
    return out


def softmax(ptr: Tensor, logits: Tensor) -> Tensor:
    """Take the softmax of logits [runs, entries, heads] within each row."""
    return _map_entries(_softmax, ptr, logits)


def softmax_backward(ptr: Tensor, shares: Tensor, grad: Tensor) -> Tensor:
    return _map_entries(_softmax_backward, ptr, shares, grad)

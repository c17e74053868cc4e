"""Triton kernels. Each gathers along CSR rows in a fixed order, with no atomics, so results repeat exactly.

A lane is one (run, head, channel). Every kernel has a torch form in `sparse`, which tests hold it to.
"""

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
    runs, _, heads, channels = x.shape
    rows, x = len(ptr) - 1, x.contiguous()
    out = x.new_empty(runs, rows, heads, channels)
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

"""The sum, mean and maximum over each graph's nodes. No program ever reads the padding."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnbench.ops.kernels.variants import kernel

TILE = 32, 64  # nodes and channels
# The pools are numbered 0 (sum), 1 (mean) and 2 (max). Each way of pooling is the first of them and a count.
POOLS = {"sum": (0, 1), "mean": (1, 1), "max": (2, 1), "mean+max": (1, 2)}


@kernel("x", "channels")
def _pool(ptr, x, out, peaks, first_pool, pools, graphs, channels, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    graph, channel = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live, segment = channel < channels, graph + graph // graphs  # Each earlier run has one segment of padding.
    start, end = tl.load(ptr + segment), tl.load(ptr + segment + 1)
    totals, maxima = tl.zeros([ROWS, BLOCK], tl.float32), tl.full([ROWS, BLOCK], float("-inf"), tl.float32)
    for first in range(start, end, ROWS):
        node = (first + tl.arange(0, ROWS)[:, None]).to(tl.int64)
        inside = (node < end) & live[None, :]
        value = tl.load(x + node * channels + channel[None, :], inside, 0.0)
        totals += value
        maxima = tl.where(inside & (value > maxima), value, maxima)
    total, peak, ties = tl.sum(totals, 0), tl.max(maxima, 0), tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(start, end, ROWS):
        node = (first + tl.arange(0, ROWS)[:, None]).to(tl.int64)
        inside = (node < end) & live[None, :]
        ties += (inside & (tl.load(x + node * channels + channel[None, :], inside, 0.0) == peak[None, :])).to(
            tl.float32
        )
    tl.store(peaks + 2 * graph * channels + channel, peak, live)
    tl.store(peaks + (2 * graph + 1) * channels + channel, tl.sum(ties, 0), live)
    # A graph with no nodes gets zeros, and a NaN must reach the maximum too, or a diverged run would go unnoticed.
    peak = tl.where((end > start) & (total == total), peak, total)
    place = (graph * pools - first_pool) * channels + channel
    tl.store(out + place, total, live & (first_pool == 0))
    tl.store(out + place + channels, total / tl.maximum(end - start, 1), live & (first_pool == 1))
    tl.store(out + place + 2 * channels, peak, live & (first_pool + pools == 3))


@kernel("x", "x_grad", "channels")
def _pool_backward(
    ptr, segments, x, peaks, grad, x_grad, nodes, first_pool, pools, graphs, channels,
    ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    node = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    segment, inside = tl.load(segments + node, node < nodes, 0).to(tl.int64), (node < nodes) & (channel < channels)
    graph, real = segment - segment // (graphs + 1), inside & (segment % (graphs + 1) < graphs)
    size = tl.maximum(tl.load(ptr + segment + 1) - tl.load(ptr + segment), 1)
    place, has_max = (graph * pools - first_pool) * channels + channel, real & (first_pool + pools == 3)
    result = tl.load(grad + place, real & (first_pool == 0), 0.0)
    result += tl.load(grad + place + channels, real & (first_pool == 1), 0.0) / size
    peak = tl.load(peaks + 2 * graph * channels + channel, has_max, 0.0)
    at_peak = has_max & (tl.load(x + node * channels + channel, has_max, 0.0) == peak)
    ties = tl.load(peaks + (2 * graph + 1) * channels + channel, at_peak, 1.0)
    result += tl.load(grad + place + 2 * channels, at_peak, 0.0) / ties
    tl.store(x_grad + node * channels + channel, result, inside)


class Pool(torch.autograd.Function):
    """Turns x [runs, nodes, channels] into [runs, graphs, pools × channels]. Tied maxima share their gradient.

    Each run has `graphs` + 1 segments of nodes, of which the last is padding. `segments` [runs × nodes] gives each
    node's, and `ptr` where each starts.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, ptr: Tensor, segments: Tensor, graphs: int, how: str) -> Tensor:
        runs, _, channels = x.shape
        x, ctx.sizes = x.contiguous(), (*POOLS[how], graphs, channels, *TILE)
        out, peaks = x.new_empty(runs, graphs, POOLS[how][1] * channels), x.new_empty(runs, graphs, 2, channels)
        _pool[runs * graphs, triton.cdiv(channels, TILE[1])](ptr, x, out, peaks, *ctx.sizes)
        ctx.save_for_backward(ptr, segments, x, peaks)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _, segments, x, _ = ctx.saved_tensors
        x_grad, grid = torch.empty_like(x), (triton.cdiv(len(segments), TILE[0]), triton.cdiv(x.shape[2], TILE[1]))
        _pool_backward[grid](*ctx.saved_tensors, grad.contiguous(), x_grad, len(segments), *ctx.sizes)
        return x_grad, None, None, None, None

"""Differentiable sparse operations on tensors with a leading run axis.

They gather and never scatter. A backward pass is the same gather on the transposed structure, so it needs no atomics
and repeats exactly.
"""

import warnings
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gnnbench.ops.backend import kernels_for
from gnnbench.ops.pattern import Index, Pattern, select

_SUM = 0  # embedding_bag's mode
warnings.filterwarnings("ignore", "Sparse CSR tensor support")


def product(pattern: Pattern, weights: Tensor | None, x: Tensor) -> Tensor:
    """Multiply x [runs, columns, heads, channels] by the sparse matrix with `weights` [runs, entries, heads].

    The weights' run and head axes may have length 1, and x may lack the head axis if the weights need no gradient.
    """
    blocks = pattern.rows.blocks
    if weights is not None:
        x = x.expand(weights.shape[0], *x.shape[1:]) if x.shape[0] < weights.shape[0] else x
        weights = _join(weights, blocks)
    return _part(_Product.apply(pattern, weights, _join(x, blocks)), blocks)


def take(index: Index, x: Tensor) -> Tensor:
    """Give each entry its item's row of x [runs, items, ...], which makes [runs, entries, ...]."""
    # Constants skip autograd, so that a graph can derive its weights while inside `vmap`.
    return _part((_Take.apply if x.requires_grad else _take)(index, _join(x, index.blocks)), index.blocks)


def total(index: Index, values: Tensor) -> Tensor:
    """Sum values [runs, entries, ...] by their item, which makes [runs, items, ...]."""
    return _part((_Total.apply if values.requires_grad else _total)(index, _join(values, index.blocks)), index.blocks)


def pair_dots(pairs: Index, x: Tensor) -> Tensor:
    """Return [runs, pairs]: the dot products of rows of x [runs, items, channels]. `pairs` lists first ends first."""
    dots = _PairDots.apply(pairs, _join(x, pairs.blocks))
    return dots.view(max(len(x), pairs.blocks), -1)


def softmax(index: Index, logits: Tensor) -> Tensor:
    """Take the softmax of logits [runs, entries, heads] within each item of an ascending index."""
    return _part(_Softmax.apply(index, _join(logits, index.blocks)), index.blocks)


def maximum(index: Index, values: Tensor) -> Tensor:
    """Take each item's maximum, for an ascending index. An item with no entries gets 0, and ties share the gradient."""
    return _part(_Maximum.apply(index, _join(values, index.blocks)), index.blocks)


def _join(x: Tensor, blocks: int) -> Tensor:
    """Lay the runs' blocks end to end, as the rows of a single run. `_part` undoes this."""
    return x if blocks == 1 else x.expand(blocks, *x.shape[1:]).flatten(0, 1)[None]


def _part(x: Tensor, blocks: int) -> Tensor:
    return x if blocks == 1 else x.reshape(blocks, x.shape[1] // blocks, *x.shape[2:])


def _csr_product(ptr: Tensor, col: Tensor, weights: Tensor | None, matrix: Tensor) -> Tensor:
    # The matrix is detached, since embedding_bag would otherwise prepare a backward pass of its own.
    return torch.embedding_bag(matrix.detach().contiguous(), col, ptr, False, _SUM, False, weights, True)[0]


def _bags(ptr: Tensor, col: Tensor, weights: Tensor | None, x: Tensor) -> Tensor:
    """Compute a CSR product whose weights are the same for all runs and heads."""
    runs, rows = x.shape[0], ptr.shape[0] - 1
    if runs == 1:
        matrix = x.reshape(x.shape[1], x.shape[2:].numel())
        return _csr_product(ptr, col, weights, matrix).view(1, rows, *x.shape[2:])
    return _csr_product(ptr, col, weights, x.transpose(0, 1).flatten(1)).view(rows, runs, *x.shape[2:]).transpose(0, 1)


def _kernel_product(kernels: ModuleType, rows: Index, col: Tensor, weights: Tensor | None, x: Tensor) -> Tensor:
    if not rows.has_long_rows:
        return kernels.product(rows.ptr, col, weights, x)
    entry_ptr, ptr, order = rows.chunks
    return kernels.product(ptr, order, None, kernels.product(entry_ptr, col, weights, x))


def _product(pattern: Pattern, weights: Tensor | None, x: Tensor) -> Tensor:
    rows = pattern.rows
    weights = None if weights is None else rows.grouped(weights.detach())
    if kernels := kernels_for(x):
        return _kernel_product(kernels, rows, pattern.col, weights, x)
    if weights is None or weights.shape[0] == weights.shape[2] == 1:
        return _bags(rows.ptr, pattern.col, None if weights is None else weights.flatten().contiguous(), x)
    runs, heads = x.shape[0], x.shape[2:-1].numel()
    out = _csr_product(*pattern.repeated(runs, heads), weights.expand(runs, -1, heads).mT.flatten(), x.flatten(0, -2))
    return out.view(runs, *x.shape[2:-1], len(rows.ptr) - 1, x.shape[-1]).movedim(-2, 1)


def _entry_dots(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """Return [runs, entries, heads]: the dot products of each entry's row of `left` and column of `right`."""
    if kernels := kernels_for(left):
        return kernels.entry_dots(pattern.rows.flat, pattern.columns.flat, left, right)
    # torch's sampled product refuses a matrix with more entries than places, which parallel edges can make.
    if not (left.is_cpu and pattern.rows.ascending and 0 < len(pattern.col) <= left.shape[1] * right.shape[1]):
        return (_take(pattern.rows, left) * _take(pattern.columns, right)).sum(3)
    runs, _, heads, _ = left.shape
    (ptr, col), left, right = pattern.repeated(runs, heads), left.transpose(1, 2).flatten(0, 2), right.flatten(0, 2)
    wanted = torch.sparse_csr_tensor(
        ptr, col, left.new_zeros(len(col)), (len(left), len(right)), check_invariants=False
    )
    return torch.sparse.sampled_addmm(wanted, left, right.T).values().view(runs, heads, -1).mT


def _take(index: Index, x: Tensor) -> Tensor:
    return select(x.contiguous(), index.flat)


def _total(index: Index, values: Tensor) -> Tensor:
    if kernels := kernels_for(values):
        return _kernel_product(kernels, index, index.order, None, values)
    return _bags(index.ptr, index.order, None, values)


def _peak(index: Index, values: Tensor) -> Tensor:
    """An item with no entries gets 0 on a CPU, and minus infinity on a GPU."""
    peaks = values.transpose(0, 1).contiguous()
    if values.is_cpu and values.numel():  # A CPU's `segment_reduce` takes one number at a time.
        shape, ones = (len(index.ptr) - 1, len(peaks)), peaks.new_ones(len(peaks))
        members = torch.sparse_csr_tensor(index.ptr, index.order, ones, shape, check_invariants=False)
        flat = torch.sparse.mm(members, peaks.detach().flatten(1), "amax")
        return flat.view(-1, *peaks.shape[1:]).transpose(0, 1)
    for ptr in index.chunks[:2] if index.has_long_rows else [index.ptr]:
        peaks = torch.segment_reduce(peaks, "max", offsets=ptr, unsafe=True)
    return peaks.transpose(0, 1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, weights: Tensor | None, x: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(weights, x if ctx.needs_input_grad[1] else None)
        # A view made inside a Function could not be edited in place, as some layers do.
        return _product(pattern, weights, x).contiguous().detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        weights, x = ctx.saved_tensors
        return (
            None,
            _entry_dots(ctx.pattern, grad, x).sum_to_size(weights.shape) if ctx.needs_input_grad[1] else None,
            _product(ctx.pattern.transposed, weights, grad) if ctx.needs_input_grad[2] else None,
        )


class _PairDots(torch.autograd.Function):
    """Its backward pass is one sparse product, and needs no row for each pair."""

    @staticmethod
    def forward(ctx: Any, pairs: Index, x: Tensor) -> Tensor:
        ctx.pairs = pairs
        ctx.save_for_backward(x)
        first, second = (end.flatten() for end in pairs.flat.view(pairs.blocks, 2, -1).unbind(1))
        if kernels := kernels_for(x):
            return kernels.entry_dots(first, second, x[:, :, None], x[:, :, None])[..., 0].detach()
        x = x.contiguous()
        return select(x, first).mul_(select(x, second)).sum(2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        pairs, (x,) = ctx.pairs, ctx.saved_tensors
        partners = Index(pairs.ids.roll(pairs.entries // 2, 1), pairs.size)
        weights = grad.reshape(len(grad), pairs.blocks, 1, -1).expand(-1, -1, 2, -1).reshape(len(grad), -1, 1)
        return None, _product(Pattern(pairs, partners), weights, x)


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, index: Index, x: Tensor) -> Tensor:
        ctx.index = index
        return _take(index, x).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, _total(ctx.index, grad)


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, index: Index, values: Tensor) -> Tensor:
        ctx.index = index
        return _total(index, values).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, _take(ctx.index, grad)


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, index: Index, values: Tensor) -> Tensor:
        peaks = _peak(index, values).nan_to_num(torch.nan, torch.inf, 0)
        ctx.index = index
        ctx.save_for_backward(values, peaks)
        return peaks

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        index, (values, peaks) = ctx.index, ctx.saved_tensors
        at_peak = _take(index, peaks).eq_(values)
        return None, _take(index, grad / _total(index, at_peak).clamp(min=1)).mul_(at_peak)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, index: Index, logits: Tensor) -> Tensor:
        if not index.has_long_rows and (kernels := kernels_for(logits)):
            shares = kernels.softmax(index.ptr, logits)
        else:
            shares = (logits - _take(index, _peak(index, logits))).exp_()
            shares /= _take(index, _total(index, shares))
        ctx.index = index
        ctx.save_for_backward(shares)
        return shares

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        index, (shares,) = ctx.index, ctx.saved_tensors
        if not index.has_long_rows and (kernels := kernels_for(grad)):
            return None, kernels.softmax_backward(index.ptr, shares, grad)
        return None, shares * (grad - _take(index, _total(index, shares * grad)))

"""Mostly-zero node features that stay sparse through dropout and the first linear map, in any model's code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

from gnnbench.ops import sparse
from gnnbench.ops.pattern import Pattern
from gnnbench.ops.runs import across_runs

_SHAPE_QUERIES = {
    *(Tensor.dim, Tensor.size, Tensor.numel, Tensor.__len__, Tensor.is_floating_point),
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_cuda", "is_sparse", "layout")),
}
_PRODUCTS = {torch.matmul, torch.mm, Tensor.matmul, Tensor.__matmul__, Tensor.mm}


class SparseInput(NamedTuple):
    """A pack's sparse features. Each run gets its row of `nonzeros` [runs, entries] as `SparseFeatures`."""

    pattern: Pattern
    nonzeros: Tensor


class SparseFeatures(Tensor):
    """One run's features, which act as the dense [nodes, features] matrix.

    Dropout and a linear map work on the non-zeros. Any other use turns it into the dense matrix for good.
    """

    pattern: Pattern
    nonzeros: Tensor
    dense: Tensor | None

    @staticmethod
    def of(pattern: Pattern, nonzeros: Tensor) -> "SparseFeatures":
        shape = (pattern.rows.size, pattern.columns.size)
        self = Tensor._make_wrapper_subclass(SparseFeatures, shape, dtype=nonzeros.dtype, device=nonzeros.device)
        self.pattern, self.nonzeros, self.dense = pattern, nonzeros, None
        return self

    def densified(self) -> Tensor:
        if self.dense is None:
            rows, columns = self.pattern.rows, self.pattern.columns
            zeros = self.nonzeros.new_zeros(rows.size, columns.size)
            self.dense = zeros.index_put((rows.flat, columns.flat), self.nonzeros)
        return self.dense

    def times(self, matrix: Tensor) -> Tensor:
        return across_runs(
            lambda nonzeros, matrix: sparse.product(self.pattern, nonzeros[..., None], matrix),
            self.nonzeros,
            matrix,
        )

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, x = kwargs or {}, args[0] if args else None
        if isinstance(x, cls) and x.dense is None:
            if func in _SHAPE_QUERIES:
                return super().__torch_function__(func, types, args, kwargs)
            if func is Tensor.contiguous or (func is Tensor.float and x.nonzeros.dtype == torch.float32):
                return x
            if func is Tensor.clone:
                return cls.of(x.pattern, x.nonzeros)
            if func is F.dropout and not kwargs.get("inplace"):
                kept = F.dropout(x.nonzeros, *args[1:], **kwargs)
                return x if kept is x.nonzeros else cls.of(x.pattern, kept)
            if func is F.linear and not kwargs and x._fits(args[1], axis=1):
                out = x.times(args[1].T)
                return out if len(args) < 3 or args[2] is None else out + args[2]
            if func in _PRODUCTS and not kwargs and x._fits(args[1], axis=0):
                return x.times(args[1])
        args, kwargs = tree_map_only(cls, cls.densified, (args, kwargs))
        return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """This is reached by code that gets past `__torch_function__`, such as TorchScript."""

        def dense(x: SparseFeatures) -> Tensor:
            if torch._C._functorch.is_batchedtensor(x.nonzeros):  # This runs below vmap, which knows the run axis.
                raise RuntimeError("compiled code cannot take each run's own sparse features")
            return x.densified()

        args, kwargs = tree_map_only(cls, dense, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _fits(self, matrix: Tensor, axis: int) -> bool:
        plain = not isinstance(matrix, SparseFeatures) and matrix.layout == torch.strided
        plain = plain and matrix.dtype == self.nonzeros.dtype
        return plain and matrix.ndim == 2 and matrix.shape[axis] == self.pattern.columns.size

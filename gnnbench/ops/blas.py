"""Sends a process's matrix products to NumPy's BLAS where that is faster than torch's.

On AMD's processors, torch's MKL leaves AVX-512 unused and takes twice as long. torch's oneDNN would use it, but it
compiles code for each new shape, and every batch of graphs has another.
"""

import warnings
from functools import cache

import numpy as np
import torch
from threadpoolctl import threadpool_info
from torch import Tensor

FEWEST_TERMS = 2**18  # A smaller product gains less than the detour costs.


@cache
def use_numpy_products() -> torch.library.Library:
    """Replace torch's CPU kernels of `mm` and `addmm`. They stay replaced while the cache holds the result."""
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):
        library.impl("mm", _mm, "CPU")
        library.impl("addmm", _addmm, "CPU")
    return library


def numpy_kernels() -> str:
    """Name the kernels that NumPy has chosen for this processor, since the products' last bits depend on them."""
    chosen = (each.get("architecture") for each in threadpool_info() if "numpy" in each["filepath"])
    return " ".join(["numpy", *filter(None, chosen)])


@np.errstate(all="ignore")
def _numpy_product(left: Tensor, right: Tensor) -> Tensor | None:
    """Return None for operands that are better left to torch, which also words the errors."""
    if not (left.dtype is right.dtype is torch.float32 and left.ndim == right.ndim == 2):
        return None
    (rows, inner), (matching, columns) = left.shape, right.shape
    if inner != matching or rows * inner * columns < FEWEST_TERMS:
        return None
    a, b = left.numpy(force=True), right.numpy(force=True)
    if not (a.flags.forc and b.flags.forc):
        return None
    out = left.new_empty(rows, columns)  # NumPy's own arrays vary in alignment, which could move later bits.
    np.matmul(a, b, out=out.numpy())
    return out


def _mm(left: Tensor, right: Tensor) -> Tensor:
    out = _numpy_product(left, right)
    return torch.mm(left, right, out=left.new_empty(0)) if out is None else out


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **factors: float) -> Tensor:
    out = None if factors or bias.dtype is not left.dtype else _numpy_product(left, right)
    return torch.addmm(bias, left, right, **factors, out=left.new_empty(0)) if out is None else out.add_(bias)

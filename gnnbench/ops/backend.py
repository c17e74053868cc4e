"""Chooses between the Triton kernels and their forms in plain torch."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from gnnbench.messages import warn


@cache
def _kernels(cuda: bool) -> ModuleType | None:
    if not (cuda or os.environ.get("TRITON_INTERPRET") == "1") or not find_spec("triton"):
        return None
    ptr = torch.arange(2, dtype=torch.int32, device="cuda" if cuda else "cpu")
    try:  # Triton builds its launcher at run time, which takes a C compiler, Python's headers and a writable cache.
        kernels = import_module("gnnbench.ops.kernels")
        kernels.product(ptr, ptr[:1], None, torch.ones(1, 1, 1, 1, device=ptr.device))
    except Exception as error:
        warn(f"Triton does not work here ({error}), so slower kernels are used. See `gnnbench doctor`.")
        # Newer versions of torch send some of their own operations to Triton, and those would fail too.
        if native := getattr(torch.backends, "python_native", None):
            native.triton.enabled = False
        return None
    return kernels


def kernels_for(x: Tensor) -> ModuleType | None:
    """Return the module of Triton kernels if they can work on this tensor."""
    return _kernels(x.is_cuda) if x.dtype == torch.float32 and x.numel() else None

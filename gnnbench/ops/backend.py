"""Chooses between the Triton kernels and their torch forms."""

import os
import shutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor


@cache
def _kernels(cuda: bool) -> ModuleType | None:
    # Triton builds its launchers with a C compiler, which slim images lack.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    wanted = (cuda and compiler) or os.environ.get("TRITON_INTERPRET") == "1"
    return import_module("gnnbench.ops.kernels") if wanted and find_spec("triton") else None


def kernels_for(x: Tensor) -> ModuleType | None:
    return _kernels(x.is_cuda) if x.dtype == torch.float32 and x.numel() else None

"""A worker process's set-up, and the facts about it that its numbers depend on."""

import ctypes
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
import torch
from threadpoolctl import threadpool_limits

from gnnbench.errors import InputError
from gnnbench.ops.backend import kernels_for

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Machine:
    cuda: bool
    memory: int  # the device's total, in bytes
    environment: dict[str, str]


@cache
def worker_device(wanted: str) -> torch.device:
    """Set this process up for training, on "cpu", on its current "cuda" device, or on the better ("auto")."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    torch.set_flush_denormal(True)  # decayed weights reach them, and a CPU then crawls
    torch.backends.cudnn.allow_tf32 = False
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    warnings.filterwarnings(
        "ignore", "There is a performance drop|Sparse CSR tensor support|The given NumPy array is not writable"
    )
    if platform.libc_ver()[0] == "glibc":  # which else returns large tensors to the system, to fault them in again
        for option, size in ((_M_MMAP_THRESHOLD, 2**30), (_M_TRIM_THRESHOLD, 2**30)):
            ctypes.CDLL(None).mallopt(option, size)
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if wanted == "cuda":
        raise InputError("The workers have no CUDA GPU. Use --device cpu, or run `gnnbench doctor` on their machine.")
    return torch.device("cpu")


@contextmanager
def repeatable(is_user_code: bool) -> Iterator[None]:
    """Built-in models gather. A user's may scatter, which on a GPU needs torch's slower, ordered kernels."""
    torch._C._set_deterministic_algorithms(is_user_code and torch.cuda.is_initialized(), warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


@cache
def machine(wanted: str) -> Machine:
    device = worker_device(wanted)
    environment = {name: version(name) for name in ("torch", "torch-geometric", "numpy", "scipy", "scikit-learn")}
    environment["kernels"] = f"triton {version('triton')}" if kernels_for(torch.ones(1, device=device)) else "torch"
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        return Machine(True, gpu.total_memory, environment | {"device": gpu.name, "cuda": str(torch.version.cuda)})
    processor = f"{_processor()} ({torch.backends.cpu.get_cpu_capability()})"
    return Machine(False, psutil.virtual_memory().total, environment | {"device": processor})


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()

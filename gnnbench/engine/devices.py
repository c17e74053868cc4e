"""A worker process's set-up, and the facts about it that its numbers depend on."""

import ctypes
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
import torch
from threadpoolctl import threadpool_limits

from gnnbench.data.cache import cache_folder
from gnnbench.engine.streams import CudaStream
from gnnbench.errors import InputError
from gnnbench.ops.backend import kernels_for
from gnnbench.ops.blas import numpy_kernels, use_numpy_products

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NOTICES = (
    "There is a performance drop",
    "The given NumPy array is not writable",
    "Synchronization debug mode is a prototype",
)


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
    torch.set_flush_denormal(True)  # Decayed weights reach the denormal numbers, on which a CPU crawls.
    torch.backends.cudnn.allow_tf32 = False
    # Under deterministic algorithms this would cost a kernel for each new tensor, and break a capture at its start.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    for notice in _NOTICES:
        warnings.filterwarnings("ignore", notice)
    # By default glibc gives large tensors back to the system, only to fault their pages in again at the next step.
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 2**30), (_M_TRIM_THRESHOLD, 2**30)):
            ctypes.CDLL(None).mallopt(option, size)
    if wanted != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
        _keep_compiled_kernels()
        kernels_for(torch.ones(1, device=device))  # If Triton is broken, torch must learn so before any training.
        return device
    if wanted == "cuda":
        raise InputError("The workers have no CUDA GPU. Use --device cpu, or run `gnnbench doctor` on their machine.")
    if _mkl_is_slow():
        use_numpy_products()
    return torch.device("cpu")


def _mkl_is_slow() -> bool:
    return torch.backends.mkl.is_available() and "AMD" in _processor()


def _keep_compiled_kernels() -> None:
    """Triton's own cache is in the home folder, which a container loses when it ends."""
    with suppress(OSError):
        (folder := cache_folder() / "triton").mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.environ.setdefault("TRITON_CACHE_DIR", str(folder))


def context_is_dead() -> bool:
    """After a fault in a kernel, such as an index out of range, CUDA fails every later call of the process."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def is_usable() -> bool:
    """Tell whether this process can be trusted with another job."""
    return not (CudaStream.damaged or context_is_dead())


@contextmanager
def repeatable(is_user_code: bool) -> Iterator[None]:
    """Built-in models only gather. A user's may scatter, which on a GPU repeats only with torch's slower kernels."""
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
    environment["kernels"] += f", {numpy_kernels()}" * _mkl_is_slow()
    return Machine(False, psutil.virtual_memory().total, environment | {"device": processor})


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()

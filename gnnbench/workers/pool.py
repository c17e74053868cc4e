"""Chooses where jobs run: local processes or a Dask cluster."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import joblib
import psutil
import torch

from gnnbench.engine.devices import Machine, machine
from gnnbench.errors import InputError
from gnnbench.messages import warn
from gnnbench.spec.settings import Execution
from gnnbench.workers.calls import WatchedExecutor, WorkerDiedError
from gnnbench.workers.driver import missing_gpu_cause
from gnnbench.workers.local import LocalWorkers, Worker

WORKERS_PER_GPU = 10  # By default a GPU has at most so many workers.
HOST_MEMORY_SHARE = 0.7  # Local workers and their jobs are planned for this share of the machine's memory.
GPU_WORKER_BYTES = 3 * 2**30  # A GPU's worker is taken to need this much of it, mostly for CUDA's libraries.
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Workers:
    executor: WatchedExecutor
    count: Callable[[], int]  # It counts a GPU's workers as one. It is a function, since a cluster's come and go.
    device: str  # "cpu", "cuda" or, on a cluster, "auto"
    host_memory: float = math.inf  # the bytes for all jobs that compute on this machine's CPU
    timeout: float | None = None  # A job fails after so many seconds without progress.
    gpus: Sequence[Sequence[Worker]] = ()  # the workers of each local GPU

    @cached_property
    def machine(self) -> Machine:
        """The device of the first worker that answers. A worker that dies on the way gets one more chance."""
        with suppress(WorkerDiedError):
            return self.executor.submit(machine, self.device).result()
        return self.executor.submit(machine, self.device).result()


@contextmanager
def workers_for(execution: Execution) -> Iterator[Workers]:
    """Give the workers that the settings ask for. No process starts until there is a job for it."""
    if execution.cluster is not None:
        from gnnbench.workers.cluster import cluster_workers  # Dask is an optional extra.

        with cluster_workers(execution) as cluster:
            yield Workers(cluster, cluster.count, execution.device, timeout=execution.timeout)
        return
    gpus, memory = _gpus(execution.device), HOST_MEMORY_SHARE * _host_memory()
    count = execution.workers or _default_count(len(gpus), memory)
    with LocalWorkers([gpus[i % len(gpus)] if gpus else None for i in range(count)]) as executor:
        if gpus:
            spare = memory - count * GPU_WORKER_BYTES
            yield Workers(executor, lambda: len(executor.gpus), "cuda", spare, execution.timeout, executor.gpus)
        else:
            yield Workers(executor, lambda: count, "cpu", memory, execution.timeout)


def _default_count(gpus: int, memory: float) -> int:
    cores = joblib.cpu_count(only_physical_cores=True)
    # The memory of one worker is left for the jobs of the controls.
    return max(gpus, min(WORKERS_PER_GPU * gpus, cores, int(memory / GPU_WORKER_BYTES) - 1)) if gpus else cores


def _host_memory() -> int:
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # The file says "max" if there is no limit.
        return min(total, int(CONTAINER_MEMORY.read_text()))
    return total


def _gpus(device: str) -> list[int]:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+(,\d+)*)?", device):
        raise InputError(f"Unknown device '{device}'. Use auto, cpu, cuda, or cuda:0,1 for some of the GPUs.")
    count = 0 if device == "cpu" or not torch.cuda.is_available() else torch.cuda.device_count()
    if not count and (device.startswith("cuda") or (device == "auto" and os.environ.get("GNNBENCH_EXPECT_CUDA"))):
        if device != "auto":
            raise InputError(f"--device {device} needs a CUDA GPU. {missing_gpu_cause()} Or use --device cpu.")
        warn(f"NO GPU FOUND: TRAINING ON THE CPU, which is far slower. {missing_gpu_cause()}")
    chosen = sorted({int(number) for number in re.findall(r"\d+", device)}) or list(range(count))
    if chosen and chosen[-1] >= count:
        raise InputError(f"There is no cuda:{chosen[-1]}. The GPUs here are numbered 0 to {count - 1}.")
    return chosen

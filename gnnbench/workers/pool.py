"""Chooses where jobs run: local processes or a Dask cluster."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import joblib
import torch

from gnnbench.engine.devices import Machine, machine
from gnnbench.errors import InputError
from gnnbench.messages import warn
from gnnbench.spec.settings import Execution
from gnnbench.workers.calls import WatchedExecutor, WorkerDiedError
from gnnbench.workers.driver import missing_gpu_cause
from gnnbench.workers.local import LocalWorkers


@dataclass(frozen=True)
class Workers:
    executor: WatchedExecutor
    count: Callable[[], int]  # It is a function, since a cluster's workers come and go.
    device: str  # "cpu", "cuda" or, on a cluster, "auto"
    share_memory: bool = False  # whether all workers draw on one machine's memory
    timeout: float | None = None  # A job fails after so many seconds without progress.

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
    gpus = _gpus(execution.device)
    if gpus and execution.workers not in (None, len(gpus)):
        raise InputError("Each GPU has one worker. Choose GPUs with --device cuda:0,1 instead of --workers.")
    slots: Sequence[int | None] = [*gpus] or [None] * (execution.workers or joblib.cpu_count(only_physical_cores=True))
    with LocalWorkers(slots) as executor:
        yield Workers(executor, lambda: len(slots), "cuda" if gpus else "cpu", not gpus, execution.timeout)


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

"""Chooses where jobs run: local processes or a Dask cluster."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import joblib
import torch

from gnnbench.engine.devices import Machine, machine
from gnnbench.errors import InputError
from gnnbench.messages import warn
from gnnbench.spec.settings import Execution
from gnnbench.workers.calls import WorkerDiedError
from gnnbench.workers.local import LocalWorkers

SHARED_MEMORY = 0.7  # of a machine's, for all its workers' jobs


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: Callable[[], int]  # a cluster's changes
    device: str  # "cpu", "cuda" or, on a cluster, "auto"
    share_memory: bool = False  # all slots draw on one machine's

    @cached_property
    def machine(self) -> Machine:
        with suppress(WorkerDiedError):
            return self.executor.submit(machine, self.device).result()
        return self.executor.submit(machine, self.device).result()

    def has_room(self, flying: Sequence[float], memory: float) -> bool:
        """For a job that needs `memory`, beside jobs that need `flying`."""
        if self.share_memory and any(flying) and sum(flying) + memory > SHARED_MEMORY * self.machine.memory:
            return False
        # One job more than there are workers, so that none idles while a job is being recorded.
        return len(flying) <= self.count()


@contextmanager
def workers_for(execution: Execution) -> Iterator[Workers]:
    """No process starts until there is a job for it."""
    if execution.cluster is not None:
        from gnnbench.workers.cluster import cluster_workers

        with cluster_workers(execution) as workers:
            yield workers
        return
    gpus = _gpus(execution.device)
    if gpus and execution.workers not in (None, len(gpus)):
        raise InputError("Each GPU has one worker. Choose GPUs with --device cuda:0,1 instead of --workers.")
    slots: Sequence[int | None] = [*gpus] or [None] * (execution.workers or joblib.cpu_count(only_physical_cores=True))
    with LocalWorkers(slots) as executor:
        yield Workers(executor, lambda: len(slots), "cuda" if gpus else "cpu", share_memory=not gpus)


def _gpus(device: str) -> list[int]:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+(,\d+)*)?", device):
        raise InputError(f"Unknown device '{device}'. Use auto, cpu, cuda, or cuda:0,1 for some of the GPUs.")
    count = 0 if device == "cpu" or not torch.cuda.is_available() else torch.cuda.device_count()
    if not count and (device.startswith("cuda") or (device == "auto" and os.environ.get("GNNBENCH_EXPECT_CUDA"))):
        from gnnbench.doctor import missing_gpu_cause

        if device != "auto":
            raise InputError(f"--device {device} needs a CUDA GPU. {missing_gpu_cause()} Or use --device cpu.")
        warn(f"NO GPU FOUND: TRAINING ON THE CPU, which is far slower. {missing_gpu_cause()}")
    chosen = sorted({int(number) for number in re.findall(r"\d+", device)}) or list(range(count))
    if chosen and chosen[-1] >= count:
        raise InputError(f"There is no cuda:{chosen[-1]}. The GPUs here are numbered 0 to {count - 1}.")
    return chosen

"""The side of a cluster that runs in Dask's workers. The scheduler imports it too, so it needs no torch."""

import pickle
import threading
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Worker, WorkerPlugin, get_worker

import gnnbench
from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.workers.calls import make_call

ONE_THREAD = "Start each worker as a process of its own with one thread: dask worker --nthreads 1."
_ONE_JOB = threading.Lock()  # jobs draw from the process's generators


class Delivery(WorkerPlugin):
    """One problem. The scheduler keeps a plugin, and hands it once to each worker, also to those that join later."""

    def __init__(self, problem: object) -> None:
        self.name, self.pickled = f"gnnbench-{uuid4().hex}", pickle.dumps(problem, pickle.HIGHEST_PROTOCOL)

    @cached_property
    def problem(self) -> Any:
        return pickle.loads(vars(self).pop("pickled"))


@cache
def release() -> str:
    """Of the source too, since checkouts differ under one version."""
    root = Path(gnnbench.__file__).parent
    sources = {file.relative_to(root).as_posix(): file.read_text("utf-8") for file in root.rglob("*.py")}
    return f"{gnnbench.__version__} (source {digest(sources)[:8]})"


@cache
def _process() -> str:
    return uuid4().hex


def check(expected: str, dask_worker: Worker) -> str:
    """Refuses an unfit worker, and names a fit one's process."""
    if dask_worker.state.nthreads != 1:
        raise InputError(f"The worker {dask_worker.address} has {dask_worker.state.nthreads} threads. {ONE_THREAD}")
    if release() != expected:
        raise InputError(
            f"The worker {dask_worker.address} has gnnbench {release()}, and this is {expected}. "
            "Install the same on both, and restart the workers."
        )
    return _process()


def gnnbench_job(expected: str, deliveries: Mapping[str, str], call: bytes) -> bytes:
    """Dask's dashboard shows this function's name."""
    worker = get_worker()
    check(expected, worker)  # it may have joined late
    with _ONE_JOB:
        problems = {key: worker.plugins[name].problem for key, name in deliveries.items()}  # type: ignore[attr-defined]
        return pickle.dumps(make_call(call, problems), pickle.HIGHEST_PROTOCOL)

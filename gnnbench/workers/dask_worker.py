"""The side of a cluster that runs in Dask's workers. The scheduler imports it too, so it needs no torch."""

import os
import pickle
import threading
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4

from distributed import Worker, WorkerPlugin, get_worker

import gnnbench
from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.messages import warn
from gnnbench.usercode import pulse
from gnnbench.workers.calls import first_line, make_call

ONE_THREAD = "Start each worker as a process of its own with one thread: dask worker --nthreads 1."
_ONE_JOB = threading.Lock()  # Jobs draw from the process's generators, so two must not run at once.
METRIC = "gnnbench_silence"
_ticket = ""  # This names the latest job of this process.


class Delivery(WorkerPlugin):
    """Carries one problem. The scheduler hands a plugin once to each worker, also to those that join later."""

    def __init__(self, problem: object) -> None:
        self.name, self.pickled = f"gnnbench-{uuid4().hex}", pickle.dumps(problem, pickle.HIGHEST_PROTOCOL)

    @cached_property
    def problem(self) -> Any:
        return pickle.loads(vars(self).pop("pickled"))


@cache
def release() -> str:
    """Name this gnnbench by its version and its source, since checkouts of one version can differ."""
    root = Path(gnnbench.__file__).parent
    sources = {file.relative_to(root).as_posix(): file.read_text("utf-8") for file in root.rglob("*.py")}
    return f"{gnnbench.__version__} (source {digest(sources)[:8]})"


@cache
def _process() -> str:
    return uuid4().hex


def check(expected: str, dask_worker: Worker) -> str:
    """Refuse an unfit worker, and return a name for a fit one's process."""
    if dask_worker.state.nthreads != 1:
        raise InputError(f"The worker {dask_worker.address} has {dask_worker.state.nthreads} threads. {ONE_THREAD}")
    if release() != expected:
        raise InputError(
            f"The worker {dask_worker.address} has gnnbench {release()}, and this is {expected}. "
            "Install the same on both, and restart the workers."
        )
    return _process()


def gnnbench_job(expected: str, ticket: str, deliveries: Mapping[str, str], call: bytes) -> bytes:
    """Run one call. Dask's dashboard shows this function's name."""
    from gnnbench.engine.devices import context_is_dead, is_usable

    global _ticket
    worker = get_worker()
    check(expected, worker)  # It may have joined after the first check.
    with _ONE_JOB:
        _ticket = ticket
        # Dask sends a worker's metrics to the scheduler with each heartbeat, so nobody waits for a busy worker.
        worker.metrics.setdefault(METRIC, lambda _: {_ticket: pulse.silence(pulse.last)})
        if not is_usable():
            _end("an earlier job has damaged its CUDA context")
        problems = {key: worker.plugins[name].problem for key, name in deliveries.items()}  # type: ignore[attr-defined]
        try:
            return pickle.dumps(make_call(call, problems), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            if context_is_dead():
                _end(first_line(error))
            raise


def abandon(ticket: str, dask_worker: Worker) -> None:
    """End this worker in a second. By then its job is cancelled, so that Dask does not give it to the next."""
    if ticket == _ticket:
        dask_worker.loop.call_later(1, _end, "its job has reached --timeout")


def _end(reason: str) -> NoReturn:
    """A worker with a dead context would fail every job in the queue. Dask replaces it, and runs its job again."""
    warn(f"This gnnbench worker ends: {reason}.")
    os._exit(1)

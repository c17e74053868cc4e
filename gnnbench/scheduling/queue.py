"""Hands packs to the workers as jobs, starts a job again if its worker dies, and fails one that hangs."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic

from gnnbench.engine.jobs import failure, regroup, run_job, try_timing
from gnnbench.engine.plans import Plan
from gnnbench.messages import say
from gnnbench.scheduling.packing import JOB_SECONDS, MEMORY_SHARE, Packer
from gnnbench.scheduling.pending import PendingPack, Purpose, T
from gnnbench.scheduling.sharing import SharedGpus
from gnnbench.usercode import pulse
from gnnbench.workers.calls import WorkerDiedError
from gnnbench.workers.crowding import NO_MEMORY, CrowdedOutError
from gnnbench.workers.pool import Workers

SIDE_BY_SIDE = 16  # A GPU's job has at most so many packs.
ATTEMPTS = 3  # A pack whose worker dies so many times has failed.
LOOK_SECONDS = 1  # Jobs that hang, jobs that lack a worker, and new workers are noticed this often.


class JobQueue(Generic[T]):
    def __init__(
        self,
        workers: Workers,
        title: Callable[[PendingPack[T]], str] = lambda pack: pack.plan.model.name,
        with_states: Callable[[list[Plan]], list[Plan]] = list,
    ) -> None:
        """`with_states` is called only as a job starts, so that the packs that wait hold no states in memory."""
        self.workers, self.title, self.with_states = workers, title, with_states
        self.named: set[str] = set()  # These are the titles of the packs that were said to be silent.
        self.cramped: set[str] = set()  # These are the titles of those that were said to lack memory.
        self.hung: set[T] = set()  # The further packs of these owners fail at once, or each would take as long.
        self.looked = time.monotonic()
        self.waiting: list[PendingPack[T]] = []
        self.flying: dict[Future[Any], list[PendingPack[T]]] = {}

    @cached_property
    def gpus(self) -> SharedGpus | None:
        """The local GPUs. A CPU's workers and a cluster's are all alike, so their executor places the jobs."""
        return SharedGpus(self.workers.gpus, MEMORY_SHARE * self.workers.machine.memory) if self.workers.gpus else None

    def add(self, owner: T, plans: Iterable[Plan], rank: int = 0, purpose: Purpose = "train", note: str = "") -> None:
        for plan in plans:
            packer = Packer(self.workers.machine)
            seconds = packer.seconds(plan) if purpose == "train" else 0
            memory = packer.memory(plan.of(plan.runs[:2]) if purpose == "regroup" else plan)  # Vetting tries two runs.
            self.waiting.append(PendingPack(owner, plan, rank, seconds, memory, purpose, note))
        # Low ranks go first, so that results finish one by one. Then come the calls that make more jobs, and then
        # long packs, so that no worker ends alone.
        self.waiting.sort(key=lambda pack: (pack.rank, pack.purpose != "regroup", -pack.seconds))

    def submit(self) -> None:
        """Start as many jobs as there is room for."""
        while self.waiting and self.waiting[0].owner not in self.hung and self._has_room(self.waiting[0]):
            job = self._next_job()
            first, plans = job[0], [pack.plan for pack in job]
            function: Any = {"train": run_job, "time": try_timing, "regroup": regroup}[first.purpose]
            call = function, self.with_states(plans) if first.purpose == "train" else first.plan, self.workers.device
            self.flying[self.gpus.submit(first, *call) if self.gpus else self.workers.executor.submit(*call)] = job

    def answers(self) -> Iterator[tuple[list[PendingPack[T]], Any]]:
        """Yield each job with what its call returned. Packs can be added in the meantime.

        A job that dies or hangs is answered with failed runs if it was to be trained, and otherwise with the reason.
        """
        while self.waiting or self.flying:
            while doomed := next((pack for pack in self.waiting if pack.owner in self.hung), None):
                self.waiting.remove(doomed)
                yield self._failed(doomed, pulse.timed_out(self.workers.timeout or 0))
            self.submit()
            for future in wait(self.flying, LOOK_SECONDS, FIRST_COMPLETED).done:
                if answer := self._collect(future):
                    self.submit()  # The worker must not idle while its job is being recorded.
                    yield answer
            if time.monotonic() - self.looked >= LOOK_SECONDS:
                self._look_for_hangs()
                if self.gpus:  # Jobs that are over in a moment seldom wait until now, and so start no process.
                    self.gpus.grow(self.waiting)

    def _collect(self, future: Future[Any]) -> tuple[list[PendingPack[T]], Any] | None:
        """Return a finished job with its answer, unless it must start again."""
        job, error = self.flying.pop(future), future.exception()
        lacked_memory = isinstance(error, CrowdedOutError) or bool(NO_MEMORY.search(str(error)))
        crowded = self.gpus and self.gpus.release(future, job[0], error is not None, lacked_memory)
        if isinstance(error, WorkerDiedError):
            job = [pack.after_death() for pack in job]
            if job[0].deaths >= ATTEMPTS:
                return self._failed(job[0], f"its worker died {ATTEMPTS} times ({error})")
            say(f"A worker died ({error}). Its job starts again.")
        elif not crowded:
            return job, future.result()
        elif lacked_memory:
            for title in self._untold(job, self.cramped):
                say(f"{title} ran out of memory on a shared GPU. Such a job starts again with the GPU to itself.")
        self._start_again(job)
        return None

    def _start_again(self, job: list[PendingPack[T]]) -> None:
        """Each pack is isolated, so that neither the rest of its job nor another worker can make it fail."""
        self.waiting[:0] = [replace(pack, isolated=True) for pack in job]

    def _failed(self, pack: PendingPack[T], reason: str) -> tuple[list[PendingPack[T]], Any]:
        if pack.purpose != "train":
            return [pack], reason
        return [pack], ([[failure(pack.plan, reason)]], self.workers.machine.environment)

    def _look_for_hangs(self) -> None:
        self.looked, timeout, executor = time.monotonic(), self.workers.timeout, self.workers.executor
        for future, seconds in executor.silences().items():
            job = self.flying.get(future, [])
            if job and timeout and seconds >= timeout:
                executor.abandon(future)
                del self.flying[future]
                crowded = self.gpus and self.gpus.release(future, job[0], failed=True)
                if len(job) == 1 and not crowded:  # Otherwise it is not yet known which pack hangs, if any does.
                    self.hung.add(job[0].owner)
                self._start_again(job)
            elif seconds >= pulse.LONG_SILENCE:
                for title in self._untold(job, self.named):
                    pulse.report_silence(title, timeout)

    def _untold(self, job: list[PendingPack[T]], told: set[str]) -> list[str]:
        """Return the job's titles that are not in `told`, and add them to it."""
        titles = sorted(set(map(self.title, job)) - told)
        told.update(titles)
        return titles

    def _has_room(self, pack: PendingPack[T]) -> bool:
        used = sum(self._host_memory(other) for job in self.flying.values() for other in job)
        if used and (more := self._host_memory(pack)) and used + more > self.workers.host_memory:
            return False
        # An executor gets one job more than it has workers, so that none idles while the coordinator is busy.
        return self.gpus.has_room(pack) if self.gpus else len(self.flying) <= self.workers.count()

    def _host_memory(self, pack: PendingPack[T]) -> float:
        return pack.memory if pack.is_control or not self.workers.machine.cuda else 0

    def _next_job(self) -> list[PendingPack[T]]:
        job, machine = [self.waiting.pop(0)], self.workers.machine
        if not (machine.cuda and job[0].may_share_job):
            return job
        idle = max(1, self.workers.count() - (self.gpus.busy() if self.gpus else len(self.flying)))
        most = min(SIDE_BY_SIDE, -(-(len(self.waiting) + 1) // idle))
        for pack in [pack for pack in self.waiting if pack.may_share_job]:
            memory, seconds = sum(p.memory for p in [*job, pack]), sum(p.seconds for p in [*job, pack])
            if len(job) == most or memory > MEMORY_SHARE * machine.memory or seconds > JOB_SECONDS:
                break
            job.append(pack)
            self.waiting.remove(pack)
        return job

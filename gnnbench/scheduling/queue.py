"""Hands packs to the workers as jobs, starts a job again if its worker dies, and fails one that hangs."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from gnnbench.engine.jobs import failure, run_job, try_timing
from gnnbench.engine.plans import Plan
from gnnbench.messages import say
from gnnbench.models.base import Trained
from gnnbench.scheduling.packing import JOB_SECONDS, MEMORY_SHARE, Packer
from gnnbench.usercode import pulse
from gnnbench.workers.calls import WorkerDiedError
from gnnbench.workers.pool import Workers

SIDE_BY_SIDE = 16  # A GPU's job has at most so many packs.
ATTEMPTS = 3  # A pack whose worker dies so many times has failed.
LOOK_SECONDS = 1  # Jobs that hang, and workers that have joined a cluster, are noticed this often.
HOST_MEMORY_SHARE = 0.7  # The jobs of all local CPU workers are planned for this share of the machine's memory.
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class PendingPack(Generic[T]):
    owner: T  # whatever the caller needs in order to record the answer
    plan: Plan
    rank: int
    seconds: float
    memory: float
    timing: bool  # whether the run is only timed for a few epochs, and not trained
    attempt: int = 1

    @property
    def needs_own_job(self) -> bool:
        return self.timing or self.attempt > 1 or self.plan.is_user_code or not isinstance(self.plan.model, Trained)


class JobQueue(Generic[T]):
    def __init__(
        self, workers: Workers, title: Callable[[PendingPack[T]], str] = lambda pack: pack.plan.model.name
    ) -> None:
        self.workers, self.title = workers, title
        self.named: set[str] = set()  # These are the titles of the packs that were said to be silent.
        self.hung: set[T] = set()  # The further packs of these owners fail at once, or each would take as long.
        self.looked = time.monotonic()
        self.waiting: list[PendingPack[T]] = []
        self.flying: dict[Future[Any], list[PendingPack[T]]] = {}

    def add(self, owner: T, plans: Iterable[Plan], rank: int = 0, timing: bool = False) -> None:
        for plan in plans:
            packer = Packer(self.workers.machine)
            seconds = 0 if timing else packer.seconds(plan)
            self.waiting.append(PendingPack(owner, plan, rank, seconds, packer.memory(plan), timing))
        # Low ranks go first, so that results finish one by one, and long packs, so that no worker ends alone.
        self.waiting.sort(key=lambda pack: (pack.rank, -pack.seconds))

    def submit(self) -> None:
        """Start as many jobs as there is room for."""
        while self.waiting and self.waiting[0].owner not in self.hung and self._has_room(self.waiting[0].memory):
            job = self._next_job()
            plans, device, submit = [pack.plan for pack in job], self.workers.device, self.workers.executor.submit
            self.flying[submit(try_timing, plans[0], device) if job[0].timing else submit(run_job, plans, device)] = job

    def answers(self) -> Iterator[tuple[list[PendingPack[T]], Any]]:
        """Yield each job with what `run_job` or `try_timing` returned. Packs can be added in the meantime."""
        while self.waiting or self.flying:
            while doomed := next((pack for pack in self.waiting if pack.owner in self.hung), None):
                self.waiting.remove(doomed)
                yield self._failed(doomed, pulse.timed_out(self.workers.timeout or 0))
            self.submit()
            for future in wait(self.flying, LOOK_SECONDS, FIRST_COMPLETED).done:
                job = self.flying.pop(future)
                if not isinstance(death := future.exception(), WorkerDiedError):
                    yield job, future.result()
                elif job[0].attempt < ATTEMPTS:
                    say(f"A worker died ({death}). Its job starts again.")
                    self.waiting[:0] = [replace(pack, attempt=pack.attempt + 1) for pack in job]
                else:
                    yield self._failed(job[0], f"its worker died {ATTEMPTS} times ({death})")
            if time.monotonic() - self.looked >= LOOK_SECONDS:
                self._look_for_hangs()

    def _failed(self, pack: PendingPack[T], reason: str) -> tuple[list[PendingPack[T]], Any]:
        return [pack], reason if pack.timing else ([[failure(pack.plan, reason)]], self.workers.machine.environment)

    def _look_for_hangs(self) -> None:
        self.looked, timeout, executor = time.monotonic(), self.workers.timeout, self.workers.executor
        for future, seconds in executor.silences().items():
            job = self.flying.get(future, [])
            if job and timeout and seconds >= timeout:
                executor.abandon(future)
                del self.flying[future]
                if len(job) == 1:  # The packs of a larger job start again one by one, which shows the one that hangs.
                    self.hung.add(job[0].owner)
                self.waiting[:0] = [replace(pack, attempt=pack.attempt + 1) for pack in job]
            elif seconds >= pulse.LONG_SILENCE:
                for title in sorted(set(map(self.title, job)) - self.named):
                    self.named.add(title)
                    pulse.report_silence(title, timeout)

    def _has_room(self, memory: float) -> bool:
        used = sum(pack.memory for job in self.flying.values() for pack in job)
        if self.workers.share_memory and used and used + memory > HOST_MEMORY_SHARE * self.workers.machine.memory:
            return False
        # There is one job more than there are workers, so that none idles while a job is being recorded.
        return len(self.flying) <= self.workers.count()

    def _next_job(self) -> list[PendingPack[T]]:
        job, machine = [self.waiting.pop(0)], self.workers.machine
        if not machine.cuda or job[0].needs_own_job:
            return job
        idle = max(1, self.workers.count() - len(self.flying))
        most = min(SIDE_BY_SIDE, -(-(len(self.waiting) + 1) // idle))
        for pack in [pack for pack in self.waiting if not pack.needs_own_job]:
            memory, seconds = sum(p.memory for p in [*job, pack]), sum(p.seconds for p in [*job, pack])
            if len(job) == most or memory > MEMORY_SHARE * machine.memory or seconds > JOB_SECONDS:
                break
            job.append(pack)
            self.waiting.remove(pack)
        return job

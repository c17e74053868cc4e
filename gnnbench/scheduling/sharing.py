"""Decides which of a local GPU's workers gets a job, and when the GPU gets another worker."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

from gnnbench.engine.devices import machine
from gnnbench.scheduling.pending import PendingPack
from gnnbench.workers.crowding import among_others
from gnnbench.workers.local import Worker

CONTEXT_BYTES = 0.75 * 2**30  # Each process is taken to need this much of a GPU for its CUDA context.


@dataclass(frozen=True)
class Seat:
    """A job's place on a GPU."""

    worker: Worker
    memory: float
    shared: bool  # whether other jobs may run beside it
    crowded: bool  # whether the GPU may have other processes while it runs, even idle ones


class Gpu:
    def __init__(self, workers: Sequence[Worker], budget: float) -> None:
        self.workers, self.budget = list(workers), budget
        self.seats: dict[Future[Any], Seat] = {}  # the jobs in flight
        self.starting: dict[Worker, Future[Any]] = {}

    def is_shared_by(self, pack: PendingPack[Any], memory: float) -> bool:
        return pack.may_share_gpu and len(self.workers) > 1 and memory + 2 * CONTEXT_BYTES <= self.budget

    def has_room(self, memory: float, new_workers: int = 0) -> bool:
        """Tell whether more may run beside the jobs in flight."""
        used = sum(seat.memory for seat in self.seats.values()) + (len(self.live()) + new_workers) * CONTEXT_BYTES
        return all(seat.shared for seat in self.seats.values()) and used + memory <= self.budget

    def live(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.is_running or worker in self.starting]

    def idle(self, running: bool) -> list[Worker]:
        taken = {seat.worker for seat in self.seats.values()} | self.starting.keys()
        return [worker for worker in self.workers if worker not in taken and worker.is_running == running]

    def admit_started(self) -> None:
        """A worker that cannot start is given up, since a GPU can be full, or set to allow only one process."""
        for worker, greeting in list(self.starting.items()):
            if greeting.done():
                del self.starting[worker]
                if greeting.exception():
                    worker.end()
                    self.workers.remove(worker)

    def end_all_but(self, kept: Worker) -> None:
        for worker in self.live():
            if worker is not kept:
                worker.end()
        self.starting.clear()


class SharedGpus:
    """Keeps the jobs and the processes of each GPU within `budget` bytes. An empty GPU takes any job."""

    def __init__(self, workers: Sequence[Sequence[Worker]], budget: float) -> None:
        self.gpus = [Gpu(group, budget) for group in workers]
        self.least_memory: dict[tuple[str, str], float] = {}  # for the models whose estimates have proved too low

    def busy(self) -> int:
        return sum(bool(gpu.seats) for gpu in self.gpus)

    def has_room(self, pack: PendingPack[Any]) -> bool:
        return self._gpu_for(pack) is not None

    def submit(self, pack: PendingPack[Any], function: Callable[..., Any], *args: Any) -> Future[Any]:
        """Start the job that begins with this pack, for which there must be room."""
        gpu, memory = self._gpu_for(pack), self._memory(pack)
        assert gpu is not None
        worker, shared = (gpu.idle(running=True) or gpu.idle(running=False))[0], gpu.is_shared_by(pack, memory)
        if pack.isolated:
            gpu.end_all_but(worker)
        crowded = shared or any(other is not worker for other in gpu.live())
        future = worker.submit(among_others, function, *args) if crowded else worker.submit(function, *args)
        gpu.seats[future] = Seat(worker, memory, shared, crowded)
        return future

    def release(self, future: Future[Any], pack: PendingPack[Any], failed: bool, lacked_memory: bool = False) -> bool:
        """Free a job's seat, and tell whether other processes may be to blame for its failure."""
        gpu = next(gpu for gpu in self.gpus if future in gpu.seats)
        seat = gpu.seats.pop(future)
        if not (failed and seat.crowded):
            return False
        seat.worker.end()  # It may keep a verdict on the model that it reached for lack of memory.
        if lacked_memory and seat.shared:
            # This about halves the jobs that run at once, and only once for all those that fail together.
            doubled = 2 * max(seat.memory, gpu.budget / len(gpu.workers))
            self.least_memory[_subject(pack)] = max(doubled, self._memory(pack))
        return True

    def grow(self, waiting: Iterable[PendingPack[Any]]) -> None:
        """Start a worker for each of the next jobs that lacks only that. No job waits for a worker's imports."""
        provided = sum(len(gpu.starting) for gpu in self.gpus)
        for pack in islice(takewhile(lambda pack: pack.may_share_gpu, waiting), provided, None):
            memory = self._memory(pack)
            roomy = [
                gpu
                for gpu in self.gpus
                if gpu.seats and gpu.idle(running=False) and gpu.has_room((len(gpu.starting) + 1) * memory, 1)
            ]
            if not roomy or self.has_room(pack):
                return
            gpu = min(roomy, key=lambda gpu: len(gpu.live()))
            worker = gpu.idle(running=False)[0]
            gpu.starting[worker] = worker.submit(machine, "cuda")

    def _gpu_for(self, pack: PendingPack[Any]) -> Gpu | None:
        memory = self._memory(pack)
        for gpu in sorted(self.gpus, key=lambda gpu: len(gpu.seats)):
            gpu.admit_started()
            if not gpu.seats or (gpu.is_shared_by(pack, memory) and gpu.idle(running=True) and gpu.has_room(memory)):
                return gpu
        return None

    def _memory(self, pack: PendingPack[Any]) -> float:
        return max(0 if pack.is_control else pack.memory, self.least_memory.get(_subject(pack), 0))


def _subject(pack: PendingPack[Any]) -> tuple[str, str]:
    return pack.plan.model.digest, pack.plan.problem.key

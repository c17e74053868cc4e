"""Keeps all results' waves in flight at once, and commits each job as it returns."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gnnbench.engine.cost import cost_of
from gnnbench.engine.jobs import failure, run_job, time_alone
from gnnbench.engine.plans import Finished, Plan
from gnnbench.messages import say
from gnnbench.models.base import Trained
from gnnbench.planning.experiments import Row
from gnnbench.scheduling.packing import JOB_SECONDS, MEMORY_SHARE, Packer
from gnnbench.scheduling.progress import Meter
from gnnbench.scheduling.recording import pack_record
from gnnbench.search.selection import Wave, waves
from gnnbench.store.ledger import WritableLedger
from gnnbench.store.records import RunRecord, Speed
from gnnbench.workers.calls import WorkerDiedError
from gnnbench.workers.pool import Workers

SIDE_BY_SIDE = 16  # packs in one GPU job
ATTEMPTS = 3  # at a pack whose worker keeps dying
LOOK_SECONDS = 2  # for workers that have joined


class Study:
    """One result on its way through its waves."""

    def __init__(self, row: Row, rank: int) -> None:
        assert row.experiment is not None
        self.record, self.experiment, self.rank, self.waves = row.record, row.experiment, rank, waves(row.experiment)
        self.wave: Wave | None = None
        self.done: dict[str, RunRecord] = {}
        self.waiting = 0  # orders of the current wave
        self.notes: set[str] = set()


@dataclass(frozen=True, eq=False)
class PendingPack:
    study: Study
    plan: Plan
    seconds: float
    memory: float
    timing: bool = False  # a short timing of one run alone, instead of training
    attempt: int = 1

    @property
    def solitary(self) -> bool:
        return (
            self.timing or self.attempt > 1 or not isinstance(self.plan.model, Trained) or self.plan.model.is_user_code
        )


class Coordinator:
    def __init__(self, ledger: WritableLedger, workers: Workers, pack: int | None, meter: Meter) -> None:
        self.ledger, self.workers, self.pack, self.meter = ledger, workers, pack, meter
        self.queue: list[PendingPack] = []
        self.flying: dict[Future[Any], list[PendingPack]] = {}

    @cached_property
    def packer(self) -> Packer:
        return Packer(self.workers.machine, self.pack)

    def run(self, rows: Sequence[Row]) -> None:
        for rank, row in enumerate(rows):
            self._advance(Study(row, rank))
            if not self.packer.machine.cuda:  # a GPU does better with many results' packs in one job
                self._submit()
        while self.queue or self.flying:
            self._submit()
            for future in wait(self.flying, LOOK_SECONDS, FIRST_COMPLETED).done:
                self._land(self.flying.pop(future), future)

    def _advance(self, study: Study) -> None:
        """On to the next wave that has anything left to do."""
        while not study.waiting:
            records = study.wave and [study.done[run.key] for run in study.wave.runs]
            try:
                study.wave = study.waves.send(records)  # type: ignore[arg-type]
            except StopIteration:
                self.ledger.update_result(study.record.model_copy(update={"state": "finished"}))
                self.meter.finish(study.record)
                return
            self._enqueue(study, study.wave)

    def _enqueue(self, study: Study, wave: Wave) -> None:
        members = zip(wave.runs, wave.positions, strict=True)
        self.ledger.put_members(study.record.key, [(wave.stage, run.split.fold, at, run.key) for run, at in members])
        study.done = {run.key: record for run in wave.runs if (record := self.ledger.settled(run.key))}
        self.meter.advance(study.record, len(study.done), trained=False)
        # Packed as if nothing were done, so that a resumed command makes the packs that an unbroken one would.
        plans = self.packer.packs(study.experiment, wave.runs)
        left = [plan.of(runs) for plan in plans if (runs := [run for run in plan.runs if run.key not in study.done])]
        orders = [PendingPack(study, p, self.packer.seconds(p), cost_of(p).memory * len(p.runs)) for p in left]
        if wave.stage == "final" and study.record.speed is None and isinstance(study.experiment.model, Trained):
            one = plans[0].of(plans[0].runs[:1])
            orders.append(PendingPack(study, one, 0, cost_of(one).memory, timing=True))
        study.waiting = len(orders)
        # Earlier results first, so that they finish one by one; long packs first, so that no worker ends alone.
        self.queue = sorted(self.queue + orders, key=lambda order: (order.study.rank, -order.seconds))

    def _submit(self) -> None:
        while self.queue and self._has_room(self.queue[0]):
            job = self._next_job()
            first, device, submit = job[0], self.workers.device, self.workers.executor.submit
            if first.timing:
                self.flying[submit(time_alone, first.plan, device)] = job
            else:
                self.flying[submit(run_job, [order.plan for order in job], device)] = job

    def _has_room(self, order: PendingPack) -> bool:
        return self.workers.has_room([sum(other.memory for other in job) for job in self.flying.values()], order.memory)

    def _next_job(self) -> list[PendingPack]:
        job = [self.queue.pop(0)]
        if not self.packer.machine.cuda or job[0].solitary:
            return job
        idle = max(1, self.workers.count() - len(self.flying))
        most = min(SIDE_BY_SIDE, -(-(len(self.queue) + 1) // idle))
        for order in [order for order in self.queue if not order.solitary]:
            memory, seconds = sum(o.memory for o in [*job, order]), sum(o.seconds for o in [*job, order])
            if len(job) == most or memory > MEMORY_SHARE * self.packer.machine.memory or seconds > JOB_SECONDS:
                break
            job.append(order)
            self.queue.remove(order)
        return job

    def _land(self, job: list[PendingPack], future: Future[Any]) -> None:
        try:
            answer = future.result()
        except WorkerDiedError as death:
            if job[0].attempt < ATTEMPTS:
                say(f"A worker died ({death}). Its job starts again.")
                self.queue[:0] = [replace(order, attempt=order.attempt + 1) for order in job]
                return
            reason = f"its worker died {ATTEMPTS} times ({death}), perhaps for lack of memory"
            answer = None if job[0].timing else ([[failure(job[0].plan, reason)]], self.packer.machine.environment)
        if job[0].timing:
            self._record_speed(job[0], answer)
        else:
            self._record_packs(job, *answer)
        for study, count in Counter(order.study for order in job).items():
            study.waiting -= count
            self._advance(study)

    def _record_packs(self, job: list[PendingPack], answers: list[list[Finished]], environment: dict[str, str]) -> None:
        packs = [
            (order.study, pack_record(order.study.experiment.evaluator, order.plan, finished, environment))
            for order, pieces in zip(job, answers, strict=True)
            for finished in pieces
        ]
        self.ledger.commit(pack for _, pack in packs)
        for study, pack in packs:
            study.done |= {run.key: self.ledger.settled(run.key) or run for run in pack.runs}
            self.meter.advance(study.record, len(pack.runs), trained=True)
            if pack.note and pack.note not in study.notes:
                study.notes.add(pack.note)
                say(f"{study.record.model} on {study.record.benchmark} runs {pack.path}: {pack.note}.")

    def _record_speed(self, order: PendingPack, seconds: float | None) -> None:
        if seconds:
            device, edges = self.packer.machine.environment["device"], cost_of(order.plan).edges
            speed = Speed(seconds_per_epoch=seconds, edges_per_second=edges / seconds, device=device)
            order.study.record = order.study.record.model_copy(update={"speed": speed})

"""Keeps the waves of all results in flight at once, and commits each job as it returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gnnbench.engine.cost import cost_of
from gnnbench.engine.jobs import failure
from gnnbench.engine.plans import Finished, Origin, Plan, Run
from gnnbench.messages import say
from gnnbench.models.base import Trained
from gnnbench.planning.experiments import Row
from gnnbench.scheduling.manifests import RecordedPlans
from gnnbench.scheduling.packing import Packer
from gnnbench.scheduling.pending import PendingPack, Purpose
from gnnbench.scheduling.progress import Meter
from gnnbench.scheduling.queue import JobQueue
from gnnbench.scheduling.recording import pack_record
from gnnbench.scheduling.states import States
from gnnbench.search.selection import Wave, waves
from gnnbench.store.ledger import WritableLedger
from gnnbench.store.records import PackRecord, RunRecord, Speed
from gnnbench.workers.pool import Workers


class Study:
    """One result on its way through its waves."""

    def __init__(self, row: Row, rank: int) -> None:
        assert row.experiment is not None
        self.record, self.experiment, self.rank, self.waves = row.record, row.experiment, rank, waves(row.experiment)
        self.wave: Wave | None = None
        self.done: dict[str, RunRecord] = {}  # the current wave's finished runs, by key
        self.found: set[str] = set()  # the keys of those that the ledger had when the wave began
        self.paused: set[str] = set()  # the keys of its runs whose states may still be needed
        self.waiting = 0  # the current wave's packs that have not come back
        self.notes: set[str] = set()  # what the user has been told about it
        self.title = f"{row.record.model} on {row.record.benchmark}"

    def left_of(self, plans: Sequence[Plan]) -> list[Plan]:
        """Leave out the runs that need no training, and the packs that have no others."""
        return [plan.of(runs) for plan in plans if (runs := [run for run in plan.runs if run.key not in self.found])]


class Coordinator:
    def __init__(self, ledger: WritableLedger, states: States, workers: Workers, packer: Packer, meter: Meter) -> None:
        self.ledger, self.states, self.packer, self.meter = ledger, states, packer, meter
        self.queue: JobQueue[Study] = JobQueue(workers, lambda pack: pack.owner.title, states.handed_to)

    def run(self, rows: Sequence[Row]) -> None:
        for rank, row in enumerate(rows):
            self._advance(Study(row, rank))
            if not self.packer.machine.cuda:  # A GPU does better with the packs of many results in one job.
                self.queue.submit()
        for job, answer in self.queue.answers():
            if job[0].purpose == "time":
                self._record_speed(job[0], answer)
            elif job[0].purpose == "regroup":
                self._enqueue_pieces(job[0], answer)
            else:
                self._record_packs(job, *answer)
            for study, count in Counter(pack.owner for pack in job).items():
                study.waiting -= count
                self._advance(study)

    def _advance(self, study: Study) -> None:
        """Go on to the next wave that has anything left to do, unless the current one is still training."""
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
        study.found = set(study.done)
        if wave.earlier or wave.stage == "final":  # A rung has been judged, and only its survivors need their states.
            needed = study.paused & {record.key for record in wave.earlier}
            self.states.drop(study.paused - needed)
            study.paused = needed
        self.meter.begin(study.record, wave)
        self.meter.advance(study.record, study.done.values())
        # The wave is packed and regrouped as if nothing were done, so a resumed command makes an unbroken one's packs.
        plans = self.packer.packs(study.experiment, self._with_origins(study, wave))
        unvetted = [plan for plan in plans if plan.is_user_code and len(plan.runs) > 1]
        self._add(study, [plan for plan in unvetted if study.left_of([plan])], "regroup")
        self._add(study, study.left_of([plan for plan in plans if plan not in unvetted]))
        if wave.stage == "final" and study.record.speed is None and isinstance(study.experiment.model, Trained):
            self._add(study, [plans[0].of(plans[0].runs[:1])], "time")

    def _with_origins(self, study: Study, wave: Wave) -> list[Run]:
        if not wave.earlier:
            return wave.runs
        plans = RecordedPlans(self.ledger.manifest, study.experiment.evaluator, study.experiment.model)
        pairs = zip(wave.runs, wave.earlier, strict=True)
        return [replace(run, origin=Origin(before.key, before.pack, plans[before.pack])) for run, before in pairs]

    def _enqueue_pieces(self, pending: PendingPack[Study], answer: tuple[list[list[int]], str] | str) -> None:
        study, plan = pending.owner, pending.plan
        if isinstance(answer, str):
            (left,) = study.left_of([plan])
            self._record_packs([pending], [[failure(left, answer)]], self.packer.machine.environment)
            return
        groups, note = answer
        pieces = [plan.of([plan.runs[position] for position in group]) for group in groups]
        self._add(study, study.left_of(pieces), note=note if len(pieces) > 1 else "")

    def _add(self, study: Study, plans: Sequence[Plan], purpose: Purpose = "train", note: str = "") -> None:
        self.queue.add(study, plans, study.rank, purpose, note)
        study.waiting += len(plans)

    def _record_packs(
        self, job: list[PendingPack[Study]], answers: list[list[Finished]], environment: dict[str, str]
    ) -> None:
        packs = [
            (pending.owner, self._pack_record(pending, finished, environment), finished.states)
            for pending, pieces in zip(job, answers, strict=True)
            for finished in (_with_note(piece, pending.note) for piece in pieces)
        ]
        self.ledger.commit(pack for _, pack, _ in packs)
        for study, pack, states in packs:
            self.states.put(pack.key, states)
            study.paused |= states.keys()
            study.done |= {run.key: self.ledger.settled(run.key) or run for run in pack.runs}
            self.meter.advance(study.record, pack.runs)
            if pack.note and pack.note not in study.notes:
                study.notes.add(pack.note)
                say(f"{study.title} runs {pack.path}: {pack.note}.")

    def _pack_record(self, pending: PendingPack[Study], finished: Finished, environment: dict[str, str]) -> PackRecord:
        """A survivor's seconds include those of its earlier rungs."""
        pack = pack_record(pending.owner.experiment.evaluator, pending.plan, finished, environment)
        earlier = {run.key: run.origin and self.ledger.settled(run.origin.run) for run in pending.plan.runs}
        spent = {key: record.seconds if record else 0 for key, record in earlier.items()}
        return replace(pack, runs=[replace(run, seconds=spent[run.key] + run.seconds) for run in pack.runs])

    def _record_speed(self, pending: PendingPack[Study], seconds: float | str) -> None:
        study = pending.owner
        if isinstance(seconds, str):
            say(f"{study.title} could not be timed: {seconds.rstrip('.')}.")
        elif seconds:  # A coarse clock can measure zero.
            device, edges = self.packer.machine.environment["device"], cost_of(pending.plan).edges
            speed = Speed(seconds_per_epoch=seconds, edges_per_second=edges / seconds, device=device)
            study.record = study.record.model_copy(update={"speed": speed})


def _with_note(finished: Finished, note: str) -> Finished:
    """Put the reason for a regrouping before a piece's own notes. If the piece fails, the pack was not the cause."""
    if not note or finished.path == "failed":
        return finished
    return replace(finished, note="; ".join(filter(None, dict.fromkeys(f"{note}; {finished.note}".split("; ")))))

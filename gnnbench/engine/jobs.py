"""What a worker does with a job: it trains the packs side by side where it can, and keeps any failure to one pack."""

import gc
import pickle
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, pairwise
from statistics import median

import torch

from gnnbench.digest import digest
from gnnbench.engine import controls
from gnnbench.engine.cost import cost_of
from gnnbench.engine.devices import context_is_dead, machine, repeatable, worker_device
from gnnbench.engine.plans import JOB_STATE_BYTES, Finished, Outcome, Plan
from gnnbench.engine.streams import stream_for
from gnnbench.engine.training import Trainer
from gnnbench.engine.users_trainer import UsersTrainer
from gnnbench.engine.vetting import Verdict, summary, undisturbed, vet
from gnnbench.messages import say
from gnnbench.models.base import Control
from gnnbench.tasks.base import Task
from gnnbench.tasks.problem import Problem
from gnnbench.tasks.registry import TASKS
from gnnbench.usercode import pulse
from gnnbench.usercode.isolation import host_randomness
from gnnbench.usercode.tracebacks import explain

OUT_OF_MEMORY = "one run alone does not fit in memory; lower hidden, layers or batch_size, or use a larger device"
# The allocators of a CPU, of the CUDA driver and of cuBLAS raise no error of a class of its own.
NO_MEMORY = re.compile("can't allocate memory|CUDA error: out of memory|CUBLAS_STATUS_ALLOC_FAILED")
# A pack's turn ends after so many steps. A long epoch would fill its stream's queue, and hold the others up.
TURN = 8
UNVETTED = Verdict()  # A built-in model may do anything.


@lru_cache(4)
def task_on(problem: Problem, device: torch.device) -> Task:
    """Keep a problem's data on the device from pack to pack."""
    return TASKS[problem.task](problem, device)


def run_job(plans: Sequence[Plan], wanted_device: str) -> tuple[list[list[Finished]], dict[str, str]]:
    """Return the packs that each plan ended as, and this worker's environment. A user's model must come alone.

    An error is raised only if it has killed the CUDA context, since no pack can then be judged in this process.
    """
    device, environment = worker_device(wanted_device), machine(wanted_device).environment
    answers, room = _run_packs(plans, device), JOB_STATE_BYTES
    for finished in chain(*answers):
        if (size := sum(map(len, finished.states.values()))) > room:
            finished.states.clear()
        else:
            room -= size
    return answers, environment


def _run_packs(plans: Sequence[Plan], device: torch.device) -> list[list[Finished]]:
    if len(plans) > 1 and device.type == "cuda":
        try:
            return [[finished] for finished in _side_by_side([_with_states(plan, device) for plan in plans], device)]
        except Exception as error:  # One at a time, they give the same numbers and show which pack is at fault.
            if context_is_dead():
                raise
            say(f"A job's packs run one at a time, since side by side {summary(error)}.")
        _free_memory()
    return [_contained(plan, device) for plan in plans]


def regroup(plan: Plan, wanted_device: str) -> tuple[list[list[int]], str]:
    """Vet a user's pack. Return the positions of the runs of each piece that it must train as, and the reason.

    If vetting raises an error, the pack stays whole, and training it will report that error.
    """
    try:
        with _vetted(plan, worker_device(wanted_device)) as (_, verdict):
            return verdict.pieces(plan), verdict.why
    except (Exception, SystemExit) as error:
        if context_is_dead():
            raise
        return [list(range(len(plan.runs)))], summary(error)


def failure(plan: Plan, reason: str) -> Finished:
    return Finished({run.key: Outcome("failed", reason) for run in plan.runs}, "failed")


@contextmanager
def open_trainer(plan: Plan, device: torch.device) -> Iterator[Trainer]:
    """Load and vet a plan's model, and give a trainer whose stream is active."""
    with _vetted(plan, device) as (plan, verdict):
        trainer = _trainer(plan, device, verdict)
        with trainer.stream.active():
            yield trainer
            trainer.stream.forget()


def time_alone(plan: Plan, wanted_device: str) -> float:
    """Measure one run's seconds per epoch, over up to 12 epochs or about half a second."""
    device, brief = worker_device(wanted_device), replace(plan, stopping=replace(plan.stopping, epochs=12, patience=0))
    # A CPU's clock counts only the run's own time, whatever else the machine is doing.
    clock = time.thread_time if device.type == "cpu" else time.perf_counter
    with open_trainer(brief, device) as trainer:
        ticks = [clock()]
        for _ in trainer.train():
            trainer.stream.wait()
            ticks.append(clock())
            pulse.beat()
            # A GPU needs a few more epochs, since the first ones compile and capture.
            if ticks[-1] - ticks[0] > 0.5 and (device.type == "cpu" or trainer.epoch >= 5):
                break
    return median(end - start for start, end in pairwise(ticks))


def try_timing(plan: Plan, wanted_device: str) -> float | str:
    """Return the seconds of `time_alone`, or why there are none. A missing speed must not cost a result its scores."""
    try:
        return time_alone(plan, wanted_device)
    except (Exception, SystemExit) as error:
        if context_is_dead():
            raise
        return summary(error)


@contextmanager
def _vetted(plan: Plan, device: torch.device) -> Iterator[tuple[Plan, Verdict]]:
    """Make a plan's model ready to be trained inside this context, and say how it may be."""
    task = task_on(plan.problem, device)  # Other models share it, so it is made before a user's code changes a setting.
    plan = replace(plan, model=plan.model.bound(task, plan.runs[0].split.train))
    with plan.model.loaded(), repeatable(plan.is_user_code):
        verdict = vet(plan, task) if plan.is_user_code else UNVETTED
        if plan.is_user_code and device.type == "cuda":
            torch.cuda.synchronize()  # The pack's own stream will read what vetting has cached.
        yield plan, verdict


def _captures(verdict: Verdict, device: torch.device) -> bool:
    return device.type == "cuda" and verdict.captured


def _trainer(plan: Plan, device: torch.device, verdict: Verdict, slot: int = 0) -> Trainer:
    stream = stream_for(device, plan.seed, _captures(verdict, device), slot)
    stream.eager, shared_seed = plan.eager, plan.runs[0].seed if verdict.sharing == "batch" else None
    with stream.active():
        kind = UsersTrainer if plan.is_user_code else Trainer
        trainer = kind(plan, task_on(plan.problem, device), stream, verdict.sparse, shared_seed)
        if plan.start:
            states = [run.origin.state.removeprefix(_stamp(device)) for run in plan.runs if run.origin]
            trainer.resume(list(map(pickle.loads, states)))
        return trainer


def _stamp(device: torch.device) -> bytes:
    """A state begins with this, and serves only in the same environment. Elsewhere no replay could give its bits."""
    return digest(machine(device.type).environment).encode()


def _with_states(plan: Plan, device: torch.device) -> Plan:
    """Make the states that a pack lacks, by training the packs that they came from again."""
    if not plan.start:
        return plan
    origins = [run.origin for run in plan.runs if run.origin]
    states = {origin.run: origin.state for origin in origins if origin.state.startswith(_stamp(device))}
    for pack, earlier in {origin.pack: origin.plan for origin in origins if origin.run not in states}.items():
        wanted = {origin.run for origin in origins if origin.pack == pack}
        for finished in _contained(replace(earlier, eager=plan.eager), device):
            if finished.path == "failed":
                raise RuntimeError(next(iter(finished.outcomes.values())).reason)
            states |= {key: state for key, state in finished.states.items() if key in wanted}
    if len(states) < len(origins):  # In another environment than before, a run may stop short of its rung.
        return plan.of([replace(run, origin=None) for run in plan.runs])
    return plan.of([run.with_state(states[origin.run]) for run, origin in zip(plan.runs, origins, strict=True)])


def _side_by_side(plans: Sequence[Plan], device: torch.device, verdict: Verdict = UNVETTED) -> list[Finished]:
    start, trainers = time.perf_counter(), [_trainer(plan, device, verdict, slot) for slot, plan in enumerate(plans)]
    going, randomness = {trainer: trainer.train(TURN) for trainer in trainers}, host_randomness()
    while going:
        for trainer, turns in list(going.items()):
            with trainer.stream.active():
                if next(turns, "done"):
                    del going[trainer]
            pulse.beat()
    if plans[0].is_user_code and len(plans[0].runs) > 1:  # It may have begun to draw only in a late epoch.
        undisturbed(randomness)
    # The packs overlap, so they share the time by their estimated work.
    seconds, work = time.perf_counter() - start, [cost_of(t.plan).seconds(1, t.run_epochs, False) for t in trainers]
    return [
        Finished(
            {run.key: trainer.outcomes[run.key] for run in trainer.plan.runs},
            "packed" if len(trainer.plan.runs) > 1 else "alone",
            seconds=seconds * share / sum(work),
            states={key: _stamp(device) + pickle.dumps(state) for key, state in trainer.paused.items()},
        )
        for trainer, share in zip(trainers, work, strict=True)
    ]


def _contained(plan: Plan, device: torch.device) -> list[Finished]:
    """Train a pack. If it cannot run as planned it is split, down to single runs, whose failure is recorded."""
    runs, pieces, captures = plan.runs, [plan.of([run]) for run in plan.runs], False
    pulse.beat()
    try:
        if isinstance(plan.model, Control):
            start = time.perf_counter()
            outcomes = {run.key: controls.fit(plan.model, plan.problem, run) for run in runs}
            return [Finished(outcomes, "fitted", seconds=time.perf_counter() - start)]
        with _vetted(_with_states(plan, device), device) as (bound, verdict):
            if len(groups := verdict.pieces(plan)) == 1:
                captures = _captures(verdict, device) and not plan.eager
                return [replace(_side_by_side([bound], device, verdict)[0], note=verdict.why)]
        note, pieces = verdict.why, [plan.of([runs[position] for position in group]) for group in groups]
    except (Exception, SystemExit) as error:
        if context_is_dead():
            raise
        no_memory = isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(NO_MEMORY.search(str(error)))
        if captures and not no_memory:
            note, pieces = f"with no CUDA graphs, since with them {summary(error)}", [replace(plan, eager=True)]
        elif len(runs) == 1:
            return [failure(plan, OUT_OF_MEMORY if no_memory else explain(error))]
        elif no_memory:
            half = len(runs) // 2
            note, pieces = "split for lack of memory", [plan.of(runs[:half]), plan.of(runs[half:])]
        else:
            note = f"in a pack {summary(error)}"
    # This must wait until the handler has ended, since its traceback holds on to the failed pack's tensors.
    _free_memory()
    parts = [finished for piece in pieces for finished in _contained(piece, device)]
    # If the runs fail alone too, the pack was not the cause.
    return [part if part.path == "failed" else replace(part, note=note) for part in parts]


def _free_memory() -> None:
    gc.collect()  # A failed pack's CUDA graphs must go before their streams serve another.
    with suppress(RuntimeError):  # This fails after a capture that could not be ended.
        torch.cuda.empty_cache()

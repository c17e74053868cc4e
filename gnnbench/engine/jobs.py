"""What a worker does with a job: its packs side by side where it can, and whatever goes wrong kept to one pack."""

import gc
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from statistics import median

import torch

from gnnbench.engine import controls
from gnnbench.engine.cost import cost_of
from gnnbench.engine.devices import machine, repeatable, worker_device
from gnnbench.engine.plans import Finished, Outcome, Plan
from gnnbench.engine.streams import stream_for
from gnnbench.engine.training import Trainer
from gnnbench.engine.vetting import Verdict, summary, undisturbed, vet
from gnnbench.messages import say
from gnnbench.models.base import Control, Trained
from gnnbench.tasks.base import DeviceData
from gnnbench.tasks.problem import Problem
from gnnbench.tasks.registry import TASKS
from gnnbench.usercode.isolation import host_randomness
from gnnbench.usercode.tracebacks import explain

OUT_OF_MEMORY = "one run alone does not fit in memory; lower hidden, layers or batch_size, or use a larger device"


@lru_cache(4)
def device_data(problem: Problem, device: torch.device) -> DeviceData:
    return TASKS[problem.task](problem, device)


def run_job(plans: Sequence[Plan], wanted_device: str) -> tuple[list[list[Finished]], dict[str, str]]:
    """For each plan the packs that it ended as, and this worker's environment. A user's model is a job of its own."""
    device, environment = worker_device(wanted_device), machine(wanted_device).environment
    if len(plans) > 1 and device.type == "cuda":
        try:
            return [[finished] for finished in _side_by_side(plans, device)], environment
        except Exception as error:  # which gives the same numbers, and finds the pack that is at fault
            say(f"A job's packs run one at a time, since side by side {summary(error)}.")
        _free_memory()
    return [_contained(plan, device) for plan in plans], environment


def failure(plan: Plan, reason: str) -> Finished:
    return Finished({run.key: Outcome("failed", reason) for run in plan.runs}, "failed")


def trainer_for(plan: Plan, device: torch.device, sparse: bool = True) -> Trainer:
    stream = stream_for(device, plan.seed, _captures(plan, device))
    with stream.active():
        return Trainer(plan, device_data(plan.problem, device), stream, sparse)


def verdict_on(plan: Plan, device: torch.device) -> Verdict:
    if not _is_user_code(plan):
        return Verdict(packed=True, sparse=True)
    verdict = vet(plan, device_data(plan.problem, device))
    if device.type == "cuda":
        torch.cuda.synchronize()  # the pack's own stream will read what vetting has cached
    return verdict


def time_alone(plan: Plan, wanted_device: str) -> float | None:
    """Seconds per epoch of one run, from up to 12 epochs or about half a second. None if it does not run."""
    device = worker_device(wanted_device)
    try:
        with plan.model.loaded(), repeatable(_is_user_code(plan)):
            brief = replace(plan, stopping=replace(plan.stopping, epochs=12, patience=0))
            trainer = trainer_for(brief, device, verdict_on(brief, device).sparse)
            # On a CPU the run's own time, whatever else the machine is doing.
            clock = time.thread_time if device.type == "cpu" else time.perf_counter
            ticks = [clock()]
            with trainer.stream.active():
                for _ in trainer.train():
                    trainer.stream.wait()
                    ticks.append(clock())
                    # A GPU's first epochs compile and capture.
                    if ticks[-1] - ticks[0] > 0.5 and (device.type == "cpu" or len(ticks) > 5):
                        break
                trainer.stream.forget()
    except (Exception, SystemExit):
        return None
    return median(end - start for start, end in pairwise(ticks))


def _free_memory() -> None:
    gc.collect()  # a failed pack's CUDA graphs must go before their streams serve another
    with suppress(RuntimeError):  # after a failed capture
        torch.cuda.empty_cache()


def _is_user_code(plan: Plan) -> bool:
    return isinstance(plan.model, Trained) and plan.model.is_user_code


def _captures(plan: Plan, device: torch.device) -> bool:
    # A replay skips Python, where a user's code may count steps or draw numbers.
    return device.type == "cuda" and isinstance(plan.model, Trained) and not (plan.model.is_user_code or plan.eager)


def _side_by_side(plans: Sequence[Plan], device: torch.device, sparse: bool = True) -> list[Finished]:
    start, trainers = time.perf_counter(), [trainer_for(plan, device, sparse) for plan in plans]
    going, outcomes = {trainer: trainer.train() for trainer in trainers}, {}
    before = host_randomness()
    while going:
        for trainer, epochs in list(going.items()):
            with trainer.stream.active():
                try:
                    next(epochs)
                except StopIteration as end:
                    outcomes[trainer] = end.value
                    del going[trainer]
    if _is_user_code(plans[0]) and len(plans[0].runs) > 1:  # it may have begun to draw only in a late epoch
        undisturbed(before)
    # The packs overlap, so they share the time by their estimated work.
    seconds, done = time.perf_counter() - start, [outcomes[trainer] for trainer in trainers]
    work = [
        cost_of(p).seconds(1, sum(o.epochs for o in own.values()), False) for p, own in zip(plans, done, strict=True)
    ]
    return [
        Finished(own, "packed" if len(own) > 1 else "alone", seconds=seconds * share / sum(work))
        for own, share in zip(done, work, strict=True)
    ]


def _contained(plan: Plan, device: torch.device) -> list[Finished]:
    """Where a pack cannot run as planned it is split, down to single runs, whose failure is recorded."""
    runs, pieces = plan.runs, [plan.of([run]) for run in plan.runs]
    try:
        if isinstance(plan.model, Control):
            start = time.perf_counter()
            outcomes = {run.key: controls.fit(plan.model, plan.problem, run) for run in runs}
            return [Finished(outcomes, "fitted", seconds=time.perf_counter() - start)]
        with plan.model.loaded(), repeatable(_is_user_code(plan)):
            verdict = verdict_on(plan, device)
            if verdict.packed or len(runs) == 1:
                return [replace(_side_by_side([plan], device, verdict.sparse)[0], note=verdict.why)]
        note = verdict.why
    except (Exception, SystemExit) as error:
        no_memory = isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
        if _captures(plan, device) and not no_memory:
            note, pieces = f"with no CUDA graphs, since with them {summary(error)}", [replace(plan, eager=True)]
        elif len(runs) == 1:
            return [failure(plan, OUT_OF_MEMORY if no_memory else explain(error))]
        elif no_memory:
            note, pieces = (
                "split for lack of memory",
                [plan.of(runs[: len(runs) // 2]), plan.of(runs[len(runs) // 2 :])],
            )
        else:
            note = f"in a pack {summary(error)}"
    # Outside the handler, whose traceback holds on to the failed pack's tensors.
    _free_memory()
    parts = [finished for piece in pieces for finished in _contained(piece, device)]
    # Where the runs fail alone too, the pack was not the cause.
    return [part if part.path == "failed" else replace(part, note=note) for part in parts]

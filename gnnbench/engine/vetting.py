"""Decides how a user's model may run, by comparing a pack of two with each run alone and unpadded."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import torch

from gnnbench.digest import digest
from gnnbench.engine import probes
from gnnbench.engine.plans import Plan, Run
from gnnbench.engine.probes import Probe, Prober, first_step
from gnnbench.engine.soundness import refuse_stale_graphs, try_a_step
from gnnbench.tasks.base import Task, whole_or
from gnnbench.tasks.batch import NotPackableError
from gnnbench.tasks.padding import PaddedSize
from gnnbench.tasks.problem import Part
from gnnbench.usercode.adapters import Adapter
from gnnbench.usercode.isolation import host_randomness
from gnnbench.usercode.network import UserNetwork, graph_changes
from gnnbench.usercode.stacking import HostReads
from gnnbench.usercode.state import attributes, difference, surroundings

POISON = 8.0  # what the padding is filled with, to see whether it reaches real nodes
# A pack may hold any runs, or those of one fold, or trials of one fold that all take the same batches, or one run.
Sharing = Literal["any", "fold", "batch", "none"]


@dataclass(frozen=True)
class Verdict:
    sharing: Sharing = "any"
    sparse: bool = True  # whether it may be given sparse features
    rates: bool = True  # whether the runs of a pack may differ in their dropout rates
    captured: bool = True  # whether a GPU may replay its steps
    why: str = ""

    def pieces(self, plan: Plan) -> list[list[int]]:
        """Group the positions of the plan's runs into the packs that they may train as."""
        # Final runs are repeats whose spread is reported, so they keep their own batches.
        is_alone = self.sharing == "none" or (self.sharing == "batch" and plan.runs[0].split.test_items is not None)
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for position, run in enumerate(plan.runs):
            fold, rates = run.split.fold if self.sharing != "any" else 0, () if self.rates else _rates(plan, run)
            groups[position if is_alone else (fold, digest(rates))].append(position)
        return list(groups.values())


_verdicts: dict[str, Verdict] = {}


def vet(plan: Plan, task: Task) -> Verdict:
    """Judge a user's model. This raises what the model raises alone, and ModelError if it cannot train rightly.

    The runs that are tried are made from the cache's key alone, so that earlier jobs cannot change a verdict.
    """
    model = plan.model
    assert isinstance(model, UserNetwork)
    first, defaults = plan.runs[0], model.defaults(plan.problem.task)
    rates = sorted((_rates(plan, run) for run in plan.runs), key=repr)
    params = first.params | {key: defaults[key] for key in model.per_run if key in defaults} | rates[0]
    other = next((run.split for run in plan.runs if run.split.fold != first.split.fold), first.split)
    stand_ins = [
        Run(str(seed), seed, params, split) for seed, split in enumerate([first.split, other][: len(plan.runs)])
    ]
    where = (plan.problem.key, [run.split.fold for run in stand_ins], str(task.device), str(task.dtype))
    key = digest(where, model.digest, params, rates[-1])
    if key not in _verdicts:
        with model.loaded():  # This is a fresh copy of its code, whose globals and classes training will not see.
            _verdicts[key] = _judge(plan.of(stand_ins), task, rates[-1])
    return _verdicts[key]


def undisturbed(before: object) -> None:
    """Raise an error if a pack has drawn from generators that its runs share."""
    if host_randomness() != before:
        raise NotPackableError("it draws from `random` or NumPy, or sets a seed")


def summary(error: BaseException) -> str:
    message = str(error).strip().partition("\n")[0][:160].rstrip(".")
    return message if isinstance(error, NotPackableError) else f"it raises {type(error).__name__}: {message}"


def _rates(plan: Plan, run: Run) -> dict[str, object]:
    return {key: run.params[key] for key in getattr(plan.model, "rates", ()) if key in run.params}


def _judge(plan: Plan, task: Task, other_rates: dict[str, object]) -> Verdict:
    assert isinstance(plan.model, UserNetwork)
    first, one, prober, notes = plan.runs[0], plan.of(plan.runs[:1]), Prober(task), []
    try:
        try_a_step(one, prober)
    except Exception as error:
        if plan.problem.nonzeros is None or isinstance(error, torch.OutOfMemoryError | MemoryError):
            raise
        prober, notes = Prober(task, sparse=False), [f"its features are dense, since on sparse ones {summary(error)}"]
    if not prober.sparse:
        try_a_step(one, prober)
    if graph_changes(plan.problem.task, plan.model.training_options(first.params)):
        refuse_stale_graphs(one, prober)
    # Alone, a batch of graphs is not padded, and so has another size in each step.
    may_capture = task.device.type == "cuda" and (len(plan.runs) > 1 or plan.problem.task != "graph")
    stateful = _obstacle(_kept_state, plan, prober) if len(plan.runs) > 1 or may_capture else ""
    verdict = Verdict("none", prober.sparse, why=stateful if len(plan.runs) > 1 else "")
    if len(plan.runs) > 1 and not stateful:
        verdict = _sharing(plan, prober, other_rates)
    # A pack that must be split has its pieces vetted in their turn.
    captured = may_capture and (len(plan.runs) == 1 or verdict.sharing == "any")
    if captured and (obstacle := stateful or _obstacle(_host_work, plan, prober)):
        captured, notes = False, [*notes, f"its steps are not captured, since {obstacle}"]
    return replace(verdict, captured=captured, why="; ".join(filter(None, [verdict.why, *notes])))


def _sharing(plan: Plan, prober: Prober, other_rates: dict[str, object]) -> Verdict:
    """Find the most that the two runs of the plan can do together."""
    first, second = plan.runs
    one_fold = plan.of([first, replace(second, split=first.split)])
    attempts: list[tuple[Sharing, Plan, Prober]] = [("any", plan, prober), ("fold", one_fold, prober)]
    attempts = [
        *attempts[: 1 + (first.split.fold != second.split.fold)],
        ("batch", one_fold, replace(prober, shared=True)),
    ]
    notes = {
        "any": "",
        "fold": "a pack holds one fold, since across folds {}",
        "batch": "only trials that share their batches are packed, since otherwise {}",
    }
    why = ""
    for sharing, pack, attempt in attempts:
        if found := _obstacle(_disagreement, pack, attempt):
            why = found
            continue
        verdict = Verdict(sharing, prober.sparse, why=notes[sharing].format(why))
        unlike = pack.of([first, replace(pack.runs[1], params=first.params | other_rates)])
        if other_rates != _rates(plan, first) and (
            found := _obstacle(_disagreement, unlike, replace(attempt, shows_rates=True))
        ):
            note = f"a pack has one dropout rate, since with several {found}"
            return replace(verdict, rates=False, why="; ".join(filter(None, [verdict.why, note])))
        return verdict
    return Verdict("none", prober.sparse, why=f"in a pack {why}")


def _obstacle(test: Callable[[Plan, Prober], str], plan: Plan, prober: Prober) -> str:
    try:
        return test(plan, prober)
    except (torch.OutOfMemoryError, MemoryError):
        raise
    except Exception as error:
        return summary(error)


def _kept_state(plan: Plan, prober: Prober) -> str:
    """Look for state outside the parameters and buffers, which a pack would share and a replayed step would skip."""
    states = []
    for run in plan.runs:
        trainer = prober.trainer(plan.of([replace(run, split=plan.runs[0].split)]))
        module, before = trainer.pack.module, host_randomness()
        prober.probe(trainer)
        state = attributes(module) | surroundings(module)
        prober.probe(trainer, first_step(trainer, 1))
        undisturbed(before)
        states.append(attributes(module))
        if name := difference(state, states[-1] | surroundings(module)) or difference(states[0], states[-1]):
            return f"it keeps state in `{name}`, which is no parameter or buffer"
    return ""


def _disagreement(plan: Plan, prober: Prober) -> str:
    plan = plan if prober.shared or plan.problem.task != "graph" else _with_unequal_batches(plan, prober.task)
    plain = [prober.probe(prober.trainer(plan.of([run]))) for run in plan.runs]
    return next(filter(None, (probes.difference(packed, plain) for packed in _packed_probes(plan, prober))), "")


def _with_unequal_batches(plan: Plan, task: Task) -> Plan:
    """Leave each run one batch of training graphs. The second run's is short, as an epoch's last may be."""
    size = min(whole_or(plan.runs[0].params, "batch_size", 1), len(plan.runs[0].split.train.items))
    assert isinstance(plan.model, UserNetwork)
    # Which edges are dropped depends on the padding, so a pack could not drop the same ones as its runs alone.
    whole, runs = {} if "drop_edge" in plan.model.taken_options else {"drop_edge": 0.0}, []
    for run, part in zip(plan.runs, (slice(size), slice(-size + (size > 2), None)), strict=True):
        task.preprocessing(run.split)  # The task keeps a fold's scalers, which must be fitted to all its graphs.
        train = Part(run.split.train.items[part], run.split.train.labels[part])
        runs.append(replace(run, params=run.params | whole, split=replace(run.split, train=train)))
    return plan.of(runs)


def _packed_probes(plan: Plan, prober: Prober) -> Iterator[Probe]:
    trainer = prober.trainer(plan)
    batch, truth = first_step(trainer)
    yield prober.probe(trainer, (batch, truth))
    if batch.graph.real is not None:
        # Zeros could hide from a maximum, so this tries again with a few padding nodes of large values and degrees.
        trainer = prober.trainer(plan)
        for adapter in trainer.pack.module.modules():
            if isinstance(adapter, Adapter):
                adapter.poison = POISON
        size = next(trainer.loader.steps(0))
        assert isinstance(size, PaddedSize)
        nodes = int(batch.graph.real.sum(1).max()) + 2
        yield prober.probe(trainer, trainer.loader.step(PaddedSize(size.graphs, nodes, 2 * size.edges)))


def _host_work(plan: Plan, prober: Prober) -> str:
    """Take a step twice. The second time, it must neither wait for the device nor draw on the host."""
    trainer, reads = prober.trainer(plan), HostReads(prober.task.device)
    size, drawn = next(trainer.loader.steps(0)), torch.get_rng_state()
    for mode in ("default", "error"):
        step = trainer.loader.step(size)
        torch.cuda.set_sync_debug_mode(mode)
        try:
            with reads.of_step(size):
                prober.probe(trainer, step)
        except RuntimeError as error:
            if "synchronizing" not in str(error):
                raise
            return "it waits for the device"
        finally:
            torch.cuda.set_sync_debug_mode("default")
    reads.check()
    return "" if torch.equal(drawn, torch.get_rng_state()) else "it draws random numbers on the CPU"

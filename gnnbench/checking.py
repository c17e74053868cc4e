"""`gnnbench check`: tries a model on tiny generated graphs, through the engine that will train it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from torch import Tensor

from gnnbench.engine.jobs import open_trainer, run_job
from gnnbench.engine.plans import Plan
from gnnbench.engine.probes import close
from gnnbench.errors import InputError, ModelError, unknown
from gnnbench.models.base import Hyper, Trained
from gnnbench.models.stack import Stack
from gnnbench.planning.fitting import UnfitError, accepted, with_transform
from gnnbench.planning.resolve import ModelSpec, resolve
from gnnbench.planning.samples import FEATURES, Sample
from gnnbench.planning.variants import Variant, assignments_for, variants
from gnnbench.spec.catalog import load_benchmark
from gnnbench.spec.settings import Budget
from gnnbench.tasks.base import CPU
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.parts import unregistered
from gnnbench.usercode.tracebacks import explain

Level = Literal["ok", "note", "problem"]
Remark = tuple[Level, str, str]


@dataclass(frozen=True)
class Finding:
    heading: str
    level: Level
    subject: str
    text: str


def check(given: Any, assignments: Mapping[str, Any], tasks: Sequence[Any]) -> list[Finding]:
    """`given` is a model as `run` takes it. Of several `tasks`, a whole model need only fit one."""
    budget = Budget.parse({"set": assignments, "trials": 0})
    try:
        spec = resolve(given, Path(), budget.set)
    except InputError as error:
        return [Finding(str(given["model"] if isinstance(given, dict) else given), "problem", "refused", str(error))]
    if (model := spec.model) is None:
        return [Finding(spec.name, "problem", "building", spec.error)]
    for key in budget.set.keys() - {key for task in tasks for key in assignments_for(spec, budget, task)}:
        raise unknown(f"hyperparameter for {spec.name}:", key, {key for task in tasks for key in model.keys(task)})
    remarks: dict[str, list[Remark]] = {}
    with redirect_stdout(sys.stderr):
        for task in tasks:
            sample = Sample.of(task, isinstance(model, UserCode) and "pos" in model.interface.signature.takes)
            if task not in model.tasks:
                remarks[f"{spec.name}, {task} task"] = [("note", "skipped", model.unfit(sample.problem().shape) or "")]
                continue
            for variant in variants(spec, model, load_benchmark(f"digits-{task}"), budget):
                remarks[f"{variant.name}, {task} task"] = _with_fitting_data(sample, spec, variant)
    fitting = {heading.rpartition(",")[2] for heading, of_task in remarks.items() if _works(of_task)}
    is_excused = bool(fitting) and not isinstance(model, Stack)
    return [
        Finding(heading, "note", "not for this task", text)
        if level == "problem" and subject != "refused" and is_excused and heading.rpartition(",")[2] not in fitting
        else Finding(heading, level, subject, text)
        for heading, of_task in remarks.items()
        for level, subject, text in of_task
    ]


def _works(remarks: list[Remark]) -> bool:
    return all(level != "problem" and subject != "skipped" for level, subject, _ in remarks)


def _with_fitting_data(sample: Sample, spec: ModelSpec, variant: Variant) -> list[Remark]:
    """A model that fails on real numbers is tried on codes too, since `nn.Embedding` takes nothing else."""
    on_numbers = list(_remarks(sample, spec, variant))
    if all(level != "problem" for level, _, _ in on_numbers):
        return on_numbers
    others = {
        "it works only on integer codes, such as the types of atoms and bonds": replace(sample, codes=(1, 1)),
        "it works only on OGB's codes of atoms and bonds": replace(sample, codes=(9, 3)),
        "it works only on data with positions": Sample.of(sample.task, positioned=True),
        "it works only with two classes": replace(sample, classes=2),
    }
    for note, other in others.items():
        if _works(remarks := list(_remarks(other, spec, variant))):
            return [("note", "data", note), *remarks]
    return on_numbers


def _remarks(sample: Sample, spec: ModelSpec, variant: Variant) -> Iterator[Remark]:
    assert spec.model is not None
    subject, params = "transform", variant.recipe
    try:
        model = with_transform(spec.model, spec.transform, sample.problem())
        found = accepted(model, spec, variant, sample.plan(model, params).problem)
        yield from (("ok", *remark) for remark in found.remarks)
        subject, model = "training", found.model
        path = _path(sample.plan(model, params, runs=2))
        if isinstance(model, Trained):
            yield from _behaviour(sample, model, params)
        subject = "isolated nodes"
        if _trained(sample.with_isolated_nodes().plan(model, params))[0]:
            yield "ok", subject, "outputs and gradients stay finite"
        else:
            yield "note", subject, "they give NaN or infinity, so it will diverge on data that has any"
        yield "ok", "path", path
    except UnfitError as error:
        yield "note", "skipped", str(error)
    except InputError as error:
        yield "problem", "refused", str(error)
    except (Exception, SystemExit) as error:
        yield "problem", subject, explain(error)


def _trained(plan: Plan) -> tuple[bool, str, str]:
    """Train the pack, and tell whether all stayed finite, which path it took, and why."""
    pieces = run_job([plan], "cpu")[0][0]
    outcomes = [outcome for piece in pieces for outcome in piece.outcomes.values()]
    for outcome in outcomes:
        if outcome.status == "failed":
            raise ModelError(outcome.reason)
    return all(outcome.status == "ok" for outcome in outcomes), pieces[0].path, pieces[0].note


def _path(plan: Plan) -> str:
    finite, path, note = _trained(plan)
    if not finite:
        raise ModelError("its outputs or gradients are NaN or infinite within two epochs.")
    usual = {"packed": "many runs can train as one tensor program", "fitted": "in one go, with no gradients"}
    return f"{path}: {note or usual[path]}"


def _behaviour(sample: Sample, model: Trained, params: Hyper) -> Iterator[Remark]:
    plan = sample.plan(model, params)
    items, outputs = plan.runs[0].split.val.items, _outputs(plan)
    count, idle = _gradients(plan)
    unit = {"node": "nodes", "graph": "graphs", "link": "node pairs"}[sample.task]
    shapes = (
        f"{'codes' if any(sample.codes) else f'{FEATURES} features'} give {list(outputs.shape)} for {len(items)} {unit}"
    )
    yield "ok", "shapes", f"{shapes}, with {count:,} parameters"
    if idle:
        yield "note", "gradients", f"zero for {', '.join(idle)}"
    with open_trainer(plan, CPU) as trainer:
        loose = unregistered(trainer.pack.module)
        first, second = (trainer.predict(trainer.pack, trainer.val_batches)[0] for _ in range(2))
    if loose:
        yield "note", "gradients", f"{', '.join(loose)} will not train: use nn.ModuleList, nn.ParameterList or the like"
    elif not idle:
        yield "ok", "gradients", "reach every parameter"
    if not close(first, second, 1e-3):  # The remaining tests compare outputs, and would blame the wrong cause.
        yield "note", "evaluation", "its outputs differ between calls, as with F.dropout that is not given `training`"
        return
    if close(_outputs(sample.renumbered().plan(model, params)), outputs, 1e-3):
        yield "ok", "permutation", "renumbering the nodes changes nothing"
    else:
        yield "note", "permutation", "renumbering the nodes changes its outputs"
    if sample.task == "graph":
        if close(_outputs(plan, items[2:5]), outputs[2:5], 1e-3):
            yield "ok", "leakage", "a graph's output does not depend on the others of its batch"
        else:
            yield "note", "leakage", "in evaluation, a graph's output depends on the others of its batch"


def _outputs(plan: Plan, items: np.ndarray | None = None) -> Tensor:
    """Evaluate the untrained model on these items, or else on the validation part."""
    with open_trainer(plan, CPU) as trainer:
        batches = trainer.val_batches if items is None else trainer.loader.held_out([items])
        return trainer.predict(trainer.pack, batches)[0]


def _gradients(plan: Plan) -> tuple[int, list[str]]:
    """Return the number of parameters, and the names of those that training leaves with no gradient."""
    with open_trainer(plan, CPU) as trainer:
        next(trainer.train())  # After an epoch, a gate that starts at zero has opened.
        pack, (batch, truth) = trainer.pack, trainer.loader.step(next(trainer.loader.steps(0)))
        parts = pack.gradients(trainer.losses(batch, truth)[1])[0].split(list(pack.sizes.values()))
    return sum(pack.sizes.values()), [name for name, part in zip(pack.sizes, parts, strict=True) if not part.any()]

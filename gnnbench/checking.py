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
from gnnbench.engine.vetting import close
from gnnbench.errors import InputError, ModelError, unknown
from gnnbench.models.base import Hyper, Trained
from gnnbench.planning.resolve import ModelSpec, resolve
from gnnbench.planning.samples import FEATURES, Sample
from gnnbench.planning.variants import assignments_for, variants
from gnnbench.spec.catalog import load_benchmark
from gnnbench.spec.settings import Budget
from gnnbench.tasks.base import CPU
from gnnbench.usercode.model import UserCode, UserModel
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
    budget = Budget.parse({"set": assignments, "trials": 0})
    try:
        spec = resolve(given, Path(), budget.set)
    except InputError as error:
        return [Finding(str(given), "problem", "refused", str(error))]
    if (model := spec.model) is None:
        return [Finding(spec.name, "problem", "building", spec.error)]
    for key in budget.set.keys() - {key for task in tasks for key in assignments_for(spec, budget, task)}:
        raise unknown(f"hyperparameter for {spec.name}:", key, {key for task in tasks for key in model.keys(task)})
    findings = []
    with redirect_stdout(sys.stderr):
        for task in tasks:
            sample = Sample.of(task, isinstance(model, UserCode) and "pos" in model.takes)
            if reason := model.unfit(sample.plan(model, {}).problem.shape):
                findings.append(Finding(f"{spec.name}, {task} task", "note", "skipped", reason))
                continue
            for variant in variants(spec, model, load_benchmark(f"digits-{task}"), budget):
                heading = f"{variant.name}, {task} task"
                findings += [
                    Finding(heading, *remark) for remark in _with_fitting_features(sample, spec, variant.recipe)
                ]
    return findings


def _with_fitting_features(sample: Sample, spec: ModelSpec, params: Hyper) -> list[Remark]:
    """A model that fails on real numbers is tried on codes too, since `nn.Embedding` takes nothing else."""

    def works(remarks: list[Remark]) -> bool:
        return all(level != "problem" for level, _, _ in remarks)

    on_numbers = list(_remarks(sample, spec, params))
    if works(on_numbers) or not works(on_codes := list(_remarks(replace(sample, coded=True), spec, params))):
        return on_numbers
    return [("note", "features", "it works only on integer codes, such as the types of atoms and bonds"), *on_codes]


def _remarks(sample: Sample, spec: ModelSpec, params: Hyper) -> Iterator[Remark]:
    assert spec.model is not None
    try:
        model = spec.model_for(params, sample.plan(spec.model, params).problem)
    except InputError as error:
        yield "problem", "refused", str(error)
        return
    if isinstance(model, UserModel) and model.ending == "softmax" and sample.task != "link":
        yield "ok", "softmax", "it returns probabilities, so the loss takes their logarithm"
    subject = "training"
    try:
        path = _path(sample.plan(model, params, runs=2))
        if isinstance(model, Trained):
            yield from _behaviour(sample, model, params)
        subject = "isolated nodes"
        if _trained(sample.with_isolated_nodes().plan(model, params))[0]:
            yield "ok", subject, "outputs and gradients stay finite"
        else:
            yield "note", subject, "they give NaN or infinity, so it will diverge on data that has any"
        yield "ok", "path", path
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
    shapes = f"{'codes' if sample.coded else f'{FEATURES} features'} give {list(outputs.shape)} for {len(items)} {unit}"
    yield "ok", "shapes", f"{shapes}, with {count:,} parameters"
    if idle:
        yield "note", "gradients", f"zero for {', '.join(idle)}"
    else:
        yield "ok", "gradients", "reach every parameter"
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
        pack.set_training(True)
        parts = pack.gradients(truth.loss(trainer.outputs(pack, batch)[0]))[0].split(list(pack.sizes.values()))
    return sum(pack.sizes.values()), [name for name, part in zip(pack.sizes, parts, strict=True) if not part.any()]

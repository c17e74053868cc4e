"""`gnnbench check`: tries a model on tiny generated graphs, through the engine that will train it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from gnnbench.data.edges import build_graphs
from gnnbench.digest import digest
from gnnbench.engine.jobs import run_job, trainer_for, verdict_on
from gnnbench.engine.plans import Plan, Run, Stopping
from gnnbench.engine.vetting import close
from gnnbench.errors import InputError, ModelError, unknown
from gnnbench.models.base import Hyper, Model, Trained
from gnnbench.planning.resolve import resolve
from gnnbench.planning.variants import assignments_for, variants
from gnnbench.spec.benchmark import Task
from gnnbench.spec.catalog import load_benchmark
from gnnbench.spec.settings import Budget
from gnnbench.tasks.problem import Part, Problem, Split
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.tracebacks import explain

Level = Literal["ok", "note", "problem"]
Remark = tuple[Level, str, str]
FEATURES, CLASSES, CPU = 40, 3, torch.device("cpu")


@dataclass(frozen=True)
class Finding:
    heading: str
    level: Level
    subject: str
    text: str


@dataclass(frozen=True)
class Sample:
    """Rings with random chords and mostly-zero features: one of 30 nodes, or 24 of 5 to 11."""

    task: Task
    x: np.ndarray
    pos: np.ndarray | None
    links: np.ndarray  # [links, 2]
    node_ptr: np.ndarray
    numbers: np.ndarray  # what each node is called

    @classmethod
    def of(cls, task: Task, positioned: bool = False) -> Self:
        random = np.random.default_rng(0)
        ptr = np.cumsum([0, *(random.integers(5, 12, 24) if task == "graph" else [30])])
        pairs = (pair for graph in map(range, ptr, ptr[1:]) for pair in combinations(graph, 2))
        links = np.array([(a, b) for a, b in pairs if b == a + 1 or random.random() < 0.15])
        x = random.random((ptr[-1], FEATURES), np.float32) + 0.5
        x *= random.random(x.shape).argsort(1) < 5
        pos = random.random((len(x), 2), np.float32) if positioned else None
        return cls(task, x, pos, links, ptr, np.arange(len(x)))

    def renumbered(self) -> Self:
        graph = np.arange(len(self.node_ptr) - 1).repeat(np.diff(self.node_ptr))
        return replace(self, numbers=np.lexsort((np.random.default_rng(1).random(len(graph)), graph)))

    def with_isolated_nodes(self) -> Self:
        """Each graph's first two; and of many graphs, the first loses all its edges."""
        cut = np.r_[self.node_ptr[:-1], self.node_ptr[:-1] + 1, np.arange(self.node_ptr[1] * (self.task == "graph"))]
        return replace(self, links=self.links[~np.isin(self.links, cut).any(1)])

    def plan(self, model: Model, params: Hyper, runs: int = 1, epochs: int = 2) -> Plan:
        links, order = self.numbers[self.links], self.numbers.argsort()
        edges, pos = links.T[:, : 0 if self.task == "link" else None], None if self.pos is None else self.pos[order]
        graphs = build_graphs(self.x[order], edges, self.node_ptr, undirected=True, pos=pos)[0]
        if self.task == "link":
            pairs = self.numbers[np.arange(24).reshape(2, -1).T]
            parts = Part(links, np.ones(len(links), np.int8)), Part(pairs, (np.arange(12) < 6).astype(np.int8))
        else:
            items, labels = np.arange(24) if self.task == "graph" else self.numbers[:24], np.arange(24) % CLASSES
            parts = Part(items[:15], labels[:15]), Part(items[15:], labels[15:])
        key = digest(self.task, links.tolist(), pos is None)
        metric, classes = ("roc_auc", 0) if self.task == "link" else ("accuracy", CLASSES)
        problem = Problem(key, self.task, metric, graphs, classes, None, scaled=False, own_negatives=False)
        split = Split(0, *parts, parts[1].items)
        return Plan(problem, model, Stopping(epochs, 0, "metric"), [Run(str(i), i, params, split) for i in range(runs)])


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
                findings += [Finding(heading, *remark) for remark in _remarks(sample, model, variant.recipe)]
    return findings


def _remarks(sample: Sample, model: Model, params: Hyper) -> Iterator[Remark]:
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
    """Whether all stayed finite, the path that it took, and why."""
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
    shapes = f"{FEATURES} features give {list(outputs.shape)} for {len(items)} {unit}"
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
    """Of the untrained model in evaluation, for these items or the validation part."""
    with plan.model.loaded():
        trainer = trainer_for(plan, CPU, verdict_on(plan, CPU).sparse)
        return trainer.predict(
            trainer.pack, trainer.val_batches if items is None else trainer.loader.held_out([items])
        )[0]


def _gradients(plan: Plan) -> tuple[int, list[str]]:
    """The number of parameters, and those that training leaves with no gradient."""
    with plan.model.loaded():
        trainer = trainer_for(plan, CPU, verdict_on(plan, CPU).sparse)
        next(trainer.train())  # a gate that starts at zero has opened by then
        pack, (batch, targets) = trainer.pack, trainer.loader.step(next(trainer.loader.steps(0)))
        pack.set_training(True)
        parts = pack.gradients(targets.loss(trainer.outputs(pack, batch)[0]))[0].split(list(pack.sizes.values()))
    return sum(pack.sizes.values()), [name for name, part in zip(pack.sizes, parts, strict=True) if not part.any()]

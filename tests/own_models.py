"""Packs of a user's model on the toy problems."""

import functools
from pathlib import Path

import numpy as np
import toys

from gnnbench.engine.jobs import run_job
from gnnbench.engine.plans import Plan, Run, Stopping
from gnnbench.planning.fitting import accepted, surveyed, with_transform
from gnnbench.planning.resolve import resolve
from gnnbench.planning.variants import Variant
from gnnbench.usercode.survey import survey

TRAPS = Path(__file__).parent / "usercode" / "traps.py"
METHODS = TRAPS.with_name("methods.py")


@functools.cache
def trap(name):
    return model_of(f"{TRAPS}:{name}")


def model_of(given, **assignments):
    """The model as planning has it for the toy node task."""
    spec = resolve(given, Path(), {key: (value,) for key, value in assignments.items()})
    assert spec.model, spec.error
    return surveyed(spec.model, spec, spec.model.defaults("node") | assignments, toys.toy("node")[0]).model


def plan(model, task, runs=3, epochs=4, metric=None, **changes):
    """With no dropout in the skeleton, so that a pack and runs alone can be compared."""
    problem, splits = toys.toy(task, metric)
    small = {"hidden": 8, "layers": 2, "embedding": 6, "batch_size": 8, "dropout": 0.0, "hide_targets": False}
    params = {key: small.get(key, value) for key, value in model.defaults(task).items()}
    each = [Run(f"run {i}", 10 + i, params | {"lr": 0.01 * (i + 1)} | changes, splits[i % 3]) for i in range(runs)]
    model = survey(model, problem, [each[0].params]).model if task != "node" or metric else model
    return Plan(problem, model, Stopping(epochs, 0, "loss"), each)


def train(plan):
    """The outcomes in order, the path that they took, and the note."""
    pieces = run_job([plan], "cpu")[0][0]
    (path,), (note,) = {piece.path for piece in pieces}, {piece.note for piece in pieces}
    return [outcome for piece in pieces for outcome in piece.outcomes.values()], path, note


def assert_as_alone(plan, outcomes, tolerance=2e-3):
    for run, outcome in zip(plan.runs, outcomes, strict=True):
        (alone,), _, _ = train(plan.of([run]))
        assert (outcome.status, alone.status) == ("ok", "ok"), outcome.reason or alone.reason
        np.testing.assert_allclose(outcome.curves[:, :2], alone.curves[:, :2], rtol=tolerance, atol=tolerance)
        np.testing.assert_allclose(outcome.predictions, alone.predictions, rtol=10 * tolerance, atol=10 * tolerance)


def entry_plan(entry, task, runs=1, epochs=4, metric=None, folds=3, **changes):
    """Final runs of a suite's entry on a toy problem, as planning would make them."""
    entry = entry if isinstance(entry, dict) else {"model": entry}
    if isinstance(entry["model"], str) and entry["model"] not in toys.MODELS and ":" not in entry["model"]:
        entry = entry | {"model": f"{METHODS}:{entry['model']}"}
    spec, (problem, splits) = resolve(entry, Path(), {}), toys.toy(task, metric)
    assert spec.model, spec.error
    model = with_transform(spec.model, spec.transform, problem)
    if model.transform:
        problem = model.transform.applied(problem, splits[0].train, None)
    small = {"hidden": 8, "embedding": 6, "batch_size": 8, "dropout": 0.0}
    params = {key: small.get(key, value) for key, value in model.defaults(task).items()}
    params |= {key: value for key, value in spec.params.items() if model.accepts(key, task, True)} | changes
    stopping = Stopping(epochs, 0, "loss")
    model = accepted(model, spec, Variant(spec.name, params, [params], {}, stopping), problem).model
    return Plan(problem, model, stopping, [Run(f"run {i}", 10 + i, params, splits[i % folds]) for i in range(runs)])


def outcome_of(entry, task, **changes):
    (outcome,), _, _ = train(entry_plan(entry, task, **changes))
    assert outcome.status == "ok", outcome.reason
    return outcome


def assert_alike(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found.curves, expected.curves, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(found.predictions, expected.predictions, rtol=10 * tolerance, atol=10 * tolerance)

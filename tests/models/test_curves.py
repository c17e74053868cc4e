"""A version stands for the numbers that it gives, so a change that moves a number must raise a version.

Results are reused as long as the versions of the engine and the model stay the same. curves.txt therefore keeps a few
epochs of every model under these versions. After raising a version or adding a model, record the new lines with

    GNNBENCH_ADD_VERSIONS=1 pytest tests/models/test_curves.py

That never overwrites a line of the same versions. Run it in one process, since every case writes to the same file.
"""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import toys

from gnnbench import engine
from gnnbench.engine.controls import fit
from gnnbench.models.base import Control
from gnnbench.models.registry import MODELS
from gnnbench.planning.resolve import resolve

KEPT = Path(__file__).with_name("curves.txt")
# Training is in float64, but the initial weights are drawn in float32, where CPUs may differ in the last bit.
TOLERANCE = 2e-5

# The defaults and the searched architectures leave these options out.
OPTIONS = [
    ("gcn", "node", {"activation": "gelu", "drop_input": False, "schedule": "cosine"}),
    ("gcn", "node", {"activation": "tanh", "decay_on": "first", "weight_decay": 0.1, "schedule": "exponential"}),
    ("gcn", "node", {"ffn": True, "norm": "layer", "schedule": "step", "lr_step": 1, "metric": "rmse"}),
    ("gcn", "graph", {"stem": True, "drop_input": True, "norm": "none", "metric": "mae"}),
    ("gin", "node", {"norm": "layer"}),
    ("gcnii", "link", {"conv_decay": 0.1}),
    ("gcn", "graph", {"edge_features": True, "layout": "ogb", "stem": True}),
    ("gine", "graph", {"virtual_node": True}),
    ("gae", "link", {"all_pairs": True}),
    ("ncn", "link", {"inner_dropout": 0.2}),
]


def every_case():
    """Yield (model, task, runs in the pack, changed hyperparameters)."""
    searched = []
    for name in dict.fromkeys(["gcn", *MODELS]):  # GCN comes first, and so tries the architectures that models share.
        for task in MODELS[name].tasks:
            yield from ((name, task, runs, {}) for runs in ([1] if isinstance(MODELS[name], Control) else [1, 2]))
            if (architectures := MODELS[name].architectures(task)) not in searched:
                searched.append(architectures)
                yield from ((name, task, 1, changes) for changes in architectures)
    yield from ((name, task, 2, changes) for name, task, changes in OPTIONS)
    for name in ("Layer", "Whole"):
        yield from ((name, task, 1, {}) for task in ("node", "graph", "link"))
        yield from ((name, "node", 2, {}), (name, "link", 2, {"hide_targets": False}))
    yield "Layer", "graph", 2, {}


def label(name, task, runs, changes):
    return " ".join([name, task, "pack" if runs > 1 else "alone", *(f"{key}={changes[key]}" for key in changes)])


CASES = {label(*case): case for case in every_case()}


@cache
def model_named(name):
    return MODELS.get(name) or resolve(f"user_models.py:{name}", Path(__file__).parent, {}).model


def numbers(name, task, runs, changes):
    """Summarise a pack by its learning curves and two weighted means of its predictions, all averaged over runs."""
    model, changes = model_named(name), {"dropout": 0.3, "attention_dropout": 0.2} | changes
    plan = toys.plan(name if name in MODELS else "gcn", task, [{}] * runs, **changes)
    if name not in MODELS:
        fitted = [replace(run, params={key: run.params[key] for key in model.defaults(task)}) for run in plan.runs]
        if task == "link":  # The folds of a link task never share a pack of a user's model.
            fitted = [replace(run, split=plan.runs[0].split) for run in fitted]
        plan = replace(plan, model=model, runs=fitted)
    if isinstance(model, Control):
        outcomes = [fit(model, plan.problem, plan.runs[0])]
        curves = [[outcomes[0].val, outcomes[0].val_loss]]
    else:
        with model.loaded():
            trainer = toys.trainer(plan, torch.float64)
            # At zero, weight decay would amplify the rounding noise of a bias before batch norm.
            trainer.pack.weights += 0.05
            outcomes = toys.finish(trainer)
        curves = [outcome.curves for outcome in outcomes]
    assert {outcome.status for outcome in outcomes} == {"ok"}
    scores = np.concatenate([outcome.predictions.ravel() for outcome in outcomes]).astype(float)
    weights = np.sin(np.arange(len(scores)) + 1)
    return [*np.mean(curves, 0, dtype=float).ravel(), np.mean(scores * weights), np.mean(np.abs(scores * weights))]


def read(file):
    """Map each case to its versions and its numbers, as text."""
    return {case: rest for case, *rest in (line.split(" | ") for line in file.read_text().splitlines())}


def assert_kept(case, file, adding):
    name, kept, found = CASES[case][0], read(file), numbers(*CASES[case])
    versions = f"engine {engine.VERSION} model {model_named(name).version}"
    if case not in kept or kept[case][0] != versions:
        assert adding, f"No curve is kept for {versions}. Run: GNNBENCH_ADD_VERSIONS=1 pytest {__file__}"
        kept[case] = [versions, " ".join(f"{number:.7g}" for number in found)]
        file.write_text("".join(f"{' | '.join([key, *kept[key]])}\n" for key in sorted(kept.keys() & CASES)))
    advice = f"Its numbers moved. Raise `version` in {type(model_named(name))}, or engine.VERSION if many models moved."
    assert found == pytest.approx(list(map(float, kept[case][1].split())), rel=TOLERANCE, abs=TOLERANCE), advice


@pytest.mark.parametrize("case", CASES)
def test_the_same_versions_give_the_same_numbers(case):
    assert_kept(case, KEPT, adding=bool(os.environ.get("GNNBENCH_ADD_VERSIONS")))


@pytest.mark.parametrize(("owner", "version"), [(engine, "VERSION"), (MODELS["gcn"], "version")])
def test_a_moved_number_fails_until_a_version_is_raised(tmp_path, monkeypatch, owner, version):
    case, file = "gcn node alone", tmp_path / "curves.txt"
    file.touch()
    assert_kept(case, file, adding=True)
    before = read(file)
    monkeypatch.setattr(MODELS["gcn"], "decay", lambda name, params: 1.1 * params["weight_decay"])
    with pytest.raises(AssertionError, match="Its numbers moved"):
        assert_kept(case, file, adding=True)
    assert read(file) == before
    monkeypatch.setattr(owner, version, getattr(owner, version) + 1)
    with pytest.raises(AssertionError, match="No curve is kept"):
        assert_kept(case, file, adding=False)
    assert_kept(case, file, adding=True)
    assert read(file)[case][1] != before[case][1]

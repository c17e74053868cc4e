"""A pack trains exactly as plain PyG modules do, one by one, with torch.optim."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
from plain import Solo
from torch.testing import assert_close

from gnnbench.tasks.graph import batch_order
from gnnbench.tasks.problem import Problem

OPTIONS = [
    ("gcn", "node", {"norm": "batch", "residual": True, "head": "linear", "ffn": True}),
    ("gcn", "node", {"norm": "layer", "head": "jumping", "layers": 3, "stem": True, "activation": "gelu"}),
    ("gcn", "node", {"metric": "rmse"}),
    ("gin", "node", {"norm": "batch"}),
    ("gcn", "graph", {"metric": "mae", "pooling": "mean"}),
    ("gin", "graph", {"pooling": "max", "activation": "tanh", "residual": True}),
    ("sage", "graph", {"pooling": "mean+max", "head": "jumping", "ffn": True, "norm": "layer", "activation": "elu"}),
    ("gcn", "link", {"decoder": "mlp", "norm": "batch", "residual": True}),
    *((name, "link", {"hide_targets": True}) for name in ("gcn", "sage", "gin", "gat", "sgc", "monet", "gatedgcn")),
    *(("gae", "link", {"all_pairs": True, "hide_targets": hide}) for hide in (False, True)),
    ("ncn", "link", {"hide_targets": False}),
    ("gps", "graph", {"norm": "layer", "activation": "gelu", "head": "jumping"}),
    *(("gcn", task, {"edge_features": True}) for task in ("node", "link")),
    ("gcn", "node", {"layout": "luo", "residual": True, "norm": "batch", "layers": 3, "head": "linear"}),
    ("gcn", "graph", {"edge_features": True, "layout": "ogb", "stem": True, "residual": False}),
    ("gine", "graph", {"layout": "ogb", "virtual_node": True, "residual": False, "layers": 3, "batch_size": 10}),
    ("gcn", "graph", {"virtual_node": True, "norm": "layer"}),
    ("gps", "graph", {"virtual_node": True, "batch_size": 10}),
]
STACKS = [case for case in toys.TRAINED if case[0] not in ("grand", "cs")]  # Those two have tests of their own.
CASES = [(name, task, {}) for name, task in STACKS] + OPTIONS


def every_case(test):
    return pytest.mark.parametrize(("name", "task", "changes"), CASES, ids=lambda value: str(value).strip("{}"))(test)


@pytest.fixture(autouse=True)
def fixed_noise(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", lambda like: noise(like.dtype))


def noise(dtype):
    return torch.linspace(-1, 1, 240, dtype=dtype).view(40, 6)


def recorded(trainer):
    """The list that the feed's steps are appended to, for their random negatives and hidden links."""
    steps, step = [], trainer.loader.step
    trainer.loader.step = lambda size: steps.append(step(size)) or steps[-1]
    return steps


def plain_steps(solo, row, epoch, drawn):
    """(outputs, loss) of each step of an epoch, computed when asked for."""
    count = len(solo.run.split.train.items)
    if solo.problem.task == "link":
        pairs, hidden = drawn[0].pairs.ids[row].view(2, -1).long(), None
        if solo.p["hide_targets"]:
            targets = pairs[:, : math.ceil(count / 4)].T.tolist()
            hidden = np.array([link in targets for link in solo.run.split.train.items.tolist()])
        yield solo.link_loss(pairs[:, -count:], hidden, noise(solo.dtype))
    elif solo.problem.task == "node":
        yield solo.label_loss(np.arange(count))
    else:
        for places in batch_order(count, solo.p["batch_size"], solo.run.seed, epoch):
            yield solo.label_loss(places[places >= 0])


@every_case
def test_outputs_and_gradients_in_float32(name, task, changes):
    plan = toys.plan(name, task, **changes)
    trainer = toys.trainer(plan)
    batch, truth = drawn = trainer.loader.step(next(trainer.loader.steps(1)))
    outputs, losses = trainer.losses(batch, truth)
    gradients = trainer.pack.gradients(losses)
    for row, run in enumerate(plan.runs):
        solo = Solo(plan, run, torch.float32)
        expected, loss = next(plain_steps(solo, row, 1, drawn))
        loss.backward()
        found = outputs[row, -len(expected) :] if task == "link" else outputs[row, : len(expected)]
        assert_close(found, expected, rtol=1e-4, atol=1e-4)
        assert_close(gradients[row], solo.flat(trainer.pack.sizes, "grad"), rtol=1e-3, atol=1e-4)


def assert_trains_as_plain(plan):
    trainer = toys.trainer(plan, torch.float64)
    # Off zero, where weight decay would amplify the rounding noise of a bias before batch norm.
    trainer.pack.weights += 0.05
    steps, epochs = recorded(trainer), trainer.train()
    for _ in range(plan.stopping.epochs):
        next(epochs)
    held_out = trainer.predict(trainer.pack, trainer.val_batches)
    for row, run in enumerate(plan.runs):
        solo = Solo(plan, run, torch.float64, shift=0.05)
        for epoch in range(plan.stopping.epochs):
            for _, loss in plain_steps(solo, row, epoch + 1, steps[epoch]):
                solo.step(loss, epoch)
            solo.end_epoch()
        assert_close(trainer.pack.weights[row], solo.flat(trainer.pack.sizes), rtol=0, atol=1e-8)
        solo.net.eval()
        expected = solo.outputs(run.split.val.items)
        assert_close(held_out[row, : len(expected)], expected, rtol=0, atol=1e-7)
        assert trainer.progress.latest[row, 1].item() == pytest.approx(solo.val_loss().item(), abs=1e-6)
    return trainer


@every_case
@pytest.mark.parametrize("runs", [1, 3])
def test_weights_after_several_steps_in_float64(name, task, changes, runs):
    assert_trains_as_plain(toys.plan(name, task, [{}] * runs, **changes))


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("task", ["node", "link"])
@pytest.mark.parametrize("name", ["gcn", "sage", "gin"])
def test_features_that_are_narrower_than_the_layer(name, task, runs):
    """These are spread before their map, unless the runs share them and have graphs of their own."""
    plan = toys.plan(name, task, [{}] * runs)
    graphs = replace(plan.problem.graphs, x=np.random.default_rng(0).random((40, 5), "f"))
    assert_trains_as_plain(replace(plan, problem=replace(plan.problem, key="narrow", graphs=graphs)))


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_the_types_of_edges_are_the_relations_if_there_are_any(task, runs):
    plan = toys.with_edge_types(toys.plan("rgcn", task, [{}] * runs))
    assert plan.problem.shape.relations == 3
    assert_trains_as_plain(plan)


@pytest.mark.parametrize(("name", "task"), [("gps", "graph"), ("ncn", "link")])
@pytest.mark.parametrize("runs", [1, 3])
def test_the_spare_places_that_a_gpu_needs_change_nothing(name, task, runs, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # which takes the branches that a GPU takes
    assert_trains_as_plain(toys.plan(name, task, [{}] * runs))


@pytest.mark.parametrize("name", ["ncn", "rgcn"])
def test_runs_that_share_a_fold_hide_their_own_links(name):
    plan = toys.plan(name, "link")
    assert_trains_as_plain(plan.of([replace(run, split=plan.runs[0].split) for run in plan.runs]))


def test_each_run_has_its_own_schedule_and_decay():
    each = [
        {"schedule": "step", "lr_step": 2, "lr_decay": 0.3, "weight_decay": 0.1},
        {"schedule": "exponential", "lr_decay": 0.7, "weight_decay": 0.0},
        {"schedule": "cosine", "weight_decay": 0.01, "decay_on": "first"},
    ]
    assert_trains_as_plain(toys.plan("gcn", "graph", each, epochs=5))
    assert_trains_as_plain(toys.plan("gcnii", "node", [{"conv_decay": 0.5}, {"conv_decay": 0.0}]))


PLATEAU = {"schedule": "plateau", "lr": 0.1, "lr_patience": 1, "lr_decay": 0.3}
# Each has an option's settings for the first two runs of a pack. The third run goes without it.
OPTIMISERS = {
    "adamw": [{"optimizer": "adamw", "weight_decay": 0.3}, {"optimizer": "adamw", "decay_on": "first"}],
    "clip": [{"clip": 0.01}, {"clip": 0.3, "optimizer": "adamw"}],
    "warmup": [{"warmup": 3, "schedule": "cosine"}, {"warmup": 20, "schedule": "step", "lr_step": 2}],
    "plateau": [PLATEAU | {"lr_patience": 0}, PLATEAU | {"lr": 0.15, "warmup": 2}],
}
LOSSES = {
    "smoothing": [{"label_smoothing": 0.1}, {"label_smoothing": 0.4}],
    "weights": [{"class_weight": "balanced"}, {"class_weight": "balanced", "label_smoothing": 0.2}],
}


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("task", ["node", "graph", "link"])
@pytest.mark.parametrize("option", OPTIMISERS)
def test_an_option_of_the_optimiser_matches_torch(option, task, runs):
    each = [*OPTIMISERS[option], {}][:runs]
    trainer = assert_trains_as_plain(toys.plan("gcn", task, each, epochs=10, norm="layer"))
    if option == "plateau":
        assert trainer.adam.lr[0] < PLATEAU["lr"], "the rate should have been cut"


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("task", ["node", "graph"])
@pytest.mark.parametrize("target", [{}, {"columns": 4, "metric": "roc_auc"}], ids=["classes", "labels"])
@pytest.mark.parametrize("option", LOSSES)
def test_an_option_of_the_loss_matches_torch(option, target, task, runs):
    assert_trains_as_plain(toys.plan("gcn", task, [*LOSSES[option], {}][:runs], **target))


def test_runs_that_share_a_fold_have_their_own_loss_options():
    plan = toys.plan("gcn", "node", [*LOSSES["weights"], {}])
    assert_trains_as_plain(plan.of([replace(run, split=plan.runs[0].split) for run in plan.runs]))


@pytest.mark.parametrize(("name", "task"), STACKS)
def test_an_edge_of_weight_n_acts_as_n_parallel_edges(name, task, monkeypatch):
    monkeypatch.setattr(Problem, "unit_of", lambda problem, weights: 1.0)  # The weights must stay whole numbers here.
    assert_trains_as_plain(toys.weighted(toys.plan(name, task)))

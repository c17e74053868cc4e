"""The training options in a pack that is captured, shrinks or pauses. test_parity.py compares them with torch."""

import pickle
from dataclasses import replace

import numpy as np
import own_models
import pytest
import torch
import toys
from engine.test_capture import Padding, Replaying, assert_same
from torch_geometric.nn import GraphConv

from gnnbench.errors import ModelError
from gnnbench.models.defaults import OPTIONS
from gnnbench.tasks.targets import Classes, Labels

PLATEAU = {"schedule": "plateau", "lr": 0.2, "lr_patience": 0, "lr_decay": 0.7}
EVERY = PLATEAU | {"optimizer": "adamw", "clip": 0.1, "warmup": 2, "label_smoothing": 0.1, "class_weight": "balanced"}


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize(("task", "columns"), [("node", 0), ("graph", 0), ("graph", 4), ("link", 0)])
def test_replayed_steps_give_the_same_bits(task, columns, runs, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # which takes the branches that a GPU takes
    plan = toys.plan(
        "gcn", task, [EVERY, {}, PLATEAU][:runs], 9, columns=columns, metric="roc_auc" if columns else None
    )
    replaying = toys.trainer(plan, stream=Replaying(0))
    assert_same(toys.finish(replaying), toys.finish(toys.trainer(plan, stream=Padding(0))))
    assert replaying.stream.replays >= 4 and replaying.adam.plateau.scale[0] < 1


def test_a_pack_keeps_each_runs_options_when_it_shrinks_or_pauses():
    each = [{"lr": 1e-12}, EVERY, {"lr": 1e-12}, EVERY | {"clip": 0.5, "label_smoothing": 0.3}, PLATEAU, {"lr": 1e-12}]
    plan = toys.plan("gcn", "node", each, epochs=15, patience=4)
    whole = toys.trainer(plan, torch.float64)
    saved = [pickle.dumps(whole.checkpoint()) for _ in whole.train()]
    last, outcomes = pickle.loads(saved[-1]), [whole.outcomes[run.key] for run in plan.runs]
    assert last.outcomes and (last.adam.plateau.scale < 1).any(), "the pack should have shrunk, and cut a rate"
    assert_same(outcomes, [toys.finish(toys.trainer(plan.of([run]), torch.float64))[0] for run in plan.runs], 1e-6)
    for checkpoint in saved[::2]:
        resumed = toys.trainer(plan, torch.float64)
        resumed.restore(pickle.loads(checkpoint))
        assert_same(toys.finish(resumed), outcomes)


def test_the_loss_on_all_pairs_refuses_a_large_graph():
    plan = toys.plan("gae", "link", all_pairs=True)
    with pytest.raises(ModelError, match="at most 20,000 nodes"):
        plan.model.build(replace(plan.problem.shape, nodes=20_001), plan.runs[0].params)


def test_a_users_layer_takes_a_virtual_node_and_still_packs():
    model = own_models.model_of("pyg:GraphConv")
    assert model.accepts("virtual_node", "graph", named=False) and not model.accepts("virtual_node", "node", named=True)
    assert model.validated(model.defaults("graph") | {"virtual_node": "true"}, "graph")["virtual_node"] is True
    plain, virtual = (own_models.plan(model, "graph", norm="layer", virtual_node=on) for on in (False, True))
    outcomes, path, _ = own_models.train(virtual)
    assert path == "packed" and outcomes[0].parameters > own_models.train(plain)[0][0].parameters
    own_models.assert_as_alone(virtual, outcomes)


def test_a_layers_own_argument_is_no_option_of_the_skeleton():
    class Layer(GraphConv):
        def __init__(self, in_channels, out_channels, virtual_node=False):
            super().__init__(in_channels, out_channels)
            self.virtual_node = virtual_node

    plan = own_models.plan(own_models.model_of(Layer), "graph", virtual_node=True)
    with plan.model.loaded():
        built = plan.model.build(plan.problem.shape, plan.runs[0].params)
    assert built.virtual is None and built.blocks[0].conv.layer.virtual_node


def test_a_run_without_the_keys_trains_as_with_their_defaults():
    plan = toys.plan("gcn", "graph", dropout=0.2)
    bare = [replace(run, params={k: v for k, v in run.params.items() if k not in OPTIONS}) for run in plan.runs]
    assert_same(toys.finish(toys.trainer(plan.of(bare))), toys.finish(toys.trainer(plan)))


def test_balancing_weights_stay_finite_where_a_class_has_no_training_item():
    assert Classes(3).balancing_weights(np.array([0, 0, 0, 2])).tolist() == [2 / 3, 0, 2]
    labels = np.array([[1, 0, 1], [0, 0, 1], [0, np.nan, 1], [np.nan, 0, 1]])
    assert Labels(3).balancing_weights(labels).tolist() == [2, 1, 1]


@pytest.mark.parametrize("reference", ["pyg:GraphConv", f"{own_models.TRAPS}:Net"], ids=["layer", "whole"])
def test_a_users_model_takes_the_options_and_still_packs(reference):
    plain, changed = (own_models.plan(own_models.model_of(reference), "node", **options) for options in ({}, EVERY))
    outcomes, path, _ = own_models.train(changed)
    assert path == "packed"
    own_models.assert_as_alone(changed, outcomes)
    # The first step has the same weights in both, so only the loss's options can set it apart.
    assert all(a.curves[0, 0] != b.curves[0, 0] for a, b in zip(own_models.train(plain)[0], outcomes, strict=True))

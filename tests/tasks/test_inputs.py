"""How features, weights and kinds of node reach a network."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import toys

from gnnbench.engine.controls import fit
from gnnbench.models.registry import MODELS
from gnnbench.tasks.node import NodeTask

TASKS = ["node", "graph", "link"]


def with_graphs(plan, x_kinds=None, edge_attr_kinds=(), **arrays):
    problem = replace(plan.problem, graphs=replace(plan.problem.graphs, **arrays), edge_attr_kinds=edge_attr_kinds)
    return replace(plan, problem=replace(problem, x_kinds=x_kinds or problem.x_kinds, scaled=True))


def assert_same_predictions(plan, other):
    for a, b in zip(*(toys.finish(toys.trainer(each, torch.float64)) for each in (plan, other)), strict=True):
        assert a.status == "ok"
        np.testing.assert_allclose(a.predictions, b.predictions, atol=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_a_continuous_column_is_centred_however_sparse_the_others_are(task):
    plan = toys.plan("gcn", task, norm="none")
    x = plan.problem.graphs.x
    years, kinds = np.arange(len(x), dtype="f")[:, None] % 7, ("unscaled",) * x.shape[1] + ("continuous",)
    plain, moved = (with_graphs(plan, kinds, x=np.hstack([x, column])) for column in (years, 2000 + 1024 * years))
    assert bool(moved.problem.nonzeros) == (task != "graph")
    assert_same_predictions(plain, moved)


def test_a_column_that_is_constant_in_training_cannot_upset_held_out_items():
    plan = toys.plan("mlp", "node", [{}])
    x, rare = plan.problem.graphs.x, np.isin(np.arange(40), plan.runs[0].split.test_items)[:, None].astype("f")
    kinds = ("unscaled",) * 50 + ("continuous",)
    assert_same_predictions(*(with_graphs(plan, kinds, x=np.hstack([x, unit * rare])) for unit in (1, 1e6)))


def test_a_column_that_varies_only_on_other_nodes_still_reaches_the_model():
    plan = toys.plan("gcn", "node", [{}])
    x, train = plan.problem.graphs.x, plan.runs[0].split.train
    ages = np.where(np.isin(np.arange(40), train.items), 0, np.arange(40)).astype("f")[:, None]
    problem = with_graphs(plan, ("unscaled",) * 50 + ("continuous",), x=np.hstack([x, ages])).problem
    np.testing.assert_allclose(NodeTask(problem).fit(train).scalers["x"][:, -1], [ages.mean(), 1 / ages.std()], 1e-6)


@pytest.mark.parametrize("task", ["node", "graph"])
def test_the_unit_of_an_edge_feature_does_not_matter(task):
    plan = toys.plan("gatedgcn", task, norm="none")
    sums = np.random.default_rng(0).integers(9, size=(plan.problem.graphs.edges.shape[1], 1)).astype("f")
    assert_same_predictions(
        *(with_graphs(plan, None, ("continuous",), edge_attr=a) for a in (sums, 5000 + 1024 * sums))
    )


@pytest.mark.parametrize("task", TASKS)
def test_weights_matter_and_their_unit_does_not(task):
    plan = toys.plan("gcn", task, norm="none")
    assert_same_predictions(toys.weighted(plan), toys.weighted(plan, 2**20))
    with pytest.raises(AssertionError, match="Not equal"):
        assert_same_predictions(plan, toys.weighted(plan))


def test_label_propagation_follows_the_weights_in_any_unit():
    plan = toys.plan("labelprop", "node", [{}])
    plans = plan, toys.weighted(plan), toys.weighted(plan, 2**-20)
    plain, weighted, small = (fit(MODELS["labelprop"], each.problem, each.runs[0]).predictions for each in plans)
    assert np.allclose(weighted, small) and not np.allclose(weighted, plain)


@pytest.mark.parametrize("levels", [3, 300])
@pytest.mark.parametrize("task", TASKS)
def test_codes_train_as_their_one_hot_columns_do(task, levels):
    """With 300 levels, the features of a single graph are sparse."""
    plan, random = toys.plan("gatedgcn", task, norm="none"), np.random.default_rng(0)
    nodes, edges = len(plan.problem.graphs.x), plan.problem.graphs.edges.shape[1]
    codes, number = np.append(random.integers(levels, size=nodes - 1), levels - 1), random.normal(5, 2, nodes)
    coded = {"x": np.column_stack([codes, number]).astype("f"), "x_kinds": ("code", "continuous")}
    spelt = {"x": np.column_stack([np.eye(levels)[codes], number]).astype("f")}
    spelt["x_kinds"] = ("binary",) * levels + ("continuous",)
    if edges:
        bonds = np.arange(edges) % 4
        coded |= {"edge_attr": bonds[:, None].astype("f"), "edge_attr_kinds": ("code",)}
        spelt |= {"edge_attr": np.eye(4, dtype="f")[bonds]}
    assert_same_predictions(with_graphs(plan, **coded), with_graphs(plan, **spelt))


def test_training_negatives_join_the_kinds_of_node_that_the_links_join():
    types = np.arange(40) % 3
    loader = toys.trainer(with_graphs(toys.plan("gcn", "link", hide_targets=False), node_type=types)).loader
    links, negatives = np.split(loader.step(None)[0].pairs.ids.view(3, 2, -1).numpy(), 2, 2)
    assert (types[links] == types[negatives]).all() and (links != negatives).mean() > 0.8
    assert set(negatives.ravel()) == set(range(40))

"""What must hold for every built-in model, controls included."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import toys

from gnnbench.data.edges import build_graphs, global_edges
from gnnbench.engine.controls import fit
from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import Control
from gnnbench.models.registry import MODELS
from gnnbench.spec.space import Range
from gnnbench.tasks.problem import Part

EVERY = pytest.mark.parametrize(("name", "task"), [(name, task) for name in MODELS for task in MODELS[name].tasks])


def one_run(name, task, **changes):
    return toys.plan(name, task, [{}], **changes)


def predict(plan, trained=True):
    if isinstance(plan.model, Control):
        return fit(plan.model, plan.problem, plan.runs[0]).predictions
    trainer = toys.trainer(plan, torch.float64)
    if trained:
        return toys.finish(trainer)[0].predictions
    return trainer.predict(trainer.pack, trainer.loader.held_out([plan.runs[0].split.test_items]))[0].numpy()


def with_split(plan, **changes):
    return plan.of([replace(plan.runs[0], split=replace(plan.runs[0].split, **changes))])


def rebuilt(plan, order, edges):
    graphs = plan.problem.graphs
    pos = None if graphs.pos is None else graphs.pos[order]
    types = None if graphs.node_type is None else graphs.node_type[order]
    changed = build_graphs(graphs.x[order], edges, graphs.node_ptr, undirected=False, pos=pos, node_type=types)[0]
    return replace(plan, problem=replace(plan.problem, graphs=changed))


@EVERY
def test_node_order_does_not_matter(name, task):
    if (name, task) == ("gbt", "link"):
        pytest.skip("its training non-links are drawn by their nodes' numbers")
    plan = one_run(name, task)
    graphs, split, random = plan.problem.graphs, plan.runs[0].split, np.random.default_rng(0)
    order = np.concatenate(
        [random.permutation(n) + a for n, a in zip(graphs.node_counts, graphs.node_ptr, strict=False)]
    )
    new_id = order.argsort()
    shuffled = rebuilt(plan, order, new_id[global_edges(graphs)])
    if task != "graph":
        train, val = (Part(new_id[part.items], part.labels) for part in (split.train, split.val))
        shuffled = with_split(shuffled, train=train, val=val, test_items=new_id[split.test_items])
    np.testing.assert_allclose(predict(shuffled, trained=False), predict(plan, trained=False), atol=1e-5)


@EVERY
def test_isolated_nodes_and_graphs_without_edges_get_finite_scores(name, task):
    plan = one_run(name, task)
    bare = rebuilt(plan, slice(None), np.zeros((2, 0), int))
    if task == "link":
        bare = with_split(bare, train=Part(np.array([[0, 1]]), np.ones(1)))
    for each in (plan, bare):
        predictions = predict(each)
        assert len(predictions) == len(plan.runs[0].split.test_items) and np.isfinite(predictions).all()


@EVERY
def test_a_prediction_does_not_depend_on_its_batchmates(name, task):
    plan = one_run(name, task)
    few = with_split(plan, test_items=plan.runs[0].split.test_items[[3, 1]])
    np.testing.assert_allclose(predict(few), predict(plan)[[3, 1]], atol=1e-5)


@EVERY
def test_a_run_repeats_exactly(name, task):
    plan = one_run(name, task, dropout=0.5, attention_dropout=0.5)
    np.testing.assert_array_equal(predict(plan), predict(plan))


# For these, the value that `another_value` would pick is not allowed, or makes no difference in three epochs.
CHANGES = {"lr_step": 1, "hidden": 12, "heads": 4, "hops": 1, "svm_c": 0.01, "clip": 1e-3, "rounds": 1, "leaves": 2}


def another_value(key, value, hyperparameter):
    if key in CHANGES:
        return CHANGES[key]
    if isinstance(value, str):
        return next(option for option in reversed(hyperparameter.allowed.json_schema()["enum"]) if option != value)
    if isinstance(value, int):
        return not value if isinstance(value, bool) else value + 1
    return value / 2 or 0.5


@EVERY
def test_every_hyperparameter_changes_the_training(name, task):
    def trace(**changes):
        plan = one_run(name, task, **start | changes)
        found = predict(plan) if isinstance(plan.model, Control) else toys.finish(toys.trainer(plan))[0].curves
        return found.tolist()

    start = toys.settings(name, task, dropout=0.2, schedule="step", lr_step=2, hops=3)
    declared = MODELS[name].hyperparameters(task).items()
    changed = {key: another_value(key, start.get(key, each.default), each) for key, each in declared}
    changed.pop("lr_patience", None)  # It needs another schedule, with which the parity tests cover it.
    if task == "node":
        changed.pop("layout", None)  # It needs a residual, with which the parity tests cover it.
    before = trace()
    assert [key for key, value in changed.items() if trace(**{key: value}) == before] == []


@EVERY
def test_a_search_space_is_small_and_valid(name, task):
    model = MODELS[name]
    defaults, space = model.defaults(task), model.space(task)
    assert len(space.architectures) < 8
    assert model.validated(defaults, task) == defaults
    ends = [
        {key: value}
        for key, values in space.dimensions.items()
        for value in ((values.low, values.high) if isinstance(values, Range) else values)
    ]
    for changes in (*space.architectures, *ends):
        assert model.validated(defaults | changes, task).keys() == defaults.keys()


@pytest.mark.parametrize(
    ("name", "task", "changes", "message"),
    [
        ("gcn", "node", {"hidden": 0}, "gcn: hidden: should be greater than or equal to 1, not 0"),
        ("gcn", "node", {"layers": True}, "layers: should be a valid integer"),
        ("gcn", "node", {"lr": float("nan")}, "lr: should be a finite number"),
        ("gcn", "node", {"norm": "group"}, "should be 'none', 'batch' or 'layer'"),
        ("gcn", "graph", {"head": None}, "needs a head after pooling"),
        ("gat", "node", {"heads": 7}, "must be a multiple of heads"),
        ("gps", "graph", {"heads": 7}, "must be a multiple of heads"),
        ("gin", "graph", {"virtual_node": True, "layers": 1}, "Set layers to 2 or more"),
        ("labelprop", "node", {"alpha": 1}, "alpha: should be less than 1"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, task, changes, message):
    with pytest.raises(InputError, match=message):
        MODELS[name].validated(MODELS[name].defaults(task) | changes, task)


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("gps", {"nodes": 1000}, None),
        ("gps", {"nodes": 1001}, "its attention takes graphs of at most 1,000 nodes, and the largest has 1,001"),
        ("gps", {"nodes": 1001, "task": "node"}, "it is for graph tasks"),
        ("rgcn", {}, "it needs types of edges or of nodes"),
        ("rgcn", {"relations": 256}, None),
        ("rgcn", {"relations": 257}, "it takes at most 256 relations, and there are 257"),
    ],
)
def test_a_model_is_skipped_on_data_that_it_cannot_take(name, changes, reason):
    assert MODELS[name].unfit(replace(toys.toy("graph")[0].shape, **changes)) == reason


@pytest.mark.parametrize("name", ["gine", "gps"])
def test_a_batch_may_hold_nothing_but_a_graph_with_no_nodes(name):
    plan = with_split(one_run(name, "graph", virtual_node=True), test_items=np.array([1]))
    assert np.isfinite(predict(plan)).all()


def test_a_run_has_an_optional_key_only_if_it_is_set():
    model = MODELS["gcn"]
    assert model.keys("graph") - model.defaults("graph").keys() == {"virtual_node", "layout", "edge_features"}
    off = {"virtual_node": False, "layout": "usual", "edge_features": False}
    bare, explicit = (one_run("gcn", "graph", dropout=0.3, **changes) for changes in ({}, off))
    np.testing.assert_array_equal(predict(bare), predict(explicit))


def test_a_digest_follows_the_name_and_the_version_alone(monkeypatch):
    before = {name: model.digest for name, model in MODELS.items()}
    assert len(set(before.values())) == len(MODELS)
    monkeypatch.setattr(MODELS["gcn"], "version", MODELS["gcn"].version + 1)
    assert [name for name, model in MODELS.items() if model.digest != before[name]] == ["gcn"]
    rewritten = type(MODELS["mlp"])("sage", ("node",))
    rewritten.version = MODELS["sage"].version
    assert rewritten.digest == before["sage"]


def test_the_listing_shows_every_model_without_importing_torch_or_pandas():
    code = "import sys; from gnnbench.commands.listing import listing; listing(); print(*sys.modules)"
    *lines, modules = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").splitlines()
    assert not {"torch", "pandas"} & set(modules.split())
    for name, model in MODELS.items():
        assert any(line.split()[:1] == [name] and ", ".join(model.tasks) in line for line in lines)


def test_the_wl_kernel_tells_graphs_apart_as_networkx_does():
    import networkx as nx

    from gnnbench.models.wl import colour_counts

    atlas = [graph for graph in nx.graph_atlas_g() if len(graph) == 6][40:90]
    atlas += [nx.relabel_nodes(graph, dict(enumerate([3, 1, 5, 0, 2, 4]))) for graph in atlas]
    edges = np.hstack([np.array(graph.edges).T + 6 * i for i, graph in enumerate(atlas)])
    graphs = build_graphs(np.ones((600, 1), "f"), edges, np.arange(0, 601, 6), undirected=True)[0]
    counts = colour_counts(replace(toys.toy("graph")[0], graphs=graphs, x_kinds=()), 3)
    for graph in atlas:
        nx.set_node_attributes(graph, "same", "colour")
    hashes = np.array([nx.weisfeiler_lehman_graph_hash(graph, node_attr="colour", iterations=3) for graph in atlas])
    np.testing.assert_array_equal((counts @ counts.T).toarray() > 1 - 1e-9, hashes[:, None] == hashes)


def test_a_parameter_that_no_reset_initialises_is_named(monkeypatch):
    layer = MODELS["gcn"].layer

    def with_a_bare_parameter(slot):
        module = layer(slot)
        module.gate = torch.nn.Parameter(torch.randn(3))
        return module

    monkeypatch.setattr(MODELS["gcn"], "layer", with_a_bare_parameter)
    with pytest.raises(ModelError, match=r"initialises blocks\.0\.conv\.gate"):
        toys.trainer(toys.plan("gcn", "node"))

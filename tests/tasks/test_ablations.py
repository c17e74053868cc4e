"""What a model gets to see under `edges=` and `features=`."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import toys

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import build_graphs, global_edges, in_degrees, pair_keys
from gnnbench.data.finishing import finish
from gnnbench.data.serialize import content_digest
from gnnbench.data.sources.images import grid_graphs
from gnnbench.data.transforms.features import without_degrees
from gnnbench.engine.jobs import run_job
from gnnbench.engine.plans import Plan, Run, Stopping
from gnnbench.models.base import Trained
from gnnbench.models.registry import MODELS
from gnnbench.planning import ablations
from gnnbench.planning.evaluator import Evaluator
from gnnbench.spec.benchmark import Benchmark, Features
from gnnbench.spec.catalog import load_benchmark
from gnnbench.usercode.conversion import pyg_graphs

REWIRED, NONE, RANDOM = {"edges": "rewired"}, {"edges": "none"}, {"features": "random"}
NODES = 120


def evaluator_of(task, dataset):
    protocol = {"kind": "links", "splits": 2} if task == "link" else {"kind": "cv", "folds": 2}
    benchmark = Benchmark.parse(dict(load_benchmark(f"digits-{task}")) | {"protocol": protocol, "subset": None})
    return Evaluator(finish(benchmark, dataset))


def dataset_of(task, featureless=False):
    """Every node and link has its own number in each of its arrays. The second edge feature repeats the weights."""
    random, number = np.random.RandomState(0), np.arange(NODES, dtype="f")
    ptr = np.arange(0, NODES + 1, 10 if task == "graph" else NODES)
    sources = random.randint(NODES, size=200)
    targets = sources // ptr[1] * ptr[1] + random.randint(ptr[1], size=200)
    links = np.unique(np.sort([sources, targets], axis=0), axis=1)
    own = np.arange(1, links.shape[1] + 1, dtype="f")
    arrays = {"edge_weight": own, "edge_attr": np.c_[own**2, own], "edge_arrays": {"age": -own}}
    arrays |= {"node_type": np.arange(NODES) % 2, "node_arrays": {"rank": number}, "edge_type": own.astype(int) % 2}
    x = np.c_[number, random.rand(NODES, 3)][:, : 0 if featureless else None]
    graphs = build_graphs(x, links, ptr, undirected=True, pos=np.c_[number, number] / NODES, **arrays)[0]
    return Dataset(graphs, np.arange(len(graphs) if task == "graph" else NODES) % 2, ("a", "b"))


@cache
def given(task):
    return evaluator_of(task, dataset_of(task))


def seen(evaluator):
    """Return the edges of all graphs as a transform gets them, and their arrays."""
    graphs = list(pyg_graphs(evaluator.problem, evaluator.split(0, "final").train))
    names = ("edge_weight", "edge_attr", "edge_type", "age")
    edges = torch.cat([graph.edge_index + 10 * at for at, graph in enumerate(graphs)], 1).numpy()
    return edges, {name: torch.cat([graph[name] for graph in graphs]).numpy() for name in names}


def plan(evaluator, name, folds, **changes):
    model, task = MODELS[name], evaluator.problem.task
    params = toys.settings(name, task, **changes)
    runs = [Run(str(fold), fold, params, evaluator.split(fold, "final")) for fold in folds]
    return Plan(evaluator.problem, model, Stopping(2, 0, "metric"), runs)


@pytest.mark.parametrize("task", ["node", "graph", "link"])
@pytest.mark.parametrize("settings", [REWIRED, NONE, RANDOM, REWIRED | RANDOM], ids=str)
def test_targets_folds_and_the_record_of_the_data_stay(task, settings):
    plain, ablated = given(task), given(task).ablated(settings, 0, 2)
    assert ablated.record(2) == plain.record(2) and ablated.problem.key != plain.problem.key
    for fold in range(2):
        before, after = (each.split(fold, "final") for each in (plain, ablated))
        assert after.val is before.val and ablated.test(fold) is plain.test(fold)
        assert after.train.items is before.train.items and after.train.labels is before.train.labels


@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_rewired_edges_are_sorted_and_carry_their_arrays(task):
    ablated = given(task).ablated(REWIRED, 0, 2)
    (before, old), (after, new) = seen(given(task)), seen(ablated)
    assert (np.diff(after[1] * NODES + after[0]) > 0).all()
    assert Counter(zip(after[1], new["edge_type"], strict=True)) == Counter(
        zip(before[1], old["edge_type"], strict=True)
    )
    assert sorted(np.column_stack([*new.values()]).tolist()) == sorted(np.column_stack([*old.values()]).tolist())
    assert len({*zip(pair_keys(after.T, NODES), new["age"], strict=True)}) == after.shape[1] / 2
    moved = 1 - np.isin(pair_keys(after.T, NODES), pair_keys(before.T, NODES)).mean()
    assert moved > 0.1 and ablated.ablation.moved == pytest.approx(moved, abs=0.05 if task == "link" else 1e-9)
    assert ablated.problem.graphs.x is given(task).problem.graphs.x


@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_random_features_shuffle_all_but_the_weighted_graph(task):
    ablated = given(task).ablated(RANDOM, 0, 2)
    (before, old), (after, new), graphs = seen(given(task)), seen(ablated), ablated.problem.graphs
    assert np.array_equal(before, after) and np.array_equal(old["edge_attr"][:, 1], new["edge_attr"][:, 1])
    assert all(np.array_equal(old[name], new[name]) for name in ("edge_weight", "edge_type"))
    assert np.mean(old["age"] == new["age"]) < 0.1 and np.array_equal(new["edge_attr"][:, 0], new["age"] ** 2)
    rows, true = graphs.node_arrays["rank"].astype(int), given(task).problem.graphs
    assert np.mean(rows // 10 == np.arange(NODES) // 10) < 0.2  # They leave their graphs.
    assert all(np.array_equal(values, true.per_node[name][rows]) for name, values in graphs.per_node.items())
    assert np.array_equal(graphs.node_type, true.node_type)


def test_degree_features_follow_the_edges():
    plain = evaluator_of("graph", dataset_of("graph", featureless=True))
    for settings in (REWIRED, NONE):
        graphs = plain.ablated(settings, 0, 2).problem.graphs
        assert np.array_equal(graphs.x[:, :65], np.eye(65)[in_degrees(graphs)])
    assert graphs.edges.size == 0


def test_graphs_that_share_their_edges_share_the_rewired_ones():
    plain = evaluator_of("graph", Dataset(grid_graphs(np.ones((12, 6, 6))), np.arange(12) % 2, ("a", "b")))
    ablated = plain.ablated(REWIRED | RANDOM, 0, 2)
    before, after = plain.problem.graphs, ablated.problem.graphs
    assert after.shares_topology and np.array_equal(in_degrees(after), in_degrees(before))
    assert ablated.ablation.moved > 0.7 and np.mean((after.pos == before.pos).all(1)) < 0.2
    assert run_job([plan(plain.ablated(NONE, 0, 2), "monet", [0])], "cpu")[0][0][0].outcomes["0"].status == "ok"


def test_what_an_ablation_cannot_remove_is_noted():
    dataset = dataset_of("node")
    edges, degrees = global_edges(dataset.graphs), in_degrees(dataset.graphs)
    profile = np.bincount(edges[1], degrees[edges[0]], NODES) / degrees.clip(min=1)
    arrays = {"lap_pe": np.zeros(NODES), "mean": profile, "rank": np.arange(NODES) / 2}
    graphs = replace(dataset.graphs, x=np.ones((NODES, 1), "f"), pos=None, node_arrays=arrays)
    plain = evaluator_of("node", replace(dataset, graphs=graphs))
    assert "stay in lap_pe, mean." in plain.ablated(REWIRED, 0, 2).ablation.notes[0]
    assert "equal features" in plain.ablated(RANDOM, 0, 2).ablation.notes[0]
    assert given("node").ablated(REWIRED, 0, 2).ablation.notes == []


def test_held_out_links_do_not_move_the_rewiring():
    dataset, fold = dataset_of("link"), given("link").prepared.folds[0]
    fewer = replace(fold, test=replace(fold.test, positive=fold.test.positive[:1]))
    graphs = dataset.graphs
    kept = ~np.isin(pair_keys(graphs.edges.T, NODES), pair_keys(fold.test.positive[1:], NODES))
    arrays = {"edge_type": graphs.edge_type[kept], "node_type": graphs.node_type}
    graphs = build_graphs(graphs.x, graphs.edges[:, kept], undirected=True, **arrays)[0]
    other = Evaluator(replace(evaluator_of("link", replace(dataset, graphs=graphs)).prepared, folds=(fewer,)))
    first, second = (each.ablated(REWIRED, 0, 1).split(0, "final").train for each in (given("link"), other))
    assert other.problem.key != given("link").problem.key and np.array_equal(
        first.messages.items, second.messages.items
    )


def test_a_step_trains_on_the_true_links_and_hides_those_that_rewiring_left():
    evaluator = given("link").ablated(REWIRED, 0, 2)
    pack = plan(evaluator, "gcn", [0], hide_targets=True)
    train, loader = pack.runs[0].split.train, toys.trainer(pack).loader
    links, messages = ({*pair_keys(part.items, NODES)} for part in (train, train.messages))
    assert links & messages
    for _ in range(40):
        batch, truth = loader.step(None)
        pairs, edges = pair_keys(batch.pairs.ids.view(2, -1).T.numpy(), NODES), batch.graph.edges
        live = {*pair_keys(batch.edge_index[0].T[edges.weights[0, :, 0] > 0].numpy(), NODES)}
        assert {*pairs[: truth.links]} <= links - live and live < messages
        assert links.isdisjoint(pairs[truth.links :][truth.weights[0, truth.links :].numpy() > 0])


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if "link" in model.tasks])
def test_a_link_model_scores_by_the_rewired_links_alone(name):
    """It must score as it would if those were the training links. Untrained, it knows nothing of its targets."""

    def scores(train):
        pack = plan(given("link"), name, [0], lr=1e-30, norm="none", hide_targets=False)
        pack = pack.of([replace(run, split=replace(run.split, train=train)) for run in pack.runs])
        pack = replace(pack, problem=replace(pack.problem))  # A worker keeps the training part of a problem's fold.
        return run_job([pack], "cpu")[0][0][0].outcomes["0"].predictions

    train = given("link").ablated(REWIRED, 0, 2).split(0, "final").train
    if isinstance(MODELS[name], Trained) or not MODELS[name].declared:  # Any other control is fitted to its targets.
        np.testing.assert_allclose(scores(train), scores(train.messages), atol=1e-5)
    assert np.allclose(scores(train), scores(replace(train, messages=None)), atol=1e-5) == (name == "mlp")


@pytest.mark.parametrize(("name", "task"), [(name, task) for name, model in MODELS.items() for task in model.tasks])
def test_every_model_trains_with_no_edges_alone_and_in_a_pack(name, task):
    evaluator = given(task).ablated(NONE, 0, 2)
    for folds in ([0], [0, 1])[: 1 + isinstance(MODELS[name], Trained)]:
        (finished,) = run_job([plan(evaluator, name, folds, drop_edge=0.1 * len(folds) - 0.1)], "cpu")[0][0]
        assert [(each.status, each.reason) for each in finished.outcomes.values()] == [("ok", "")] * len(folds)


def test_the_data_of_an_ablation_changes_only_with_its_version():
    evaluators = [given(task).ablated(REWIRED | RANDOM, 0, 2) for task in ("graph", "link")]
    made = content_digest(*((each.problem.graphs.x, *seen(each)) for each in evaluators))
    assert (ablations.VERSION, made) == (1, "ae0f6c8014bc30d21222728394d34063")


@pytest.mark.parametrize("form", ["two values", "another unit", "one-hot out-degree"])
def test_no_form_of_the_degree_outlasts_the_edges(form):
    path = build_graphs(np.zeros((4, 0), "f"), np.array([[0, 1, 2], [1, 2, 3]]), np.array([0, 4]), undirected=True)[0]
    graphs = (
        replace(path, edges=np.array([[1, 3, 0, 3, 0, 2], [0, 0, 1, 1, 2, 3]]))
        if form == "one-hot out-degree"
        else path
    )
    into, out = in_degrees(graphs), np.bincount(graphs.edges[0])
    forms = {"two values": into - 1, "another unit": into / 3 - 5, "one-hot out-degree": np.eye(3)[out]}
    x = without_degrees(replace(graphs, x=np.c_[forms[form], [4, 9, 2, 7]].astype("f")), Features()).x
    assert not np.ptp(x[:, :-1], axis=0).any() and x[:, -1].tolist() == [4, 9, 2, 7]


@pytest.mark.parametrize("settings", [REWIRED, NONE])
def test_the_loss_on_all_pairs_has_the_true_links_as_its_targets(settings):
    pack = plan(given("link").ablated(settings, 0, 2), "gae", [0], all_pairs=True)
    links = toys.trainer(pack).loader.step(None)[0].training_links
    pairs = torch.cat([links.sources.ids, links.targets.ids]).T.numpy()
    assert {*pair_keys(pairs, NODES)} == {*pair_keys(pack.runs[0].split.train.items, NODES)}

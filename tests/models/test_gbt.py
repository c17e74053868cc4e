"""The boosted trees against plain loops over the nodes, NetworkX and scikit-learn."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import toys
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.preprocessing import scale

from gnnbench.data.edges import build_graphs, global_edges
from gnnbench.engine.controls import fit
from gnnbench.engine.plans import Run
from gnnbench.models import aggregates, gbt
from gnnbench.models.pair_features import non_links, pair_table, training_pairs
from gnnbench.models.registry import MODELS
from gnnbench.tasks.problem import Part, Problem, Shape, Split
from gnnbench.tasks.targets import Classes, Links

GBT = MODELS["gbt"]
STOCK = {"max_iter": 200, "learning_rate": 0.15, "max_leaf_nodes": 16, "min_samples_leaf": 5, "l2_regularization": 1}


def rich(task):
    """A toy problem with a column of codes, weights, edge features and types."""
    problem, random = toys.toy(task)[0], np.random.default_rng(0)
    nodes, edges = len(problem.graphs.x), problem.graphs.edges.shape[1]
    graphs = replace(
        problem.graphs,
        x=np.stack([random.normal(size=nodes), random.integers(3, size=nodes)], 1).astype("f"),
        edge_weight=random.random(edges, "f"),
        edge_attr=random.integers(2, size=(edges, 1)).astype("f"),
        node_type=random.integers(2, size=nodes),
        edge_type=random.integers(2, size=edges),
    )
    return replace(problem, graphs=graphs, x_kinds=("continuous", "code"), edge_attr_kinds=("code",))


def over(rows, how, **options):
    return how(rows, axis=0, **options) if len(rows) else np.zeros(rows.shape[1])


def plain_rows(problem):
    """Return each node's row as a list of parts."""
    graphs, (sources, targets) = problem.graphs, global_edges(problem.graphs)
    pos = [] if graphs.pos is None else [graphs.pos]
    x = np.hstack([graphs.x[:, :1], np.eye(3)[graphs.x[:, 1].astype(int)], np.eye(2)[graphs.node_type], *pos])

    def mean(per_edge, edges):
        return over(per_edge[edges], np.average, weights=graphs.edge_weight[edges])

    means, rows = np.array([mean(x[sources], targets == node) for node in range(len(x))]), []
    for node in range(len(x)):
        edges = targets == node
        row = [x[node], [graphs.edge_weight[edges].sum()], means[node]]
        row += [over(x[sources[edges]], how) for how in (np.max, np.min)]
        row += [mean(means[sources], edges)] * (problem.task == "node")
        row += [mean(np.eye(2)[graphs.edge_attr[:, 0].astype(int)], edges)]
        for typed in (edges & (graphs.edge_type == each) for each in range(2)):
            row += [[graphs.edge_weight[typed].sum()], mean(x[sources], typed)]
        rows.append(row)
    return [np.array(part) for part in zip(*rows, strict=True)]


def test_a_nodes_row_holds_its_features_and_their_aggregates():
    problem = rich("node")
    x = problem.graphs.x.copy()
    x[:, problem.continuous] = scale(x[:, problem.continuous].astype(float))
    standardised = replace(problem, graphs=replace(problem.graphs, x=x))
    np.testing.assert_allclose(aggregates.table(problem), np.hstack(plain_rows(standardised)), atol=1e-5)


@pytest.mark.parametrize("block", [20, 10**6])
def test_a_graphs_row_pools_those_of_its_nodes(block, monkeypatch):
    monkeypatch.setattr(aggregates, "BLOCK", block)
    problem = rich("graph")
    parts, ptr = plain_rows(problem), problem.graphs.node_ptr
    for row, a, b in zip(aggregates.table(problem), ptr, ptr[1:], strict=False):
        pooled = [over(part[a:b], how) for part in parts for how in (np.sum, np.mean, np.max)]
        np.testing.assert_allclose(row, np.hstack([b - a, *pooled]), atol=1e-5)


def test_graphs_that_share_their_edges_get_the_rows_of_separate_ones(monkeypatch):
    monkeypatch.setattr(aggregates, "BLOCK", 7)
    random, path = np.random.default_rng(0), np.array([[0, 1, 2], [1, 2, 3]])
    x, pos, ptr = random.random((20, 2), "f"), random.random((4, 2), "f"), np.arange(0, 21, 4)
    separate = build_graphs(x, np.hstack([path + a for a in ptr[:-1]]), ptr, undirected=True, pos=np.tile(pos, (5, 1)))
    shared = replace(build_graphs(x[:4], path, undirected=True, pos=pos)[0], x=x, node_ptr=ptr)
    tables = [aggregates.table(Problem("", "graph", "accuracy", each, Classes(2))) for each in (separate[0], shared)]
    np.testing.assert_array_equal(*tables)


@pytest.mark.parametrize("task", ["node", "graph"])
@pytest.mark.parametrize(("metric", "columns"), [("accuracy", 0), ("roc_auc", 2), ("rmse", 0), ("mae", 2)])
def test_it_predicts_what_scikit_learn_does_from_the_table(task, metric, columns):
    plan = toys.plan("gbt", task, [{}], metric=metric, columns=columns, column_share=1.0)
    problem, (run,) = plan.problem, plan.runs
    table, train, val = aggregates.table(problem), run.split.train, run.split.val
    table = table[:, np.ptp(table[train.items], axis=0) > 0]
    found, expected = fit(GBT, problem, run).predictions, []
    for y, y_val in zip(*(part.labels.reshape(len(part.items), -1).T for part in (train, val)), strict=True):
        data = table[train.items][y == y], y[y == y]
        held_out = {"X_val": table[val.items][y_val == y_val], "y_val": y_val[y_val == y_val]}
        if problem.target.kind == "numbers":
            loss = "absolute_error" if metric == "mae" else "squared_error"
            predict = HistGradientBoostingRegressor(loss, early_stopping=True, **STOCK).fit(*data, **held_out).predict
        else:
            trees = HistGradientBoostingClassifier(early_stopping=True, **STOCK).fit(*data, **held_out)
            predict = trees.decision_function
        expected.append(predict(table[run.split.test_items]))
    np.testing.assert_allclose(found, np.stack(expected, 1).squeeze(), atol=1e-4)


@pytest.mark.parametrize("seen", [[1], [0, 2]])
def test_a_class_with_no_training_item_is_never_predicted(seen):
    plan = toys.plan("gbt", "node", [{}])
    (run,) = plan.runs
    train = Part(run.split.train.items, np.resize(seen, len(run.split.train.items)))
    predictions = fit(GBT, plan.problem, replace(run, split=replace(run.split, train=train))).predictions
    assert set(predictions.argmax(1)) <= set(seen)


@pytest.mark.parametrize("metric", ["roc_auc", "rmse"])
def test_a_column_may_be_blank_in_training_or_in_validation(metric):
    plan = toys.plan("gbt", "graph", [{}], metric=metric, columns=3)
    (run,) = plan.runs
    train, val = (replace(part, labels=part.labels.copy()) for part in (run.split.train, run.split.val))
    train.labels[:, 0] = val.labels[:, 1] = np.nan
    predictions = fit(GBT, plan.problem, replace(run, split=replace(run.split, train=train, val=val))).predictions
    assert (np.ptp(predictions, axis=0) > 0).tolist() == [False, True, True]


@pytest.mark.parametrize("telling", ["a word", "the neighbours' numbers"])
def test_what_tells_the_label_is_found_among_a_thousand_columns(telling):
    random, ring = np.random.default_rng(0), np.stack([np.arange(600), np.roll(np.arange(600), 1)])
    x = (random.random((600, 1000)) < 0.02).astype("f")
    x[:, 0], x[:, 500] = random.normal(size=600), random.random(600) < 0.3
    y = (x[:, 500] if telling == "a word" else np.roll(x[:, 0], -1) > 0).astype(int)
    kinds = ("continuous",) + ("binary",) * 999
    problem = Problem("", "node", "accuracy", build_graphs(x, ring, undirected=False)[0], Classes(2), kinds)
    train, val = (Part(items, y[items]) for items in np.split(np.arange(600), [400]))
    assert fit(GBT, problem, Run("", 0, GBT.defaults("node"), Split(0, train, val, None))).val > 0.95


@pytest.mark.parametrize("task", ["node", "link"])
def test_the_trials_of_a_fold_share_its_tables_and_other_folds_do_not(task):
    plan = toys.plan("gbt", task)
    copy = replace(plan.runs[0], split=replace(plan.runs[0].split))
    gbt._tables.cache_clear()
    for run in (plan.runs[0], copy, replace(copy, split=replace(plan.runs[1].split, fold=0))):
        fit(GBT, plan.problem, run)
    assert gbt._tables.cache_info()[:2] == (1, 2)


def test_too_many_classes_are_refused():
    assert "at most 200" in GBT.unfit(Shape("node", 10, 201)) and GBT.unfit(Shape("node", 10, 200)) is None


def test_a_pairs_row_matches_networkx_and_plain_cosines():
    problem, (split, *_) = toys.toy("link")
    graph, pairs, x = nx.empty_graph(40), np.argwhere(~np.eye(40, dtype=bool))[::7], problem.graphs.x
    graph.add_edges_from(split.train.items[5:].tolist())
    mean = nx.to_numpy_array(graph) / np.array([[graph.degree[node] or 1] for node in graph])
    hops = [h / np.linalg.norm(h, axis=1, keepdims=True).clip(1e-12) for h in (x, mean @ x, mean @ mean @ x)]
    for (u, v), row in zip(pairs.tolist(), pair_table(problem, split.train, pairs, np.arange(5)), strict=True):
        indices = [next(index(graph, [(u, v)]))[2] for index in (nx.adamic_adar_index, nx.resource_allocation_index)]
        degrees = sorted([graph.degree[u], graph.degree[v]])
        cosines = [a[u] @ b[v] + a[v] @ b[u] for at, a in enumerate(hops) for b in hops[at:]]
        common = len(nx.common_neighbors(graph, u, v))
        expected = np.hstack([common, indices, degrees, np.prod(degrees), cosines, x[u] + x[v], abs(x[u] - x[v])])
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_a_training_link_is_not_its_own_evidence():
    """No two of these links meet, so without itself a link has ends of degree 0, and no neighbours to resemble."""
    x = np.random.default_rng(0).normal(size=(200, 4))
    problem = Problem("", "link", "roc_auc", build_graphs(x, np.zeros((2, 0), int), undirected=True)[0], Links())
    train = Part(np.arange(200).reshape(100, 2), np.ones(100))
    rows, labels = training_pairs(problem, train)
    unseen = pair_table(problem, train, train.items, hidden=np.arange(100))
    np.testing.assert_array_equal(*(np.unique(each, axis=0) for each in (rows[labels == 1], unseen)))


def test_non_links_join_the_types_of_their_links_and_are_no_training_links():
    problem, (split, *_) = toys.toy("link")
    types = np.arange(40) % 3
    links = split.train.items[(types[split.train.items] == [0, 1]).all(1)].repeat(50, 0)
    typed = replace(problem, graphs=replace(problem.graphs, node_type=types))
    pairs = non_links(typed, split.train, links, np.random.RandomState(0))
    assert len(pairs) > 100 and (types[pairs] == [0, 1]).all()
    assert {*map(frozenset, pairs.tolist())}.isdisjoint(map(frozenset, split.train.items.tolist()))


def test_on_links_no_columns_unit_or_origin_matters():
    problem, (split, *_) = toys.toy("link")
    x, kinds = np.random.default_rng(0).integers(64, size=(len(problem.graphs.x), 3)).astype("f"), ("continuous",) * 3
    problems = (replace(problem, graphs=replace(problem.graphs, x=x), x_kinds=kinds) for x in (x, 1024 * x + 5000))
    np.testing.assert_allclose(*(pair_table(each, split.train, split.val.items) for each in problems), atol=1e-5)

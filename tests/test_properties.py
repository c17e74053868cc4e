"""Whatever cannot matter to a score does not, and noise scores at chance. All data is generated from fixed seeds."""

import numpy as np
import pandas as pd
import pytest

import gnnbench

TASKS = ["node", "graph", "link"]


@pytest.fixture
def scores(tmp_path):
    """Train recipes on the benchmarks, and give each model's mean test score on each."""

    def train(benchmarks, models, **settings):
        budget = {"trials": 0, "seeds": 1, "epochs": 30, "mlflow": False, "workers": 1} | settings
        results = gnnbench.run(benchmarks, models=models, out=tmp_path, **budget)
        assert results.complete, results.problems()
        board = results.leaderboard()
        return board.pivot(index="benchmark", columns="model", values="mean")

    return train


def communities(task):
    """Return edges and nodes in which a noisy number, the links and their weights all tell of two hidden groups."""
    random, count = np.random.default_rng(0), 600
    graph = np.arange(count) // (5 if task == "graph" else count)
    group = graph % 2 if task == "graph" else np.arange(count) % 2
    if task == "graph":
        source = np.arange(count)
        target = graph * 5 + (source + 1) % 5
    else:
        pairs = np.sort(random.integers(count, size=(3000, 2)))
        alike = group[pairs[:, 0]] == group[pairs[:, 1]]
        source, target = np.unique(
            pairs[(pairs[:, 0] != pairs[:, 1]) & (alike | (random.random(3000) < 0.2))], axis=0
        ).T
    weight = random.uniform(0.5, 1.5, len(source)) * np.where(group[source] == group[target], 2, 1)
    # Forty levels make the features mostly zero.
    nodes = pd.DataFrame(
        {"id": np.arange(count), "size": random.normal(group), "shelf": random.integers(40, size=count)}
    )
    nodes["shelf"] = "shelf " + nodes["shelf"].astype(str)
    edges = pd.DataFrame({"source": source, "target": target, "weight": weight})
    if task == "graph":
        edges["graph"], nodes["graph"] = graph[source], graph
    return edges, nodes if task == "link" else nodes.assign(label=np.where(group, "yes", "no"))


def benchmark(name, task, edges, nodes=None, **options):
    roles = ({} if task == "link" else {"label": "label"}) | ({"graph": "graph"} if task == "graph" else {})
    return gnnbench.from_frames(edges, nodes, name=name, task=task, folds=3, **roles | options)


@pytest.mark.parametrize("task", TASKS)
def test_units_origins_ids_and_constant_columns_move_no_score(task, scores):
    edges, nodes = communities(task)

    def spelt(ids):
        return "user #" + (ids * 7919 % 10_007).astype(str)

    changes = {
        "plain": (edges, nodes),
        "unit": (edges, nodes.assign(size=nodes["size"] * 1e6)),
        "origin": (edges, nodes.assign(size=nodes["size"] + 1.7e9)),
        "weights": (edges.assign(weight=edges["weight"] * 5e4), nodes),
        "ids": (
            edges.assign(source=spelt(edges["source"]), target=spelt(edges["target"])),
            nodes.assign(id=spelt(nodes["id"])),
        ),
        "constant": (edges, nodes.assign(year=2024.0)),
    }
    table = scores(
        [benchmark(name, task, *tables) for name, tables in changes.items()],
        "gcn,gatedgcn",
        epochs=60 if task == "link" else 30,
    )
    gaps = (table - table.loc["plain"]).abs().max(axis=1)
    assert table.loc["plain"].min() > (0.55 if task == "link" else 0.7)
    assert gaps.drop("constant").max() < 0.02, table
    assert gaps["constant"] < 0.06, table  # A wider input draws other initial weights, as another seed would.


@pytest.mark.parametrize("task", ["node", "graph"])
def test_the_origin_of_a_target_moves_no_score(task, scores):
    edges, nodes = communities(task)
    target = 20 * (nodes["label"] == "yes") + np.random.default_rng(0).normal(size=600)[nodes.get("graph", nodes["id"])]
    origins = {"plain": 0, "moved": 1.7e9}
    table = scores(
        [benchmark(name, task, edges, nodes.assign(label=target + at)) for name, at in origins.items()], "gcn"
    )
    assert table["gcn"]["moved"] == pytest.approx(table["gcn"]["plain"], rel=0.02) and table["gcn"]["plain"] < 7


def noise(task, random):
    count = 900
    graph = np.arange(count) // (3 if task == "graph" else count)
    source = random.integers(count, size=3000)
    target = graph[source] * 3 + random.integers(3, size=3000) if task == "graph" else random.integers(count, size=3000)
    nodes = pd.DataFrame({"id": np.arange(count), "size": random.normal(size=count), "age": random.normal(size=count)})
    edges = pd.DataFrame({"source": source, "target": target})
    if task == "graph":
        edges["graph"], nodes["graph"] = graph[source], graph
    labels = random.choice(["yes", "no"], count)
    return edges, nodes if task == "link" else nodes.assign(label=labels[graph] if task == "graph" else labels)


@pytest.mark.parametrize("task", TASKS)
def test_noise_scores_at_chance(task, scores):
    table = scores([benchmark("noise", task, *noise(task, np.random.default_rng(0)))], "mlp,gcn")
    assert (table - 0.5).abs().max(axis=None) < 0.08, table


def test_random_links_between_two_kinds_of_node_score_at_chance(scores):
    random = np.random.default_rng(0)
    purchases = pd.DataFrame({"user": random.integers(1000, size=4000), "item": random.integers(50, size=4000)})
    table = scores([benchmark("purchases", "link", purchases, bipartite=True)], "gcn,aa")
    assert (table - 0.5).abs().max(axis=None) < 0.08, table


def test_repeated_graphs_with_random_labels_score_at_chance(scores):
    edges, nodes = noise("graph", np.random.default_rng(0))
    edges, nodes = edges[edges["graph"] < 150], nodes[nodes["graph"] < 150]
    copies = [
        pd.concat(table.assign(graph=table["graph"] + 1000 * copy) for copy in range(5)) for table in (edges, nodes)
    ]
    table = scores([benchmark("twins", "graph", *copies)], "gin", set={"batch_size": 128, "dropout": 0})
    assert (table - 0.5).abs().max(axis=None) < 0.12, table


def test_a_degree_column_cannot_give_random_links_away(scores):
    edges, nodes = noise("link", np.random.default_rng(0))
    nodes["degree"] = np.bincount(edges.values.ravel(), minlength=len(nodes))
    with pytest.raises(gnnbench.InputError, match="degree"):
        benchmark("degrees", "link", edges, nodes)
    table = scores([benchmark("degrees", "link", edges, nodes, ignore=["degree"])], "mlp,gcn")
    assert (table - 0.5).abs().max(axis=None) < 0.08, table

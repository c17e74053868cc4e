"""Whatever cannot matter does not. Each property is tried on seeded random data, for every task that it concerns."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from gnnbench.data.edges import link_pairs, pair_keys
from gnnbench.data.prepare import prepare
from gnnbench.data.user.memory import from_frames, from_pyg
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark

NODES, GRAPH_SIZE = 240, 6
every_task = pytest.mark.parametrize("task", ["node", "graph", "link"])


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def prepared(data):
    return prepare(data.benchmark, None, data.dataset)


def digests(result):
    return result.data_digest, result.split_digests


def tables(rng, task):
    """Return weighted edges, and nodes with a quantity, a flag and random labels."""
    ids, size = np.arange(NODES), GRAPH_SIZE if task == "graph" else NODES
    source = rng.integers(NODES, size=4 * NODES)
    target = source // size * size + (source + rng.integers(1, size, len(source))) % size
    edges = pd.DataFrame({"source": source, "target": target, "weight": rng.integers(1, 9, len(source)) / 4})
    nodes = pd.DataFrame({"id": ids, "size": rng.integers(-40, 40, NODES) / 4, "flag": rng.integers(2, size=NODES)})
    if task == "graph":
        nodes = nodes.assign(graph=ids // size, label=rng.integers(2, size=NODES // size).repeat(size))
    elif task == "node":
        nodes = nodes.assign(label=rng.integers(3, size=NODES))
    return edges.drop_duplicates(["source", "target"]), nodes


def as_pyg(edges, nodes, task):
    x = torch.tensor(nodes.drop(columns=["id", "graph", "label"], errors="ignore").to_numpy(float))
    data = Data(x, torch.tensor(edges[["source", "target"]].to_numpy().T))
    data.edge_weight = torch.tensor(edges["weight"].to_numpy())
    y = None if task == "link" else torch.tensor(nodes["label"].to_numpy())
    if task != "graph":
        data.y = y
        return data
    graphs = [data.subgraph(ids) for ids in torch.arange(NODES).view(-1, GRAPH_SIZE)]
    return [graph.update({"y": label[None]}) for graph, label in zip(graphs, y[::GRAPH_SIZE], strict=True)]


def standardised(values, kinds):
    continuous = np.array(kinds) == "continuous"
    values = values.astype(np.float64)
    return np.where(continuous, (values - values.mean(0)) / values.std(0).clip(1e-30), values)


@every_task
def test_the_three_ways_in_give_the_same_data_folds_and_summary_and_so_do_their_files(rng, task, new, capsys):
    edges, nodes = tables(rng, task)
    expected = digests(new(f"--task {task} --folds 3", edges=edges, nodes=nodes))
    for name, make in {
        "frames": lambda: from_frames(edges, nodes, task=task, folds=3, epochs=7),
        "pyg": lambda: from_pyg(as_pyg(edges, nodes, task), folds=3, directed=False, epochs=7),
    }.items():
        data = make()
        said = capsys.readouterr().err
        facts = [line for line in new.said[new.said.index("Task:") :].splitlines() if not line.startswith("Features")]
        assert [line for line in facts if line not in said.splitlines()] == []
        saved = load_benchmark(data.save(f"saved/{name}.yaml"))
        assert digests(prepared(data)) == digests(prepare(saved, None)) == expected
        assert saved.epochs == 7


@every_task
def test_the_spelling_of_ids_changes_nothing(rng, task):
    edges, nodes = tables(rng, task)
    names = np.array([f"né {number:x}" for number in rng.permutation(NODES)])
    respelt = edges.assign(source=names[edges["source"]], target=names[edges["target"]]), nodes.assign(id=names)
    first, second = (prepared(from_frames(*each, task=task, folds=2)) for each in ((edges, nodes), respelt))
    assert digests(first) == digests(second)


@every_task
@pytest.mark.parametrize(("unit", "origin"), [(1e6, 0), (1e-6, 0), (1, 1.7e9), (1000, -273)])
@pytest.mark.parametrize("words", [0, 120])
def test_units_and_origins_change_neither_kinds_nor_standardised_values(task, unit, origin, words):
    edges, nodes = tables(rng := np.random.default_rng(0), task)
    nodes = nodes.join(pd.DataFrame(rng.poisson(0.1, (NODES, words))).add_prefix("word"))
    nodes.loc[::7, "size"] = np.nan
    edges["length"] = rng.integers(20, size=len(edges))
    moved = {name: nodes[name] * unit + origin for name in ("size", "flag", "word0") if name in nodes}
    changed = edges.assign(weight=edges["weight"] * unit, length=edges["length"] * unit + origin), nodes.assign(**moved)
    results = [
        prepared(from_frames(*each, task=task, folds=2, edge_features="length")) for each in ((edges, nodes), changed)
    ]
    before, after = (result.dataset for result in results)
    assert {result.benchmark.features.scaling for result in results} == {"standard"}
    assert results[0].split_digests == results[1].split_digests
    assert before.x_kinds == after.x_kinds and before.continuous.tolist() == [True] + [False] * (words + 2)
    for name, kinds in {"x": before.x_kinds, "edge_attr": after.edge_attr_kinds}.items():
        values = (standardised(getattr(each.graphs, name), kinds) for each in (before, after))
        np.testing.assert_allclose(*values, atol=1e-3)
    np.testing.assert_allclose(after.graphs.edge_weight / unit, before.graphs.edge_weight, rtol=1e-6)


@every_task
def test_a_constant_column_does_no_harm(rng, task):
    edges, nodes = tables(rng, task)
    plain, padded = (from_frames(edges, each, task=task, folds=2) for each in (nodes, nodes.assign(year=1.7e9)))
    assert digests(prepared(plain)) == digests(prepared(padded))
    kept = prepared(from_pyg(as_pyg(edges, nodes.assign(year=1.7e9), task), folds=2)).dataset
    assert (kept.x_kinds[-1], set(kept.graphs.x[:, -1])) == ("binary", {1})


@pytest.mark.parametrize("task", ["node", "graph"])
def test_targets_keep_their_precision(rng, task):
    edges, nodes = tables(rng, task)
    labels = 1.7e9 + rng.uniform(-10, 10, NODES)[:: GRAPH_SIZE if task == "graph" else 1]
    nodes["label"] = labels.repeat(NODES // len(labels))
    for data in (from_frames(edges, nodes, task=task), from_pyg(as_pyg(edges, nodes, task))):
        assert (data.benchmark.metric, data.dataset.y.tolist()) == ("mae", labels.tolist())


@pytest.mark.parametrize(
    "protocol", [{"kind": "cv"}, {"kind": "holdout", "splits": 3}, {"kind": "per-class", "train": 3, "validation": 3}]
)
def test_twins_stay_in_one_part(rng, protocol):
    graphs = as_pyg(*tables(rng, "graph"), "graph")
    copies = [graph.subgraph(torch.tensor(rng.permutation(GRAPH_SIZE))) for graph in graphs * 3]
    for grouped in (None, False):
        folds = prepared(from_pyg(copies, protocol=protocol, grouped=grouped)).folds
        parts = [[set(ids % len(graphs)) for ids in vars(fold).values()] for fold in folds]
        assert all(sum(map(len, fold)) == len(graphs) for fold in parts) == (grouped is None)


def test_graphs_that_differ_only_in_their_weights_are_no_twins(rng):
    ring = torch.tensor([[0, 1, 2], [1, 2, 0]])
    graphs = [Data(None, ring, y=n % 2, edge_weight=torch.tensor(rng.random(3)), num_nodes=3) for n in range(20)]
    assert prepared(from_pyg(graphs)).protocol == "nested stratified 10-fold"


def purchases(rng):
    return pd.DataFrame({"user": rng.integers(200, size=900), "item": rng.integers(30, size=900)}).drop_duplicates()


def assert_negatives_are_like_their_links(result, kinds):
    links = pair_keys(link_pairs(result.dataset.graphs), len(kinds))
    for part in (part for fold in result.folds for part in (fold.val, fold.test)):
        negative = part.negative.reshape(len(part.positive), -1, 2)
        assert (np.sort(kinds[negative]) == np.sort(kinds[part.positive])[:, None]).all()
        assert not np.isin(pair_keys(negative, len(kinds)), links).any()
        assert (negative[..., 0] != negative[..., 1]).all()


@pytest.mark.parametrize("hard", [0, 6])
@pytest.mark.parametrize("way", ["numbered", "named", "listed", "both directions"])
def test_negatives_join_the_linked_kinds(rng, way, hard):
    edges, protocol = purchases(rng), {"kind": "links", "splits": 2, "hard_negatives": hard}
    users = edges["user"].nunique()
    apart = edges.assign(user=edges["user"].rank(method="dense").astype(int) - 1, item=edges["item"] + users)
    if way == "numbered":
        data = from_frames(edges, bipartite=True, protocol=protocol)
    elif way == "named":
        data = from_frames(edges.astype(str).radd(["u", "i"]), protocol=protocol)
    elif way == "listed":
        data = from_frames(apart, pd.DataFrame({"id": range(users + 30)}), task="link", protocol=protocol)
    else:
        index = torch.tensor(apart.to_numpy().T)
        data = from_pyg(Data(None, torch.cat([index, index.flip(0)], 1), num_nodes=users + 30), protocol=protocol)
    result, kinds = prepared(data), np.repeat([0, 1], [users, 30])
    assert result.dataset.graphs.node_type.tolist() == kinds.tolist()
    assert_negatives_are_like_their_links(result, kinds)
    assert digests(result) == digests(prepared(from_frames(edges, bipartite=True, protocol=protocol)))


def test_a_type_column_gives_the_kinds_only_if_it_separates_the_links(rng, new):
    kinds = np.repeat([0, 1, 2], 60)
    pairs = rng.integers(180, size=(3000, 2))
    edges, nodes = pd.DataFrame(pairs, columns=["from", "to"]), pd.DataFrame({"id": range(180), "type": kinds})
    assert new("--task link", edges=edges, nodes=nodes).dataset.graphs.node_type is None
    result = new("--task link", edges=edges[(kinds[pairs] == 0).any(axis=1)], nodes=nodes)
    assert result.benchmark.data.node_type == "type"
    assert_negatives_are_like_their_links(result, kinds)


@pytest.mark.parametrize(
    ("task", "numbers"), [("node", False), ("node", True), ("graph", False), ("graph", True), ("link", False)]
)
def test_a_column_that_gives_away_the_label_or_the_degree_stops_until_it_is_named(rng, task, numbers, new):
    edges, nodes = tables(rng, task)
    if numbers:
        nodes["label"] = rng.uniform(1, 9, NODES)[nodes["graph" if task == "graph" else "id"]]
    degree = np.bincount(edges[["source", "target"]].to_numpy().ravel(), minlength=NODES)
    nodes["leak"] = np.log(1 + (degree if task == "link" else nodes["label"])).round(3)
    problem = "follows the nodes' degree" if task == "link" else "alone tells the label"
    with pytest.raises(InputError, match=f"'leak' {problem}.*`--ignore leak`.*--features"):
        new(f"--task {task}", edges=edges, nodes=nodes)
    with pytest.raises(InputError, match=rf"'leak' {problem}.*`ignore=\['leak'\]`"):
        from_frames(edges, nodes, task=task)
    with pytest.raises(InputError, match=rf"column 2 {problem}.*`features=\['x'\]`"):
        from_pyg(as_pyg(edges, nodes, task))
    assert new(f"--task {task} --ignore leak", edges=edges, nodes=nodes).dataset.graphs.x.shape[1] == 2
    assert new(f"--task {task} --features leak", edges=edges, nodes=nodes).dataset.graphs.x.shape[1] == 1
    assert from_pyg(as_pyg(edges, nodes, task), features=["x"]).dataset.graphs.x.shape[1] == 3

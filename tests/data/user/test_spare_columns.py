"""A further column of edges or graphs is used or left out as the user says, and by every way in alike."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from gnnbench.data.prepare import prepare
from gnnbench.data.user.memory import from_frames, from_pyg
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark

ROWS = np.arange(40)
EDGES = nx.to_pandas_edgelist(nx.circulant_graph(40, [1, 2, 7]))
LINKS = np.arange(len(EDGES))
KINDS = np.array(["binds", "blocks", "makes"])[LINKS % 3]
NODES = pd.DataFrame({"id": ROWS, "label": ROWS % 2, "size": ROWS % 7 + 0.5})
GRAPHS = pd.DataFrame({"graph": ROWS, "label": ROWS % 2})
PATHS = pd.DataFrame([(g, n, n + 1) for g in ROWS for n in range(1 + g % 3)], columns=["graph", "source", "target"])
ATOMS = pd.DataFrame([(g, n, n + g / 7) for n in range(4) for g in ROWS], columns=["graph", "id", "mass"])
FURTHER = {"heat": ROWS % 7 + 0.5, "solvent": np.array(["oil", "water", "wine"])[ROWS % 3]}


def prepared(data):
    return prepare(data.benchmark, None, data.dataset)


@pytest.mark.parametrize(
    ("name", "values", "width"),
    [
        ("relation", KINDS, 3),
        ("relation_id", LINKS % 3, 1),
        ("travel_time", LINKS * 1.5, 1),
        ("trips_per_day", LINKS % 9, 1),
        ("jaccard_index", LINKS / 200, 1),
        ("known", LINKS % 3 == 0, 1),
        ("vector", [f"[{link}, 1e-3]" for link in LINKS], 2),
    ],
)
def test_a_further_edge_column_is_asked_about_even_beside_a_weight(new, name, values, width):
    plain = EDGES.assign(weight=LINKS + 1)
    files = {"edges": plain.assign(**{name: values}), "nodes": NODES}
    with pytest.raises(InputError, match=f"Pass `--edge-features {name}` or `--ignore {name}`"):
        new(**files)
    assert new(f"--edge-features {name}", **files).dataset.graphs.edge_attr.shape == (240, width)
    assert new(f"--ignore {name}", **files).data_digest == new(edges=plain, nodes=NODES).data_digest


def test_what_only_names_or_dates_the_edges_is_left_out_with_its_reason(new):
    edges = EDGES.assign(Type="Undirected", edge_id=LINKS + 9, timestamp=LINKS * 7, note=[f"no {n}" for n in LINKS])
    assert new(edges=edges).dataset.graphs.edge_attr is None
    assert new.said.count("left out (") == 4 and "not used" not in new.said


def test_the_answer_spares_a_node_column_of_the_same_name(new):
    files = {"edges": EDGES.assign(size=KINDS), "nodes": NODES}
    with pytest.raises(InputError, match="`--edge-features size` or `--edge-features ''`"):
        new(**files)
    for answer in ("size", "''"):
        assert new(f"--edge-features {answer}", **files).dataset.graphs.x[:, 0].tolist() == NODES["size"].tolist()


def test_a_category_of_edges_with_no_header(new):
    EDGES.assign(kind=KINDS).to_csv("g.txt", index=False, header=False)
    for nodes in (NODES, NODES.drop(columns="size")):
        assert new("--edges g.txt --edge-features 3", nodes=nodes).dataset.edge_attr_kinds == ("binary",) * 3


def test_a_split_of_the_links_is_not_replaced_unasked(new):
    edges = EDGES.assign(part=np.where(LINKS % 5, "train", "test"))
    with pytest.raises(InputError, match=r"'part' splits the links.*`--ignore part`"):
        new(edges=edges)
    assert new("--ignore part", edges=edges).data_digest == new(edges=EDGES).data_digest


@pytest.mark.parametrize("task", ["node", "graph"])
def test_own_folds_are_not_replaced_unasked(new, task):
    files = {"edges": EDGES, "nodes": NODES.assign(fold=ROWS // 10 + 8)}
    if task == "graph":
        files = {"edges": PATHS, "nodes": ATOMS, "graphs": GRAPHS.assign(fold=ROWS // 10 + 8)}
    with pytest.raises(InputError, match=r"`--split fold`.*`--ignore fold`"):
        new(**files)
    folds = new("--split fold", **files).folds
    assert [fold.test.tolist() for fold in folds] == ROWS.reshape(4, 10).tolist()
    assert all(len(fold.val) and sorted([*fold.train, *fold.val, *fold.test]) == ROWS.tolist() for fold in folds)
    assert len(new("--ignore fold", **files).folds) == 10


def test_a_link_task_keeps_its_edge_features_by_every_way_in(new, tmp_path):
    values = np.c_[LINKS * 0.5, LINKS % 7]
    edges = EDGES.assign(a=values[:, 0], b=values[:, 1])
    tables = new("--edge-features a,b", edges=edges)
    assert "2 features; models get those of training links" in new.said
    ends = EDGES.to_numpy()
    graph = from_pyg(Data(edge_index=torch.tensor(ends.T), edge_attr=torch.tensor(values), num_nodes=40))
    np.savez("g.npz", edges=ends, node_labels=ROWS % 2, edge_attr=values)
    results = [tables, prepared(from_frames(edges, edge_features=["a", "b"])), prepared(graph)]
    results += [new("--npz g.npz --task link"), prepare(load_benchmark(graph.save(tmp_path / "mine.yaml")), None)]
    expected = {frozenset(pair): row for pair, row in zip(ends.tolist(), values.tolist(), strict=True)}
    for graphs in (result.dataset.graphs for result in results):
        assert graphs.edge_attr.tolist() == [expected[frozenset(pair)] for pair in graphs.edges.T.tolist()]


@pytest.mark.parametrize("key", ["y", "train_mask"])
def test_the_labels_and_masks_of_pyg_edges_are_not_dropped_unasked(key):
    graph = Data(edge_index=torch.tensor(EDGES.to_numpy().T), num_nodes=40, **{key: torch.tensor(LINKS % 3 == 0)})
    with pytest.raises(InputError, match=rf"has '{key}'.*`ignore=\['{key}'\]`"):
        from_pyg(graph, task="link")
    assert from_pyg(graph, task="link", edge_features=key).dataset.graphs.edge_attr.sum() == 80
    graph[key] = graph[key][:40]
    assert from_pyg(graph, task="link").dataset.graphs.edge_attr is None


def test_a_graphs_columns_become_features_of_its_nodes(new):
    graphs = GRAPHS.assign(**FURTHER, name=[f"m{row}" for row in ROWS])[::-1]
    files = {"edges": PATHS, "nodes": ATOMS, "graphs": graphs}
    with pytest.raises(InputError, match="`--graph-features heat,solvent` or `--ignore heat,solvent`"):
        new(**files)
    expected = [[node + g / 7, g % 7 + 0.5, *np.eye(3)[g % 3]] for g in ROWS[::-1] for node in range(4)]
    result = new("--graph-features heat,solvent", **files)
    assert result.dataset.graphs.x == pytest.approx(np.array(expected))
    assert prepared(from_frames(**files, graph_features=["heat", "solvent"])).data_digest == result.data_digest
    assert new("--ignore heat,solvent", **files).data_digest == new(**files | {"graphs": GRAPHS[::-1]}).data_digest


def test_nodes_with_no_features_keep_their_degrees_beside_their_graphs(new):
    degrees = new("--folds 3 --no-grouped", edges=PATHS, graphs=GRAPHS).dataset.graphs
    both = new("--graph-features heat", edges=PATHS, graphs=GRAPHS.assign(**FURTHER)).dataset
    assert np.array_equal(both.graphs.x, np.c_[degrees.x, FURTHER["heat"].repeat(degrees.node_counts)])
    assert np.flatnonzero(both.continuous).tolist() == [65]


def test_a_graphs_column_that_gives_the_label_away():
    graphs = GRAPHS.assign(verdict=np.where(ROWS % 2, "toxic", "safe"))
    with pytest.raises(InputError, match=r"'verdict' alone tells the label.*`graph_features`"):
        from_frames(PATHS, graphs=graphs)


def test_a_vector_for_each_pyg_graph():
    edge = torch.tensor([[0], [1]])
    graphs = [Data(edge_index=edge, num_nodes=2, y=g % 2, u=torch.tensor([g, 0.5, g % 3])) for g in range(40)]
    with pytest.raises(InputError, match=r"`graph_features=\['u'\]`"):
        from_pyg(graphs)
    assert from_pyg(graphs, graph_features="u").dataset.graphs.x[8:10].tolist() == [[4, 0.5, 1]] * 2


def test_the_attributes_of_pyg_graphs_are_read_like_their_columns(new, tmp_path):
    graphs = [
        Data(
            torch.arange(4.0)[:, None].double() + g / 7,
            torch.tensor(PATHS[PATHS["graph"] == g].to_numpy()[:, 1:].T),
            y=int(g % 2),
            solvent=str(FURTHER["solvent"][g]),
            heat=float(FURTHER["heat"][g]),
            title=f"m{g}",
        )
        for g in ROWS
    ]
    with pytest.raises(InputError, match=r"has 'solvent'.*`graph_features=\['solvent'\]`"):
        from_pyg(graphs)
    data = from_pyg(graphs, graph_features=["heat", "solvent"], directed=False)
    tables = new("--graph-features heat,solvent", edges=PATHS, nodes=ATOMS, graphs=GRAPHS.assign(**FURTHER))
    saved = prepare(load_benchmark(data.save(tmp_path / "mine.yaml")), None)
    assert prepared(data).data_digest == saved.data_digest == tables.data_digest

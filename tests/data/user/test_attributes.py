"""Further arrays reach models by name, stay with their nodes and edges, and give nothing away."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric import transforms
from torch_geometric.data import Data
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import degree, from_networkx, to_dense_adj

import gnnbench
from gnnbench.data.describe import describe
from gnnbench.data.edges import global_edges
from gnnbench.data.prepare import prepare
from gnnbench.data.user.attributes import RESERVED
from gnnbench.data.user.memory import from_frames, from_pyg
from gnnbench.errors import InputError
from gnnbench.spec.catalog import load_benchmark
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.inputs import made_up, offered

NODES = torch.arange(120)
EDGES = from_networkx(nx.connected_watts_strogatz_graph(120, 6, 0.5, seed=0)).edge_index


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def graph(**changes):
    return Data(**{"x": noise(120, 3), "edge_index": EDGES, "y": NODES % 3} | changes)


def prepared(data):
    return prepare(data.benchmark, None, data.dataset)


def test_attributes_keep_their_values_and_stay_out_of_x_also_when_saved(tmp_path):
    given = graph(pe=noise(120, 2, 4).double() * 50 + 7, z=(NODES % 7).int(), node_type=NODES % 2)
    with pytest.raises(InputError, match=r"has 'pe'.*`attributes=\['pe'\]`"):
        from_pyg(given)
    result = prepared(data := from_pyg(given, attributes=["pe", "z", "node_type"]))
    graphs = result.dataset.graphs
    np.testing.assert_array_equal(graphs.node_arrays["pe"], given.pe.float().numpy(), strict=True)
    np.testing.assert_array_equal(graphs.node_arrays["z"], given.z.long().numpy(), strict=True)
    assert (graphs.x.shape, graphs.node_type.tolist()) == ((120, 3), given.node_type.tolist())
    assert prepare(load_benchmark(data.save(tmp_path / "mine.yaml")), None).data_digest == result.data_digest
    assert result.data_digest != prepared(from_pyg(graph())).data_digest


def test_an_npz_files_attribute(new):
    given = graph(pe=noise(120, 2, seed=1))
    np.savez("g.npz", node_features=given.x, node_labels=given.y, edges=EDGES.T, pe=given.pe)
    with pytest.raises(InputError, match="`--attributes pe`"):
        new("--npz g.npz")
    assert new("--npz g.npz --attributes pe").dataset.graphs.node_arrays["pe"].tolist() == given.pe.tolist()
    assert "attributes: 'pe'" in new.said


def test_an_edges_row_follows_it_through_cleaning_and_a_subset():
    # There is a self-loop, an edge of weight 0, a repeat, and an edge that is listed in both directions.
    edges = torch.tensor([[2, 3, 3, 1, 1, 0, 1], [2, 0, 1, 2, 2, 1, 0]])
    weights, tags = torch.tensor([1.0, 0, 1, 1, 1, 1, 1]), torch.tensor([22, 30, 31, 12, 12, 1, 10])
    graphs = [
        Data(noise(4, 1, seed=n), edges, y=n % 2, edge_weight=weights, tag=(tags + 100 * n).view(-1, 1, 1))
        for n in range(12)
    ]
    dataset = prepared(from_pyg(graphs, attributes="tag", directed=False, folds=2, subset={"size": 8})).dataset
    assert dataset.graphs.edges[:, :6].T.tolist() == [[1, 0], [0, 1], [2, 1], [3, 1], [1, 2], [1, 3]]
    expected = 100 * dataset.graph_names[:, None] + [10, 1, 12, 31, 12, 31]
    assert dataset.graphs.edge_arrays["tag"].tolist() == expected.reshape(48, 1, 1).tolist()


def test_a_repeat_with_another_value_stops_unless_it_is_another_type():
    edges, tags = torch.cat([EDGES, EDGES[:, :1]], 1), (torch.arange(721) == 720).long()
    with pytest.raises(InputError, match="row 720 of the edges repeats an edge"):
        from_pyg(graph(edge_index=edges, tag=tags), attributes="tag")
    first = from_pyg(graph(edge_index=edges, tag=tags), attributes="tag", repeats="first").dataset.graphs
    assert first.edge_arrays["tag"].tolist() == [0] * 720
    typed = graph(edge_index=edges, edge_type=tags, edge_weight=tags + 1.0)
    graphs = from_pyg(typed, attributes="edge_type").dataset.graphs
    assert global_edges(graphs)[:, graphs.edge_type == 1].tolist() == EDGES[:, :1].tolist()
    assert graphs.edge_weight.tolist() == (graphs.edge_type + 1).tolist() and len(graphs.edge_type) == 721
    with pytest.raises(InputError, match="row 720 of the edges repeats an edge"):
        from_pyg(typed, attributes="edge_type", task="link")


@pytest.mark.parametrize(("name", "rows", "distinct"), [("z", 3, 6), ("tag", 2, 6), ("edge_type", 2, 6), ("pe", 3, 1)])
def test_twins_agree_in_their_attributes_but_for_encodings(name, rows, distinct):
    edges = torch.tensor([[0, 1], [1, 2]])
    graphs = [Data(torch.ones(3, 1), edges, y=n % 2, **{name: torch.full([rows], n // 2)}) for n in range(12)]
    data = from_pyg(graphs, attributes=name, folds=2, grouped=False)
    assert describe(prepared(data))["twins"]["distinct_graphs"] == distinct


@pytest.mark.parametrize(
    ("name", "values", "problem"),
    [
        ("hint", NODES % 3, "equals 'y'"),
        ("hint", NODES >= 90, "equals 'test_mask'"),
        ("hint", torch.eye(3)[NODES % 3], "the place of the 1 in each row alone tells"),
        ("hint", torch.stack([noise(120), NODES % 3 * 2.5], 1)[:, None], "column 1 alone tells"),
        ("hint", EDGES[1] % 3, "column 0 alone tells"),
        ("hint", noise(120).where(NODES != 7, torch.nan), "NaN in row 7"),
        ("hint", noise(120).double() + 1.7e9, "lose its differences"),
        ("hint", noise(5), "a row for each of the 120 nodes or each of the 720 edges"),
        ("edge_type", NODES, "a row for each of the 720 edges"),
        ("edge_type", noise(720), "whole numbers"),
        ("y", NODES % 3, "both label and attributes"),
        *((name, noise(120), "get something else") for name in ("adj", "data", "mask")),
        ("test_mask", NODES >= 90, "get something else"),
        *((name, noise(120), "no argument") for name in ("lambda", "my pe")),
    ],
)
def test_unfit_attributes_are_refused(name, values, problem):
    with pytest.raises(InputError, match=problem):
        from_pyg(graph(**{"train_mask": NODES < 90, "test_mask": NODES >= 90, name: values}), attributes=name)


def test_a_telling_attribute_passes_as_a_feature_for_all():
    graphs = from_pyg(graph(hint=NODES % 3 * 2.0), attributes="hint", features=["x", "hint"]).dataset.graphs
    assert graphs.x[:3, 3].tolist() == graphs.node_arrays["hint"][:3].tolist() == [0, 2, 4]


def test_every_input_of_a_model_is_reserved():
    for task in ("node", "graph", "link"):
        for dense in (False, True):
            shape = Shape(task, 1, 1, edge_features=1, weighted=True, positioned=True, dense=dense)
            assert {*offered(shape), *made_up(shape)} <= {*RESERVED}


def test_as_many_nodes_as_edges():
    ring = torch.stack([NODES, NODES.roll(1)])
    with pytest.raises(InputError, match="'node_w' or 'edge_w'"):
        from_pyg(graph(edge_index=ring, w=noise(120)), attributes="w")
    graphs = from_pyg(graph(edge_index=ring, edge_w=NODES), attributes="edge_w").dataset.graphs
    assert graphs.edge_arrays["edge_w"].tolist() == graphs.edges[0].tolist()


@pytest.mark.parametrize("name", ["pe", "random_walk_pe", "embedding"])
def test_the_question_on_a_link_task_points_to_a_transform(name):
    with pytest.raises(InputError, match=r"gives away the held-out.*`transform`") as error:
        from_pyg(graph(**{name: noise(120, 2)}), task="link")
    assert ("features=" in str(error.value)) == (name == "embedding")


@pytest.mark.parametrize("option", ["features", "attributes"])
def test_pygs_encodings_are_refused_on_links_alone(option):
    data, options = graph(laplacian_eigenvector_pe=noise(120, 2)), {option: "laplacian_eigenvector_pe"}
    with pytest.raises(InputError, match=r"gives away the held-out links.*`transform`"):
        from_pyg(data, task="link", ignore="x", **options)
    assert from_pyg(data, ignore="x", **options).benchmark.task == "node"


@pytest.mark.parametrize(
    ("transform", "found"),
    [
        (transforms.AddRandomWalkPE(4, attr_name=None), "column 4 is a random-walk encoding"),
        (transforms.AddLaplacianEigenvectorPE(2, None, is_undirected=True), "column 3 is an eigenvector"),
        (transforms.LocalDegreeProfile(), "column 6 is a degree profile"),
    ],
)
def test_an_encoding_is_found_by_its_values(transform, found):
    x = transform(graph()).x
    for data, options in [(graph(x=x), {}), (graph(x=x), {"features": "x"}), (graph(pe=x), {"attributes": "pe"})]:
        with pytest.raises(InputError, match=found):
            from_pyg(data, task="link", **options)
    with pytest.raises(InputError, match="held-out links"):
        from_frames(pd.DataFrame(EDGES.T, columns=["from", "to"]), pd.DataFrame(x).add_prefix("f"), task="link")


def test_an_encoding_as_positions():
    pos = transforms.AddLaplacianEigenvectorPE(2, "pe", is_undirected=True)(graph()).pe
    with pytest.raises(InputError, match="in 'pos', column 0 is an eigenvector"):
        from_pyg(graph(pos=pos), task="link")


def test_the_adjacency_matrix_as_features():
    matrix = to_dense_adj(EDGES)[0]
    for x in (matrix, matrix.triu().long(), torch.cat([noise(120, 3), (matrix + torch.eye(120)) / 7], dim=1)):
        with pytest.raises(InputError, match="is the adjacency matrix"):
            from_pyg(graph(x=x), task="link", codes=False)
    assert from_pyg(graph(x=matrix)).benchmark.task == "node"
    assert from_pyg(graph(x=torch.eye(120)), task="link").benchmark.task == "link"


def test_the_degree_as_one_hot_columns_or_as_a_category():
    data = transforms.OneHotDegree(20)(graph())
    with pytest.raises(InputError, match="one-hot columns follows the nodes' degree"):
        from_pyg(data, task="link")
    assert from_pyg(data, task="link", features="x").dataset.graphs.x.shape == (120, 24)
    edges, nodes = pd.DataFrame(EDGES.T, columns=["from", "to"]), pd.DataFrame({"links": degree(EDGES[0])})
    with pytest.raises(InputError, match="'links' follows the nodes' degree"):
        from_frames(edges, nodes, task="link", categorical="links")


@pytest.mark.parametrize("loops", [False, True])
def test_weights_that_tell_the_degrees(loops):
    data = transforms.GCNNorm(add_self_loops=loops)(graph())
    with pytest.raises(InputError, match=r"normalised by the whole graph's degrees.*`ignore=\['edge_weight'\]`"):
        from_pyg(data, task="link", drop_self_loops=loops)
    assert from_pyg(data, task="link", ignore="edge_weight").benchmark.task == "link"
    assert from_pyg(data, drop_self_loops=loops).benchmark.task == "node"


def test_a_value_that_each_clique_shares_is_no_encoding():
    cliques = graph(x=NODES[:, None] // 6 * 1.5, edge_index=from_networkx(nx.caveman_graph(20, 6)).edge_index)
    assert from_pyg(cliques, task="link").dataset.graphs.x.tolist() == cliques.x.tolist()


class Reader(torch.nn.Module):
    """It sees nothing but the attributes."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = torch.nn.Linear(2, out_channels)

    def forward(self, x, edge_index, side, tag, batch=None):
        # Each edge's tag was made from its own ends, so any other order of the rows would spoil the scores.
        misplaced = (tag - side[edge_index].sum(0)).abs().sum()
        out = self.linear(side + 100 * misplaced)
        return out if batch is None or not batch.any() else global_mean_pool(out, batch)


def test_a_model_that_needs_the_attributes_gets_them(tmp_path):
    def with_tags(side, edges, **more):
        return Data(noise(len(side), 3), edges, side=side, tag=side[edges].sum(0), **more)

    sides = torch.eye(2)[NODES % 2] * 2 - 1 + noise(120, 2, seed=1) / 4
    one_way = EDGES[:, EDGES[0] < EDGES[1]].flip(1)
    path = torch.tensor([[2, 0], [1, 1]])
    given = {
        "node": with_tags(sides, one_way, y=NODES % 2),
        "graph": [with_tags(sides[n] + noise(3, 2, seed=n) / 9, path, y=n % 2) for n in range(120)],
        "link": with_tags(sides, one_way[:, one_way.sum(0) % 2 == 0]),
    }
    options = {"attributes": ["side", "tag"], "directed": False, "folds": 2}
    benchmarks = [from_pyg(data, name=task, **options) for task, data in given.items()]
    results = gnnbench.run(benchmarks, models=[Reader], trials=0, seeds=1, epochs=100, mlflow=False, out=tmp_path)
    scores = results.leaderboard().set_index("benchmark")["mean"]
    # Half of the non-links lie within a side too, so the sides alone give a link an AUC of about 0.75.
    assert (scores["node"], scores["graph"], scores["link"]) == (1, 1, pytest.approx(0.75, abs=0.1))


@pytest.mark.parametrize(
    ("transform", "name"), [(transforms.SIGN(2), "x2"), (transforms.AddRandomWalkPE(4, attr_name="pe"), "pe")]
)
def test_an_encoding_that_only_its_name_gives_away_is_refused_on_links(transform, name):
    data = transform(graph(edge_index=EDGES[:, EDGES[0] < EDGES[1]]))
    with pytest.raises(InputError, match=f"'{name}' is named like an encoding"):
        from_pyg(graph(edge_index=data.edge_index, **{name: data[name]}), task="link", attributes=name)
    assert from_pyg(graph(second=noise(120, 3)), task="link", attributes="second").benchmark.task == "link"

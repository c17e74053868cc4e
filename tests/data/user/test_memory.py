import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

from gnnbench.data.prepare import prepare
from gnnbench.data.user.draft import Draft
from gnnbench.data.user.memory import from_frames, from_pyg
from gnnbench.errors import InputError

NODES = torch.arange(30)
RING = torch.stack([NODES, NODES.roll(-1)])


@pytest.fixture(autouse=True)
def no_folds(monkeypatch):
    """Most of this data is too small to be split, which the summary would try."""
    monkeypatch.setattr(Draft, "summary", lambda draft: [])


def prepared(data):
    return prepare(data.benchmark, None, data.dataset)


def test_a_data_keeps_its_masks_and_edges():
    masks = {f"{part}_mask": rest == NODES % 3 for rest, part in enumerate(("train", "val", "test"))}
    graph = Data(torch.rand(30, 4, requires_grad=True), RING, y=NODES % 2, edge_weight=NODES / 2, **masks)
    result = prepared(from_pyg(graph, epochs=5))
    assert (result.benchmark.task, result.benchmark.metric, result.benchmark.epochs) == ("node", "accuracy", 5)
    assert result.benchmark.features.scaling == "standard"
    assert [fold.test.tolist() for fold in result.folds] == [list(range(2, 30, 3))]
    assert (result.dataset.graphs.edge_weight * 2).tolist() == result.dataset.graphs.edges[0].tolist()
    assert len(prepared(from_pyg(graph, folds=3)).folds) == 3


def test_masks_with_a_column_per_split():
    train, val = (torch.stack([rest == NODES % 3, 1 - rest == NODES % 3], dim=1) for rest in (0, 1))
    graph = Data(None, RING, y=NODES % 2, train_mask=train, val_mask=val, test_mask=NODES % 3 == 2, num_nodes=30)
    assert [(fold.train[0], fold.val[0], fold.test[0]) for fold in from_pyg(graph).dataset.given_folds] == [
        (0, 1, 2),
        (1, 0, 2),
    ]


def test_a_data_without_labels_is_for_links():
    data = from_pyg(Data(torch.eye(30).to_sparse(), RING))
    assert (data.benchmark.task, data.benchmark.metric) == ("link", "roc_auc")
    assert data.dataset.graphs.edges.shape == (2, 60)


def small_graphs():
    return [
        Data(torch.full((size, 1), float(size)), RING[:, : max(size - 1, 0)], y=torch.tensor([[size / 2]]))
        for size in (3, 0, 1, 2)
    ]


def collated(graphs):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    return dataset


@pytest.mark.parametrize("container", [list, Batch.from_data_list, collated])
def test_several_graphs(container):
    data = from_pyg(container(small_graphs()))
    assert (data.benchmark.task, data.benchmark.metric) == ("graph", "mae")
    assert data.dataset.y.tolist() == [1.5, 0, 0.5, 1]
    assert data.dataset.graphs.x[:, 0].tolist() == [3, 3, 3, 1, 2, 2]
    assert data.dataset.graphs.edges.tolist() == [[0, 1, 0], [1, 2, 1]]


def test_the_data_is_copied():
    graph = Data(torch.ones(30, 1), RING, y=NODES / 4)
    data = from_pyg(graph)
    graph.x.zero_(), graph.y.zero_()
    assert (data.dataset.graphs.x.min(), data.dataset.y[4]) == (1, 1)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (HeteroData(), {}, "has no edges"),
        ([], {}, "no graphs"),
        (Data(torch.ones(3, 1)), {}, "no edge_index"),
        (Data(torch.ones(3, 1), RING), {}, "node numbers below 3"),
        (Data(torch.ones(30, 1), RING, y=NODES[:4]), {}, "y should have 30 row"),
        (Data(torch.ones(30, 1), RING, y=NODES * 0), {}, "the same label"),
        (Data(torch.ones(30, 1), RING), {"directed": True}, "without their direction"),
        (Data(torch.ones(30, 1), RING), {"epoch": 3}, "Did you mean 'epochs'"),
        (Data(torch.ones(30, 1), RING), {"task": "nodes"}, "Did you mean 'node'"),
        (small_graphs(), {"task": "node"}, "needs one graph"),
        (small_graphs(), {"metric": "accuracy"}, "1.5 is not a class"),
        (small_graphs(), {"metric": "mea"}, "Did you mean 'mae'"),
    ],
)
def test_faults_are_named(data, options, message):
    with pytest.raises(InputError, match=message):
        from_pyg(data, **options)


def test_frames_with_pandas_types_and_ids_in_the_index():
    nodes = pd.DataFrame(
        {"y": [True, None, False], "n": pd.array([4, None, 6]), "zip": pd.Categorical([9, 3, 9]), "b": [True] * 3},
        index=[7, "a", 10],
    )
    data = from_frames(pd.DataFrame([[7.0, 10]]), nodes, label="y")
    assert data.dataset.node_names.tolist() == ["7", "a", "10"]
    assert data.dataset.y.tolist() == [1, -1, 0]
    assert data.dataset.graphs.x.tolist() == [[4, 1, 0, 0, 1], [4, 1, 1, 1, 0], [6, 1, 0, 0, 1]]
    assert data.dataset.graphs.edges.tolist() == [[2, 0], [0, 2]]


def test_frames_name_the_faulty_row():
    nodes = pd.DataFrame({"name": ["a", "b"], "label": [0, 1]})
    with pytest.raises(InputError, match=r"edges.iloc\[1\]: 'c' in column 'v' is not listed"):
        from_frames(pd.DataFrame({"u": ["a", "a"], "v": ["b", "c"]}), nodes, id="name")


def test_features_may_be_columns_or_settings():
    edges, nodes = pd.DataFrame([[0, 1]]), pd.DataFrame({"label": [0, 1], "a": [2, 3], "b": [4, 5]})
    assert from_frames(edges, nodes, features=["b"]).dataset.graphs.x.tolist() == [[4], [5]]
    assert from_frames(edges, nodes, features={"scaling": "rows"}).benchmark.features.scaling == "rows"


def test_the_benchmark_alone_cannot_be_read():
    data = from_frames(pd.DataFrame(np.transpose(RING.numpy())))
    with pytest.raises(InputError, match="handed over in Python"):
        prepare(data.benchmark, None)


@pytest.mark.parametrize("ids", [[2, 0, 1, 3], [1, 2, 3, 4]])
def test_a_column_of_ids_is_not_passed_over_for_the_index(ids):
    edges, nodes = pd.DataFrame([[1, 2]]), pd.DataFrame({"paper": ids, "label": [0, 1, 0, 1]})
    with pytest.raises(InputError, match="Pass id='paper'"):
        from_frames(edges, nodes)
    assert set(from_frames(edges, nodes, id="paper").dataset.graphs.edges[0]) == {ids.index(1), ids.index(2)}
    assert set(from_frames(edges, nodes.rename_axis("id")).dataset.graphs.edges[0]) == {1, 2}


def test_a_column_of_lists_is_a_vector_and_one_of_dates_stops():
    edges, nodes = pd.DataFrame([[0, 1]]), pd.DataFrame({"label": [0, 1], "vector": [[1.5, 2], [3, 4]]})
    assert from_frames(edges, nodes).dataset.graphs.x.tolist() == [[1.5, 2], [3, 4]]
    with pytest.raises(InputError, match=r"holds timestamp.* `ignore=\['day'\]`"):
        from_frames(edges, nodes.assign(day=pd.to_datetime(["2020-01-01", "2021-01-01"])))

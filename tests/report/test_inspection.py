import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gnnbench.data.dataset import Graphs
from gnnbench.inspection import Embeddings, Inspection, LinkQuery, Predictions, write_inspection

NODES = 12
LABELS = np.arange(NODES) % 3
NAMES = np.array(["=1+1", "007", *"cdefghijkl"], dtype=object)
CLASSES = ("$a^$", "_b", "=c")
# A path over the first ten nodes; the last two are isolated.
PATH = np.array([(node + step, node) for node in range(10) for step in (-1, 1) if 0 <= node + step < 10]).T
ONE_GRAPH = Graphs(np.ones((NODES, 1), np.float32), np.array([0, NODES]), PATH.astype(np.uint8), np.array([0, 18]))


def written(folder, inspection):
    paths = write_inspection(folder, inspection)
    assert sorted(paths) == sorted(folder.iterdir())
    for path in paths:
        if path.suffix == ".png":
            assert np.asarray(Image.open(path).convert("L")).std() > 5
    return {path.name for path in paths}


def test_nodes_by_class(tmp_path):
    items = np.arange(6)
    runs = [
        Predictions(0, 1, items, LABELS[:6], np.eye(3)[guess]) for guess in ([0, 1, 1, 0, 1, 1], [0, 0, 1, 0, 1, 1])
    ]
    labels = np.where(np.arange(NODES) == 11, -1, LABELS)
    best = np.eye(3, dtype=np.float32)[LABELS]
    learned = Embeddings(2, best, {0: np.zeros((6, 3)), 2: best[::2]}, np.arange(0, NODES, 2))
    weights = {"conv.weight": np.arange(4.0)}
    inspection = Inspection("node", "$x^$ on toy", ONE_GRAPH, runs, labels, CLASSES, NAMES, learned, weights)
    assert {"confusion.png", "graphs.png", "tsne.png"} <= written(tmp_path, inspection)

    classes = pd.read_csv(tmp_path / "classes.csv").set_index("class")
    assert list(classes.index) == ["$a^$", "_b", "'=c"]
    expected = [[4 / 5, 1, 8 / 9, 4], [3 / 7, 3 / 4, 6 / 11, 4], [np.nan, 0, 0, 4]]
    np.testing.assert_allclose(classes[["precision", "recall", "f1", "support"]], expected)
    confusion = pd.read_csv(tmp_path / "confusion.csv").to_numpy().tolist()
    assert confusion == [["$a^$", "$a^$", 4], ["_b", "$a^$", 1], ["_b", "_b", 3], ["'=c", "_b", 4]]
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert list(table["node"][:2]) == ["'=1+1", "007"] and table["correct"].sum() == 7
    assert json.loads((tmp_path / "summary.json").read_text())["kmeans_nmi"] == pytest.approx(1)
    assert Image.open(tmp_path / "tsne.gif").n_frames == 2
    with np.load(tmp_path / "embeddings.npz") as saved, np.load(tmp_path / "weights.npz") as saved_weights:
        assert (saved["embeddings"] == best).all() and list(saved["ids"]) == list(NAMES)
        assert list(saved_weights["conv.weight"]) == [0, 1, 2, 3]


def test_a_link_baseline_proposes_only_new_links(tmp_path):
    run = Predictions(
        0, 1, np.array([[0, 1], [10, 11], [0, 5], [2, 9]]), np.array([1, 1, 0, 0]), np.array([2, 0, 0, 1])
    )
    query = LinkQuery(1, np.array([9, 9, 9, 1, 0, 0, 0, 5, 0, 0, 0, 3.0]), np.array([0, 2]), top=4)
    files = written(tmp_path, Inspection("link", "cn on toy", ONE_GRAPH, [run], node_names=NAMES, query=query))
    assert files == {"curves.png", "graphs.png", "new_links.png", "new_links.csv", "predictions.csv", "summary.json"}
    links = pd.read_csv(tmp_path / "new_links.csv", dtype={"source": str})
    assert links.to_numpy().tolist() == [[1, "007", "h", 5], [2, "007", "l", 3], [3, "007", "d", 1], [4, "007", "e", 0]]


@pytest.mark.parametrize("placed", [False, True])
def test_graphs_by_value_with_tiny_graphs_and_narrow_embeddings(tmp_path, placed):
    pos = np.random.default_rng(0).random((NODES + 3, 2)) if placed else None
    graphs = Graphs(np.ones((NODES + 3, 1)), np.array([0, 1, 3, NODES + 3]), PATH, np.array([0, 0, 0, 18]), pos=pos)
    values = np.array([1.0, 2, 12])
    run = Predictions(0, 1, np.arange(3), values, values - 1.5)
    inspection = Inspection(
        "graph", "gin on toy", graphs, [run], values, embeddings=Embeddings(1, values[:, None]), graph_names=NAMES[2:]
    )
    assert {"errors.png", "graphs.png", "tsne.png"} <= written(tmp_path, inspection)
    assert list(pd.read_csv(tmp_path / "predictions.csv")["predicted"]) == [-0.5, 0.5, 10.5]
    assert list(pd.read_csv(tmp_path / "predictions.csv")["graph"]) == list(NAMES[2:][run.items])
    assert json.loads((tmp_path / "summary.json").read_text())["kmeans_nmi"] is None

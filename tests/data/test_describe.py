import json
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from data_cases import graph, many, path, prepared
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnbench.data.dataset import Dataset
from gnnbench.data.describe import describe, export_splits
from gnnbench.data.splits.twins import twin_groups
from gnnbench.errors import InputError

HEXAGON = [(node, (node + 1) % 6) for node in range(6)]
TRIANGLES = [(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3)]


def test_twins_are_exact_where_weisfeiler_lehman_is_not():
    renumbered = np.array([0, 2, 4, 1, 5, 3])[np.array(HEXAGON)]
    shapes = [(6, HEXAGON), (6, TRIANGLES), (6, renumbered), (6, TRIANGLES), (6, []), (6, [])]
    assert twin_groups(many(shapes)).tolist() == [0, 1, 0, 1, 4, 4]


def test_twins_have_the_same_features_in_the_same_places():
    x = np.array([1, 0, 0, 0, 1, 0, -0.0, 0, 1])[:, None]
    assert twin_groups(many([(3, [(0, 1), (1, 2)])] * 3, x)).tolist() == [0, 1, 0]


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(st.integers(0, 999))
def test_twins_agree_with_networkx(seed):
    samples = [nx.gnm_random_graph(6, 5, seed=seed * 20 + number) for number in range(20)]
    groups = twin_groups(many([(6, sample.edges) for sample in samples]))
    for a, b in combinations(range(20), 2):
        assert (groups[a] == groups[b]) == nx.is_isomorphic(samples[a], samples[b])


def test_describes_a_node_task():
    graphs = graph(8, [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 6)], np.ones((8, 2)))
    dataset = Dataset(graphs, np.array([0, 0, 0, 1, 1, 1, -1, 1]), ("a", "b"), cleaned={"self-loops dropped": 2})
    facts = json.loads(json.dumps(describe(prepared(dataset, "node", {"kind": "cv", "folds": 2}))))
    expected = {"task": "node", "graphs": 1, "nodes": 8, "edges": 12, "features": 2, "classes": 2, "folds": 2}
    expected |= {"class_balance": {"a": 3, "b": 4}, "unlabelled": 1, "isolated_nodes": 1, "homophily": 0.8}
    expected |= {"cleaned": {"self-loops dropped": 2}, "twins": None}
    assert {key: facts[key] for key in expected} == expected


@pytest.mark.parametrize("grouped", [False, True])
def test_twins_cross_folds_unless_grouped(grouped):
    graphs = many([(size, [(0, 1)]) for size in range(2, 14)] * 3)
    result = prepared(Dataset(graphs, np.arange(36) % 2), "graph", {"kind": "cv", "folds": 3, "grouped": grouped})
    twins = json.loads(json.dumps(describe(result)))["twins"]
    assert (twins["distinct_graphs"], twins["graphs_with_a_twin"], twins["crossing"] == 0) == (12, 36, grouped)


def test_exports_links_with_their_negatives_and_names(tmp_path):
    names = np.array([f"n{node}" for node in range(30)], object)
    result = prepared(Dataset(path(30), None, node_names=names), "link", {"kind": "links", "splits": 2})
    export_splits(result, tmp_path / "splits")
    with np.load(tmp_path / "splits") as saved:
        assert len(saved) == 11
        assert np.array_equal(saved["fold1_test_negative"], result.folds[1].test.negative)
        assert np.array_equal(saved["fold0_train"], result.folds[0].train)
        assert saved["node_names"].tolist() == names.tolist()
    with pytest.raises(InputError, match="Cannot write"):
        export_splits(result, tmp_path / "absent" / "splits.npz")


def test_exported_folds_name_their_graphs(tmp_path):
    names = np.array(list("abcdefghijkl"), dtype=object)
    dataset = Dataset(many([(size, []) for size in range(12)]), np.arange(12) % 2, graph_names=names)
    result = prepared(dataset, "graph", {"kind": "cv", "folds": 2}, subset={"size": 8})
    export_splits(result, tmp_path / "splits.npz")
    with np.load(tmp_path / "splits.npz") as saved:
        assert saved["graph_names"].tolist() == names[result.dataset.graphs.node_counts].tolist()

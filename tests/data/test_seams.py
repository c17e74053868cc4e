"""Column kinds, types and named arrays, and targets with several columns, on generated data."""

import json
from dataclasses import replace

import numpy as np
import pytest
from data_cases import many, path, prepared
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnbench.data.cache import cached
from gnnbench.data.dataset import Dataset
from gnnbench.data.describe import describe
from gnnbench.data.edges import build_graphs
from gnnbench.data.serialize import content_digest
from gnnbench.data.splits.twins import twin_groups
from gnnbench.errors import InputError

CV = {"kind": "cv", "folds": 3}
GRAPHS = np.arange(60)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 2)), max_size=20), st.booleans())
def test_each_typed_edge_stays_once_with_the_values_of_its_first_row(edges, undirected):
    table = np.array(edges, np.int64).reshape(-1, 3)
    arrays = {"row": np.arange(len(table))}
    graphs, _ = build_graphs(
        np.zeros((4, 0)), table[:, :2].T, undirected=undirected, edge_type=table[:, 2], edge_arrays=arrays
    )
    rows = [((target, source, kind), row) for row, (source, target, kind) in enumerate(edges) if source != target]
    rows += [((source, target, kind), row) for (target, source, kind), row in rows if undirected]
    found = zip(graphs.edges[1], graphs.edges[0], graphs.edge_type, strict=True)
    assert list(zip(found, graphs.edge_arrays["row"], strict=True)) == sorted(dict(reversed(rows)).items())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"node_type": np.array([0, -1])}, "node types should be 2 whole numbers"),
        ({"edge_type": np.array([0.5])}, "edge types should be 1 whole numbers"),
        ({"node_arrays": {"pe": np.zeros((3, 2))}}, "'pe' has 3 rows for 2 nodes"),
        ({"edge_arrays": {"time": np.zeros(2)}}, "'time' has 2 rows for 1 edges"),
    ],
)
def test_types_and_arrays_must_fit_their_rows(values, message):
    with pytest.raises(InputError, match=message):
        many([(2, [(0, 1)])], **values)


def typed_pairs():
    """Graph i is one edge, and everything that it holds follows from i."""
    nodes = GRAPHS.repeat(2)
    return many(
        [(2, [(0, 1)])] * 60,
        nodes[:, None],
        node_type=nodes % 3,
        edge_type=GRAPHS % 4,
        node_arrays={"pe": np.c_[nodes, -nodes]},
        edge_arrays={"time": GRAPHS / 2},
    )


def test_a_subset_keeps_the_types_and_arrays_of_its_graphs():
    result = prepared(Dataset(typed_pairs(), GRAPHS % 2), "graph", CV, subset={"size": 30})
    graphs, numbers = result.dataset.graphs, result.dataset.graph_names.repeat(2)
    assert np.array_equal(graphs.node_type, numbers % 3)
    assert np.array_equal(graphs.edge_type, numbers % 4)
    assert np.array_equal(graphs.node_arrays["pe"], np.c_[numbers, -numbers])
    assert np.array_equal(graphs.edge_arrays["time"], numbers / 2)
    assert (describe(result)["node_types"], describe(result)["edge_types"]) == (3, 4)


def test_the_cache_and_the_digest_carry_types_arrays_and_kinds(tmp_path, monkeypatch):
    monkeypatch.setenv("GNNBENCH_CACHE", str(tmp_path))
    graphs = typed_pairs()
    dataset = Dataset(graphs, None, x_kinds=("code",), cleaned={"self-loops dropped": 1})
    cached("key", lambda: dataset)
    loaded = cached("key", pytest.fail)
    assert (content_digest(loaded), loaded.x_kinds) == (content_digest(dataset), ("code",))
    emptied = [{"node_type": None}, {"edge_type": None}, {"node_arrays": {}}, {"edge_arrays": {}}, {}]
    assert len({content_digest(replace(graphs, **fields)) for fields in emptied}) == 5


def test_without_edges_nothing_about_them_is_left():
    bare = replace(typed_pairs(), edge_weight=np.ones(120), edge_attr=np.ones((120, 1))).without_edges()
    assert [name for name, value in vars(bare).items() if name.startswith("edge") and np.any(value)] == []
    assert len(bare.node_type) == 120


def test_twins_have_the_same_node_types():
    graphs = many([(2, [(0, 1)])] * 3, node_type=np.array([0, 1, 0, 0, 1, 0]))
    assert twin_groups(graphs).tolist() == [0, 1, 0]


def test_codes_are_never_scaled_and_are_part_of_the_digest():
    def prepare(kind, scaling="standard"):
        dataset = Dataset(path(60, np.c_[GRAPHS % 5, GRAPHS]), GRAPHS % 2, x_kinds=(kind, "continuous"))
        return prepared(dataset, "node", CV, features={"scaling": scaling})

    assert prepare("code").dataset.continuous.tolist() == [False, True]
    assert prepare("code").data_digest != prepare("unscaled").data_digest
    with pytest.raises(InputError, match="features are codes"):
        prepare("code", "rows")


def with_gaps(names):
    """Every tenth graph has no label at all, and every third lacks its first one."""
    y = np.c_[GRAPHS % 2, GRAPHS // 2 % 2].astype(np.float32)
    y[GRAPHS % 3 == 0, 0] = y[GRAPHS % 10 == 0] = np.nan
    return Dataset(typed_pairs(), y, names)


@pytest.mark.parametrize("protocol", [CV, CV | {"grouped": True}, {"kind": "holdout", "validation": 0.3}])
@pytest.mark.parametrize(("names", "metric", "kind"), [(("a", "b"), "roc_auc", "labels"), ((), "mae", "numbers")])
def test_several_columns_with_gaps_are_split_and_described(protocol, names, metric, kind):
    result = prepared(with_gaps(names), "graph", protocol, metric=metric)
    for fold in result.folds:
        assert sorted([*fold.train, *fold.val, *fold.test]) == GRAPHS[GRAPHS % 10 > 0].tolist()
    facts = json.loads(json.dumps(describe(result)))
    assert (facts["target"], facts["target_columns"], facts["unlabelled"]) == (kind, 2, 6)
    assert facts["class_balance"] == ({"a": 20, "b": 27} if names else None)
    assert "random" in result.protocol


def test_a_subset_keeps_each_row_of_targets():
    whole = with_gaps(())
    subset = prepared(whole, "graph", CV, metric="mae", subset={"size": 30}).dataset
    np.testing.assert_array_equal(subset.y, whole.y[subset.graph_names])


def test_nodes_with_several_labels_have_no_homophily():
    dataset = replace(with_gaps(("a", "b")), graphs=path(60))
    assert describe(prepared(dataset, "node", CV, metric="ap"))["homophily"] is None


@pytest.mark.parametrize(
    ("dataset", "protocol", "metric", "message"),
    [
        (with_gaps(("a", "b")), CV, "accuracy", "yes-or-no answers, which accuracy does not score"),
        (with_gaps(()), CV, "roc_auc", "continuous values, which roc_auc does not score"),
        (with_gaps(("a", "b")), {"kind": "per-class"}, "roc_auc", "needs one class for each graph"),
        (with_gaps(("a", "b")), {"kind": "holdout", "test": 0.01}, "roc_auc", "test part .* holds one class only"),
        (Dataset(typed_pairs(), np.float32([[0, 1]] * 60), ("a", "b")), CV, "ap", "fewer than two classes"),
        (Dataset(typed_pairs(), np.c_[GRAPHS, GRAPHS] % 2), CV, "accuracy", "needs one label for each"),
    ],
)
def test_targets_that_cannot_be_scored_are_refused(dataset, protocol, metric, message):
    with pytest.raises(InputError, match=message):
        prepared(dataset, "graph", protocol, metric=metric)

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnbench.data.edges import global_edges
from gnnbench.data.user.tu_folder import TuFolder, read_tu
from gnnbench.errors import InputError

FILES = {"A": "1, 2\n2, 1\n4, 3\n", "graph_indicator": "1\n1\n3\n3\n4\n", "graph_labels": "-1\n7\n7\n2\n"}


def write(folder, **files):
    for name, text in (FILES | files).items():
        if text is not None:
            (folder / f"T_{name}.txt").write_bytes(text.encode())
    return folder


def test_labels_may_be_negative_or_have_gaps_and_graphs_may_be_empty(tmp_path):
    dataset = read_tu(write(tmp_path))
    assert dataset.y.tolist() == [0, 2, 2, 1]
    assert dataset.class_names == ("-1", "2", "7")
    assert dataset.graphs.node_counts.tolist() == [2, 0, 2, 1]
    assert dataset.graphs.edge_counts.tolist() == [2, 0, 2, 0]
    assert dataset.graphs.x.shape == (5, 0)
    assert dataset.cleaned == {"reverse edges added": 1}
    assert read_tu(tmp_path, directed=True).graphs.edge_counts.tolist() == [2, 0, 1, 0]


def test_attributes_come_before_one_hot_labels(tmp_path):
    files = {"node_attributes": "1.5\n2\nnan\n4\n5\n", "node_labels": "9\n-3\n9\n9\n9\n"}
    dataset = read_tu(write(tmp_path, **files, edge_attributes="0.5\n0.5\n2\n", edge_labels="1\n1\n0\n"))
    assert dataset.graphs.x[:3].tolist() == [[1.5, 0, 0, 1], [2, 0, 1, 0], [2, 1, 0, 1]]
    assert dataset.continuous.tolist() == [True, False, False, False]
    assert dataset.graphs.edge_attr.tolist() == [[0.5, 0, 1]] * 2 + [[2, 1, 0]] * 2
    assert dataset.edge_attr_kinds == ("continuous", "binary", "binary")
    assert dataset.feature_set == "1 attribute + 2 node labels"


def test_regression_targets_are_the_graph_attributes(tmp_path):
    write(tmp_path, graph_labels=None, graph_attributes="1, 0.5\n2, 1.5\n3, 2.5\n4, -1\n")
    assert read_tu(tmp_path, regression=None, target=2).y.tolist() == [0.5, 1.5, 2.5, -1]
    with pytest.raises(InputError, match="Choose the target with --label, from 1 to 2"):
        read_tu(tmp_path, regression=True)


def test_windows_files_in_a_raw_folder(tmp_path):
    (tmp_path / "raw").mkdir()
    write(tmp_path / "raw", **{name: "\ufeff" + text.replace("\n", "\r\n \r\n") for name, text in FILES.items()})
    assert read_tu(tmp_path).graphs.edge_counts.tolist() == [2, 0, 2, 0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"A": None}, "no NAME_A.txt"),
        ({"A": "1, 2\n\n0, 1\n"}, "T_A.txt, line 3: there is no node 0"),
        ({"A": "1, 2\n1, x\n2, 1\n"}, "T_A.txt, line 2: cannot read '1, x'"),
        ({"A": "1, 2\n2, 3\n"}, "line 2: this edge joins two graphs"),
        ({"graph_labels": "1\n2\n1\n"}, "indicator.txt, line 5: there is no graph 4"),
        ({"graph_labels": "1\n2\n1.5\n1\n"}, "line 3: the label 1.5 is not a class"),
        ({"graph_labels": None}, "T_graph_labels.txt is not a file"),
        ({"node_labels": "1\n2\n"}, "2 rows for 5 nodes"),
        ({"node_attributes": "1\n2\n1e300\n4\n5\n"}, "line 3: 1e.300 is not a finite"),
    ],
)
def test_faults_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_tu(write(tmp_path, **files))


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=8), st.data())
def test_nodes_in_any_order_keep_their_graphs_and_edges(owners, data):
    inside = [(a, b) for a in range(len(owners)) for b in range(len(owners)) if owners[a] == owners[b]]
    edges = data.draw(st.lists(st.sampled_from(inside), max_size=10))
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "A": "".join(f"{a + 1}, {b + 1}\n" for a, b in edges),
            "graph_indicator": "\n".join(map(str, owners)),
            "node_attributes": "\n".join(map(str, range(len(owners)))),
        }
        graphs = read_tu(write(Path(folder), **files), directed=True).graphs
    original = graphs.x[:, 0].astype(int)
    assert np.repeat([1, 2, 3, 4], graphs.node_counts).tolist() == [owners[node] for node in original]
    assert set(map(tuple, original[global_edges(graphs)].T.tolist())) == {(a, b) for a, b in edges if a != b}


def pairs(folder, **files):
    """Write 40 graphs of one edge, in two classes. Each further file is a function of the graph's number."""
    files = {name: [rule(graph) for graph in range(40) for _ in range(2)] for name, rule in files.items()}
    files["A"] = [f"{node + 1}, {(node ^ 1) + 1}" for node in range(80)]
    files |= {"graph_indicator": np.arange(80) // 2 + 1, "graph_labels": np.arange(40) % 2}
    write(folder, **{name: "\n".join(map(str, rows)) for name, rows in files.items()})


@pytest.mark.parametrize("noun", ["node", "edge"])
@pytest.mark.parametrize("kind", ["attributes", "labels"])
def test_a_column_that_gives_the_label_away(new, tmp_path, noun, kind):
    name, option = f"{noun}_{kind}", "--features" if noun == "node" else "--edge-features"
    pairs(tmp_path, **{name: lambda graph: f"{graph % 7}, {graph % 2 + 3}"})
    with pytest.raises(InputError, match=rf"{name}.txt: column 2 alone tells.*`--ignore {name}`.*`{option} {name}`"):
        new("--tu .")
    used, ignored = (new(f"--tu . --no-grouped {answer} {name}").dataset for answer in (option, "--ignore"))
    assert len(used.x_kinds if noun == "node" else used.edge_attr_kinds) == (2 if kind == "attributes" else 9)
    assert (ignored.feature_set, ignored.graphs.edge_attr) == ("one-hot degree up to 64", None)
    assert f"not used: '{name}'" in new.said
    assert TuFolder(source="tu-folder", path=tmp_path, rules=1).read("graph", False).dataset.y.sum() == 20
    with pytest.raises(InputError, match=name):
        new(f"--tu . --ignore {name[:-1]}")


def test_a_repeated_edge_with_other_attributes(tmp_path):
    write(tmp_path, A="1, 2\n4, 3\n1, 2\n", edge_attributes="5\n6\n7\n")
    with pytest.raises(InputError, match=r"line 3 repeats an edge.*`--repeats first`"):
        read_tu(tmp_path)
    dataset = TuFolder(source="tu-folder", path=tmp_path, repeats="first").read("graph", False).dataset
    assert dataset.graphs.edge_attr[:, 0].tolist() == [5, 5, 6, 6]


def test_enzymes_keeps_its_attributes(real_data):
    dataset = read_tu(real_data / "ENZYMES")
    assert dataset.graphs.x.shape == (19_580, 21)
    assert dataset.continuous.sum() == 18
    assert dataset.graphs.edges.shape == (2, 74_564)
    assert np.bincount(dataset.y).tolist() == [100] * 6

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gnnbench.data.user import limits
from gnnbench.data.user.npz import NpzFile
from gnnbench.errors import InputError

X = np.arange(8.0).reshape(4, 2)
PLATONOV = {"node_features": X, "node_labels": [0, 1, -1, 1], "edges": [[0, 1], [2, 1], [3, 3]]}


def csr(name, dense):
    matrix = csr_array(np.asarray(dense, float))
    return {f"{name}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


def read(folder, arrays, task="node", regression=None, unlabelled=(-1, -100, "none"), **options):
    np.savez(folder / "g.npz", **arrays)
    return NpzFile(source="npz", path=folder / "g.npz", unlabelled=unlabelled, **options).read(task, regression).dataset


@pytest.mark.parametrize("layout", [np.array, np.transpose])
def test_the_files_own_splits_hold_labelled_nodes_only(tmp_path, layout):
    train, val, test = [[1, 0, 1, 0], [0, 1, 0, 0]], [[0, 1, 0, 0], [1, 0, 0, 0]], [[0, 0, 0, 1]] * 2
    dataset = read(tmp_path, PLATONOV | {"train_masks": layout(train), "val_masks": layout(val), "test_masks": test})
    assert dataset.y.tolist() == [0, 1, -1, 1]
    assert [[part.tolist() for part in vars(fold).values()] for fold in dataset.given_folds] == [
        [[0], [1], [3]],
        [[1], [0], [3]],
    ]
    assert dataset.cleaned == {"self-loops dropped": 1, "reverse edges added": 2}


@pytest.mark.parametrize(
    ("labels", "y", "names"),
    [
        ([-1, 1, 1, -1], [0, 1, 1, 0], ("-1", "1")),
        ([5, -100, 9, 5], [0, -1, 1, 0], ("5", "9")),
        ([True, False, True, True], [1, 0, 1, 1], ("0", "1")),
        (["b", "", "a", "b"], [1, -1, 0, 1], ("a", "b")),
        ([[0, 1], [1, 0], [0, 0], [0, 1]], [1, 0, -1, 1], ("0", "1")),
        ([-1, 0.5, 2, 3], [-1, 0.5, 2, 3], ()),
    ],
)
def test_labels(tmp_path, labels, y, names):
    dataset = read(tmp_path, PLATONOV | {"node_labels": labels}, unlabelled=(-100, "none"))
    assert (dataset.y.tolist(), dataset.class_names) == (y, names)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_both_layouts_agree(tmp_path_factory, edges):
    folder, dense = tmp_path_factory.mktemp("npz"), np.zeros((4, 4))
    dense[tuple(np.transpose(edges))] = 1
    shchur = read(folder, csr("adj", dense) | csr("attr", X) | {"labels": [0, 1, 0, 1], "class_names": ["a", "b"]})
    platonov = read(folder, PLATONOV | {"edges": edges})
    expected = {pair for a, b in edges if a != b for pair in ((a, b), (b, a))}
    assert shchur.class_names == ("a", "b")
    for dataset in (shchur, platonov):
        assert set(map(tuple, dataset.graphs.edges.T.tolist())) == expected
        assert dataset.graphs.x.tolist() == X.tolist()


def test_objects_are_never_unpickled(tmp_path):
    class Trace:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    objects = np.array([Trace()] * 4)
    assert (
        read(tmp_path, csr("adj", np.eye(4)) | {"labels": [0, 1, 0, 1], "class_names": objects}).class_names[0] == "0"
    )
    with pytest.raises(InputError, match="never unpickled"):
        read(tmp_path, PLATONOV | {"node_labels": objects})
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [1]}, "holds a. It needs either"),
        ({"adj_data": [1]}, "lacks adj_indices, adj_indptr, adj_shape"),
        (csr("adj", np.eye(4)) | {"adj_indices": [0, 1, 2, 9]}, "not a CSR matrix"),
        (csr("adj", np.eye(4)), "has no labels"),
        (PLATONOV | {"edges": [[0, 4]]}, "does not exist"),
        (PLATONOV | {"edges": [[0.5, 1]]}, "pairs of integers"),
        (PLATONOV | {"node_labels": [0, 1]}, "should be 4 rows"),
        (PLATONOV | {"node_labels": np.arange(12).reshape(4, 3)}, "each of 3 labels should be 0, 1 or NaN, not 2"),
        (PLATONOV | {"node_labels": [["a", "b"]] * 4}, "has 2 labels"),
        (PLATONOV | {"train_mask": [0, 2]}, "4 booleans per split"),
        (PLATONOV | {"node_features": X + np.inf}, "row 0 of the node features: inf"),
    ],
)
def test_faults_are_named(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, arrays)


def test_a_cut_file_is_refused(tmp_path):
    read(tmp_path, PLATONOV)
    file = tmp_path / "g.npz"
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match="Cannot read"):
        NpzFile(source="npz", path=file).read("node", None)


def test_the_unpacked_size_counts(tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "bytes", 10_000)
    np.savez_compressed(tmp_path / "g.npz", edges=np.zeros((10_000, 2), int))
    with pytest.raises(InputError, match="unpacked, has 160,128 bytes"):
        NpzFile(source="npz", path=tmp_path / "g.npz").read("node", None)


def test_a_bag_of_words_is_not_standardised(tmp_path):
    assert not read(tmp_path, PLATONOV | {"node_features": np.eye(4, 200) * 3}).continuous.any()


def test_the_values_of_an_adjacency_matrix_are_weights(tmp_path):
    graphs = read(tmp_path, csr("adj", np.eye(4, k=1) * [0, 1, 2, 3]) | {"labels": [0, 1, 0, 1]}).graphs
    assert graphs.edge_weight.tolist() == [1, 1, 2, 2, 3, 3]


def test_a_further_array_and_integer_features_stop_until_they_are_settled(tmp_path):
    arrays = PLATONOV | {"age": [30, 40, 50, 30]}
    with pytest.raises(InputError, match=r"has 'age', which no model would get.*`--features x,age`"):
        read(tmp_path, arrays)
    with pytest.raises(InputError, match="--codes to embed them, or --no-codes"):
        read(tmp_path, arrays, features=["x", "age"])
    kinds = [read(tmp_path, arrays, features=["age"], ignore=["x"], codes=codes).x_kinds for codes in (True, False)]
    assert kinds == [("code",), ("continuous",)]


@pytest.mark.parametrize(
    "split",
    [
        {"train_idx": [[0, 1], [1, 2]], "valid_idx": [[2, 3], [3, 0]], "test_idx": [4]},
        {"fold0_train": [1, 0], "fold0_val": [2, 3], "fold1_train": [1, 2], "fold1_val": [0, 3], "test_idx": [4]},
    ],
)
def test_a_split_by_numbers(tmp_path, split):
    dataset = read(tmp_path, {"node_labels": [0, 1, 0, 1, 0], "edges": [[0, 1]]} | split)
    parts = [[part.tolist() for part in vars(fold).values()] for fold in dataset.given_folds]
    assert parts == [[[0, 1], [2, 3], [4]], [[1, 2], [0, 3], [4]]]


def test_several_labels_with_gaps(tmp_path):
    dataset = read(tmp_path, PLATONOV | {"node_labels": [[1, 1], [0, np.nan], [-1, -1], [1, 0]]})
    assert dataset.target_kind == "labels"
    np.testing.assert_array_equal(dataset.y, [[1, 1], [0, np.nan], [np.nan, np.nan], [1, 0]])

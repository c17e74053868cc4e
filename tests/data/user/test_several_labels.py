"""Several labels or numbers with gaps, from the table to the files of `inspect`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import gnnbench
from gnnbench.errors import InputError

RANDOM = np.random.default_rng(0)
EDGES = pd.DataFrame({"source": np.arange(60), "target": (np.arange(60) + 1) % 60})
YES = np.where(RANDOM.random((60, 2)) < 0.2, np.nan, RANDOM.integers(2, size=(60, 2)))
SIZES = YES * 3 + RANDOM.integers(99, size=(60, 2)) / 8
LINE = "--label a,b --folds 2"


def nodes(y, **columns):
    return pd.DataFrame({"id": np.arange(60), "x": np.sin(np.arange(60)), "a": y[:, 0], "b": y[:, 1], **columns})


def spelt(no, yes, gap=""):
    return np.where(np.isnan(YES), gap, np.where(YES == 1, yes, no))


@pytest.mark.parametrize(
    ("y", "more"),
    [
        (YES, ""),
        (spelt("-1", "1", "NA"), ""),
        (spelt("FALSE", "TRUE"), ""),
        (spelt("0", "1", "-1"), "--unlabelled -1"),
        (spelt("inactive", "active"), "--positive active"),
        (spelt("No", "Yes"), "--positive Yes"),
        (spelt("-1", "1", "0"), "--unlabelled 0"),
        (spelt("1", "0"), "--positive 0"),
    ],
)
def test_yes_or_no_labels_keep_their_gaps(new, y, more):
    prepared = new(f"{LINE} {more}", edges=EDGES, nodes=nodes(y))
    np.testing.assert_array_equal(prepared.dataset.y, YES)
    assert (prepared.dataset.class_names, prepared.benchmark.metric) == (("a", "b"), "roc_auc")
    assert prepared.dataset.graphs.x.shape[1] == 1
    tested = np.concatenate([fold.test for fold in prepared.folds])
    assert sorted(tested) == np.flatnonzero(~np.isnan(YES).all(axis=1)).tolist()


@pytest.mark.parametrize(("y", "more"), [(SIZES, ""), (SIZES // 1, "--metric r2")])
def test_numbers_keep_their_gaps_and_names(new, y, more):
    dataset = new(f"--label b --label a {more}", edges=EDGES, nodes=nodes(y)).dataset
    np.testing.assert_array_equal(dataset.y, y[:, ::-1])
    assert (dataset.target_kind, dataset.target_names) == ("numbers", ("b", "a"))


def test_a_comma_may_belong_to_a_name(new):
    table = nodes(SIZES).assign(**{"a,b": np.arange(60) % 2})
    assert new(LINE, edges=EDGES, nodes=table).dataset.y.tolist() == table["a,b"].tolist()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (nodes(spelt("0", "1", "-1")), "could be a class, or mean that there is no label"),
        (nodes(spelt("-1", "1", "0")), "0 means no label, pass `--unlabelled 0`"),
        (nodes(np.nan_to_num(SIZES, nan=-999)), "'-999' could be a value.*--unlabelled -999"),
        (nodes(YES, b=spelt("-1", "1")[:, 1]), "hold the values -1, 0, 1"),
        (nodes(spelt("inactive", "active")), "means yes with --positive"),
        (nodes(SIZES // 1), "in column 'a' is one of .* different values.*--metric mae"),
        (nodes(YES, b=SIZES[:, 1]), "in column 'b' is a quantity"),
        (nodes(YES, b=np.nan), "column 'b' holds no label"),
        (nodes(YES, copy=YES[:, 1] * 5), "column 'copy' alone tells the label"),
        (nodes(SIZES, copy=np.exp(SIZES[:, 1])), "column 'copy' alone tells the label"),
    ],
)
def test_questions(new, table, message):
    with pytest.raises(InputError, match=message):
        new(LINE, edges=EDGES, nodes=table)


def from_matrix(y, **options):
    return gnnbench.from_pyg(Data(edge_index=torch.tensor(EDGES.to_numpy().T), y=y, num_nodes=60), folds=2, **options)


def test_a_matrix_may_say_no_with_minus_one():
    signs = YES * 2 - 1
    np.testing.assert_array_equal(from_matrix(signs).dataset.y, YES)
    with pytest.raises(InputError, match=r"0 means no label, pass `unlabelled=\['0'\]`"):
        from_matrix(np.nan_to_num(signs))
    np.testing.assert_array_equal(from_matrix(np.nan_to_num(signs).astype(int), unlabelled=[0]).dataset.y, YES)


@pytest.mark.parametrize("y", [SIZES, SIZES[:, 0] * 500 + 0.5])
@pytest.mark.parametrize("marker", [-999, -1, 99999])
def test_a_marker_among_numbers_is_asked_about(y, marker):
    marked = np.nan_to_num(y, nan=marker)
    with pytest.raises(InputError, match=f"'{marker}' could be a value"):
        from_matrix(marked)
    np.testing.assert_array_equal(from_matrix(marked, unlabelled=[marker]).dataset.y, y)
    np.testing.assert_array_equal(from_matrix(marked, unlabelled=[]).dataset.y, marked)


@pytest.mark.parametrize("y", [np.linspace(-2, 2, 60).clip(-1, 1), np.linspace(0, 120, 60).clip(0, 99)])
def test_the_end_of_a_scale_is_no_marker(y):
    np.testing.assert_array_equal(from_matrix(y).dataset.y, y)


@pytest.mark.parametrize(
    ("y", "early", "late", "held"), [(SIZES, np.nan, 0.5, "no value"), (YES, 0, 1, "one class only")]
)
def test_a_label_that_cannot_be_learnt_is_not_scored(new, y, early, late, held):
    rows = np.arange(60)
    table = nodes(y, b=np.where(rows < 50, early, rows % 2 * late), when=rows)
    with pytest.raises(InputError, match=f"label 'b' has {held} in the training part of fold 0"):
        new("--label a,b --time when", edges=EDGES, nodes=table)


def test_new_names_the_positive_class(new):
    new("--label a --folds 2", edges=EDGES, nodes=nodes(spelt("inactive", "active")))
    assert "Positive:   'inactive'" in new.said


def test_a_comma_may_belong_to_a_features_name(new):
    table = nodes(YES, **{"Dose, mg": np.cos(np.arange(60)), "Note, free": np.tan(np.arange(60))})
    for line in ("--features 'Dose, mg,x'", "--features x --features 'Dose, mg'", "--ignore 'Note, free'"):
        assert new(f"{LINE} {line}", edges=EDGES, nodes=table).dataset.graphs.x.shape[1] == 2


def test_the_rows_of_a_graph_must_agree_on_every_label(new):
    edges = pd.DataFrame({"graph": np.arange(120) // 2, "source": [0, 1] * 60, "target": [1, 2] * 60})
    edges[["a", "b"]] = YES.repeat(2, axis=0)
    np.testing.assert_array_equal(new(f"{LINE} --graph graph --no-grouped", edges=edges).dataset.y, YES)
    edges.loc[3, "b"] = 0 if edges.loc[3, "b"] == 1 else 1
    with pytest.raises(InputError, match=r"line 5: .* another label"):
        new(f"{LINE} --graph graph --no-grouped", edges=edges)


@pytest.mark.parametrize(("task", "y", "metric"), [("node", SIZES, "r2"), ("graph", YES, "ap")])
def test_a_run_is_verified_and_inspected(tmp_path, task, y, metric):
    molecules = nodes(y, smiles=["C" * (row % 20) + "NOS"[row // 20] for row in range(60)])
    frames = {"edges": EDGES, "nodes": nodes(y)} if task == "node" else {"graphs": molecules, "smiles": "smiles"}
    data = gnnbench.from_frames(
        **frames, label=["a", "b"], metric=metric, protocol={"kind": "holdout", "test": 0.4, "validation": 0.3}
    )
    file = str(data.save(tmp_path / "two.yaml"))
    out = tmp_path / "out"
    results = gnnbench.run(file, models=["gcn"], trials=0, seeds=2, epochs=3, mlflow=False, out=out, workers=1)
    assert gnnbench.verify(out).ok
    files = {path.name: path for path in map(Path, gnnbench.inspect(out, "two", "gcn"))}
    labels, rows = pd.read_csv(files["labels.csv"]), pd.read_csv(files["predictions.csv"])
    assert labels[metric].mean() == pytest.approx(results.leaderboard()["mean"].item())
    assert labels["support"].tolist() == rows["label"].value_counts()[["a", "b"]].tolist()
    items = rows[task] if task == "node" else pd.Index(molecules["smiles"]).get_indexer(rows[task])
    assert rows["true"].tolist() == y[items, (rows["label"] == "b") * 1].tolist()
    assert {"labels.png", "graphs.png", "tsne.png"} <= files.keys()

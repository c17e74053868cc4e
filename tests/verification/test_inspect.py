import ledgers
import numpy as np
import pandas as pd
import pytest
import trials

import gnnbench
from gnnbench.errors import InputError
from gnnbench.inspection import gather
from gnnbench.mirror.outcome import files_of
from gnnbench.store import ledger

QUICK = {"trials": 0, "seeds": 1, "folds": 1, "epochs": 3, "mlflow": False}


@pytest.fixture
def gathered(monkeypatch):
    """A form of `inspect` that returns what it would draw."""
    monkeypatch.setattr(gather, "write_inspection", lambda folder, found: found)
    return gnnbench.inspect


def test_files_are_written_where_the_mirror_looks(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(gather, "FRAMES", 2)
    out = tmp_path / "out"
    results = gnnbench.run(trials.rings(tmp_path), models="gcn", set={"hidden": 5}, out=out, **QUICK)
    files = gnnbench.inspect(out, "rings", "gcn[hidden=5]")
    assert {"tsne.png", "tsne.gif", "confusion.png", "graphs.png"} <= {file.name for file in files}
    assert set(files) <= set(files_of(out, results.leaderboard()["result"][0]).values())
    assert np.load(files[0].with_name("embeddings.npz"))["embeddings"].shape == (60, 5)
    assert pd.read_csv(files[0].with_name("predictions.csv"))["correct"].mean() == results.leaderboard()["mean"][0]
    assert "bit for bit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("benchmark", "model", "width"),
    [
        *(("digits-node", model, 64) for model in ("mlp", "gat", "appnp", "pyg:GraphConv")),
        ("digits-node", "sgc", 10),  # It has no hidden layer.
        ("digits-graph", "gin", None),  # The width is that of its head's input.
        ("digits-link", "vgae", 16),
    ],
)
def test_taking_embeddings_leaves_the_training_alone(tmp_path, gathered, capsys, benchmark, model, width):
    name = gnnbench.run(benchmark, models=model, out=tmp_path, **QUICK | {"epochs": 2}).leaderboard()["model"][0]
    found = gathered(tmp_path, benchmark, name)
    learned, items = found.embeddings, found.graphs if found.task == "graph" else found.graphs.x
    assert "bit for bit" in capsys.readouterr().err
    assert learned.best.shape == (len(items), width or found.weights["head.weight"].shape[1])
    assert list(learned.snapshots) == [0, 1, 2]
    assert np.allclose(learned.snapshots[learned.best_epoch], learned.best[learned.snapshot_items], atol=1e-4)


def test_embeddings_and_weights_are_the_best_epochs(tmp_path, gathered):
    out, settings = tmp_path / "out", QUICK | {"epochs": 30, "patience": 0, "set": {"lr": 0.3}}
    results = gnnbench.run(trials.rings(tmp_path), models=trials.net(tmp_path), out=out, **settings)
    found = gathered(out, "rings", "Net[lr=0.3]")
    assert found.embeddings.best_epoch == results.runs["best_epoch"][0] < 30
    scores = found.embeddings.best @ found.weights["model.out.weight"].T + found.weights["model.out.bias"]
    assert np.allclose(scores[found.predictions[0].items], found.predictions[0].scores, atol=1e-4)


def test_links_of_a_node_and_a_control(tmp_path, gathered):
    gnnbench.run("digits-link", models="gcn,cn", out=tmp_path, **QUICK)
    found = gathered(tmp_path, "digits-link", "gcn", node="7")
    assert np.allclose(found.query.scores, found.embeddings.best @ found.embeddings.best[7], rtol=1e-4, atol=1e-4)
    assert len(found.query.neighbours) >= 5
    control = gathered(tmp_path, "digits-link", "cn")
    assert (len(control.predictions), control.embeddings, control.weights) == (1, None, None)
    for names, node, message in [
        (("digits-link", "gcn"), "1797", "no node '1797'"),
        (("digits-link", "cn"), "7", "Drop --node"),
        (("digits-link", "gnc"), None, "Did you mean 'gcn'"),
        (("cora", "gcn"), None, "Choose from: digits-link"),
    ]:
        with pytest.raises(InputError, match=message):
            gathered(tmp_path, *names, node=node)


def test_a_changed_model_or_data_set_is_refused(tmp_path):
    out = tmp_path / "out"
    gnnbench.run(trials.rings(tmp_path), models=trials.net(tmp_path), out=out, **QUICK)
    (tmp_path / "net.py").write_text(trials.NET.replace("0.2", "0.3"))
    with pytest.raises(InputError, match="its code has changed"):
        gnnbench.inspect(out, "rings", "Net")
    trials.rings(tmp_path, shift=1)
    with pytest.raises(InputError, match="data of rings has changed"):
        gnnbench.inspect(out, "rings", "Net")
    assert not (out / "inspect").exists()


def test_the_row_is_the_one_that_the_leaderboard_shows(tmp_path):
    old, full = ledgers.result("gcn"), ledgers.result("gcn")
    brief = ledgers.result("gcn", overrides={"epochs": 2})
    ledgers.write(tmp_path, old, full, brief, ledgers.result("gat"), ledgers.result("gat", [[None]], state="running"))
    with ledger.read(tmp_path) as book:
        assert gather.find_result(book, "toy", "gcn").key == full[0].key
        assert gather.find_result(book, "toy (epochs=2, cut down)", "gcn").key == brief[0].key
        assert gather.find_result(book, "toy", f"gcn (earlier, {old[0].key[:6]})").key == old[0].key
        with pytest.raises(InputError, match="no finished final run"):
            gather.find_result(book, "toy", "gat")


def test_a_users_file_is_not_replaced(tmp_path):
    gnnbench.run(trials.rings(tmp_path), models="labelprop", out=tmp_path, **QUICK)
    files = gnnbench.inspect(tmp_path, "rings", "labelprop")
    assert gnnbench.inspect(tmp_path, "rings", "labelprop") == files
    (summary := files[0].with_name("summary.json")).write_text("mine")
    with pytest.raises(InputError, match=r"summary\.json would be replaced"):
        gnnbench.inspect(tmp_path, "rings", "labelprop")
    assert summary.read_text() == "mine"

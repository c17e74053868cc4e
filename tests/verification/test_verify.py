import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import trials
from typer.testing import CliRunner

import gnnbench
from gnnbench import engine
from gnnbench.cli import app
from gnnbench.inspection import gather
from gnnbench.models.registry import MODELS
from gnnbench.scheduling import manifests
from gnnbench.spec.hyperparameters import number
from gnnbench.usercode.model import UserCode
from gnnbench.verification import agreement, audit, verifier

FINAL = "key = (SELECT min(run) FROM members WHERE stage = 'final' AND run IN (SELECT key FROM runs WHERE epochs))"
TRIAL = FINAL.replace("'final'", "'search'")
ELSEWHERE = "UPDATE environments SET record = json_set(record, '$.torch', '2.11.0')"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    models = ["gcn", "labelprop", trials.net(folder)]
    gnnbench.run(trials.rings(folder), models=models, trials=3, seeds=2, pack=2, out=folder / "out", mlflow=False)
    return folder / "out"


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def test_an_honest_folder_replays_to_the_bit_and_is_not_written_to(out):
    before = {file: file.read_bytes() for file in out.iterdir()}
    found = gnnbench.verify(out, sample=None)
    assert found.problems == found.differences == []
    assert found.table[["runs", "replayed", "identical"]].to_numpy().tolist() == [[10, 10, 10]] * 3
    assert {file: file.read_bytes() for file in out.iterdir()} == before


def test_regression_and_diverged_runs_verify(tmp_path):
    trials.rings(tmp_path)
    edges, nodes = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("edges", "nodes"))
    data, out = (
        gnnbench.from_frames(edges, nodes.assign(label=nodes["a"] * 9 + nodes["b"]), metric="mae", folds=2),
        tmp_path / "out",
    )
    settings = {"trials": 3, "seeds": 1, "epochs": 3, "set": {"lr": [0.01, 1e30]}, "mlflow": False}
    assert set(gnnbench.run(data, models="gcn", out=out, **settings).runs["status"]) == {"ok", "diverged"}
    found = gnnbench.verify(out, sample=None, benchmarks=data)
    assert (found.problems, found.table["identical"].tolist()) == ([], [8, 8])
    assert "errors.png" in [file.name for file in gnnbench.inspect(out, "my-data", "gcn[lr=0.01]", benchmarks=data)]


def test_a_sample_reaches_every_result(out):
    assert gnnbench.verify(out, sample=3).table["replayed"].between(1, 2).all()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (f"UPDATE runs SET test = test + 1e-6 WHERE {FINAL}", "its test accuracy is"),
        (f"UPDATE runs SET test = NULL WHERE {FINAL}", "its test accuracy is nan"),
        (f"UPDATE runs SET metrics = json_set(metrics, '$.f1', 0.999) WHERE {FINAL}", "its test f1 is 0.999"),
        (f"UPDATE runs SET val = val + 0.001 WHERE {FINAL}", "its validation score is"),
        (f"UPDATE runs SET val_loss = 0.001 WHERE {TRIAL}", "its validation loss is 0.001"),
        (f"UPDATE runs SET test = 0.9 WHERE {TRIAL}", "it has test results"),
        (f"UPDATE runs SET status = 'diverged' WHERE {FINAL}", "it is diverged, but has a score"),
        (f"UPDATE runs SET params = json_set(params, '$.lr', 1) WHERE {FINAL}", "hyperparameters are not those"),
        (f"DELETE FROM runs WHERE {FINAL}", "1 final runs, not 3 and 2"),
        ("UPDATE members SET position = position + 5 WHERE stage = 'final'", "its seed"),
        ("UPDATE packs SET manifest = json_set(manifest, '$.stopping.epochs', 5)", "was edited"),
        ("DELETE FROM arrays", "predictions are missing"),
        ("UPDATE targets SET labels = items", "test labels differs"),
        (
            "UPDATE runs SET val = 2 WHERE key IN (SELECT run FROM members WHERE stage = 'search' AND position = 2)",
            "do not have the hyperparameters of its best trial",
        ),
    ],
)
def test_an_edit_is_found_with_no_replay(out, edit, message):
    trials.sql(out, edit)
    assert message in "\n".join(gnnbench.verify(out, sample=0).problems)


def test_a_consistent_forgery_is_found_by_its_replay(out):
    trials.sql(out, "UPDATE runs SET val_loss = val_loss + 1 WHERE NOT epochs")
    assert gnnbench.verify(out, sample=0).ok
    found = gnnbench.verify(out, sample=None)
    assert found.table["status"].tolist() == ["ok", "FAILED", "ok"]
    assert "in the same environment its replay has other scores" in found.problems[0]


@pytest.mark.parametrize(("change", "ok"), [("0.01 * (2 * (seed % 2) - 1)", True), ("0.1", False)])
def test_elsewhere_noise_passes_and_a_bias_fails(tmp_path, change, ok):
    gnnbench.run(trials.rings(tmp_path), models="labelprop", trials=0, seeds=8, out=tmp_path / "out", mlflow=False)
    trials.sql(tmp_path / "out", ELSEWHERE)
    trials.sql(tmp_path / "out", f"UPDATE runs SET val = val + {change}")
    found = gnnbench.verify(tmp_path / "out", sample=None)
    assert (found.ok, found.p < agreement.LEVEL) == (ok, not ok)
    assert [line.partition(",")[0] for line in found.differences] == ["torch: was 2.11.0"]


@pytest.mark.parametrize(
    ("owner", "name", "excused"),
    [
        (engine, "VERSION", [True] * 3),
        (MODELS["gcn"], "version", [True, False, False]),
        (UserCode, "version", [False, False, True]),
    ],
)
def test_a_raised_version_makes_a_replay_statistical(out, monkeypatch, owner, name, excused):
    recorded = verifier.pack_record

    def with_moved_losses(*arguments):
        pack = recorded(*arguments)
        return replace(pack, runs=[replace(run, val_loss=run.val_loss + 1e-6) for run in pack.runs])

    monkeypatch.setattr(verifier, "pack_record", with_moved_losses)
    monkeypatch.setattr(owner, name, getattr(owner, name) + 1)
    found = gnnbench.verify(out, sample=3)
    assert found.table["status"].tolist() == ["ok" if each else "FAILED" for each in excused]
    assert {line.partition(":")[0] for line in found.differences} == {"engine" if owner is engine else "model"}


def test_a_result_is_audited_under_the_selection_rule_of_its_engine(out, monkeypatch):
    monkeypatch.setitem(audit.SELECTION_RULES, engine.VERSION + 1, lambda *_: "another choice")
    with monkeypatch.context() as later:
        later.setattr(engine, "VERSION", engine.VERSION + 1)
        assert gnnbench.verify(out, sample=0).ok
    monkeypatch.setitem(audit.SELECTION_RULES, engine.VERSION, lambda *_: "another choice")
    assert "best trial" in gnnbench.verify(out, sample=0).problems[0]


def test_a_later_hyperparameter_gets_its_default_and_a_later_model_takes_no_name_away(out, monkeypatch):
    monkeypatch.setattr(MODELS["gcn"], "declared", {"added": number(3)})
    monkeypatch.setitem(MODELS, "Net", MODELS["mlp"])
    plans, plan_of = [], manifests.plan_of
    monkeypatch.setattr(manifests, "plan_of", lambda *given: plans.append(plan_of(*given)) or plans[-1])
    assert gnnbench.verify(out, sample=3).table["identical"].min() > 0
    assert {run.params["added"] for plan in plans if plan.model.name == "gcn" for run in plan.runs} == {3}


def test_honest_replays_seldom_fail():
    random, failures = np.random.default_rng(0), 0
    for _ in range(300):
        scores = random.binomial(1000, 0.8, (3, 60, 2)) / 1000
        gaps = {result: [agreement.gap(*pair, 1) for pair in pairs] for result, pairs in enumerate(scores)}
        failures += min(agreement.p_values(gaps).values()) < agreement.LEVEL
    assert failures <= 8


def test_too_few_differences_give_no_p_value():
    assert agreement.p_values({"few": [0.1] * 7 + [0.0] * 9}) == {}
    assert agreement.p_values({"few": [0.1] * 7, "enough": np.arange(1, 9) / 10}) == {"enough": 2 / 2**8}


def test_changed_or_moved_files(tmp_path):
    out, home, moved = tmp_path / "out", tmp_path / "home", tmp_path / "moved"
    gnnbench.run(trials.rings(home), models=trials.net(home), trials=0, seeds=1, out=out, mlflow=False)
    (home / "net.py").write_text(trials.NET.replace("0.2", "0.3"))
    assert "its code has changed" in gnnbench.verify(out).problems[0]
    trials.rings(home, shift=1)
    assert "The data of rings has changed" in gnnbench.verify(out).problems[0]
    assert CliRunner().invoke(app, ["verify", str(out)]).exit_code == 1
    shutil.rmtree(home)
    assert gnnbench.verify(out).table["status"].tolist() == ["NOT VERIFIED"]
    done = CliRunner().invoke(
        app, ["verify", str(out), "--all", "--models", trials.net(moved), "--benchmark", trials.rings(moved)]
    )
    assert done.exit_code == 0
    assert done.stdout.split()[-6:] == ["rings", "Net", "2", "2", "2", "ok"]


def test_what_lived_in_memory_is_given_again(tmp_path):
    trials.rings(tmp_path)
    data = gnnbench.from_frames(*(pd.read_csv(tmp_path / f"{name}.csv") for name in ("edges", "nodes")), folds=2)

    def linear(in_channels, out_channels, bias):
        from torch_geometric.nn import GraphConv

        return GraphConv(in_channels, out_channels, bias=bias)

    out = tmp_path / "out"
    gnnbench.run(data, models=[linear], set={"bias": False}, trials=0, seeds=1, epochs=2, out=out, mlflow=False)
    assert "benchmarks=[...]" in gnnbench.verify(out).problems[0]
    assert "it lived only in memory" in gnnbench.verify(out, benchmarks=data).problems[0]
    assert gnnbench.verify(out, benchmarks=data, models=[linear]).table["identical"].tolist() == [2]


def test_the_ledger_says_what_a_number_depends_on(original):
    ((environment,),) = trials.sql(original, "SELECT record FROM environments")
    assert {"torch", "torch-geometric", "numpy", "device", "gnnbench", "python"} <= json.loads(environment).keys()


def test_after_an_edit_and_a_rerun_the_replaced_results_are_only_listed(tmp_path):
    out, settings = tmp_path / "out", {"trials": 0, "seeds": 1, "mlflow": False}
    gnnbench.run(trials.rings(tmp_path), models=["labelprop", net := trials.net(tmp_path)], out=out, **settings)
    (tmp_path / "net.py").write_text(trials.NET.replace("0.2", "0.3"))
    gnnbench.run(trials.rings(tmp_path, shift=1), models=["labelprop", net], out=out, **settings)
    done = CliRunner().invoke(app, ["verify", str(out), "--all"])
    assert (done.exit_code, done.stdout.count(" ok"), done.stderr.count("a later result has replaced it")) == (0, 2, 2)


def test_a_result_with_other_preprocessing_is_audited_but_not_replayed(out, monkeypatch):
    change = """json_set(record, '$.data.preprocessing', json('["as of old"]'))"""
    trials.sql(out, f"UPDATE results SET record = {change} WHERE record ->> 'model' = 'gcn'")
    found = gnnbench.verify(out, sample=3)
    assert found.ok and (found.table["replayed"] > 0).tolist() == [False, True, True]
    (note,) = found.notes
    assert note.startswith("gcn on rings was audited but not replayed: its preprocessing was as of old")
    monkeypatch.setattr(gather, "write_inspection", lambda folder, found: found)
    assert len(gnnbench.inspect(out, "rings", "gcn").predictions) == 4
    trials.sql(out, "UPDATE runs SET test = test - 0.01")
    assert gnnbench.verify(out, sample=0).table["status"][0] == "FAILED"


def test_a_metric_that_was_not_yet_recorded_is_no_fault(out):
    trials.sql(out, "UPDATE runs SET metrics = json_remove(metrics, '$.f1')")
    assert gnnbench.verify(out, sample=3).ok


def test_crashed_trials_fail_the_command_with_their_error(tmp_path):
    net = trials.net(tmp_path)
    picky = trials.NET.replace("width=8):", "width=8, dropout=0.1):\n        assert dropout == 0.1, 'not that dropout'")
    (tmp_path / "net.py").write_text(picky)
    options = ["--models", net, "--trials", "4", "--seeds", "1", "--no-mlflow", "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(app, ["run", trials.rings(tmp_path), *options])
    assert done.exit_code == 1 and "of 8 trials failed" in done.stderr and "not that dropout" in done.stderr
    assert gnnbench.load(tmp_path / "out").leaderboard()["rank"].isna().all()

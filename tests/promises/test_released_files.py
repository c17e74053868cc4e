"""The second promise: what a release wrote keeps working, with the same scores.

These tests use a folder, an export and YAML files that commit 352dfb0 wrote. When one of them fails, add a migration
to gnnbench. Never write the files again.
"""

import io
import re
import signal
import subprocess
import sys
from pathlib import Path

import mirrored
import numpy as np
import pandas as pd
import pytest
import requests
import trials

import gnnbench
from gnnbench import engine
from gnnbench.errors import InputError
from gnnbench.inspection import gather
from gnnbench.models.registry import MODELS
from gnnbench.spec import catalog
from gnnbench.usercode.model import UserCode

OUT = Path("out")
MOVED = "--benchmark suite.yaml --models ./my.py:Net,./my.py:MixConv"
RESULT = ["benchmark", "model"]


@pytest.fixture
def unmoved(study):
    """The study as if it had been written in the current folder, so that the ledger's paths lead to its files."""
    trials.sql(OUT, f"UPDATE results SET record = replace(record, '/srv/study', '{study}')")


@pytest.fixture(params=["today's versions", "raised versions"])
def versions(request, monkeypatch):
    if request.param == "raised versions":
        monkeypatch.setattr(engine, "VERSION", engine.VERSION + 1)
        for model in (UserCode, *MODELS.values()):
            monkeypatch.setattr(model, "version", model.version + 1)


def released_scores():
    return pd.read_csv("export/leaderboard.csv").set_index(RESULT).sort_index()


def assert_released_scores(board):
    columns = ["mean", "std", "n", "rank"]
    found = board.set_index(RESULT).sort_index()[columns].astype(float)
    pd.testing.assert_frame_equal(found, released_scores()[columns].astype(float), rtol=1e-12)


@pytest.mark.parametrize("folder", ["out", "export"])
def test_report_shows_the_same_scores(study, versions, command, folder):
    assert_released_scores(pd.read_csv(io.StringIO(command(f"gnnbench report {folder} --format csv"))))
    runs, released = pd.read_csv(io.StringIO(command(f"gnnbench report {folder} --runs --format csv"))), "runs.csv"
    columns = [*RESULT, "stage", "fold", "seed", "params", "val", "test"]
    pd.testing.assert_frame_equal(runs[columns], pd.read_csv(released)[columns], check_exact=True)
    command(f"gnnbench report {folder} -o again.html --export again")
    assert "MixConv" in Path("again.html").read_text(encoding="utf-8")
    assert_released_scores(gnnbench.load("again").leaderboard())


@pytest.mark.parametrize("database", ["released", "empty"])
def test_sync_mirrors_each_result_once(study, command, empty_mlflow, database):
    if database == "empty":
        (OUT / "mlflow.db").write_bytes(empty_mlflow.read_bytes())
    command("gnnbench sync out")
    runs, released = mirrored.runs(OUT.resolve()), released_scores()
    assert {name for name, run in runs.items() if run.data.tags["kind"] == "model"} == set(released.index)
    for (benchmark, model), row in released.iterrows():
        folds = [run for name, run in runs.items() if name[0] == benchmark and name[1].startswith(f"{model} fold")]
        scores = [run.data.metrics[f"test_{row['metric']}"] for run in folds]
        assert np.mean(scores) == pytest.approx(row["mean"])


def test_ui_serves_the_released_database(study):
    arguments = [sys.executable, "-m", "gnnbench", "ui", "out", "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, experiment = re.match(
                r"(http://127.0.0.1:\d+)/#/experiments/(\d+)", process.stdout.readline()
            ).groups()
            query = {"experiment_ids": [experiment], "filter": "tags.kind = 'model'"}
            runs = requests.post(f"{url}/api/2.0/mlflow/runs/search", json=query, timeout=60).json()["runs"]
        finally:
            process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    metrics = [(run["info"]["run_name"], metric) for run in runs for metric in run["data"]["metrics"]]
    means = {name: metric["value"] for name, metric in metrics if metric["key"] == "test_accuracy"}
    assert means == pytest.approx(released_scores().loc["papers", "mean"].to_dict())


def test_verify_audits_and_replays_every_run(unmoved, versions):
    before = (OUT / "ledger.db").read_bytes()
    found = gnnbench.verify(OUT, sample=None)
    assert found.problems == []
    assert found.table["replayed"].tolist() == found.table["runs"].tolist() == [10, 10, 10, 4, 4, 4, 4, 1]
    assert (OUT / "ledger.db").read_bytes() == before


def test_verify_takes_moved_files_and_still_finds_a_forged_score(study, command):
    assert command(f"gnnbench verify out --sample 0 {MOVED}").count(" ok") == 8
    trials.sql(OUT, "UPDATE runs SET test = test - 0.01")
    found = gnnbench.verify(OUT, sample=0, benchmarks="suite.yaml", models=["./my.py:Net", "./my.py:MixConv"])
    assert set(found.table["status"]) == {"FAILED"}


def test_results_are_audited_under_their_recorded_folds_when_the_benchmark_has_new_ones(unmoved, monkeypatch):
    Path("papers.yaml").write_text(Path("papers.yaml").read_text().replace("folds: 2", "folds: 3"))
    Path("digits-node.yaml").write_text(catalog.shipped()["digits-node"].read_text().replace("folds: 3", "folds: 4"))
    shipped = catalog.shipped() | {"digits-node": Path("digits-node.yaml")}
    monkeypatch.setattr(catalog, "shipped", lambda: shipped)
    assert [catalog.load_benchmark(name).protocol.folds for name in ("papers.yaml", "digits-node")] == [3, 4]
    assert gnnbench.verify(OUT, sample=0, benchmarks=["papers.yaml", "digits-node"]).problems == []


@pytest.mark.parametrize(("file", "old", "new"), [("my.py", ".relu()", ".tanh()"), ("widths.py", "8", "9")])
def test_an_edited_model_is_refused(unmoved, versions, file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    table = gnnbench.verify(OUT, sample=0).table
    assert table.query("status != 'ok'")["model"].tolist() == ["Net", "MixConv"]
    with pytest.raises(InputError, match="its code has changed"):
        gnnbench.inspect(OUT, "papers", "Net")


@pytest.mark.parametrize(
    ("benchmark", "model"), [("papers", "Net"), ("papers", "labelprop"), ("shapes", "gin"), ("cites", "sage")]
)
def test_inspect_gathers_the_kept_predictions_and_retrains(unmoved, versions, monkeypatch, benchmark, model):
    monkeypatch.setattr(gather, "write_inspection", lambda folder, found: found)
    found = gnnbench.inspect(OUT, benchmark, model)
    assert len(found.predictions) == 4
    assert (found.embeddings is None) == (model == "labelprop")
    if found.task != "link":
        accuracy = np.mean([np.mean(run.scores.argmax(1) == run.labels) for run in found.predictions])
        assert accuracy == pytest.approx(released_scores().loc[(benchmark, model), "mean"])


def test_inspect_writes_its_files(study, command, monkeypatch):
    monkeypatch.setattr(gather, "FRAMES", 2)
    files = {Path(line).name: line for line in command(f"gnnbench inspect out papers gcn {MOVED}").splitlines()}
    correct = pd.read_csv(files["predictions.csv"])["correct"]
    assert "tsne.png" in files and correct.mean() == pytest.approx(released_scores().loc[("papers", "gcn"), "mean"])


def test_a_further_run_of_the_released_yaml_files_keeps_the_released_results(unmoved, command):
    """It may train the models again, and then the folder holds both the old and the new results."""
    released = trials.bits(OUT)
    command("gnnbench run suite.yaml --pack 2 --out out --no-mlflow")
    kept = trials.bits(OUT).query("result in @released.result").reset_index(drop=True)
    pd.testing.assert_frame_equal(kept, released, check_exact=True)
    latest, every = gnnbench.load(OUT), gnnbench.load(OUT, all=True).leaderboard().set_index("result")
    assert latest.complete and set(latest.leaderboard().set_index(RESULT).index) == set(released_scores().index)
    assert every.loc[released_scores()["result"], "mean"].tolist() == pytest.approx(released_scores()["mean"].tolist())
    assert gnnbench.verify(OUT, sample=0).problems == []

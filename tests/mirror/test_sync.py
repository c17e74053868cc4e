import json
import os
import shutil
from dataclasses import replace
from itertools import count

import ledgers
import mirrored
import numpy as np
import pytest

from gnnbench.errors import InputError
from gnnbench.mirror.address import MirrorError, local, resolve
from gnnbench.mirror.sync import Mirror, ended_results
from gnnbench.report.results import load
from gnnbench.store import ledger

ODD = "a_b&<i>|'"


def mirror(folder, log_trials=False):
    return Mirror(folder, local(folder), log_trials)


def test_an_experiment_per_benchmark_a_run_per_model_and_a_child_per_fold(out):
    assert mirror(out).catch_up() == 2
    held = mirrored.contents(out)
    assert {name: run["tags"]["mlflow.parentRunId"] for name, run in held.items()} == {
        ("toy", "gcn"): None,
        ("toy", "gcn fold 0"): ("toy", "gcn"),
        ("toy", "gcn fold 1"): ("toy", "gcn"),
        ("../links", ODD): None,
        ("../links", f"{ODD} fold 0"): ("../links", ODD),
    }
    assert {run["status"] for run in held.values()} == {"FINISHED"}
    assert held["toy", "gcn"]["datasets"] == [("toy", ledgers.data().digest)]
    assert held["toy", "gcn"]["tags"]["env.torch"] == ledgers.ENVIRONMENT["torch"]


def test_scores_are_the_leaderboards(out):
    mirror(out).catch_up()
    held, board = mirrored.runs(out), load(out).leaderboard().set_index("model")
    for name, metric in [(("toy", "gcn"), "test_accuracy"), (("../links", ODD), "test_hits_at_10")]:
        metrics, row = held[name].data.metrics, board.loc[name[1]]
        assert (metrics[metric], metrics["std"], metrics["n"]) == tuple(row[["mean", "std", "n"]])
    assert held["toy", "gcn"].data.metrics["test_accuracy"] == pytest.approx(0.825)


def test_a_main_metric_is_logged_even_if_another_benchmark_has_it_on_the_side(out):
    """The links record AP beside their own metric, so the leaderboard has a column for it."""
    ledgers.write(out, ledgers.result("gin", [[0.5]], benchmark="other", metric="ap"))
    mirror(out).catch_up()
    assert "mean_ap" in load(out).leaderboard()
    assert mirrored.runs(out)["other", "gin"].data.metrics["test_ap"] == 0.5


def test_a_fold_has_its_choice_its_scores_and_a_curve(out):
    mirror(out).catch_up()
    fold = mirrored.contents(out)["toy", "gcn fold 0"]
    with ledger.read(out) as book:
        first = book.runs(book.results()[0].key).query("stage == 'final'").iloc[0]
        curves = book.curves(first["key"])
    assert fold["params"] == {key: str(value) for key, value in json.loads(first["params"]).items()}
    assert fold["metrics"]["test_accuracy"] == [(0, 0.75)]
    assert fold["metrics"]["by_repeat/test_accuracy"] == [(0, 0.7), (1, 0.8)]
    assert fold["metrics"]["curves/val_loss"] == list(enumerate(curves[:, 1].tolist(), start=1))


def test_artifacts_are_the_tables_the_reports_and_later_figures(out):
    mirror(out).catch_up()
    figures = out / "inspect" / f"{ended_results(out)[0].key[:12]}-toy-gcn"
    figures.mkdir(parents=True)
    (figures / "tsne.png").write_bytes(b"figure")
    assert mirror(out).catch_up() == 1
    held = mirrored.runs(out)
    files = mirrored.artifacts(out, held["toy", "gcn"])
    assert set(files) == {"trials.json", "final_runs.json", "leaderboard.csv", "report.html", "inspect/tsne.png"}
    assert files["inspect/tsne.png"] == b"figure"
    trials = json.loads(files["trials.json"])
    assert len(trials["data"]) == 6
    assert not {"params", "test"} & set(trials["columns"])
    for name in ("trials.json", "final_runs.json"):
        table, runs = json.loads(files[name]), load(out).runs.query("model == 'gcn'")
        expected = runs["params"][runs["stage"] == ("search" if name == "trials.json" else "final")]
        for row, params in zip(table["data"], expected, strict=True):
            cells = dict(zip(table["columns"], row, strict=True))
            assert {key: cells[key] for key in ledgers.RECIPE} == pytest.approx(json.loads(params))
    assert set(mirrored.artifacts(out, held["../links", ODD])) == {"final_runs.json", "leaderboard.csv", "report.html"}


def test_syncing_again_changes_nothing_even_without_receipts(out):
    mirror(out).catch_up()
    before = mirrored.contents(out)
    (out / "report.html").write_text("<p>the same results, asked for later")
    assert mirror(out).catch_up() == 0
    (out / "report.html").write_text("<p>report")
    (out / "mlflow.json").write_text('{"cut sh')
    assert mirror(out).catch_up() == 2
    assert mirrored.contents(out) == before


def test_trials_become_runs_on_request_also_later(out):
    mirror(out).catch_up()
    mirror(out, log_trials=True).catch_up()
    trials = {name: run for (_, name), run in mirrored.contents(out).items() if run["tags"]["kind"] == "trial"}
    assert set(trials) == {f"gcn fold {fold} trial {trial}" for fold in range(2) for trial in range(3)}
    recipe = trials["gcn fold 1 trial 0"]
    assert recipe["tags"]["mlflow.parentRunId"] == ("toy", "gcn fold 1")
    assert recipe["params"]["lr"] == "0.01"
    assert set(recipe["metrics"]) == {"val_accuracy", "val_loss", "best_epoch", "seconds"}


def test_a_cut_after_any_write_is_mended_without_a_duplicate(tmp_path, empty_mlflow, monkeypatch):
    whole = ledgers.write(tmp_path / "whole", ledgers.result("gcn", [[0.7, 0.8]], trials=1))
    shutil.copy(empty_mlflow, whole)
    untouched = shutil.copytree(whole, tmp_path / "untouched")
    mirror(whole, log_trials=True).catch_up()
    expected, client = mirrored.contents(whole), type(mirrored.client(whole))

    def cutting(method, writes, last):
        def write(*arguments, **keywords):
            answer = method(*arguments, **keywords)
            if next(writes) == last:
                raise ConnectionResetError
            return answer

        return write

    for last in count():
        folder, writes = shutil.copytree(untouched, tmp_path / str(last)), count()
        with monkeypatch.context() as patch:
            for name in (
                "create_experiment",
                "create_run",
                "log_batch",
                "set_terminated",
                "log_inputs",
                "set_tag",
                "set_experiment_tag",
            ):
                patch.setattr(client, name, cutting(getattr(client, name), writes, last))
            try:
                mirror(folder, log_trials=True).catch_up()
                break
            except MirrorError:
                pass
        mirror(folder, log_trials=True).catch_up()
        assert len(mirrored.view(folder, "toy")) == len(mirrored.view(folder, "toy", "trials")) == 1
        assert mirrored.contents(folder) == expected
    assert last == 15


def test_a_retried_failure_replaces_its_first_attempt(out):
    record, runs = ledgers.result("gin", [[0.5, 0.7]])
    lost = replace(runs["final", 0, 1], status="failed", reason="out of memory", test=None, val=None, metrics={})
    ledgers.write(out, (record, runs | {("final", 0, 1): lost}))
    mirror(out).catch_up()
    first = mirrored.runs(out)["toy", "gin"]
    assert (first.info.status, first.data.tags["status"]) == ("FAILED", "1/2")
    ledgers.write(out, (record, runs))
    assert mirror(out).add_new_results() == 1
    second = mirrored.contents(out)["toy", "gin"]
    assert (second["status"], second["metrics"]["test_accuracy"]) == ("FINISHED", [(0, 0.6)])


def test_results_without_a_score_show_why_and_unended_ones_wait(out):
    ledgers.write(
        out,
        ledgers.result("diverged", [[np.nan]]),
        ledgers.result("broken", [], state="failed", reason="cannot be built"),
        ledgers.result("running", [[0.5, None]], state="running"),
        ledgers.result("absent", [], state="missing data"),
    )
    mirror(out).catch_up()
    models = {name: run for (_, name), run in mirrored.runs(out).items() if run.data.tags["kind"] == "model"}
    assert set(models) == {"gcn", ODD, "diverged", "broken"}
    for name, reason in [("diverged", "non-finite loss"), ("broken", "cannot be built")]:
        assert models[name].info.status == "FAILED"
        assert reason in models[name].data.tags["reason"]
        assert "test_accuracy" not in models[name].data.metrics


def test_a_speed_measured_later_is_added(out):
    record, runs = ledgers.result("gin")
    ledgers.write(out, (record.model_copy(update={"speed": None}), runs))
    mirror(out).add_new_results()
    ledgers.write(out, (record, runs))
    mirror(out).catch_up()
    assert mirrored.runs(out)["toy", "gin"].data.metrics["seconds_per_epoch"] == record.speed.seconds_per_epoch


def test_folders_that_share_a_database_keep_each_others_runs(tmp_path, empty_mlflow):
    shutil.copy(empty_mlflow, tmp_path)
    for name, score in [("cpu", 0.5), ("cpu again", 0.5), ("gpu", 0.6)]:
        folder = ledgers.write(tmp_path / name, ledgers.result("gcn", [[score]], key="0" * 32))
        Mirror(folder, resolve(folder, f"sqlite:///{tmp_path}/mlflow.db"), False).catch_up()
    found = mirrored.client(tmp_path).search_runs(["1"], "tags.kind = 'model'")
    assert sorted(run.data.metrics["test_accuracy"] for run in found) == [0.5, 0.6]
    assert [run.data.metrics["mean"] for run in mirrored.view(tmp_path, "toy")] == [0.6]


def test_repair_restores_a_deleted_run(out):
    mirror(out).catch_up()
    before, run = mirrored.contents(out), mirrored.runs(out)["toy", "gcn"]
    mirrored.client(out).delete_run(run.info.run_id)
    mirror(out).repair()
    assert mirrored.contents(out) == before


def test_a_deleted_experiment_is_named_and_the_others_go_on(out):
    mirror(out).catch_up()
    mirrored.client(out).delete_experiment("1")
    ledgers.write(out, ledgers.result("gin"), ledgers.result("gin", benchmark="later"))
    following = mirror(out)
    with pytest.raises(MirrorError, match=r"'toy' was deleted.*mlflow experiments restore --experiment-id 1`\.$"):
        following.add_new_results()
    assert following.add_new_results() == 0
    assert len(mirrored.view(out, "later")) == 1
    mirrored.client(out).restore_experiment("1")
    mirror(out).catch_up()
    assert {run.info.run_name for run in mirrored.view(out, "toy")} == {"gcn", "gin"}


@pytest.mark.parametrize("damage", ["text", "cut short", "a page of zeros"])
def test_a_damaged_database_gets_one_line_whose_remedy_works(out, damage):
    database = out / "mlflow.db"
    whole = database.read_bytes()
    zeroed = whole[:8192] + bytes(4096) + whole[12288:]
    database.write_bytes(damaged := {"text": b"text" * 99, "cut short": whole[:50_000]}.get(damage, zeroed))
    with pytest.raises(MirrorError, match=r"^[^\n]*mlflow.db is damaged. Move it away[^\n]*$"):
        mirror(out).repair()
    assert database.read_bytes() == damaged
    if damage == "text":
        database.rename(out / "damaged.db")
        assert mirror(out).catch_up() == 2


def test_lost_artifacts_are_restored(out):
    mirror(out).catch_up()
    run = mirrored.runs(out)["toy", "gcn"]
    before = mirrored.artifacts(out, run)
    next(out.rglob("trials.json")).unlink()
    mirror(out).repair()
    assert mirrored.artifacts(out, run) == before
    shutil.rmtree(out / "mlartifacts")
    mirror(out).catch_up()
    assert mirrored.artifacts(out, run) == before


@pytest.mark.parametrize("killed", ["while training", "between the two reports"])
def test_the_reports_are_current_after_a_killed_run(out, killed):
    ledgers.write(out, ledgers.result("gin"))
    if killed == "between the two reports":
        os.utime(mirrored.summarise(out) / "report.html", (0, 0))
    mirror(out).catch_up()
    files = mirrored.artifacts(out, mirrored.runs(out)["toy", "gin"])
    assert b"gin" in files["report.html"] and b"toy,gin," in files["leaderboard.csv"]
    assert (out / "report.html").read_text() == "<p>report"


def test_a_hyperparameter_named_like_a_column_keeps_both(out):
    record, runs = ledgers.result("gin", [[0.5]])
    ledgers.write(out, (record, {place: replace(run, params={"epochs": 200}) for place, run in runs.items()}))
    mirror(out).catch_up()
    table = json.loads(mirrored.artifacts(out, mirrored.runs(out)["toy", "gin"])["final_runs.json"])
    cells = dict(zip(table["columns"], *table["data"], strict=True))
    assert (cells["params.epochs"], cells["epochs"]) == (200, 5)


def test_a_folder_without_a_ledger_is_refused_and_left_alone(tmp_path):
    with pytest.raises(InputError, match="No results in"):
        mirror(tmp_path).repair()
    assert not list(tmp_path.iterdir())


def test_a_users_file_with_the_name_of_the_receipts_is_kept(out):
    (out / "mlflow.json").write_text(mine := '{"server": {"port": 5000}}')
    assert mirror(out).catch_up() == 2
    assert (out / "mlflow.json").read_text() == mine

import shutil
import tarfile
from pathlib import Path

import ledgers
import mirrored
import numpy as np
import pytest

from gnnbench.mirror.address import local
from gnnbench.mirror.sync import Mirror
from gnnbench.report.results import load


@pytest.fixture
def folder(tmp_path, empty_mlflow):
    shutil.copy(empty_mlflow, tmp_path)
    return tmp_path


def after(folder, *results, log_trials=False):
    """The names and means that the link shows once these results are in the ledger, and mirrored as in training."""
    ledgers.write(folder, *results)
    Mirror(folder, local(folder), log_trials).add_new_results()
    return [(run.info.run_name, run.data.metrics["mean"]) for run in mirrored.view(folder, "toy")]


def test_an_edited_model_replaces_its_old_score_until_the_edit_is_undone(folder):
    old, new = ledgers.result("net", [[0.9]]), ledgers.result("net", [[0.5]])
    assert after(folder, old, ledgers.result("gcn", [[0.7]])) == [("net", 0.9), ("gcn", 0.7)]
    assert after(folder, (new[0].model_copy(update={"state": "running"}), {})) == [("gcn", 0.7)]
    assert after(folder, new) == [("gcn", 0.7), ("net", 0.5)]
    (replaced,) = mirrored.client(folder).search_runs(["1"], "tags.kind = 'model' and tags.earlier = 'True'")
    assert replaced.data.metrics["mean"] == 0.9 and "rank" not in replaced.data.tags
    assert after(folder, (old[0], {})) == [("net", 0.9), ("gcn", 0.7)]


def test_an_incomplete_result_is_not_ranked_and_a_smoke_run_comes_last(folder):
    shown = after(
        folder,
        ledgers.result("cut", [[0.99]], trials=2, overrides={"epochs": 2}),
        ledgers.result("untuned", [[0.95]]),
        ledgers.result("lucky", [[0.9, np.nan, np.nan]], trials=2),
        ledgers.result("gcn", [[0.7]], trials=2),
    )
    assert shown == [("gcn", 0.7), ("untuned", 0.95), ("cut", 0.99)]
    assert len({run.data.tags["table"] for run in mirrored.view(folder, "toy")}) == 3


def test_a_new_metric_brings_its_own_scores_and_direction(folder):
    after(folder, ledgers.result("gcn", [[0.9]], metric="r2"), ledgers.result("mlp", [[0.8]], metric="r2"))
    errors = ledgers.result("gcn", [[3.0, 5.0]], metric="mae"), ledgers.result("mlp", [[2.0]], metric="mae")
    assert after(folder, *errors) == [("mlp", 2.0), ("gcn", 4.0)]
    assert {run.data.tags["metric"] for run in mirrored.view(folder, "toy")} == {"mae"}


def test_more_than_nine_rows_with_ties_and_an_ablation_keep_the_leaderboards_order(folder):
    names = ["gcn[edges=none]", *(f"m{number}" for number in range(10))]
    shown = after(folder, *(ledgers.result(name, [[place // 2 / 10]]) for place, name in enumerate(names)))
    board = load(folder).leaderboard()
    assert shown == list(zip(board["model"], board["mean"], strict=True))
    assert [int(run.data.tags["rank"]) for run in mirrored.view(folder, "toy")] == board["rank"].tolist()


def test_the_view_of_trials_has_the_current_ones_best_first(folder):
    after(folder, ledgers.result("net", [[0.9]], trials=3), log_trials=True)
    after(folder, new := ledgers.result("net", [[0.5]], trials=3), log_trials=True)
    trials = mirrored.view(folder, "toy", "trials")
    assert {run.data.tags["gnnbench.result"] for run in trials} == {new[0].key}
    assert [run.data.metrics["val_accuracy"] for run in trials] == sorted(load(folder).runs["val"][1:], reverse=True)


def test_trials_of_a_replaced_result_leave_the_view_even_if_trials_are_no_longer_logged(folder):
    after(folder, ledgers.result("net", [[0.9]], trials=2), log_trials=True)
    after(folder, ledgers.result("net", [[0.5]], trials=2))
    assert not mirrored.view(folder, "toy", "trials")


def test_a_database_of_release_0_1_0_comes_right_and_keeps_its_runs(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "promises" / "study.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    out = tmp_path / "out"
    before = {run.info.run_id for run in mirrored.runs(out).values()}
    Mirror(out, local(out), False).catch_up()
    assert {run.info.run_id for run in mirrored.runs(out).values()} == before
    for benchmark, board in load(out).leaderboard().groupby("benchmark"):
        shown = [(run.info.run_name, run.data.metrics["mean"]) for run in mirrored.view(out, benchmark)]
        assert shown == list(zip(board["model"], board["mean"], strict=True))

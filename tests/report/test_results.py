import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ledgers import data, result, write
from scipy import stats

from gnnbench.errors import InputError
from gnnbench.report.results import load
from gnnbench.spec.benchmark import Published

FOLDS = np.random.default_rng(0).normal(0.7, 0.03, (10, 3))
NOISE = np.random.default_rng(1).normal(0, 0.01, (10, 3))


def board(folder, *results):
    return load(write(folder, *results)).leaderboard().set_index("model")


def test_one_fold_is_summed_up_over_seeds(tmp_path):
    published = Published(mean=0.815, source="a paper")
    rows = board(tmp_path, result("three", [[0.7, 0.8, 0.9]], published=published), result("one", [[0.6]]))
    numbers = rows.loc["three", ["mean", "std", "n", "seconds", "published", "mean_f1", "parameters", "rank"]]
    assert list(numbers) == pytest.approx([0.8, 0.1, 3, 1.5, 0.815, 0.4, 1443 * 16, 1])
    assert list(rows["over"]) == ["seeds", "seeds"]
    assert rows.loc["three", "ci_high"] == 1
    assert rows.loc["one", ["std", "ci_low", "published"]].isna().all()


def test_seeds_are_averaged_within_folds_and_trials_do_not_count(tmp_path):
    row = board(tmp_path, result("gcn", [[0.6, 0.8], [0.8, 0.8], [0.85, 0.95]], trials=4)).loc["gcn"]
    assert list(row[["mean", "std", "n", "trials", "seconds"]]) == pytest.approx([0.8, 0.1, 3, 4, 6 * 0.5 + 12 * 0.25])
    assert (row["over"], row["status"]) == ("folds", "ok")


@pytest.mark.parametrize(("metric", "order"), [("accuracy", ["high", "low"]), ("mae", ["low", "high"])])
def test_the_metric_decides_what_is_best(tmp_path, metric, order):
    rows = board(tmp_path, result("low", [[0.2, 0.3]], metric=metric), result("high", [[0.8, 0.9]], metric=metric))
    assert list(rows.index) == order


def test_equal_means_share_a_rank(tmp_path):
    rows = board(tmp_path, result("a", [[0.1, 0.2, 0.3]]), result("b", [[0.3, 0.2, 0.1]]), result("c", [[0.1]]))
    assert list(rows["rank"]) == [1, 1, 3]


def test_nothing_vanishes_and_only_complete_rows_are_ranked(tmp_path):
    results = load(
        write(
            tmp_path,
            result("diverged", [[0.99] * 9 + [np.nan]]),
            result("lost", [[np.nan, np.nan]]),
            result("stopped", [[0.95, None, None]], state="running"),
            result("absent", [], state="missing data", reason="No file x."),
            result("broken", [[None]], state="failed", reason="It does\nnot build."),
            result("unfit", [], state="skipped", reason="Links only."),
            result("fine", [[0.5, 0.6]]),
        )
    )
    rows = results.leaderboard().set_index("model")
    assert rows["status"].to_dict() == {
        **{"fine": "ok", "diverged": "9/10", "lost": "0/2", "stopped": "1/3"},
        **{"broken": "failed", "absent": "missing data", "unfit": "skipped"},
    }
    assert rows["rank"].dropna().to_dict() == {"fine": 1}
    assert list(rows["mean"].dropna().index) == ["fine", "diverged", "stopped"]
    assert rows["table"].nunique() == 1
    assert not results.complete
    diverged, _, stopped, *others = results.problems()
    assert "9/10" in diverged and "non-finite loss" in diverged and "interrupted" in stopped
    assert others == ["broken on toy: failed: It does not build.", "absent on toy: missing data: No file x."]
    assert results.only(rows.loc[["fine", "unfit"], "result"]).complete
    assert results.compare("fine")["difference"].isna().all()
    assert results.compare("diverged")["difference"].isna().all()


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"metric": "f1"},
        {"trials": 2},
        {"overrides": {"patience": 0}},
        {"data": data(digest="other")},
        {"data": data(split_digests=["other"])},
        {"data": data(standardised=True)},
        {"data": data(preprocessing=["codes embedded"])},
    ],
    ids=lambda change: next(iter(change)),
)
def test_unlike_results_are_not_ranked_together(tmp_path, change):
    first = write(tmp_path / "a", result("gcn"), result("gat", [[0.1, 0.2]]))
    results = load(first, write(tmp_path / "b", result("gcn", [[0.5, 0.6]], **change)))
    rows = results.leaderboard()
    assert list(rows["rank"]) == [1, 2, 1]
    assert rows["table"].nunique() == 2
    assert list(results.compare("gat")["model"]) == ["gcn"]


def test_a_model_with_nothing_to_tune_has_had_its_trials(tmp_path):
    rows = board(tmp_path, result("gcn", FOLDS, trials=2), result("cn", FOLDS / 2, trials=2, tuned=False))
    assert list(rows["rank"]) == [1, 2]


def test_a_cut_down_result_is_marked_and_hides_no_full_one(tmp_path):
    cut = result("gcn", FOLDS[:1], data=data(1, total_folds=10, pairing="corrected"), overrides={"folds": 1})
    rows = board(tmp_path, result("gcn", FOLDS), cut, result("gcn", FOLDS, overrides={"epochs": 5}))
    assert list(rows["cut_down"]) == [False, True, True]
    assert list(rows["over"]) == ["folds", "seeds", "folds"]
    assert list(rows["table"]) == ["toy", "toy (folds=1, cut down)", "toy (epochs=5, cut down)"]


def test_the_latest_result_of_a_name_and_budget_is_shown(tmp_path):
    old, new = result("gcn", [[0.9, 0.8]]), result("gcn", [[0.5, 0.6]])
    a, b = write(tmp_path / "a", old), write(tmp_path / "b", new)
    assert list(load(b, a).leaderboard()["result"]) == [new[0].key]
    assert list(load(a, b, all=True).leaderboard()["earlier"]) == [True, False]
    assert list(load(a, b, all=True).compare("gcn")["difference"]) == pytest.approx([0.3])
    assert list(load(a, b).only([old[0].key]).leaderboard()["earlier"]) == [False]
    write(a, old)
    assert list(load(a, b).leaderboard()["result"]) == [old[0].key]


def test_changed_data_replaces_a_result_but_missing_data_does_not(tmp_path):
    edited, absent = result("gcn", data=data(digest="edited")), result("gcn", [], state="missing data")
    results = load(write(tmp_path, result("gcn"), edited, absent))
    assert list(results.leaderboard()["data_digest"]) == ["edited"]
    assert results.hidden == 2
    assert not results.only([absent[0].key]).complete


def test_missing_data_is_forgotten_once_some_folds_have_run(tmp_path):
    cut = result("gcn", data=data(1, total_folds=10), overrides={"folds": 1})
    assert load(write(tmp_path, result("gcn", [], state="missing data"), cut)).complete


def test_a_copied_folder_counts_once(tmp_path):
    shutil.copytree(write(tmp_path / "a", result("gcn")), tmp_path / "b")
    results = load(tmp_path / "a", tmp_path / "b", str(tmp_path / "a"), all=True)
    assert (len(results.runs), len(results.leaderboard())) == (3, 1)


@pytest.mark.parametrize(("pairing", "overlap"), [("corrected", 0.125), ("paired", 0)])
def test_folds_are_paired_by_the_benchmarks_test(tmp_path, pairing, overlap):
    scores = {"base": FOLDS, "near": FOLDS + NOISE + 0.002, "far": FOLDS - NOISE[::-1] - 0.05}
    results = load(write(tmp_path, *(result(*item, data=data(10, pairing=pairing)) for item in scores.items())))
    rows = results.compare("base").set_index("model")
    for name in ("near", "far"):
        gaps = (scores[name] - FOLDS).mean(axis=1)
        t = gaps.mean() / np.sqrt((0.1 + overlap) * gaps.var(ddof=1))
        assert list(rows.loc[name, ["difference", "p"]]) == pytest.approx([gaps.mean(), 2 * stats.t.sf(abs(t), 9)])
    assert list(rows["p_holm"] / rows["p"]) == pytest.approx([1, 2])
    assert results.leaderboard().set_index("model")["tied"].to_dict() == {"base": True, "near": True, "far": False}


@pytest.mark.parametrize(("trials", "test"), [(0, "welch"), (4, "none")])
def test_one_split_is_tested_only_without_a_search(tmp_path, trials, test):
    results = load(write(tmp_path, result("a", trials=trials), result("b", [[0.1, 0.2, 0.15]], trials=trials)))
    row = results.compare("a").iloc[0]
    assert (row["test"], row["difference"]) == (test, pytest.approx(-0.65))
    assert list(row[["p", "p_holm", "ci_low"]].isna()) == [bool(trials)] * 3
    assert list(results.leaderboard()["tied"].isna()) == [bool(trials)] * 2


def test_overview_has_scores_and_mean_ranks(tmp_path):
    scores = [("a", "x", 0.9), ("b", "x", 0.8), ("c", "x", 0.7), ("a", "y", 0.1), ("b", "y", 0.2), ("c", "y", np.nan)]
    write(tmp_path, *(result(model, [[score]], benchmark=benchmark) for model, benchmark, score in scores))
    expected = {"x": [0.9, 0.8, 0.7], "y": [0.1, 0.2, np.nan], "mean rank": [1.5, 1.5, 3], "ranked in": [2, 2, 1]}
    pd.testing.assert_frame_equal(load(tmp_path).overview(), pd.DataFrame(expected, pd.Index([*"abc"], name="model")))


def test_runs_lists_both_stages(tmp_path):
    runs = load(write(tmp_path, result("gcn", FOLDS[:2], trials=4))).runs
    search, final = runs[runs["stage"] == "search"], runs[runs["stage"] == "final"]
    assert list(search["trial"]) == [0, 1, 2, 3] * 2
    assert search["test"].isna().all() and final["trial"].isna().all()
    assert list(final["test"]) == list(FOLDS[:2].ravel())
    assert json.loads(search["params"].iloc[0])["hidden"] == 16


def test_bad_input_names_the_fix(tmp_path):
    with pytest.raises(InputError, match="No results in"):
        load(tmp_path)
    with pytest.raises(InputError, match="at least one folder"):
        load()
    with pytest.raises(InputError, match="Did you mean 'gcn'"):
        load(write(tmp_path, result("gcn"))).compare("gnc")


def test_an_edited_stopping_rule_starts_a_new_table(tmp_path):
    before, after = ({"definition": {"epochs": epochs, "patience": 50}} for epochs in (5, 200))
    write(tmp_path, result("gcn", **before), result("gat", **before))
    rows = board(tmp_path, result("gat", **after), result("gin", **after))
    assert rows["table"].to_dict() == {"gcn": "toy (epochs=5, cut down)", "gat": "toy", "gin": "toy"}


def test_an_unfinished_copy_of_a_result_hides_no_scores(tmp_path):
    whole = write(tmp_path / "a", result("gcn", [[0.7, 0.9]], key="same"))
    begun = write(tmp_path / "b", result("gcn", [[0.7, None]], key="same", state="running"))
    for folders in ((whole, begun), (begun, whole)):
        assert list(load(*folders).leaderboard().loc[0, ["mean", "status"]]) == [0.8, "ok"]


@pytest.mark.parametrize("recorded", [400 / 3, None], ids=["recorded size", "format 1"])
def test_the_test_knows_the_number_of_test_items(tmp_path, recorded):
    sizes, right = np.array([[134], [133], [133]]), np.array([[70], [64], [66]])
    shared = data(3, test_size=recorded, test_train_ratio=0.6)
    write(tmp_path, result("a", (right + 1) / sizes, data=shared), result("b", right / sizes, data=shared))
    assert load(tmp_path).compare("b")["p"][0] == pytest.approx(2 * stats.t.sf((1 / 3 + 0.6) ** -0.5, 2), rel=0.01)


def test_the_unit_of_an_error_changes_no_p_value(tmp_path):
    for unit in (1e-6, 1e6):
        scores = {"a": FOLDS * unit, "b": (FOLDS + 0.001) * unit}
        write(tmp_path, *(result(*item, benchmark=str(unit), metric="mae") for item in scores.items()))
    small, large = load(tmp_path).compare("a")["p"]
    assert 0.001 < small == pytest.approx(large)


def with_lost_trials(status, **fields):
    record, runs = result("lost", FOLDS[:3] + 0.1, trials=8, **fields)
    for place in [place for place in runs if place[0] == "search" and place[2] >= 2]:
        runs[place] = replace(runs[place], status=status, reason="ValueError: 3 heads", val=None, val_loss=None)
    return record, runs


def test_a_result_whose_trials_crashed_has_not_had_them(tmp_path):
    results = load(write(tmp_path, with_lost_trials("failed"), result("gcn", FOLDS[:3], trials=8)))
    assert results.leaderboard().set_index("model")["rank"].dropna().to_dict() == {"gcn": 1}
    assert results.problems() == ["lost on toy: failed: 18 of 24 trials failed (ValueError: 3 heads)"]
    assert results.compare("gcn")["difference"].isna().all() and not results.complete


def test_a_trial_that_diverged_was_had(tmp_path):
    assert load(write(tmp_path, with_lost_trials("diverged"))).complete


def test_a_copy_whose_trials_crashed_hides_no_whole_one(tmp_path):
    whole = write(tmp_path / "a", result("lost", FOLDS[:3], trials=8, key="same"))
    assert load(whole, write(tmp_path / "b", with_lost_trials("failed", key="same"))).complete


def test_results_that_earlier_rules_may_have_moved_are_not_ranked_with_new_ones(tmp_path):
    def tuned(name, reference, **fields):
        return result(name, model_reference=reference, trials=2, **fields)

    write(tmp_path, tuned("gcn", "gcn"), tuned("gcn[hidden=8]", "gcn"), tuned("Old", "my.py:Old"))
    assert load(tmp_path).leaderboard()["table"].nunique() == 1
    write(tmp_path, tuned("New", "my.py:New", rules=2))
    tables = load(tmp_path).leaderboard().groupby("table")["model"].agg(set).to_dict()
    assert tables == {"toy": {"New"}, "toy (earlier rules)": {"gcn", "gcn[hidden=8]", "Old"}}


def test_an_old_recipe_of_a_built_in_model_is_ranked_with_new_ones(tmp_path):
    write(tmp_path, result("gcn", model_reference="gcn", trials=0), result("New", trials=0, rules=2))
    assert load(tmp_path).leaderboard()["table"].nunique() == 1

"""The estimate of the time left, from runs whose seconds are made up."""

from types import SimpleNamespace

import pytest
import trials
from rich.progress import Progress

import gnnbench
from gnnbench.scheduling.forecast import Forecast
from gnnbench.scheduling.outlook import Account, seconds_left
from gnnbench.scheduling.progress import Meter
from gnnbench.search.selection import Wave

FINAL = Wave("final", [], [])


def runs(count, seconds):
    return [SimpleNamespace(key=at, seconds=seconds) for at in range(count)]


def test_the_time_left_follows_the_real_pace_and_the_workers():
    """A run is forecast at ten seconds, and takes four."""
    bar, result = Progress(disable=True), SimpleNamespace(key="gcn")
    meter = Meter(bar, {"gcn": [Forecast(100, 100, 1000)]}, workers=lambda: 2)
    meter.begin(result, FINAL)
    meter.advance(result, runs(10, 4))
    assert bar.tasks[0].fields["status"] == "10/100 runs, about 3 min left"
    assert bar.tasks[0].percentage == pytest.approx(10)


def test_each_result_has_its_own_pace_and_one_that_has_not_begun_takes_that_of_all():
    accounts = {name: Account([Forecast(100, 100, 100)]) for name in ("fast", "slow", "new")}
    for name, seconds in (("fast", 1), ("slow", 9)):
        accounts[name].begin(FINAL)
        accounts[name].add(runs(50, seconds))
    assert seconds_left(accounts) == pytest.approx({"fast": 61, "slow": 439, "new": 500}, abs=1)


def test_survivors_share_their_rungs_time_and_count_as_no_new_runs():
    account = Account([Forecast(10, 10, 10), Forecast(0, 4, 20), Forecast(3, 3, 30)])
    account.begin(Wave("search", [], []))
    account.add(runs(10, 1))
    account.begin(Wave("search", runs(5, 0), [], rungs=1, earlier=runs(5, 1)))
    account.add(runs(5, 5))
    assert (account.runs, account.spent, seconds_left({"": account})[""]) == (10, 30, 30)


def test_more_survivors_than_forecast_lengthen_the_later_rungs_and_not_the_final_runs():
    account = Account([Forecast(10, 10, 10), Forecast(0, 4, 20, 4), Forecast(0, 2, 40, 2), Forecast(3, 3, 30)])
    account.begin(Wave("search", runs(8, 0), [], rungs=1, earlier=runs(8, 1)))
    assert account.total == 10 + 40 + 80 + 30


def test_a_dry_run_knows_that_no_trial_is_pruned_during_its_warm_up(tmp_path):
    settings = {
        "benchmarks": trials.rings(tmp_path),
        "models": "gcn",
        "epochs": 200,
        "patience": 0,
        "out": tmp_path / "o",
    }
    warming, unpruned = (
        gnnbench.plan(set={"warmup": 40}, prune=prune, **settings)["seconds"][0] for prune in (True, False)
    )
    assert warming == pytest.approx(unpruned, rel=0.15)


def test_a_dry_run_counts_only_what_is_left_at_the_pace_of_the_ledger(tmp_path):
    settings = {"benchmarks": trials.rings(tmp_path), "models": "gcn", "trials": 0, "workers": 1, "out": tmp_path / "o"}
    gnnbench.run(seeds=1, mlflow=False, **settings)
    trials.sql(tmp_path / "o", "UPDATE runs SET seconds = 100")
    assert gnnbench.plan(seeds=4, **settings).loc[0, ["runs", "packs", "seconds"]].tolist() == pytest.approx(
        [6, 6, 600]
    )

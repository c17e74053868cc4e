"""The estimate of the time left, on a clock of the test's own."""

from pytest import approx

from gnnbench.scheduling.forecast import Forecast, Pace


def pace(**problems):
    """Results of 100 runs each, forecast at ten seconds a run."""
    return Pace({key: Forecast(100, 100, 1000, problem) for key, problem in problems.items()}, now=0)


def train(pace, key, runs, seconds):
    for _ in range(runs):
        pace.trained(key, 1, pace.latest + seconds)


def test_start_up_is_not_training():
    own = pace(gcn="cora")
    train(own, "gcn", 1, 8)
    assert own.seconds_left() is None
    train(own, "gcn", 9, 0.5)
    assert own.seconds_left() == approx(45)


def test_a_long_first_job_counts():
    own = pace(gcn="mnist")
    train(own, "gcn", 1, 600)
    assert own.seconds_left() == approx(99 * 600)


def test_a_result_goes_by_its_own_pace_else_its_problems_else_everyones():
    own = pace(gcn="cora", gin="mnist", gat="mnist", sage="mnist", mlp="pubmed")
    train(own, "gcn", 11, 1)
    train(own, "gin", 10, 20)
    train(own, "gat", 10, 30)
    assert own.seconds_left() == approx(89 * 1 + 90 * 20 + 90 * 30 + 100 * 25 + 100 * 17)


def test_reused_runs_take_no_time():
    own = pace(gcn="cora")
    own.reused("gcn", 80)
    train(own, "gcn", 10, 2)
    assert own.seconds_left() == approx(20)


def test_the_packs_of_one_job_share_its_time():
    own = pace(gcn="cora", gin="cora")
    own.trained("gcn", 10, now=60)
    own.trained("gin", 50, now=60)
    assert own.seconds_left() == approx(90 + 50)

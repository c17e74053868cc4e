"""The estimate of the time left, on a clock of the test's own."""

from types import SimpleNamespace

import pytest
from rich.progress import Progress

from gnnbench.scheduling.forecast import Forecast
from gnnbench.scheduling.progress import Meter
from gnnbench.search.selection import Wave


@pytest.mark.parametrize(("reused", "left"), [(0, "about 3 min left"), (60, "about 60 s left")])
def test_the_time_left_follows_the_real_speed_and_reused_runs_take_no_time(reused, left):
    """A run is forecast at ten seconds, and takes two."""
    clock, result = SimpleNamespace(now=0), SimpleNamespace(key="gcn")
    bar = Progress(disable=True, get_time=lambda: clock.now)
    meter = Meter(bar, {"gcn": [Forecast(100, 100, 999)]})
    meter.begin(result, Wave("final", [], []))
    meter.advance(result, reused, trained=False)
    for _ in range(10):
        clock.now += 2
        meter.advance(result, 1, trained=True)
    assert bar.tasks[0].fields["status"] == f"{reused + 10}/100 runs, {left}"


def test_survivors_share_their_rungs_time_and_count_as_no_new_runs():
    clock, result = SimpleNamespace(now=0), SimpleNamespace(key="gcn")
    bar = Progress(disable=True, get_time=lambda: clock.now)
    meter = Meter(bar, {"gcn": [Forecast(10, 10, 9.9), Forecast(0, 4, 20), Forecast(3, 3, 29.97)]})
    for wave, runs, seconds in ((Wave("search", [], []), 10, 1), (Wave("search", [None] * 5, [], rungs=1), 5, 4)):
        meter.begin(result, wave)
        for _ in range(runs):
            clock.now += seconds
            meter.advance(result, 1, trained=True)
    assert bar.tasks[0].fields["status"].startswith("10/13 runs") and bar.tasks[0].percentage == pytest.approx(50)

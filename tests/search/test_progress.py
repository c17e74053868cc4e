"""The estimate of the time left, on a clock of the test's own."""

from types import SimpleNamespace

import pytest
from rich.progress import Progress

from gnnbench.scheduling.forecast import Forecast
from gnnbench.scheduling.progress import Meter


@pytest.mark.parametrize(("reused", "left"), [(0, "about 3 min left"), (60, "about 60 s left")])
def test_the_time_left_follows_the_real_speed_and_reused_runs_take_no_time(reused, left):
    """A run is forecast at ten seconds, and takes two."""
    clock, result = SimpleNamespace(now=0), SimpleNamespace(key="gcn")
    bar = Progress(disable=True, get_time=lambda: clock.now)
    meter = Meter(bar, {"gcn": Forecast(100, 100, 999)})
    meter.advance(result, reused, trained=False)
    for _ in range(10):
        clock.now += 2
        meter.advance(result, 1, trained=True)
    assert bar.tasks[0].fields["status"] == f"{reused + 10}/100 runs, {left}"

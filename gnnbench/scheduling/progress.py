"""A progress bar with an estimate of the time left, or a line for each result where there is no terminal."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from gnnbench.messages import console, duration, say
from gnnbench.scheduling.forecast import Forecast
from gnnbench.store.records import ResultRecord

RECORDING = 0.01  # Even a control's run takes so many seconds.


class Meter:
    """Each run advances the bar by its forecast time, and Rich learns how fast that really goes."""

    def __init__(self, bar: Progress, forecasts: Mapping[str, Forecast]) -> None:
        self.bar, self.done, self.finished = bar, 0, 0
        self.runs = sum(forecast.runs for forecast in forecasts.values())
        self.weights = {key: forecast.seconds / forecast.runs + RECORDING for key, forecast in forecasts.items()}
        self.total = sum(self.weights[key] * forecast.runs for key, forecast in forecasts.items())
        self.task = bar.add_task("Training", total=self.total, status="")

    def advance(self, result: ResultRecord, runs: int, trained: bool) -> None:
        """Count finished runs. Those that were not trained, but found in the ledger, must not count as speed."""
        self.done, weight = self.done + runs, runs * self.weights[result.key]
        if trained:
            self.bar.advance(self.task, weight)
        elif runs:
            self.total -= weight
            self.bar.update(self.task, total=self.total)
        self.bar.update(self.task, status=f"{self.done:,}/{self.runs:,} runs{self._time_left()}")

    def finish(self, result: ResultRecord) -> None:
        self.finished += 1
        left = "" if console().is_terminal or self.finished == len(self.weights) else self._time_left()
        say(f"[{self.finished}/{len(self.weights)}] {result.model} on {result.benchmark} done{left}")

    def _time_left(self) -> str:
        seconds = self.bar.tasks[0].time_remaining
        return f", about {duration(seconds)} left" if seconds else ""


@contextmanager
def metered(forecasts: Mapping[str, Forecast]) -> Iterator[Meter]:
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[status]}")
    shown = console().is_terminal or console().is_jupyter
    with Progress(
        *columns,
        console=console(),
        transient=True,
        disable=not shown,
        refresh_per_second=2,
        speed_estimate_period=math.inf,
    ) as bar:
        yield Meter(bar, forecasts)

"""A progress bar with an estimate of the time left, or a line for each result where there is no terminal."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from gnnbench.messages import console, duration, say
from gnnbench.scheduling.forecast import Forecast
from gnnbench.search.selection import Wave
from gnnbench.store.records import ResultRecord

RECORDING = 0.01  # Even a control's run takes so many seconds.


class Meter:
    """Each run advances the bar by its forecast time, and Rich learns how fast that really goes."""

    def __init__(self, bar: Progress, forecasts: Mapping[str, Sequence[Forecast]]) -> None:
        """Each result has the `forecast_by_rung` of its experiment."""
        self.bar, self.forecasts, self.done, self.finished = bar, forecasts, 0, 0
        parts = [part for of_result in forecasts.values() for part in of_result]
        self.runs, self.total = sum(part.runs for part in parts), sum(map(_seconds, parts))
        self.task = bar.add_task("Training", total=self.total, status="")
        self.per_run: dict[
            str, tuple[int, float]
        ] = {}  # what a run of each result's wave adds to the count and the bar

    def begin(self, result: ResultRecord, wave: Wave) -> None:
        """A rung's survivors share its forecast time, however many they are."""
        part = self.forecasts[result.key][-1 if wave.stage == "final" else wave.rungs]
        self.per_run[result.key] = not wave.rungs, _seconds(part) / (part.runs or len(wave.runs))

    def advance(self, result: ResultRecord, runs: int, trained: bool) -> None:
        """Count finished runs. Those that were not trained, but found in the ledger, must not count as speed."""
        counted, seconds = self.per_run[result.key]
        self.done, weight = self.done + runs * counted, runs * seconds
        if trained:
            self.bar.advance(self.task, weight)
        elif runs:
            self.total -= weight
            self.bar.update(self.task, total=self.total)
        self.bar.update(self.task, status=f"{self.done:,}/{self.runs:,} runs{self._time_left()}")

    def finish(self, result: ResultRecord) -> None:
        self.finished += 1
        left = "" if console().is_terminal or self.finished == len(self.forecasts) else self._time_left()
        say(f"[{self.finished}/{len(self.forecasts)}] {result.model} on {result.benchmark} done{left}")

    def _time_left(self) -> str:
        seconds = self.bar.tasks[0].time_remaining
        return f", about {duration(seconds)} left" if seconds else ""


def _seconds(forecast: Forecast) -> float:
    return forecast.seconds + RECORDING * forecast.runs


@contextmanager
def metered(forecasts: Mapping[str, Sequence[Forecast]]) -> Iterator[Meter]:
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

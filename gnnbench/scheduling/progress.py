"""A progress bar with an estimate of the time left, or a line per result where there is no terminal."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from gnnbench.messages import CONSOLE, duration, say
from gnnbench.scheduling.forecast import Forecast, Pace
from gnnbench.store.records import ResultRecord


class Meter:
    def __init__(self, bar: Progress, forecasts: Mapping[str, Forecast]) -> None:
        self.bar, self.forecasts, self.pace = bar, forecasts, Pace(forecasts, time.monotonic())
        self.runs, self.finished = sum(own.runs for own in forecasts.values()), 0
        self.task = bar.add_task("Training", total=sum(own.weight(own.runs) for own in forecasts.values()), status="")

    def advance(self, result: ResultRecord, runs: int, trained: bool) -> None:
        if trained:
            self.pace.trained(result.key, runs, time.monotonic())
        else:
            self.pace.reused(result.key, runs)
        status = f"{self.pace.done.total():,}/{self.runs:,} runs{self._time_left()}"
        self.bar.update(self.task, advance=self.forecasts[result.key].weight(runs), status=status)

    def finish(self, result: ResultRecord) -> None:
        self.finished += 1
        left = "" if CONSOLE.is_terminal or self.finished == len(self.forecasts) else self._time_left()
        say(f"[{self.finished}/{len(self.forecasts)}] {result.model} on {result.benchmark} done{left}")

    def _time_left(self) -> str:
        seconds = self.pace.seconds_left()
        return "" if seconds is None else f", about {duration(max(seconds, 1))} left"


@contextmanager
def metered(forecasts: Mapping[str, Forecast]) -> Iterator[Meter]:
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[status]}")
    shown = CONSOLE.is_terminal or CONSOLE.is_jupyter
    with Progress(*columns, console=CONSOLE, transient=True, disable=not shown, refresh_per_second=2) as bar:
        yield Meter(bar, forecasts)

"""A progress bar with an estimate of the time left, or a line per result where there is no terminal."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from gnnbench.messages import CONSOLE, duration, say
from gnnbench.search.forecast import Forecast
from gnnbench.store.records import ResultRecord


class Meter:
    """Weighs each run by its result's estimated cost, and learns the pace from the runs trained so far."""

    def __init__(self, bar: Progress, forecasts: Mapping[str, Forecast]) -> None:
        self.bar, self.forecasts, self.start = bar, forecasts, time.monotonic()
        self.runs: Counter[str] = Counter()
        self.trained, self.finished = 0.0, 0
        self.left = self.total = sum(self._weight(key) * own.runs for key, own in forecasts.items())
        self.task = bar.add_task("Training", total=self.total, status="")

    def advance(self, result: ResultRecord, runs: int, trained: bool) -> None:
        weight = self._weight(result.key) * runs
        self.runs[result.key] += runs
        self.left, self.trained = self.left - weight, self.trained + weight * trained
        total = sum(own.runs for own in self.forecasts.values())
        self.bar.update(self.task, advance=weight, status=f"{self.runs.total():,}/{total:,} runs{self._time_left()}")

    def finish(self, result: ResultRecord) -> None:
        self.finished += 1
        left = "" if CONSOLE.is_terminal or self.finished == len(self.forecasts) else self._time_left()
        say(f"[{self.finished}/{len(self.forecasts)}] {result.model} on {result.benchmark} done{left}")

    def _weight(self, key: str) -> float:
        return self.forecasts[key].seconds / self.forecasts[key].runs + 0.01

    def _time_left(self) -> str:
        pace = (time.monotonic() - self.start) / self.trained if self.trained else 0
        return f", about {duration(max(self.left, 0) * pace)} left" if pace else ""


@contextmanager
def metered(forecasts: Mapping[str, Forecast]) -> Iterator[Meter]:
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[status]}")
    shown = CONSOLE.is_terminal or CONSOLE.is_jupyter
    with Progress(*columns, console=CONSOLE, transient=True, disable=not shown, refresh_per_second=2) as bar:
        yield Meter(bar, forecasts)

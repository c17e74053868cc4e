"""A progress bar with an estimate of the time left, or a line for each result where there is no terminal."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from gnnbench.messages import console, duration, say
from gnnbench.scheduling.forecast import Forecast
from gnnbench.scheduling.outlook import Account, seconds_left
from gnnbench.search.selection import Wave
from gnnbench.store.records import ResultRecord, RunRecord


class Meter:
    def __init__(self, bar: Progress, forecasts: Mapping[str, Sequence[Forecast]], workers: Callable[[], int]) -> None:
        """Each result has the `forecast_by_rung` of its experiment."""
        self.bar, self.workers, self.finished = bar, workers, 0
        self.accounts = {key: Account(parts) for key, parts in forecasts.items()}
        self.runs = sum(part.runs for parts in forecasts.values() for part in parts)
        self.task = bar.add_task("Training", total=1, status="")

    def begin(self, result: ResultRecord, wave: Wave) -> None:
        self.accounts[result.key].begin(wave)

    def advance(self, result: ResultRecord, records: Iterable[RunRecord]) -> None:
        """Count finished runs, whether they were trained just now or found in the ledger."""
        self.accounts[result.key].add(records)
        runs = sum(account.runs for account in self.accounts.values())
        spent = sum(account.spent for account in self.accounts.values())
        left = sum(seconds_left(self.accounts).values())
        status = f"{runs:,}/{self.runs:,} runs{self._time_left(left)}"
        self.bar.update(self.task, completed=spent, total=spent + left or 1, status=status)

    def finish(self, result: ResultRecord) -> None:
        self.finished += 1
        is_silent = console().is_terminal or self.finished == len(self.accounts)
        left = "" if is_silent else self._time_left(sum(seconds_left(self.accounts).values()))
        say(f"[{self.finished}/{len(self.accounts)}] {result.model} on {result.benchmark} done{left}")

    def _time_left(self, on_one_worker: float) -> str:
        seconds = on_one_worker / self.workers()
        return f", about {duration(seconds)} left" if seconds >= 1 else ""


@contextmanager
def metered(forecasts: Mapping[str, Sequence[Forecast]], workers: Callable[[], int]) -> Iterator[Meter]:
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[status]}")
    shown = console().is_terminal or console().is_jupyter
    with Progress(*columns, console=console(), transient=True, disable=not shown, refresh_per_second=2) as bar:
        yield Meter(bar, forecasts, workers)

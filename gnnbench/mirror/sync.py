"""Brings a mirror up to date. MLflow is slow to import, so it is imported only when there is something to send."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.mirror.address import ARTIFACTS, DATABASE, Address, DeletedExperimentError, MirrorError, local
from gnnbench.mirror.database import check, is_made
from gnnbench.mirror.outcome import Outcome, files_of
from gnnbench.mirror.summary import Summary
from gnnbench.mirror.views import Layout, layout
from gnnbench.report.files import begins_like, write_file
from gnnbench.report.results import load
from gnnbench.store import ledger
from gnnbench.store.records import ResultRecord

RECEIPTS = "mlflow.json"
RECEIPTS_BEGIN = re.compile(r'\{"[^"]+": \{(\}|"[0-9a-f]{32}": \[)')
LOGIN = (
    "the login is missing or wrong (401). "
    "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
)
ENDED = ("finished", "failed")
# A receipt says what was last sent. A result's has a digest of its outcome, and one of all that can be added to it
# later. A benchmark's, under the digest of its name, has a digest of its layout.
Receipts = dict[str, list[str]]


class Backlog(NamedTuple):
    """A benchmark that MLflow does not show as the ledger has it."""

    name: str
    outcomes: list[Outcome]
    layout: Layout
    due: list[Outcome]  # the outcomes that must be written


def ended_results(folder: Path) -> list[ResultRecord]:
    with ledger.read(folder) as book:
        return [record for record in book.results() if record.state in ENDED]


class Mirror:
    """Copies one output folder to MLflow. Each method returns the number of results that it brought up to date."""

    def __init__(self, folder: Path, address: Address, log_trials: bool) -> None:
        self._folder, self._address, self._log_trials = folder, address, log_trials
        # The receipts name the folder's database without its path, so that the folder can move.
        self._place = DATABASE if address.database == local(folder).database else address.name
        self._seen: object = None

    def add_new_results(self) -> int:
        """Send the results that have ended while training goes on, without the reports, which are slow to make."""
        with ledger.read(self._folder) as book:
            state = book.results(), book.requested()
        if state == self._seen:
            return 0
        try:
            count = self._update(lambda last, now: last[:1] != now[:1], with_files=False)
        except DeletedExperimentError:
            self._seen = state  # The other benchmarks were sent, and asking again would not restore this one.
            raise
        self._seen = state
        return count

    def catch_up(self) -> int:
        """Send what changed since the last time."""
        return self._update(lambda last, now: last != now)

    def repair(self) -> int:
        """Ignore the receipts, and compare every result with what MLflow really holds."""
        return self._update(lambda last, now: True)

    def prepare(self) -> None:
        """Check the database, or make it if it is missing. This waits for no other mirror."""
        if not (database := self._address.database):
            return
        with self._reporting():
            if is_made(database):
                check(database)
            else:
                from gnnbench.mirror.tracking import create_database

                self._save_receipts({})  # A deleted database's receipts must go before a new database is made.
                create_database(database)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MirrorError):
            raise
        except Exception as error:  # It may come from MLflow, its database drivers, its HTTP client or the disk.
            cause = LOGIN if getattr(error, "error_code", "") == "UNAUTHENTICATED" else _cause(error)
            raise MirrorError(f"MLflow at {self._address.name} failed: {cause}.") from None

    def _receipt(self, outcome: Outcome) -> list[str]:
        later = outcome.record.speed is None, outcome.files_digest, self._log_trials
        return [digest(outcome.key, outcome.earlier), digest(*later)]

    def _update(self, wanted: Callable[[list[str], list[str]], bool], with_files: bool = True) -> int:
        ended_results(self._folder)  # This refuses a folder without a ledger before a lock file is put in it.
        database = self._address.database
        with self._reporting(), FileLock(f"{database}.lock" if database else self._folder / "mlflow.lock"):
            lost = database and not (is_made(database) and (database.parent / ARTIFACTS).exists())
            receipts = {} if lost else self._load_receipts().get(self._place, {})
            benchmarks = []
            for name, (outcomes, shown) in self._benchmarks(with_files).items():
                due = [out for out in outcomes if wanted(receipts.get(out.record.key, []), self._receipt(out))]
                if due or wanted(receipts.get(digest(name), []), [shown.key]):
                    benchmarks.append(Backlog(name, outcomes, shown, due))
            if benchmarks:
                self._write(benchmarks, receipts)
            return sum(len(backlog.due) for backlog in benchmarks)

    def _benchmarks(self, with_files: bool) -> dict[str, tuple[list[Outcome], Layout]]:
        """Return the outcomes and the layout of each benchmark that has an ended result."""
        with ledger.read(self._folder) as book:
            ended = [(record, book.runs(record.key)) for record in book.results() if record.state in ENDED]
        results = load(self._folder)
        summary = Summary(self._folder, results) if with_files else None
        current = {result.record.key for result in results.shown}
        outcomes = defaultdict(list)
        for record, runs in ended:
            files = files_of(self._folder, record.key) if with_files else {}
            outcomes[record.benchmark].append(Outcome(record, runs, record.key not in current, files, summary))
        return {
            name: (found, layout([board for board in results.boards if board.shared.benchmark == name]))
            for name, found in outcomes.items()
        }

    def _write(self, benchmarks: list[Backlog], receipts: Receipts) -> None:
        self.prepare()
        from gnnbench.mirror.entries import EntryBuilder
        from gnnbench.mirror.tracking import Tracker

        tracker, deleted = Tracker(self._address), []
        with ledger.read(self._folder) as book:
            entries = EntryBuilder(book, self._log_trials)
            for name, outcomes, shown, due in benchmarks:
                try:
                    experiment = tracker.experiment(name)
                except DeletedExperimentError as error:
                    deleted.append(str(error))
                    continue
                receipts.pop(digest(name), None)  # New runs have no place until they are arranged.
                self._save_receipts(receipts)
                for outcome in due:
                    tracker.write(experiment, outcome, entries.model(outcome))
                    receipts[outcome.record.key] = self._receipt(outcome)
                    self._save_receipts(receipts)
                tracker.arrange(experiment, shown, outcomes)
                receipts[digest(name)] = [shown.key]
                self._save_receipts(receipts)
        if deleted:
            raise DeletedExperimentError(" ".join(deleted))

    def _load_receipts(self) -> dict[str, Receipts]:
        try:
            return json.loads((self._folder / RECEIPTS).read_bytes()) if self._keeps_receipts() else {}
        except (FileNotFoundError, ValueError):  # Receipts only save time. It is MLflow's tags that prevent duplicates.
            return {}

    def _save_receipts(self, receipts: Receipts) -> None:
        if self._keeps_receipts():
            write_file(self._folder / RECEIPTS, json.dumps(self._load_receipts() | {self._place: receipts}))

    def _keeps_receipts(self) -> bool:
        """We do without receipts if a file of the user's has their name."""
        return not (self._folder / RECEIPTS).exists() or begins_like(self._folder / RECEIPTS, RECEIPTS_BEGIN)


def _cause(error: BaseException) -> str:
    """Quote the innermost error, such as "Connection refused". Those around it only repeat the request."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__

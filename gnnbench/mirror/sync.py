"""Brings a mirror up to date. MLflow is slow to import, so it is imported only when there is something to send."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.mirror.address import DATABASE, Address, MirrorError, local
from gnnbench.mirror.outcome import PAGE, Outcome, files_of
from gnnbench.report.files import begins_like, write_file
from gnnbench.store import ledger
from gnnbench.store.records import ResultRecord

RECEIPTS = "mlflow.json"
RECEIPTS_BEGIN = re.compile(r'\{"[^"]+": \{(\}|"[0-9a-f]{32}": \[)')
ENDED = ("finished", "failed")
# A result's receipt says what was last sent: its outcome's key, and a digest of all that can be added to it later.
Receipts = dict[str, list[str]]


def ended_results(folder: Path) -> list[ResultRecord]:
    with ledger.read(folder) as book:
        return [record for record in book.results() if record.state in ENDED]


class Mirror:
    """Copies one output folder to MLflow. Each method returns the number of results that it brought up to date."""

    def __init__(self, folder: Path, address: Address, log_trials: bool) -> None:
        self._folder, self._address, self._log_trials = folder, address, log_trials
        # The receipts name the folder's database without its path, so that the folder can move.
        self._place = DATABASE if address.database == local(folder).database else address.name

    def add_new_results(self) -> int:
        """Send the results that have ended while training goes on. The reports are out of date, so none is sent."""
        return self._update(lambda outcome, receipt: receipt[:1] != [outcome.key], with_files=False)

    def catch_up(self) -> int:
        """Send what changed since the last time."""
        return self._update(lambda outcome, receipt: receipt != self._receipt(outcome))

    def repair(self) -> int:
        """Ignore the receipts, and compare every result with what MLflow really holds."""
        return self._update(lambda outcome, receipt: True)

    def _receipt(self, outcome: Outcome) -> list[str]:
        # The page holds the time of the latest command, so it changes even when nothing was trained.
        files = {name: name == PAGE or content for name, content in outcome.file_digests.items()}
        return [outcome.key, digest(outcome.record.speed is None, files, self._log_trials)]

    def _update(self, wanted: Callable[[Outcome, list[str]], bool], with_files: bool = True) -> int:
        ended_results(self._folder)  # This refuses a folder without a ledger before a lock file is put in it.
        database = self._address.database
        try:
            with FileLock(f"{database}.lock" if database else self._folder / "mlflow.lock"):
                receipts = {} if database and not database.exists() else self._load_receipts().get(self._place, {})
                due = [out for out in self._outcomes(with_files) if wanted(out, receipts.get(out.record.key, []))]
                if due:
                    self._write(due, receipts)
                return len(due)
        except InputError:
            raise
        except Exception as error:  # It may come from MLflow, its database drivers, its HTTP client or the disk.
            raise MirrorError(f"MLflow at {self._address.name} failed: {_cause(error)}.") from None

    def _outcomes(self, with_files: bool) -> list[Outcome]:
        with ledger.read(self._folder) as book:
            return [
                Outcome(record, book.runs(record.key), files_of(self._folder, record.key) if with_files else {})
                for record in book.results()
                if record.state in ENDED
            ]

    def _write(self, outcomes: list[Outcome], receipts: Receipts) -> None:
        from gnnbench.mirror.entries import EntryBuilder
        from gnnbench.mirror.tracking import Tracker

        self._save_receipts(receipts)  # A deleted database's receipts must go before a new database is made.
        tracker = Tracker(self._address)
        with ledger.read(self._folder) as book:
            entries = EntryBuilder(book, self._log_trials)
            for outcome in outcomes:
                tracker.write(outcome, entries.model(outcome))
                receipts[outcome.record.key] = self._receipt(outcome)
                self._save_receipts(receipts)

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

"""Keeps the states of the trials that wait at a rung. Any of them may be lost, since a worker can make it again."""

import shutil
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gnnbench.engine.plans import JOB_STATE_BYTES, Plan, Run

MOST_BYTES, DISK_SHARE = 4 * 2**30, 0.1
PAGE_BYTES = 2**16


class States:
    """They are in a temporary SQLite file that has no name, so that even a killed command leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        room = min(MOST_BYTES, DISK_SHARE * shutil.disk_usage(folder).free)
        self._db = sqlite3.connect("")
        self._db.executescript(
            f"PRAGMA page_size = {PAGE_BYTES};"
            "CREATE TABLE states (run TEXT, pack TEXT, state BLOB, PRIMARY KEY (run, pack));"
            f"PRAGMA max_page_count = {int(room // PAGE_BYTES) + 1};"
        )

    def close(self) -> None:
        self._db.close()

    def put(self, pack: str, states: Mapping[str, bytes]) -> None:
        with suppress(sqlite3.OperationalError), self._db:  # There is no room.
            self._db.executemany("REPLACE INTO states VALUES (?, ?, ?)", [(r, pack, s) for r, s in states.items()])

    def drop(self, runs: Iterable[str]) -> None:
        with suppress(sqlite3.OperationalError), self._db:
            self._db.executemany("DELETE FROM states WHERE run = ?", [(run,) for run in runs])

    def handed_to(self, plans: Sequence[Plan]) -> list[Plan]:
        """Give the runs of a job the states that they continue from, as far as a job may carry them."""
        room = JOB_STATE_BYTES

        def with_state(run: Run) -> Run:
            nonlocal room
            if run.origin is None or room <= 0:
                return run
            query = "SELECT state FROM states WHERE run = ? AND pack = ?"
            (state,) = self._db.execute(query, [run.origin.run, run.origin.pack]).fetchone() or [b""]
            room -= len(state)
            return run.with_state(state)

        return [replace(plan, runs=list(map(with_state, plan.runs))) if plan.start else plan for plan in plans]

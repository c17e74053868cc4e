"""The ledger: one SQLite file that records every run of an output folder, and has one writer at a time."""

import io
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from gnnbench.digest import digest
from gnnbench.errors import InputError, StorageError
from gnnbench.store.records import PackRecord, ResultRecord, RunRecord, Stage

FILE = "ledger.db"
FORMAT_VERSION = 2  # Format 1 has the same tables, and its records are migrated as they are read.
SCHEMA = f"""
BEGIN;
CREATE TABLE results (key TEXT PRIMARY KEY, requested REAL NOT NULL, record TEXT NOT NULL);
CREATE TABLE members (result TEXT, stage TEXT, fold INTEGER, position INTEGER, run TEXT NOT NULL,
    PRIMARY KEY (result, stage, fold, position)) WITHOUT ROWID;
CREATE TABLE runs (key TEXT PRIMARY KEY, pack TEXT NOT NULL, seed INTEGER, params TEXT, status TEXT, reason TEXT,
    epochs INTEGER, best_epoch INTEGER, val REAL, val_loss REAL, test REAL, metrics TEXT, parameters INTEGER,
    seconds REAL) WITHOUT ROWID;
CREATE TABLE arrays (run TEXT PRIMARY KEY, curves BLOB, predictions BLOB);
CREATE TABLE packs (key TEXT PRIMARY KEY, environment TEXT, manifest TEXT, path TEXT, note TEXT, finished REAL);
CREATE TABLE environments (key TEXT PRIMARY KEY, record TEXT);
CREATE TABLE targets (split TEXT PRIMARY KEY, items BLOB, labels BLOB);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
NULLABLE: dict[str, Any] = {"val": float, "val_loss": float, "test": float, "best_epoch": "Int64"}


def _blob(array: np.ndarray | None) -> bytes | None:
    if array is None:
        return None
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


class Ledger:
    """An open ledger that can be read. The functions `read` and `write` open one."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._db = folder, connection

    def results(self) -> list[ResultRecord]:
        """Return every result, in the order in which they were last asked for."""
        rows = self._db.execute("SELECT record FROM results ORDER BY requested, rowid")
        return [ResultRecord.model_validate_json(record) for (record,) in rows]

    def requested(self) -> dict[str, float]:
        """Return when each result was last asked for, in seconds since 1970."""
        return dict(self._db.execute("SELECT key, requested FROM results"))

    def runs(self, result: str | None = None) -> pd.DataFrame:
        """Return a row for each ended run of one result, or of all. `position` numbers a fold's trials or finals."""
        return pd.read_sql(
            "SELECT result, stage, fold, position, runs.* FROM members JOIN runs ON run = key"
            + (" WHERE result = ?" if result else "")
            + " ORDER BY result, stage, fold, position",
            self._db,
            params=(result,) if result else (),
            dtype=NULLABLE,
        )

    def runs_with(self, keys: Iterable[str]) -> pd.DataFrame:
        """Return the runs with these keys. Those that a survivor left at its rungs are members of no result."""
        query = "SELECT * FROM runs WHERE key IN (SELECT value FROM json_each(?))"
        return pd.read_sql(query, self._db, params=(json.dumps(list(keys)),), dtype=NULLABLE)

    def packs(self) -> pd.DataFrame:
        """Return a row for each pack. Its `manifest` and `environment` are JSON."""
        return pd.read_sql(
            "SELECT packs.key, manifest, path, note, finished, record AS environment"
            " FROM packs JOIN environments ON environment = environments.key ORDER BY packs.rowid",
            self._db,
        )

    def curves(self, run: str) -> np.ndarray | None:
        return self._array("SELECT curves FROM arrays WHERE run = ?", run)

    def predictions(self, run: str) -> np.ndarray | None:
        return self._array("SELECT predictions FROM arrays WHERE run = ?", run)

    def targets(self, data: str, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a fold's test items (ids, or node pairs) and their labels, in the order of its predictions."""
        key = digest(data, split)
        items, labels = (self._array(f"SELECT {c} FROM targets WHERE split = ?", key) for c in ("items", "labels"))
        return items, labels

    def with_failures(self) -> set[str]:
        """Return the keys of the results that have a failed run."""
        rows = self._db.execute("SELECT DISTINCT result FROM members JOIN runs ON run = key WHERE status = 'failed'")
        return {result for (result,) in rows}

    def settled(self, run: str) -> RunRecord | None:
        """Return what a search needs of a run, or None if it must be trained (again). Only trials have curves."""
        names = "seed", "params", "status", "epochs", "best_epoch", "val", "val_loss", "seconds", "pack", "test"
        query = f"SELECT {', '.join(names)} FROM runs WHERE key = ? AND status != 'failed'"
        if not (row := self._db.execute(query, [run]).fetchone()):
            return None
        found = dict(zip(names, row, strict=True))
        curves = self.curves(run) if found.pop("test") is None else None
        return RunRecord(run, curves=curves, **found | {"params": json.loads(found["params"])})

    def manifest(self, pack: str) -> dict[str, Any]:
        return json.loads(self._db.execute("SELECT manifest FROM packs WHERE key = ?", [pack]).fetchone()[0])

    def _array(self, query: str, key: str) -> Any:
        (blob,) = self._db.execute(query, [key]).fetchone() or [None]
        return None if blob is None else np.load(io.BytesIO(blob))


class WritableLedger(Ledger):
    """An open ledger that can also be written. Each method is one transaction."""

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                yield self._db
                # A ledger of an older format may now hold a record that an older gnnbench cannot read.
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"Cannot write to {self.folder / FILE}: {error}. Finished work is safe: "
                "free some space, then run the same command to resume."
            ) from None

    def put_results(self, results: Iterable[ResultRecord]) -> None:
        with self._transaction() as db:
            db.executemany(
                "INSERT INTO results VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET"
                " requested = excluded.requested, record = excluded.record",
                [(result.key, time.time(), result.model_dump_json()) for result in results],
            )

    def update_result(self, result: ResultRecord) -> None:
        with self._transaction() as db:
            db.execute("UPDATE results SET record = ? WHERE key = ?", [result.model_dump_json(), result.key])

    def put_members(self, result: str, members: Iterable[tuple[Stage, int, int, str]]) -> None:
        """Say which run fills each (stage, fold, position) of a result. Results can share runs."""
        with self._transaction() as db:
            db.executemany("REPLACE INTO members VALUES (?, ?, ?, ?, ?)", [(result, *member) for member in members])

    def put_targets(self, data: str, folds: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> None:
        with self._transaction() as db:
            db.executemany(
                "INSERT OR IGNORE INTO targets VALUES (?, ?, ?)",
                [(digest(data, split), _blob(items), _blob(labels)) for split, items, labels in folds],
            )

    def commit(self, packs: Iterable[PackRecord]) -> None:
        """Record packs with their runs. If two results trained the same run, its first record stays."""
        with self._transaction() as db:
            for pack in packs:
                environment, runs = digest(pack.environment), [run for run in pack.runs if not self.settled(run.key)]
                if not runs:
                    continue
                db.execute(
                    "INSERT OR IGNORE INTO environments VALUES (?, ?)", [environment, json.dumps(pack.environment)]
                )
                db.execute(
                    "REPLACE INTO packs VALUES (?, ?, ?, ?, ?, ?)",
                    [pack.key, environment, json.dumps(pack.manifest), pack.path, pack.note, time.time()],
                )
                db.executemany(
                    "REPLACE INTO runs VALUES (:key, :pack, :seed, :params, :status, :reason, :epochs, :best_epoch,"
                    " :val, :val_loss, :test, :metrics, :parameters, :seconds)",
                    [_run_row(pack.key, run) for run in runs],
                )
                db.executemany(
                    "REPLACE INTO arrays VALUES (?, ?, ?)",
                    [(run.key, _blob(run.curves), _blob(run.predictions)) for run in runs],
                )


def _run_row(pack: str, run: RunRecord) -> dict[str, object]:
    params, metrics = json.dumps(run.params, sort_keys=True), json.dumps(run.metrics)
    return vars(run) | {"pack": pack, "params": params, "metrics": metrics}


@contextmanager
def _connect(file: Path, create: bool) -> Iterator[sqlite3.Connection]:
    # A rollback journal, unlike WAL, leaves one file that works on network and read-only file systems.
    try:
        with closing(sqlite3.connect(file, timeout=120)) as db:
            if create and not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                db.executescript(SCHEMA)
            _check_format(file, db)
            yield db
    except (sqlite3.DatabaseError, pd.errors.DatabaseError) as error:
        raise InputError(f"Cannot use {file}: {error.__cause__ or error}. Choose another folder.") from None


def _check_format(file: Path, db: sqlite3.Connection) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has ledger format {version}, and this gnnbench reads up to {FORMAT_VERSION}. Upgrade gnnbench."
        )
    if not version or not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'members'").fetchall():
        raise InputError(f"{file} is not a gnnbench ledger. Choose another folder.")


@contextmanager
def read(folder: Path) -> Iterator[Ledger]:
    """Open an output folder for reading, also while a command is writing to it."""
    if not (folder / FILE).is_file():
        raise InputError(f"No results in {folder}: it has no {FILE}. Give the folder that `run --out` wrote.")
    with _connect(folder / FILE, create=False) as db:
        yield Ledger(folder, db)


@contextmanager
def write(folder: Path) -> Iterator[WritableLedger]:
    """Open an output folder as its only writer, creating it if need be."""
    lock = FileLock(folder / "ledger.lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another gnnbench command. Wait, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    try:
        with _connect(folder / FILE, create=True) as db:
            yield WritableLedger(folder, db)
    finally:
        lock.release()

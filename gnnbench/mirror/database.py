"""Checks a local MLflow database without MLflow, which would retry for minutes and then print a traceback."""

import sqlite3
from contextlib import closing
from pathlib import Path

from gnnbench.mirror.address import MirrorError

REMEDY = "Move it away, and `gnnbench sync` or `gnnbench ui` makes a new one."


def is_made(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def check(database: Path) -> None:
    try:
        with closing(sqlite3.connect(database, timeout=60)) as db:
            sound = db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
    except sqlite3.OperationalError:  # A file that is locked or cannot be opened may well be sound.
        raise
    except sqlite3.DatabaseError:
        sound = False
    if not sound:
        raise MirrorError(f"{database} is damaged. {REMEDY}")

"""The two kinds of folder that hold results: the ledger that `run` writes, and the compact export."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnbench.errors import InputError
from gnnbench.report.result import Result
from gnnbench.spec.base import Frozen
from gnnbench.store import ledger
from gnnbench.store.records import ResultRecord

EXPORTED_RESULTS, EXPORTED_RUNS = "results.json", "runs.csv.gz"
EXPORT_VERSION = 2
RUN_FIELDS = {
    **dict.fromkeys(("result", "stage", "params", "status", "reason", "metrics", "key", "pack"), "O"),
    **dict.fromkeys(("fold", "position", "seed", "epochs", "parameters"), "i8"),
    **dict.fromkeys(("best_epoch", "val", "val_loss", "test", "seconds"), "f8"),
}
RUN = np.dtype(list(RUN_FIELDS.items()))


class Provenance(Frozen):
    environments: list[dict[str, str]]  # library versions, device, commit, image
    execution: list[str]  # how its packs ran, and why


class Exported(Frozen):
    record: ResultRecord
    requested: float
    provenance: Provenance


class LedgerFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def results(self) -> list[Result]:
        with ledger.read(self.path) as book:
            # Records first: beside a writer, a result may then look less finished than it is, but never more.
            records = book.results()
            requested = book.requested()
            return _join(self, [(record, requested[record.key]) for record in records], book.runs())

    def curves(self, run: str) -> np.ndarray | None:
        with ledger.read(self.path) as book:
            return book.curves(run)

    def provenance(self, result: Result) -> Provenance:
        packs = {self._packs[pack] for pack in result.runs["pack"]}
        return Provenance(
            environments=[json.loads(text) for text in sorted({environment for environment, _, _ in packs})],
            execution=sorted({f"{path}: {note}" if note else path for _, path, note in packs}),
        )

    @cached_property
    def _packs(self) -> dict[str, tuple[str, str, str]]:
        with ledger.read(self.path) as book:
            packs = book.packs()[["key", "environment", "path", "note"]]
        return {key: (environment, path, note) for key, environment, path, note in packs.to_numpy().tolist()}


class ExportFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._provenance: dict[str, Provenance] = {}

    def results(self) -> list[Result]:
        try:
            document = json.loads((self.path / EXPORTED_RESULTS).read_bytes())
            if document["format"] > EXPORT_VERSION:
                raise ValueError(f"it has format {document['format']}, and this gnnbench reads up to {EXPORT_VERSION}")
            entries = [Exported.parse(entry) for entry in document["results"]]
            runs = pd.read_csv(
                self.path / EXPORTED_RUNS,
                dtype=object,  # converted later, since pandas 2 parses floats inexactly
                keep_default_na=False,
                na_values={name: [""] for name, kind in RUN_FIELDS.items() if kind == "f8"},
            )
            self._provenance = {entry.record.key: entry.provenance for entry in entries}
            return _join(self, [(entry.record, entry.requested) for entry in entries], runs.assign(key="", pack=""))
        except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot read the export in {self.path}: {error}. Write it again with `gnnbench report --export`."
            ) from None

    def curves(self, run: str) -> np.ndarray | None:
        """An export leaves curves out."""
        return None

    def provenance(self, result: Result) -> Provenance:
        return self._provenance[result.record.key]


Folder = LedgerFolder | ExportFolder


def read(path: Path) -> list[Result]:
    """Every result in a folder, from the earliest asked for to the latest."""
    exported = (path / EXPORTED_RESULTS).is_file() and not (path / ledger.FILE).exists()
    return (ExportFolder if exported else LedgerFolder)(path).results()


def _join(folder: Folder, records: list[tuple[ResultRecord, float]], frame: pd.DataFrame) -> list[Result]:
    runs = np.zeros(len(frame), RUN)
    for name, kind in RUN_FIELDS.items():
        runs[name] = frame[name].astype(kind)
    rows: dict[Any, Any] = frame.groupby("result").indices
    return [Result(record, runs[rows.get(record.key, [])], requested, folder) for record, requested in records]

"""Reads the two kinds of folder that hold results: the output folder of `run`, and its compact export."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from gnnbench.errors import InputError
from gnnbench.report.scores import Provenance, Result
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


class Exported(Frozen):
    """One entry of an export's results.json."""

    record: ResultRecord
    requested: float
    provenance: Provenance


def read(folder: Path) -> list[Result]:
    """Return every result in an output folder or an export."""
    if (folder / ledger.FILE).exists() or not (folder / EXPORTED_RESULTS).is_file():
        return _read_ledger(folder)
    try:
        return _read_export(folder)
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read the export in {folder}: {error}. Write it again with `gnnbench report --export`."
        ) from None


def _read_ledger(folder: Path) -> list[Result]:
    with ledger.read(folder) as book:
        # The records are read first. Beside a writer, a result may then look less finished than it is, but never more.
        records, requested, runs = book.results(), book.requested(), _by_result(book.runs())
        packs = {pack.key: pack for pack in book.packs().itertuples()}
    results = []
    for record in records:
        used = [packs[key] for key in set(runs[record.key]["pack"])]
        provenance = Provenance(
            environments=[json.loads(text) for text in sorted({pack.environment for pack in used})],
            execution=sorted({f"{pack.path}: {pack.note}" if pack.note else pack.path for pack in used}),
            # A recipe or a model's entry may have set these, and all of a result's packs agree in them.
            stopping=json.loads(used[0].manifest)["stopping"] if used else {},
        )
        results.append(Result(record, runs[record.key], requested[record.key], provenance, folder))
    return results


def _read_export(folder: Path) -> list[Result]:
    document = json.loads((folder / EXPORTED_RESULTS).read_bytes())
    if document["format"] > EXPORT_VERSION:
        raise ValueError(f"it has format {document['format']}, and this gnnbench reads up to {EXPORT_VERSION}")
    entries = [Exported.parse(entry) for entry in document["results"]]
    frame = pd.read_csv(
        folder / EXPORTED_RUNS,
        dtype=object,  # The numbers are converted later, since pandas 2 parses floats inexactly.
        keep_default_na=False,
        na_values={name: [""] for name, kind in RUN_FIELDS.items() if kind == "f8"},
    )
    runs = _by_result(frame.assign(key="", pack=""))
    return [Result(entry.record, runs[entry.record.key], entry.requested, entry.provenance) for entry in entries]


def _by_result(frame: pd.DataFrame) -> dict[object, np.ndarray]:
    """Split a table of runs into a structured array for each result's key. Any other key gives an empty one."""
    runs = np.zeros(len(frame), RUN)
    for name, kind in RUN_FIELDS.items():
        runs[name] = frame[name].astype(kind)
    return defaultdict(lambda: runs[:0], {key: runs[rows] for key, rows in frame.groupby("result").indices.items()})

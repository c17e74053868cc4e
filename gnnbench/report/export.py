"""Writes an export: a compact copy of results that is small enough to commit, and that `load` reads."""

import gzip
import json
import re
from dataclasses import replace
from pathlib import Path, PurePath

from gnnbench.errors import InputError
from gnnbench.report import markup
from gnnbench.report.files import REPORT, begins_like, protect, write_file
from gnnbench.report.folders import EXPORT_VERSION, EXPORTED_RESULTS, EXPORTED_RUNS, Exported
from gnnbench.report.formats import render
from gnnbench.report.results import STOPPING, Results
from gnnbench.report.scores import Result
from gnnbench.store import ledger
from gnnbench.store.records import ResultRecord, standardised_in_format_1

# This matches the folders of an absolute path, but not those of a web address.
FOLDERS = re.compile(r"(?<![\w:/.~])/(?:[^\s/]+(?: [^\s/]+)*?(?<![.,:;])/)+")
DOCUMENT = re.compile(r'\{\s*"format": \d+,\s*"results": \[\s*(\]|\{\s*"record":)')


def export(results: Results, folder: Path) -> list[Path]:
    if (folder / ledger.FILE).exists() and not all(r.folder and folder.samefile(r.folder) for r in results.shown):
        raise InputError(f"{folder} has a ledger, which would hide the exported results. Export to another folder.")
    public = [_public(result) for result in results.shown]
    results = Results(public, public)
    runs = results.bare_runs().assign(position=lambda runs: runs["trial"].fillna(runs["repeat"]))
    files: dict[str, str | bytes] = {
        # This comes first, so that even an interrupted export is known as one and can be written again.
        EXPORTED_RESULTS: json.dumps(_document(public), indent=1) + "\n",
        "leaderboard.md": render(results, "md"),
        "leaderboard.csv": render(results, "csv"),
        "hyperparameters.csv": markup.csv(results.hyperparameters()),
        EXPORTED_RUNS: gzip.compress(markup.csv(runs).encode(), mtime=0),
    }
    remedy = "Move it, or export to another folder."
    if begins_like(folder / EXPORTED_RESULTS, DOCUMENT):
        protect([folder / "leaderboard.md", folder / "leaderboard.csv"], remedy, REPORT)
    else:
        protect((folder / name for name in files), remedy, REPORT)
    return [write_file(folder / name, content) for name, content in files.items()]


def _public(result: Result) -> Result:
    """Remove what describes the user's machine: the folders of paths, and the benchmark but for its stopping rule."""
    record, runs = result.record, result.runs.copy()
    runs["reason"] = [FOLDERS.sub("", reason) for reason in runs["reason"]]
    reference = PurePath(record.model_reference).name
    stopping = {key: record.definition[key] for key in STOPPING if key in record.definition}
    changes = {"definition": stopping, "model_reference": reference, "reason": FOLDERS.sub("", record.reason)}
    if record.transform:
        steps = [step | {"name": PurePath(step["name"]).name} for step in record.transform["steps"]]
        changes["transform"] = record.transform | {"steps": steps}
    execution = [FOLDERS.sub("", note) for note in result.provenance.execution]
    provenance = result.provenance.model_copy(update={"execution": execution})
    return replace(result, record=record.model_copy(update=changes), runs=runs, provenance=provenance)


def _document(results: list[Result]) -> dict[str, object]:
    """Use format 1 wherever it loses nothing, so that exporting the same results again changes no committed file."""
    exported = (Exported(record=r.record, requested=r.requested, provenance=r.provenance) for r in results)
    entries = [entry.model_dump(mode="json", exclude_defaults=True) for entry in exported]
    records = [entry["record"]["data"] for entry in entries if "data" in entry["record"]]
    if not all(_fits_format_1(result.record) and not result.provenance.stopping for result in results):
        return {"format": EXPORT_VERSION, "results": entries}
    for data in records:
        del data["standardised"]
    return {"format": 1, "results": entries}


def _fits_format_1(record: ResultRecord) -> bool:
    if (data := record.data) is None:
        return record.rules == 1
    new = record.rules > 1 or record.ignores_weights or data.preprocessing or data.test_size
    return not new and data.standardised == standardised_in_format_1(data.feature_set)

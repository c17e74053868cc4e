"""Writes an export: a compact copy of results that is small enough to commit, and that `load` reads."""

import gzip
import json
import re
from dataclasses import replace
from pathlib import Path, PurePath

import pandas as pd

from gnnbench.report import markup
from gnnbench.report.folders import EXPORT_VERSION, EXPORTED_RESULTS, EXPORTED_RUNS, Exported
from gnnbench.report.formats import render, write_file
from gnnbench.report.results import Results
from gnnbench.report.scores import Result
from gnnbench.store.records import standardised_in_format_1

# This matches the folders of an absolute path, but not those of a web address.
FOLDERS = re.compile(r"(?<![\w:/.~])/(?:[^\s/]+(?: [^\s/]+)*?(?<![.,:;])/)+")


def export(results: Results, folder: Path) -> list[Path]:
    public = [_public(result) for result in results.shown]
    results = Results(public, public)
    runs = results.runs.assign(position=lambda runs: runs["trial"].fillna(runs["repeat"]))
    choices = pd.DataFrame(
        [
            (result.record.benchmark, result.record.model, result.record.trials, fold, params, result.record.key)
            for result in public
            for fold, params in result.choices.items()
        ],
        columns=["benchmark", "model", "trials", "fold", "params", "result"],
    )
    files: dict[str, str | bytes] = {
        "leaderboard.md": render(results, "md"),
        "leaderboard.csv": render(results, "csv"),
        "hyperparameters.csv": markup.csv(choices),
        EXPORTED_RUNS: gzip.compress(markup.csv(runs).encode(), mtime=0),
        EXPORTED_RESULTS: json.dumps(_document(public), indent=1) + "\n",
    }
    return [write_file(folder / name, content) for name, content in files.items()]


def _public(result: Result) -> Result:
    """Remove the benchmark's definition and the folders of all paths, since they describe the user's machine."""
    record, runs = result.record, result.runs.copy()
    runs["reason"] = [FOLDERS.sub("", reason) for reason in runs["reason"]]
    reference = PurePath(record.model_reference).name
    changes = {"definition": {}, "model_reference": reference, "reason": FOLDERS.sub("", record.reason)}
    execution = [FOLDERS.sub("", note) for note in result.provenance.execution]
    provenance = result.provenance.model_copy(update={"execution": execution})
    return replace(result, record=record.model_copy(update=changes), runs=runs, provenance=provenance)


def _document(results: list[Result]) -> dict[str, object]:
    """Use format 1 wherever it loses nothing, so that exporting the same results again changes no committed file."""
    exported = (Exported(record=r.record, requested=r.requested, provenance=r.provenance) for r in results)
    entries = [entry.model_dump(mode="json", exclude_defaults=True) for entry in exported]
    records = [entry["record"]["data"] for entry in entries if "data" in entry["record"]]
    if any(data["standardised"] != standardised_in_format_1(data["feature_set"]) for data in records):
        return {"format": EXPORT_VERSION, "results": entries}
    for data in records:
        del data["standardised"]
    return {"format": 1, "results": entries}

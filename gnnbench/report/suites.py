"""Writes the suite that trains each fold of each result again with the hyperparameters that it chose."""

import json
import re
from pathlib import Path
from typing import Any

from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.messages import say
from gnnbench.report.captions import search
from gnnbench.report.files import protect, write_file
from gnnbench.report.markup import printable, slug
from gnnbench.report.ranking import Ranking
from gnnbench.report.scores import Result
from gnnbench.spec import catalog
from gnnbench.spec.hyperparameters import OPTIMISER
from gnnbench.spec.models import BUILT_IN
from gnnbench.spec.settings import FOLD_KEY
from gnnbench.store.records import NO_SEARCH, ResultRecord

HEADER = "# Written by `gnnbench report --best-config`.\n"


def write_best_config(ranking: Ranking, file: Path) -> list[Path]:
    """Write the suite, and beside it a file for each benchmark that gnnbench does not ship as it was run."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"`run` knows a suite by its suffix, so {file} must end in .yaml.")
    entries, files, notes = [], {}, []
    for result in (result for board in ranking.boards for result in board.results):
        if obstacle := _obstacle(result):
            notes.append(f"{file} leaves out {result.label} on {result.record.benchmark}: {obstacle}.")
            continue
        record = result.record
        if not (benchmark := _shipped(record)):
            if "data" in record.definition:
                benchmark = f"{file.stem}-{slug(record.benchmark)}-{digest(record.definition)[:6]}.yaml"
                files[file.with_name(benchmark)] = record.definition
            else:
                benchmark = f"{record.benchmark}.yaml"
                notes.append(f"An export holds no benchmark files. Put {benchmark} beside {file}.")
        entries.append({"benchmark": benchmark} | _entry(result))
    for note in dict.fromkeys(notes):
        say(printable(note))
    if not entries:
        raise InputError("No result can be run again from a suite.")
    texts = {path: catalog.as_yaml(content) for path, content in files.items()}
    # Entries are written one by one, since `as_yaml` would put a whole list within one pair of brackets.
    blocks = ("- " + catalog.as_yaml(entry).rstrip("\n").replace("\n", "\n  ") + "\n" for entry in entries)
    texts[file] = "benchmarks:\n" + "".join(blocks)
    protect(texts, "Remove it, or choose another name.", re.compile(re.escape(HEADER)))
    return [write_file(path, HEADER + text) for path, text in texts.items()]


def _obstacle(result: Result) -> str:
    record = result.record
    obstacles = {
        "it is not complete": result.status != "ok",
        "a later result replaced it": result.earlier,
        "its data lived only in memory": record.definition.get("data", {}).get("source") == "memory",
        "its model lived only in memory": not record.model_reference,
        "its transform lived only in memory": record.transform and not record.transform["steps"],
    }
    return next((text for text, applies in obstacles.items() if applies), "")


def _shipped(record: ResultRecord) -> str:
    """Return how a suite names the shipped benchmark, or nothing if the result has another of that name."""
    name = record.benchmark
    inner = next((str(file) for file in catalog.SHIPPED.glob("*/*.yaml") if file.stem == name), "")
    found = name if name in catalog.shipped() or name.startswith("tu:") else inner
    if not found or catalog.is_suite(catalog.read_yaml(catalog.locate(found))):
        return ""
    if "data" in record.definition:
        return found * (catalog.load_benchmark(found).model_dump(mode="json") == record.definition)
    return found


def _entry(result: Result) -> dict[str, Any]:
    record = result.record
    assert record.data is not None
    folds = {record.data.split_digests[fold][:FOLD_KEY]: json.loads(text) for fold, text in result.choices.items()}
    # These shaped the search, and their results must stay apart although nothing is searched again.
    limits = [f"{key} {record.overrides[key]}" for key in ("wave", "max_params") if key in record.overrides]
    by = record.overrides.get("chosen_by") or ", ".join([search(record) if record.trials else NO_SEARCH, *limits])
    entry = {"models": [_model(result, list(folds.values()))], "seeds": record.seeds, "seed": record.seed}
    entry |= {key: record.overrides[key] for key in ("folds", "epochs", "patience") if key in record.overrides}
    entry |= (
        {"set": {f"{result.base}.{key}": value for key, value in result.settings.items()}} if result.settings else {}
    )
    return entry | {"choices": {"by": by, "folds": folds}}


def _model(result: Result, choices: list[dict[str, Any]]) -> str | dict[str, Any]:
    """Rebuild the model's entry. The ledger lacks the original, which may have had its own rule for stopping."""
    reference = result.record.model_reference
    if result.base == reference and reference in BUILT_IN:
        return reference
    entry: dict[str, Any] = {"model": reference, "name": result.base, "params": result.provenance.stopping}
    if result.record.transform:
        entry["transform"] = result.record.transform["steps"]
    if reference not in BUILT_IN:  # A user's constructor is checked before training, and may require these.
        keys = [key for key in choices[0] if key not in OPTIMISER]
        entry["space"] = {key: list(dict.fromkeys(each[key] for each in choices if key in each)) for key in keys}
    return entry

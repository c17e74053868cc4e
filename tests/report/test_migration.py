"""Ledgers and exports of format 1, whose records have no key `standardised`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ledgers import data, result, write

from gnnbench.report.export import export
from gnnbench.report.results import load
from gnnbench.store import ledger

FORMAT_1 = Path(__file__).parents[1] / "faults" / "ledger-v1"
STANDARDISED = {"digits-graph": True, "digits-link": False, "digits-node": False}


@pytest.fixture
def old(tmp_path):
    (folder := tmp_path / "old").mkdir()
    shutil.copy(FORMAT_1 / ledger.FILE, folder)
    return folder


def format_of(folder):
    with closing(sqlite3.connect(folder / ledger.FILE)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def standardised(folder):
    return {shown.record.benchmark: shown.record.data.standardised for shown in load(folder).shown}


def test_an_old_ledger_is_migrated_in_memory_and_needs_no_write(old):
    with ledger.write(old):
        assert standardised(old) == STANDARDISED
    assert (old / ledger.FILE).read_bytes() == (FORMAT_1 / ledger.FILE).read_bytes()


def test_a_further_result_raises_the_format_and_joins_the_old_table(old):
    (gcn,) = (shown for shown in load(old).shown if shown.label == "gcn" and shown.record.task == "graph")
    shared = gcn.record.model_dump(include={"benchmark", "version", "task", "trials", "overrides", "data"})
    assert format_of(old) == 1
    write(old, result("gin", [[0.99]] * gcn.folds, **shared))
    assert format_of(old) == ledger.FORMAT_VERSION > 1
    rows = load(old).leaderboard().query("benchmark == 'digits-graph' and status == 'ok'")
    assert list(zip(rows["model"], rows["rank"], strict=True)) == [("gin", 1), ("gcn", 2)]


@pytest.mark.parametrize("changed", [{}, {"digest": "another"}], ids=["same data digest", "new data digest"])
def test_a_result_of_a_later_engine_replaces_the_old_one_of_its_name(old, changed):
    """The engine's version is part of a result's key, as the model's digest is."""
    (gcn,) = (shown for shown in load(old).shown if shown.label == "gcn" and shown.record.task == "node")
    fields = gcn.record.model_dump(exclude={"key", "model"})
    fields["data"] |= changed
    write(old, retrained := result("gcn", [[0.1] * gcn.record.seeds] * gcn.folds, **fields))
    query = "benchmark == 'digits-node' and model == 'gcn'"
    assert list(load(old).leaderboard().query(query)["result"]) == [retrained[0].key]
    both = load(old, all=True).leaderboard().query(query).set_index("result")
    assert both["earlier"].to_dict() == {gcn.record.key: True, retrained[0].key: False}


def test_an_export_of_an_old_ledger_keeps_its_scaling_and_epoch_limits(old, tmp_path):
    export(load(old), tmp_path / "shared")
    assert standardised(tmp_path / "shared") == STANDARDISED
    limits = [shown.provenance.stopping["epochs"] for shown in load(tmp_path / "shared").shown if len(shown.runs)]
    assert limits == [shown.record.overrides["epochs"] for shown in load(old).shown if len(shown.runs)]


def test_an_export_of_an_old_export_keeps_format_1(released, tmp_path):
    export(load(released), tmp_path / "shared")
    assert (tmp_path / "shared" / "results.json").read_bytes() == (released / "results.json").read_bytes()


@pytest.mark.parametrize(("feature_set", "recorded"), [("8 z-scores", True), ("8 attributes, standardised", False)])
def test_the_recorded_key_wins_over_the_description(tmp_path, feature_set, recorded):
    out = write(tmp_path / "out", result("gcn", data=data(feature_set=feature_set, standardised=recorded)))
    export(load(out), tmp_path / "shared")
    assert standardised(out) == standardised(tmp_path / "shared") == {"toy": recorded}
    assert json.loads((tmp_path / "shared" / "results.json").read_text())["format"] == 2


def test_an_export_of_the_first_release_can_be_replaced(old, released):
    export(load(old), released)
    assert standardised(released) == STANDARDISED

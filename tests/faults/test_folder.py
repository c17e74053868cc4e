"""What can happen to an output folder."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import trials

import gnnbench
from gnnbench.errors import InputError, StorageError
from gnnbench.report.formats import FORMATS, render
from gnnbench.store import ledger
from gnnbench.store.records import CURVES

VERSION_1 = Path(__file__).with_name("ledger-v1")  # never regenerate: later releases must open this very file


def interrupt(study, out, after, monkeypatch):
    commit = ledger.WritableLedger.commit

    def counted(self, packs):
        commit(self, packs)
        if len(trials.commits(out)) >= after:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger.WritableLedger, "commit", counted)
        study.run(out)


def test_a_full_disk(study, finish, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(0.7 * (study.unbroken / ledger.FILE).stat().st_size), limits[1]))
    try:
        with pytest.raises(StorageError, match="free some space, then run the same command"):
            study.run(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < len(trials.commits(tmp_path)) < len(trials.commits(study.unbroken))
    finish(study, tmp_path)


def test_a_search_resumes_with_the_same_trials_in_a_moved_folder(study, finish, tmp_path, monkeypatch):
    first, moved = tmp_path / "first", tmp_path / "moved here ?#%"
    first.mkdir()
    (first / "notes.txt").write_text("mine")
    interrupt(study, first, 3, monkeypatch)  # within the first wave
    interrupt(study, first, 15, monkeypatch)
    assert not gnnbench.load(first).complete
    finish(study, first.rename(moved))
    assert (moved / "notes.txt").read_text() == "mine"
    assert not first.exists()


@pytest.mark.parametrize("name", ["report.html", "leaderboard.csv", "ledger.db"])
def test_a_users_file_with_one_of_our_names_is_kept(study, tmp_path, name):
    (tmp_path / name).write_text("mine " * 100)
    with pytest.raises(InputError, match="Choose another"):
        study.run(tmp_path)
    assert (tmp_path / name).read_text() == "mine " * 100


def test_another_programs_database_is_refused(study, tmp_path):
    with closing(sqlite3.connect(tmp_path / ledger.FILE)) as db:
        db.executescript("CREATE TABLE accounts (name); PRAGMA user_version = 1")
    with pytest.raises(InputError, match="not a gnnbench ledger"):
        study.run(tmp_path)


def test_a_truncated_ledger_is_one_message(study, tmp_path):
    (tmp_path / ledger.FILE).write_bytes((study.unbroken / ledger.FILE).read_bytes()[:60_000])
    with pytest.raises(InputError, match="malformed"):
        gnnbench.load(tmp_path)


def test_a_ledger_of_version_1_opens_whole():
    results = gnnbench.load(VERSION_1)
    board = results.leaderboard().set_index(["benchmark", "model"])
    assert board["status"].value_counts().to_dict() == {"ok": 4, "skipped": 2}
    assert board["mean"].dropna().round(4).to_dict() == {
        ("digits-node", "gcn"): 0.5735,
        ("digits-graph", "gcn"): 0.7579,
        ("digits-link", "gcn"): 0.906,
        ("digits-link", "cn"): 0.8823,
    }
    assert all("digits-link" in render(results, format) for format in FORMATS)
    with ledger.read(VERSION_1) as book:
        runs, records = book.runs(), {record.key: record for record in book.results()}
        assert set(runs["pack"]) == set(book.packs()["key"])
        assert len(runs) == len(results.runs) == 14
        for run in runs.itertuples():
            assert not run.epochs or book.curves(run.key).shape == (run.epochs, len(CURVES))
            if run.stage == "final":
                data = records[run.result].data
                items, labels = book.targets(data.digest, data.split_digests[run.fold])
                assert len(items) == len(labels) == len(book.predictions(run.key))
    assert gnnbench.verify(VERSION_1, sample=0).problems == []


def test_a_newer_ledger_is_refused_and_left_alone(study, tmp_path):
    shutil.copy(VERSION_1 / ledger.FILE, tmp_path)
    trials.sql(tmp_path, f"PRAGMA user_version = {ledger.FORMAT_VERSION + 1}")
    before = (tmp_path / ledger.FILE).read_bytes()
    for use in (gnnbench.load, gnnbench.verify, study.run):
        with pytest.raises(InputError, match="Upgrade gnnbench"):
            use(tmp_path)
    assert (tmp_path / ledger.FILE).read_bytes() == before

"""A user's pack that cannot train whole becomes several jobs."""

import pytest
import trials

import gnnbench
from gnnbench.scheduling import queue
from gnnbench.store import ledger
from gnnbench.workers import local

SETTINGS = {"trials": 0, "folds": 1, "seeds": 6, "pack": 6, "workers": 2, "mlflow": False}


@pytest.fixture
def run(tmp_path):
    """The model counts its steps in an attribute, so vetting refuses its pack of six."""
    benchmark, model = trials.rings(tmp_path), trials.net(tmp_path)
    return lambda out, **more: gnnbench.run(benchmark, out=tmp_path / out, **{"models": model} | SETTINGS | more)


@pytest.fixture
def trained(monkeypatch):
    """The size of each pack that is sent to be trained."""
    sizes, submit = [], local.LocalWorkers.submit

    def spy(self, function, *args):
        sizes.extend(len(plan.runs) for plan in (args[0] if function is queue.run_job else []))
        return submit(self, function, *args)

    monkeypatch.setattr(local.LocalWorkers, "submit", spy)
    return sizes


def packs(folder):
    return sorted(trials.sql(folder, "SELECT key, path, note FROM packs"))


def test_each_piece_is_a_job_and_has_the_note(run, trained, tmp_path, capsys):
    assert run("out").complete and trained == [1] * 6
    ((path, note),) = {pack[1:] for pack in packs(tmp_path / "out")}
    assert path == "alone" and "steps`, which is no parameter or buffer" in note
    assert capsys.readouterr().err.count("Net on rings runs alone: it keeps state") == 1
    run("unpacked", pack=1, workers=1)
    trials.assert_same_bits(tmp_path / "out", tmp_path / "unpacked")


def test_a_pack_that_passes_stays_whole(run, trained, tmp_path):
    (tmp_path / "net.py").write_text(trials.NET.replace("self.steps += self.training", "pass"))
    assert run("out").complete and trained == [6]
    assert [pack[1:] for pack in packs(tmp_path / "out")] == [("packed", "")]


def test_a_resumed_command_makes_the_pieces_of_an_unbroken_one(run, trained, tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text(trials.NET.replace("self.steps += self.training", "pass"))
    monkeypatch.setattr(queue, "regroup", trials.in_thirds)
    run("unbroken")
    commit = ledger.WritableLedger.commit

    def commit_and_stop(self, packs):
        commit(self, packs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger.WritableLedger, "commit", commit_and_stop)
        run("out")
    trained.clear()
    assert run("out").complete and trained == [2, 2]
    assert packs(tmp_path / "out") == packs(tmp_path / "unbroken")
    assert [pack[1:] for pack in packs(tmp_path / "out")] == [("packed", "in thirds")] * 3
    trials.assert_same_bits(tmp_path / "out", tmp_path / "unbroken")


def test_a_vetting_that_kills_its_worker_fails_the_runs_and_is_tried_again_later(run, trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(queue, "regroup", trials.die)
        results = run("out")
    assert results.runs["status"].tolist() == ["failed"] * 6 and not trained
    assert "its worker died 3 times" in results.problems()[0]
    assert run("out").complete


def test_a_vetting_that_hangs_reaches_the_timeout(run, trained, monkeypatch):
    monkeypatch.setattr(queue, "regroup", trials.hang)
    results = run("out", timeout=3)
    assert results.runs["status"].tolist() == ["failed"] * 6 and not trained
    assert "no progress for 3 s" in results.problems()[0]

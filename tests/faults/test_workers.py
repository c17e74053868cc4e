"""Workers that die or run out of memory."""

import json
import os
from functools import partial

import pandas as pd
import psutil
import pytest
import trials

import gnnbench
from gnnbench.scheduling import queue
from gnnbench.store import ledger
from gnnbench.workers import local, pool
from gnnbench.workers.calls import WorkerDiedError


def test_a_worker_dies_mid_pack(study, finish, tmp_path, capsys):
    for name in "ab":
        study.unbroken.with_name(f"{name}.fuse").touch()
    assert study.run(tmp_path).complete
    assert capsys.readouterr().err.count("A worker died (exit code -9, perhaps for lack of memory)") == 2
    finish(study, tmp_path)


def test_a_run_that_always_kills_its_worker_fails_and_is_tried_again_later(study_of, finish, tmp_path, monkeypatch):
    study = study_of(models="gcn", trials=0, seeds=1)
    with monkeypatch.context() as patch:
        patch.setattr(queue, "run_job", trials.die)
        assert "its worker died 3 times" in study.run(tmp_path).problems()[0]
    study.run(tmp_path)
    finish(study, tmp_path)


def test_failed_trials_are_tried_again_and_the_choice_follows(study, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(queue, "run_job", partial(trials.with_room_for, 0))
        results = study.run(tmp_path)
    assert set(results.runs["status"]) == {"failed"}
    assert all("one run alone does not fit in memory" in problem for problem in results.problems())
    assert study.run(tmp_path).complete
    trials.assert_same_bits(tmp_path, study.unbroken)


def test_a_pack_that_does_not_fit_is_halved(study_of, tmp_path, monkeypatch):
    study = study_of(models="gcn", trials=0, seeds=4, folds=1, pack=2)
    with monkeypatch.context() as patch:
        patch.setattr(queue, "run_job", partial(trials.with_room_for, 3))
        study.run(tmp_path, pack=4)
    trials.assert_same_bits(tmp_path, study.unbroken)
    assert trials.sql(tmp_path, "SELECT note FROM packs") == [("split for lack of memory",)] * 2
    assert gnnbench.verify(tmp_path).table["identical"].tolist() == [4]


def test_a_worker_with_a_broken_gpu_context_is_replaced():
    local.warm_up()
    with local.LocalWorkers([None]) as executor:
        before, broken, after = (executor.submit(call).result() for call in (os.getpid, trials.break_cuda, os.getpid))
    assert before == broken != after


def test_only_a_killed_worker_is_said_to_lack_memory():
    local.warm_up()
    with local.LocalWorkers([None]) as executor, pytest.raises(WorkerDiedError, match=r"^exit code 3$"):
        executor.submit(os._exit, 3).result()


def test_a_command_can_follow_one_that_has_just_ended_the_fork_server():
    """A killed server takes a moment to die, and must not be taken for a live one in that moment."""
    for _ in range(2):
        local.warm_up()
        with local.LocalWorkers([None]) as executor:
            server = executor.submit(os.getppid).result()
        local.stop_server()
        assert not psutil.pid_exists(server)


def test_a_timing_that_fails_says_why_and_costs_no_score(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(queue, "try_timing", trials.broken_timing)
    results = gnnbench.run(trials.rings(tmp_path), models="gcn", trials=0, seeds=1, out=tmp_path / "out", mlflow=False)
    assert results.complete and "could not be timed: it raises OSError: no clock" in capsys.readouterr().err


def test_a_finished_command_starts_no_worker(study, monkeypatch):
    monkeypatch.setattr(local.LocalWorkers, "submit", None)
    before = trials.commits(study.unbroken)
    assert study.run(study.unbroken).complete
    assert trials.commits(study.unbroken) == before


def test_results_that_share_a_run_in_different_packs_agree_with_the_ledger(tmp_path):
    entries = [{"benchmark": trials.rings(tmp_path), "seeds": seeds} for seeds in (2, 3)]
    (tmp_path / "suite.yaml").write_text(json.dumps({"benchmarks": entries, "models": ["gcn"], "trials": 0}))
    out = tmp_path / "out"
    gnnbench.run(tmp_path / "suite.yaml", folds=1, pack=3, workers=1, out=out, mlflow=False)
    assert sorted(trials.sql(out, "SELECT count(*) FROM runs GROUP BY pack")) == [(1,), (2,)]
    assert gnnbench.verify(out).table["identical"].tolist() == [3]  # The result with more seeds replaces the other.


def test_gpu_jobs_group_packs_and_change_no_number(study, tmp_path, monkeypatch):
    jobs, submit = [], local.LocalWorkers.submit

    def spy(self, function, *args):
        jobs.extend([args[0]] if function is queue.run_job else [])
        return submit(self, function, *args)

    monkeypatch.setattr(pool, "machine", trials.fake_gpu)
    monkeypatch.setattr(local.LocalWorkers, "submit", spy)
    monkeypatch.setattr(queue, "SIDE_BY_SIDE", 4)
    models = f"mlp,{study.settings['models']}"
    study.run(tmp_path / "grouped", models=models, workers=1)
    assert max(map(len, jobs)) == 4
    assert max(len(plan.runs) for job in jobs for plan in job) > 1
    assert any(len({plan.model.name for plan in job}) > 1 for job in jobs)
    assert all(len(job) == 1 for job in jobs if any(plan.is_user_code for plan in job))
    jobs.clear()
    monkeypatch.setattr(queue, "JOB_SECONDS", 0)
    study.run(tmp_path / "apart", models=models, workers=3)
    assert max(map(len, jobs)) == 1
    trials.assert_same_bits(tmp_path / "grouped", tmp_path / "apart")


@pytest.mark.slow
def test_memory_is_flat_over_ten_thousand_runs(tmp_path, monkeypatch):
    samples, commit, me = [], ledger.WritableLedger.commit, psutil.Process()

    def measured(self, packs):
        commit(self, packs)
        samples.append(None)
        if len(samples) % 1000 == 0:
            newest = max(me.children(recursive=True), key=psutil.Process.create_time)
            samples[-1] = {"coordinator": me.memory_info().rss, "worker": newest.memory_info().rss}

    monkeypatch.setattr(ledger.WritableLedger, "commit", measured)
    out = tmp_path / "out"
    gnnbench.run(trials.rings(tmp_path), models="gcn", trials=0, seeds=5000, epochs=1, workers=1, out=out, mlflow=False)
    megabytes = pd.DataFrame(filter(None, samples)) / 2**20
    print(json.dumps(megabytes.round(1).to_dict("list")))
    assert len(megabytes) == 10
    assert (megabytes.max() - megabytes.iloc[0]).max() < 30

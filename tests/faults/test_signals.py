"""Faults that strike the real command from outside."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
import trials

from gnnbench.errors import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="POSIX signals and the fork server")


@contextmanager
def started(study, out, *flags):
    log = out.with_name("log")
    with log.open("w") as stream:
        command = [sys.executable, "-m", "gnnbench", *study.arguments(out), *flags]
        process = subprocess.Popen(command, stdout=stream, stderr=stream, start_new_session=True)
    process.log = log
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def survivors(process):
    """Of the session that it leads."""
    found = []
    for pid in psutil.pids():
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getsid(pid) == process.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def await_packs(process, out, count):
    trials.until(lambda: len(trials.commits(out)) >= count or process.poll() is not None)
    assert process.poll() is None, process.log.read_text()


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_ctrl_c_and_sigterm_do_not_wait_for_jobs(study, finish, tmp_path, number, send):
    out, stall = tmp_path / "out", study.unbroken.with_name("stall")
    stall.touch()  # the user's model now never returns
    try:
        with started(study, out, "--no-mlflow") as process:
            trials.until(lambda: stall.read_text() or process.poll() is not None)
            with pytest.raises(InputError, match="in use by another gnnbench command"):
                study.run(out)
            send(process.pid, number)
            assert process.wait(60) == 128 + number
            trials.until(lambda: not survivors(process), 60)
    finally:
        stall.unlink()
    assert "run the same command again to resume" in process.log.read_text()
    assert "Traceback" not in process.log.read_text()
    finish(study, out)


def test_sigkill_with_packs(study_of, finish, tmp_path):
    study, out = study_of(pack=2, trials=9), tmp_path / "out"
    with started(study, out, "--no-mlflow") as process:
        await_packs(process, out, random.randint(1, 12))
        process.kill()
        trials.until(lambda: not survivors(process), 60)
    assert len(trials.commits(out)) < len(trials.commits(study.unbroken))
    finish(study, out)


def test_sigkill_while_survivors_train(study_of, finish, tmp_path):
    study, out = study_of(models="gcn", pack=3, trials=12, wave=12, epochs=80), tmp_path / "out"
    continued = "SELECT 1 FROM packs WHERE manifest LIKE '%origins%'"
    with started(study, out, "--no-mlflow") as process:
        trials.until(lambda: (trials.commits(out) and trials.sql(out, continued)) or process.poll() is not None)
        process.kill()
        trials.until(lambda: not survivors(process), 60)
    assert len(trials.commits(out)) < len(trials.commits(study.unbroken))
    finish(study, out)


@pytest.mark.slow
def test_sigkill_twenty_times(study_of, finish, tmp_path):
    study = study_of(models="mlp,gcn,sage,gat,gin", trials=24, wave=4, seeds=4, epochs=40, patience=0)
    out, total, start_up = tmp_path / "out", len(trials.commits(study.unbroken)), 0
    for kill in range(20):
        begin, before = time.monotonic(), trials.commits(out)
        with started(study, out) as process:
            if kill % 4 == 3:
                time.sleep(random.uniform(0, start_up))
            else:
                await_packs(process, out, len(before) + random.randint(1, total // 40))
                start_up = time.monotonic() - begin
                time.sleep(random.uniform(0, 0.05))
            process.kill()
            assert process.wait() == -signal.SIGKILL
            trials.until(lambda: not survivors(process), 120)
        assert before <= trials.commits(out)
    with started(study, out) as process:
        assert process.wait(600) == 0
    finish(study, out)

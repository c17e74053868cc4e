import os
import socket
import subprocess
import sys

import ledgers
import mirrored
import psutil
import pytest

from gnnbench.mirror import mirroring
from gnnbench.mirror.address import local
from gnnbench.mirror.server import free_port
from gnnbench.mirror.sync import Mirror

TRAINING = """
import pathlib, sys
from gnnbench.mirror import mirroring
with mirroring(pathlib.Path(sys.argv[1]), None, False):
    print(flush=True)
    sys.stdin.read()
assert "mlflow" not in sys.modules
"""


def train(folder, **environment):
    """A stand-in for `run` that trains until its input is closed, and its follower."""
    command = [sys.executable, "-c", TRAINING, folder]
    parent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environment)
    parent.stdout.readline()
    (follower,) = psutil.Process(parent.pid).children()
    return parent, follower


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_results_arrive_during_training_beside_a_sync_and_the_rest_at_the_end(out, until, capfd):
    parent, follower = train(out)
    until(lambda: mirrored.finished_count(out))
    assert follower.nice() > psutil.Process().nice() or follower.nice() == 19
    mirrored.summarise(ledgers.write(out, ledgers.result("gin")))
    Mirror(out, local(out), False).repair()
    mirrored.summarise(ledgers.write(out, ledgers.result("gat")))
    parent.communicate()
    held = mirrored.runs(out)
    assert (parent.returncode, len(held), capfd.readouterr().err) == (0, 9, "")
    assert mirrored.artifacts(out, held["toy", "gat"])["report.html"] == b"<p>report"


def test_the_follower_dies_with_its_parent_and_a_half_made_database_does_no_harm(fresh, tmp_path, until):
    (scratch := tmp_path / "scratch").mkdir()
    parent, follower = train(fresh, TMPDIR=str(scratch))
    until(lambda: any(file.stat().st_size > 50_000 for file in scratch.glob("*/mlflow.db")))
    parent.kill()
    parent.wait()
    until(lambda: gone(follower))
    assert Mirror(fresh, local(fresh), False).repair() == 2
    assert len(mirrored.runs(fresh)) == 5


def test_an_exception_ends_the_follower_at_once(fresh):
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), mirroring(fresh, None, False):
        (follower,) = set(psutil.Process().children()) - before
        raise KeyboardInterrupt
    assert gone(follower)
    assert not (fresh / "mlflow.db").exists()


def test_mlflow_is_imported_only_when_something_is_new(out, tmp_path, monkeypatch, capsys):
    Mirror(out, local(out), False).catch_up()
    (tmp_path / "mlflow.py").write_text("raise ImportError('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with mirroring(out, None, False):
        pass
    assert capsys.readouterr().err == ""
    with mirroring(out, None, False):
        ledgers.write(out, ledgers.result("gin"))
    assert "failed: imported." in capsys.readouterr().err


def test_a_follower_that_was_killed_is_reported(fresh, capsys):
    before = set(psutil.Process().children())
    with mirroring(fresh, None, True):
        (follower,) = set(psutil.Process().children()) - before
        follower.kill()
    assert capsys.readouterr().err.endswith(f"To catch up: gnnbench sync '{fresh}' --log-trials\n")


def failure(folder, port, capsys):
    """The one line that a failing server causes. Checks that its password is in no file, and not in that line."""
    with mirroring(folder, f"http://ann:s3cret@127.0.0.1:{port}", False):
        pass
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"gnnbench sync '{folder}' --tracking-uri http://127.0.0.1:{port}")
    assert not any(b"s3cret" in text for text in [line.encode(), *(file.read_bytes() for file in folder.iterdir())])
    return line


def test_a_server_that_is_down_costs_one_line(fresh, capsys):
    assert "Connection refused" in failure(fresh, free_port(0), capsys)


def test_a_server_that_never_answers_is_given_up(fresh, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timed out" in failure(fresh, silent.getsockname()[1], capsys)


def test_the_follower_imports_numpy_with_the_null_device_as_standard_input(fresh, tmp_path, monkeypatch):
    """On Windows that import hangs while another thread waits in a read of standard input."""
    seen = tmp_path / "seen"
    is_null = "os.path.samestat(os.fstat(0), os.stat(os.devnull))"
    (tmp_path / "numpy.py").write_text(f"import os, pathlib\npathlib.Path({str(seen)!r}).write_text(str({is_null}))")
    monkeypatch.syspath_prepend(tmp_path)
    with mirroring(fresh, None, False):
        pass
    assert seen.read_text() == "True"

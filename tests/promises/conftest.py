import shlex
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gnnbench.cli import app


@pytest.fixture(scope="session")
def unpack():
    """Unpack one of the archives that commit 352dfb0 wrote. `write_fixtures.sh` shows what they hold."""

    def unpack(name, folder):
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
            archive.extractall(folder, filter="data")
        return folder

    return unpack


@pytest.fixture
def study(unpack, tmp_path, monkeypatch):
    """The released study, moved from /srv/study to the current folder."""
    monkeypatch.chdir(unpack("study", tmp_path))
    return tmp_path


@pytest.fixture
def command():
    """Run a command line that must succeed, and return its output. A new process would take seconds to import torch."""

    def command(line):
        program, *arguments = shlex.split(line, comments=True)
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (program, done.exit_code) == ("gnnbench", 0), f"{line}\n{done.output}"
        return done.stdout

    return command

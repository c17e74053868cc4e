"""Runs MLflow's server on an output folder's database."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import requests

from gnnbench.errors import InputError
from gnnbench.mirror.address import ARTIFACTS, DATABASE, OFFLINE, SQLITE, MirrorError
from gnnbench.mirror.database import REMEDY

HOST = "127.0.0.1"  # The server has no authentication, so only this machine may reach it.


def free_port(wanted: int) -> int:
    """Return the wanted port if it is free, or any free port if 0 is wanted."""
    try:
        with socket.create_server((HOST, wanted)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {wanted}: {reason}. Choose another --port; 0 finds one.") from None


@contextmanager
def serving(folder: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Start the server, enter the block once it answers, and stop it afterwards."""
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", SQLITE + DATABASE, "--artifacts-destination", ARTIFACTS]
    command += ["--app-name", "gnnbench", "--uvicorn-opts", "--log-level error --timeout-graceful-shutdown 2"]
    # The user's MLflow settings are meant for another server. If MLflow found `docker`, it would contact its daemon.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")}
    environment |= OFFLINE | {"PATH": str(Path(sys.executable).parent), "MLFLOW_LOGGING_LEVEL": "ERROR"}
    environment["PYTHONSAFEPATH"] = "1"  # Python files in a folder from someone else must not be imported.
    with (
        TemporaryFile("w+") as log,
        _import_path() as path,
        subprocess.Popen(command, cwd=folder, env=environment | {"PYTHONPATH": path}, stdout=log, stderr=log) as server,
    ):
        try:
            while not _answers(port):
                if server.poll() is not None:
                    log.seek(0)
                    cause = log.read().strip().rpartition("\n")[2]
                    remedy = f" If the fault is in {folder / DATABASE}: {REMEDY}"
                    raise MirrorError(f"MLflow's server did not start: {cause}{remedy}")
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()
            server.wait()  # After Ctrl-C, Popen does not wait for its process.


@contextmanager
def _import_path() -> Iterator[str]:
    """MLflow finds an application only by an entry point. This declares ours, however gnnbench was installed."""
    with TemporaryDirectory() as scratch:
        (info := Path(scratch, "gnnbench_ui-0.dist-info")).mkdir()
        (info / "METADATA").write_text("Name: gnnbench-ui\nVersion: 0\n")
        (info / "entry_points.txt").write_text("[mlflow.app]\ngnnbench = gnnbench.mirror.app:app\n")
        yield os.pathsep.join([scratch, *(str(Path(entry).absolute()) for entry in sys.path)])


def experiment(port: int, benchmark: str) -> dict[str, Any] | None:
    """Return what the server knows of a benchmark's experiment, or None if it has none or does not answer."""
    with suppress(requests.RequestException):
        answer = _get(port, "api/2.0/mlflow/experiments/get-by-name", experiment_name=benchmark)
        return answer.json().get("experiment")
    return None


def link(port: int, experiment_id: str, view: str) -> str:
    """Link to a saved view. Without `workflowType`, a first visit would open on language-model traces."""
    page = f"experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={view}"
    return f"http://{HOST}:{port}/#/{page}"


def _answers(port: int) -> bool:
    with suppress(requests.RequestException):
        return _get(port, "health").ok
    return False


def _get(port: int, path: str, **query: str) -> requests.Response:
    with requests.Session() as session:
        session.trust_env = False  # The user's proxy cannot reach our loopback address.
        return session.get(f"http://{HOST}:{port}/{path}", params=query, timeout=60)

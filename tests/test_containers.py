"""The real Dockerfile and compose file, without a Docker engine: buildah, a stand-in base, and a local PostgreSQL."""

import csv
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import ledgers
import mirrored
import psutil
import pytest
import requests

from gnnbench.mirror.address import resolve
from gnnbench.mirror.server import free_port
from gnnbench.mirror.sync import Mirror
from gnnbench.store import ledger

pytestmark = pytest.mark.container

ROOT = Path(__file__).parents[1]
STRANGER = 54321  # in no /etc/passwd
# Read on import: the tests themselves get a dead proxy, and a build needs the machine's own way to its packages.
MACHINE = dict(os.environ)
PIP_SETTINGS = {name: MACHINE[name] for name in ("PIP_CERT", "PIP_FIND_LINKS") if name in MACHINE}
# Where pip's default torch is a CUDA build, TORCH_INDEX must name PyTorch's index of CPU wheels.
CPU_TORCH = f"--build-arg=TORCH_INDEX={MACHINE.get('TORCH_INDEX', '')}"


def call(*command, **options):
    options = {"env": MACHINE, "check": True} | options
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options).stdout.strip()


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """With a store of its own."""
    store = tmp_path_factory.mktemp("images")
    yield ["buildah", "--storage-driver=vfs", f"--root={store}/root", f"--runroot={store}/run"]
    shutil.rmtree(store)


@pytest.fixture(scope="module")
def build(buildah, tmp_path_factory):
    """Builds on Debian with its own Python, made from this machine's apt mirror, in place of the python image."""
    files = MACHINE.get("GNNBENCH_TEST_ROOTFS") or tmp_path_factory.mktemp("base")
    if not Path(files, "usr/bin/python").exists():
        sources = call("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian")
        release, mirror = sources.splitlines()[0].split()
        packages = "python3,python3-venv,python3-pip,python-is-python3,ca-certificates"
        call("debootstrap", "--variant=minbase", f"--include={packages}", release, files, mirror)
    base = call(*buildah, "from", "scratch")
    call(*buildah, "add", base, files, "/")
    settings = PIP_SETTINGS | {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
    call(*buildah, "config", *(f"--env={name}={value}" for name, value in settings.items()), base)
    call(*buildah, "commit", "--rm", base, "stand-in")

    def build(tag, *options):
        mounts = [f"--volume={path}:{path}:ro" for path in PIP_SETTINGS.values()]
        fixed = ["--isolation=chroot", "--pull-never", "--build-arg=BASE_IMAGE=stand-in", "--file=docker/Dockerfile"]
        print(call(*buildah, "build", *fixed, *mounts, *options, f"--tag={tag}", ".", cwd=ROOT))
        config = json.loads(call(*buildah, "inspect", "--type=image", tag))["OCIv1"]["config"]
        container = call(*buildah, "from", "--pull-never", tag)

        def command(options, *arguments):
            return [*buildah, "run", "--isolation=chroot", *options, container, "--", *config["Entrypoint"], *arguments]

        return command, config

    return build


@pytest.fixture(scope="module")
def runner(build):
    return build("cpu", "--build-arg=VARIANT=cpu", "--build-arg=COMMIT=abc123", CPU_TORCH)


def stop(container):
    """As `docker stop` does: SIGTERM to the entry point alone."""
    for process in psutil.Process(container.pid).children(recursive=True):
        if process.name() == "tini":
            process.terminate()


def mounted(folder, owner):
    folder.mkdir()
    os.chown(folder, owner, owner)
    return [f"--volume={folder}:/out"]


def test_the_demo_runs_for_any_user_and_records_the_image(runner, tmp_path):
    command, _ = runner
    options = [*mounted(out := tmp_path / "out", STRANGER), f"--user={STRANGER}:{STRANGER}"]
    call(*command(options, "run"))
    rows = list(csv.DictReader(io.StringIO(call(*command(options, "report", "/out", "--format", "csv")))))
    assert {row["status"] for row in rows} == {"ok"}
    assert {row["benchmark"] for row in rows} == {"digits-node", "digits-graph", "digits-link"}
    assert {file.stat().st_uid for file in out.rglob("*")} == {STRANGER}
    assert sum(run.data.tags["kind"] == "model" for run in mirrored.runs(out).values()) == len(rows)
    with ledger.read(out) as book:
        assert {"gnnbench:cpu", "abc123"} <= set(json.loads(book.packs()["environment"][0]).values())


def test_a_stopped_container_says_how_to_resume(runner, tmp_path):
    command, _ = runner
    options = mounted(out := tmp_path / "out", 1000)
    with subprocess.Popen(command(options, "run"), stderr=subprocess.PIPE, text=True) as container:
        while not (out / "mlflow.db.lock").exists():
            assert container.poll() is None
            time.sleep(0.1)
        stop(container)
        assert "resume" in container.stderr.read()


def test_the_default_user_is_not_root_and_is_told_about_a_folder_of_roots(runner, tmp_path):
    command, config = runner
    assert config["User"] == "1000"
    report = call(*command(mounted(tmp_path / "out", 0), "doctor"), check=False)
    assert "Cannot write to /out" in report


def test_data_counts_only_when_something_is_mounted(runner, tmp_path, real_data):
    command, _ = runner
    for folder, expected in [(tmp_path, "downloaded when first used"), (real_data, "Not in /data")]:
        options = [f"--volume={folder}:/data:ro", "--env=COLUMNS=1000"]
        assert expected in call(*command(options, "doctor"))
    call(*command(options, "run", "cora", "--models", "gcn", "--trials", "0", "--seeds", "1", "--no-mlflow"))


def test_a_cuda_image_with_another_build_of_torch_is_refused(build, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        build("cu126", "--build-arg=VARIANT=cu126", CPU_TORCH)
    assert "pip chose torch's cpu build" in capfd.readouterr().err


def compose(password):
    environment = MACHINE | {"POSTGRES_PASSWORD": password}
    arguments = ["--file", ROOT / "docker/compose.yaml", "config", "--format", "json"]
    return json.loads(call("docker-compose", *arguments, env=environment))["services"]


def test_compose_needs_a_password_and_publishes_on_loopback_only():
    with pytest.raises(subprocess.CalledProcessError):
        compose("")
    services = compose("x")
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    assert services["runner"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


@pytest.fixture
def postgres():
    """A server on loopback, set up as the postgres image would. Its port and its password, which no URL takes."""
    tools, port, password = Path(call("pg_config", "--bindir")), free_port(0), f"{secrets.token_hex(8)}@/#"
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.chown(home, "postgres")
        (home / "password").write_text(password)
        owner = {"user": "postgres", "cwd": home, "env": {"PGPASSWORD": password}}
        call(tools / "initdb", "-D", "db", "-U", "mlflow", "--pwfile=password", "--auth=scram-sha-256", **owner)
        call(tools / "pg_ctl", "-D", "db", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {home}", "start", **owner)
        stack.callback(call, tools / "pg_ctl", "-D", "db", "-m", "immediate", "stop", **owner)
        call(tools / "createdb", "-h", "127.0.0.1", "-p", port, "-U", "mlflow", "mlflow", **owner)
        yield port, password


def test_the_mlflow_service_works_on_postgresql(build, postgres, tmp_path):
    database_port, password = postgres
    services, port = compose(password), free_port(0)
    service = services["mlflow"]
    call(*services["postgres"]["healthcheck"]["test"][1:], f"--port={database_port}")
    # Without containers' own networks, only the addresses change.
    addresses = {"PGHOST": "127.0.0.1", "PGPORT": database_port, "MLFLOW_HOST": "127.0.0.1", "MLFLOW_PORT": port}
    options = [f"--env={name}={value}" for name, value in (service["environment"] | addresses).items()]
    command, _ = build("mlflow", f"--target={service['build']['target']}")
    health = [sys.executable, *service["healthcheck"]["test"][2:]]
    with subprocess.Popen(command(options, *service["command"]), env=MACHINE) as server:
        try:
            while subprocess.run(health, env={"MLFLOW_PORT": str(port)}, capture_output=True).returncode:
                assert server.poll() is None
                time.sleep(1)
            url = f"http://127.0.0.1:{port}"
            out = ledgers.write(tmp_path / "out", ledgers.result("gcn", [[0.5], [0.7]], trials=2))
            mirrored.summarise(out)
            for _ in range(2):
                Mirror(out, resolve(out, url), False).repair()
            held = mirrored.runs(url)
            assert (len(held), held["toy", "gcn"].data.metrics["test_accuracy"]) == (3, 0.6)
            query = {"run_uuid": held["toy", "gcn"].info.run_id, "path": "report.html"}
            as_runner = {"Host": services["runner"]["environment"]["GNNBENCH_TRACKING_URI"].removeprefix("http://")}
            assert requests.get(f"{url}/get-artifact", query, headers=as_runner, timeout=60).text == "<p>report"
        finally:
            stop(server)

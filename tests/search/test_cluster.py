"""Against a real scheduler with worker processes, all on loopback."""

import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import trials

import gnnbench
from gnnbench.errors import InputError
from gnnbench.spec.settings import Execution
from gnnbench.store import ledger
from gnnbench.workers import local
from gnnbench.workers.calls import ClusterLostError, WorkerDiedError

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402

from gnnbench.workers import cluster, dask_worker  # noqa: E402

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


@contextmanager
def local_cluster(workers, threads=1, **settings):
    # Workers that fork from our server skip the imports.
    local.warm_up()
    method = "forkserver" if sys.platform == "linux" else "spawn"
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": method}),
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=threads, memory_limit=0, silence_logs=60, **LOOPBACK, **settings
        ) as started,
    ):
        yield started


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as started, distributed.Client(started, set_as_default=False) as connected:
        yield connected


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def run(home):
    """The command under test. It has run locally into `home / "local"`."""
    benchmarks, models = [trials.rings(home), "digits-link"], ["gcn", trials.net(home)]
    budget = {"trials": 2, "seeds": 2, "folds": 1, "epochs": 4, "pack": 2, "mlflow": False}

    def command(out, **more):
        return gnnbench.run(benchmarks, models=models, out=out, **budget, **more)

    assert command(home / "local").complete
    return command


def after_first_commit(monkeypatch, action):
    commit, pending = ledger.WritableLedger.commit, [action]

    def hooked(self, packs):
        commit(self, packs)
        if pending:
            pending.pop()()

    monkeypatch.setattr(ledger.WritableLedger, "commit", hooked)


def test_an_address_gives_the_local_bits_with_no_shared_file(client, run, home, tmp_path, monkeypatch):
    after_first_commit(monkeypatch, lambda: [(home / name).unlink() for name in ("net.py", "nodes.csv")])
    try:
        run(tmp_path, cluster=client.scheduler.address)
    finally:
        trials.net(home), trials.rings(home)
    trials.assert_same_bits(tmp_path, home / "local")


def test_survivors_get_their_states_and_the_local_bits(client, home, tmp_path):
    settings = {"models": "gcn", "trials": 8, "seeds": 1, "folds": 1, "epochs": 60, "pack": 2, "mlflow": False}
    here, there = (
        gnnbench.run(trials.rings(home), out=tmp_path / name, **settings, **where).runs.drop(columns="seconds")
        for name, where in (("local", {"workers": 1}), ("cluster", {"cluster": client}))
    )
    assert here.equals(there) and set(here["status"]) == {"ok", "pruned"}


def test_a_worker_killed_mid_pack_changes_no_bit(client, run, home, tmp_path, monkeypatch):
    sent, register = [], client.register_plugin
    monkeypatch.setattr(client, "register_plugin", lambda plugin: (sent.append(plugin.name), register(plugin)))
    (home / "a.fuse").touch()
    before = set(client.nthreads())
    run(tmp_path, cluster=client)
    trials.assert_same_bits(tmp_path, home / "local")
    assert before - set(client.nthreads())
    assert len(set(sent)) == 2  # one for each benchmark
    assert client.status == "running"
    assert not set(sent) & set(client.cluster.scheduler.worker_plugins)


def test_a_model_that_hangs_costs_one_worker_for_each_job_and_the_rest_goes_on(client, tmp_path):
    models, before = [trials.net(tmp_path), "gcn"], set(client.nthreads())
    (tmp_path / "stall").touch()
    settings = {"trials": 0, "seeds": 1, "folds": 1, "mlflow": False, "out": tmp_path / "out"}
    results = gnnbench.run(trials.rings(tmp_path), models=models, cluster=client, timeout=10, **settings)
    (problem,) = results.problems()
    assert problem.startswith("Net") and "no progress for 10 s" in problem
    trials.until(lambda: len(client.nthreads()) == 2 and not before & set(client.nthreads()), 60)
    assert not any(client.processing().values())


def test_a_worker_that_lacks_a_models_file_refuses_it(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The workers started in another folder.
    Path("width.txt").write_text("4")
    source = trials.NET.replace("width=8", "width=int(open('width.txt').read()) if os.path.exists('width.txt') else 8")
    Path("net.py").write_text(source)
    results = gnnbench.run(trials.rings(tmp_path), models="./net.py:Net", trials=0, cluster=client, mlflow=False)
    assert "width.txt, which this worker lacks" in results.problems()[0]


def test_a_job_that_kills_every_worker_is_given_up(client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    with cluster.cluster_workers(Execution(cluster=client)) as workers:
        with pytest.raises(WorkerDiedError):
            workers.submit(trials.die).result()
        assert workers.submit(abs, -1).result() == 1


def test_a_dead_context_ends_its_worker_and_the_job_starts_again(client, tmp_path):
    (tmp_path / "fuse").touch()
    with cluster.cluster_workers(Execution(cluster=client)) as workers:
        answered_by = workers.submit(trials.fault_once, tmp_path / "fuse").result()
    faulted = int((tmp_path / "blown").read_text())
    assert answered_by != faulted
    trials.until(lambda: not psutil.pid_exists(faulted), 30)


def test_workers_that_join_later_get_the_data_and_jobs(run, home, tmp_path, monkeypatch):
    with local_cluster(1) as started:
        (first,) = started.scheduler.workers

        def replace_the_worker():
            for count in (0, 2):
                started.scale(count)
                trials.until(lambda count=count: len(started.scheduler.workers) == count)

        after_first_commit(monkeypatch, replace_the_worker)
        run(tmp_path, cluster=started)
        assert first not in started.scheduler.workers
        with distributed.Client(started, set_as_default=False) as client:
            assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    trials.assert_same_bits(tmp_path, home / "local")


def test_a_lost_scheduler_stops_the_command_and_fails_no_run(run, home, tmp_path, monkeypatch):
    with local_cluster(1) as started, monkeypatch.context() as patch, pytest.raises(ClusterLostError):
        patch.setattr(cluster, "CONNECT_SECONDS", 1)
        after_first_commit(patch, started.close)
        run(tmp_path, cluster=started.scheduler_address)
    assert set(trials.bits(tmp_path)["status"]) == {"ok"}
    run(tmp_path)
    trials.assert_same_bits(tmp_path, home / "local")


def test_tls_from_dasks_settings(tmp_path):
    pytest.importorskip("cryptography")
    security = distributed.Security.temporary()
    (tmp_path / "cert.pem").write_text(security.tls_client_cert)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    files = {"ca-file": "cert.pem", "client.cert": "cert.pem", "client.key": "key.pem"}
    with local_cluster(1, security=security) as started:
        execution = Execution(cluster=started.scheduler_address)
        with pytest.raises(InputError, match="TLS settings"), cluster.cluster_workers(execution):
            pass
        settings = {f"distributed.comm.tls.{key}": str(tmp_path / name) for key, name in files.items()}
        with dask.config.set(settings), cluster.cluster_workers(execution) as workers:
            assert execution.cluster.startswith("tls://")
            assert workers.submit(abs, -1).result() == 1


def refused(message, run, out, **settings):
    with pytest.raises(InputError, match=message):
        run(out / "out", **settings)
    assert not (out / "out").exists()


def test_unfit_clusters_are_refused_before_any_work(client, run, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    monkeypatch.setattr(cluster, "FIRST_WORKER_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused("Cannot reach a Dask scheduler", run, tmp_path, cluster=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    refused("needs a scheduler's address", run, tmp_path, cluster="")
    refused("Drop --workers", run, tmp_path, cluster=client, workers=2)
    with local_cluster(0) as empty:
        refused("has no workers", run, tmp_path, cluster=empty)
    with local_cluster(1, threads=2) as threaded:
        refused("has 2 threads", run, tmp_path, cluster=threaded)
    client.wait_for_workers(1)
    with monkeypatch.context() as patch:
        patch.setattr(dask_worker, "release", lambda: "0.0.1")
        refused("and this is 0.0.1", run, tmp_path, cluster=client)
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, cluster.__name__)
    refused(r"pip install '\.\[cluster\]'", run, tmp_path, cluster=client)

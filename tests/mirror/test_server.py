import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import mirrored
import psutil
import pytest
import requests

from gnnbench.mirror.address import MirrorError, local, resolve
from gnnbench.mirror.server import free_port, serving
from gnnbench.mirror.sync import Mirror

GNNBENCH = Path(sys.executable).with_name("gnnbench")


@contextmanager
def ui(folder, *options):
    """The process of `gnnbench ui`, and its link to the first benchmark."""
    command = [GNNBENCH, "ui", folder, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[0]
        finally:
            process.terminate()


def test_a_server_that_dies_halfway_ends_up_like_an_unbroken_mirror(out, tmp_path, empty_mlflow, monkeypatch):
    (home := tmp_path / "server").mkdir()
    shutil.copy(empty_mlflow, home)
    port = free_port(0)
    url = f"http://127.0.0.1:{port}"
    remote, client = Mirror(out, resolve(out, url), False), type(mirrored.client(out))
    log_batch = client.log_batch

    with serving(home, port) as server, monkeypatch.context() as patch:

        def log_and_die(*arguments, **keywords):
            log_batch(*arguments, **keywords)
            for worker in psutil.Process(server.pid).children():
                worker.kill()
            server.wait()

        patch.setattr(client, "log_batch", log_and_die)
        with pytest.raises(MirrorError, match=f"MLflow at {url} failed"):
            remote.catch_up()

    with serving(home, port):
        synced = subprocess.run([GNNBENCH, "sync", out, "--tracking-uri", url], capture_output=True, text=True)
        assert (synced.returncode, synced.stdout) == (0, "")
        assert synced.stderr == f"MLflow at {url} is up to date: 2 results.\n"
    Mirror(out, local(out), False).catch_up()
    assert mirrored.contents(home) == mirrored.contents(out)
    there, here = (mirrored.artifacts(place, mirrored.runs(place)["toy", "gcn"]) for place in (home, out))
    assert there == here != {}


def test_ui_serves_a_moved_folder_on_loopback_and_leaves_no_process(out, tmp_path):
    Mirror(out, local(out), False).catch_up()
    run = mirrored.runs(out)["toy", "gcn"]
    with ui(out.rename(tmp_path / "moved a%20?#")) as (process, link):
        url, page = link.split("/#/")
        assert page.startswith(f"experiments/{run.info.experiment_id}/runs?")
        report = requests.get(f"{url}/get-artifact", {"run_uuid": run.info.run_id, "path": "report.html"}, timeout=60)
        assert report.text == "<p>report"
        family = psutil.Process(process.pid).children(recursive=True)
        assert {socket.laddr.ip for member in family for socket in member.net_connections()} == {"127.0.0.1"}
    assert process.returncode == 128 + signal.SIGTERM
    assert not any(member.is_running() for member in family)


def test_ui_names_a_port_that_is_taken(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [GNNBENCH, "ui", fresh, "--port", str(taken.getsockname()[1])]
        refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2
    assert "Choose another --port" in refused.stderr


@pytest.mark.browser
def test_the_link_opens_on_the_runs_and_a_run_shows_its_scores_and_trials(fresh):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with ui(fresh) as (_, link), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1500, "height": 950})
        # Asked about its assistant, the server could look for language models on this machine.
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)|/mlflow/assistant/"), lambda route: route.abort())
        page.goto(link)
        expect(page.get_by_role("gridcell", name="0.825")).to_be_visible()
        page.get_by_role("link", name="gcn", exact=True).first.click(timeout=60_000)
        expect(page.get_by_text("ci_low", exact=True)).to_be_visible()
        expect(page.get_by_text("gcn fold 1").first).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("trials.json").first.click()
        expect(page.get_by_text("weight_decay").first).to_be_visible()

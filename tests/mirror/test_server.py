import base64
import queue
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import ledgers
import mirrored
import psutil
import pytest
import requests
from filelock import FileLock

from gnnbench.mirror import mirroring
from gnnbench.mirror.address import MirrorError, local, resolve
from gnnbench.mirror.sync import Mirror
from gnnbench.report.results import load

GNNBENCH = [sys.executable, "-m", "gnnbench"]
PATIENCE = 240  # seconds


def lines_of(stream):
    """Return a function that waits for the stream's next line."""
    lines = queue.Queue()
    threading.Thread(target=lambda: [lines.put(line.strip()) for line in stream], daemon=True).start()
    return lambda: lines.get(timeout=PATIENCE)


@pytest.fixture(scope="module")
def ui(tmp_path_factory, empty_mlflow):
    """`gnnbench ui` on a moved folder with a deleted experiment, started while another mirror holds the lock."""
    folder = ledgers.write(
        tmp_path_factory.mktemp("ui") / "out",
        ledgers.result("gcn", benchmark="deleted"),
        ledgers.result("smoke", [[0.99]], overrides={"epochs": 2}),
        ledgers.result("net", [[0.91], [0.93]], trials=2),
        ledgers.result("gcn", [[0.7, 0.8], [0.9, 0.9]], trials=2),
        ledgers.result("net", [[0.61], [0.63]], trials=2),
    )
    shutil.copy(empty_mlflow, folder)
    Mirror(mirrored.summarise(folder), local(folder), True).catch_up()
    mirrored.client(folder).delete_experiment("1")
    folder = folder.rename(folder.with_name("moved a%20?#"))
    command = [*GNNBENCH, "ui", folder, "--port", "0", "--log-trials"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            printed, said = lines_of(process.stdout), lines_of(process.stderr)
            with FileLock(folder / "mlflow.db.lock"):
                links = [printed().split("  ") for _ in range(2)]
            url = links[0][0].split("/#/")[0]
            yield SimpleNamespace(folder=folder, process=process, url=url, links=links, printed=printed, said=said)
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.terminate()
            process.wait()
    assert process.returncode == 128 + signal.SIGTERM
    assert not any(member.is_running() for member in family)


@contextmanager
def gate(url, password=None, writes=None):
    """A proxy before the server, as teams have. It may ask for ann's password, or die after so many writes."""
    wanted = password and f"Basic {base64.b64encode(f'ann:{password}'.encode()).decode()}"
    passed = []

    class Gate(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if wanted and self.headers["Authorization"] != wanted:
                self.send_error(401)
                return
            with closing(HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                content = answer.read()
            passed.append(self.path)
            if sum("log-batch" in path for path in passed) != writes:
                self.send_response(answer.status)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def study(folder, benchmark):
    result = ledgers.result("gcn", [[0.7], [0.9]], trials=2, benchmark=benchmark)
    return mirrored.summarise(ledgers.write(folder, result))


def page_of(url, run):
    return requests.get(f"{url}/get-artifact", {"run_uuid": run.info.run_id, "path": "report.html"}, timeout=60).text


def test_ui_serves_a_moved_folder_on_loopback_without_waiting_for_another_mirror(ui):
    assert [name for _, name in ui.links] == ["toy", "toy: trials"]
    run = mirrored.view(ui.url, "toy")[0]
    assert f"/#/experiments/{run.info.experiment_id}/runs?" in ui.links[0][0]
    assert page_of(ui.url, run).encode() == mirrored.artifacts(ui.folder, run)["report.html"]
    family = psutil.Process(ui.process.pid).children(recursive=True)
    assert {socket.laddr.ip for member in family for socket in member.net_connections()} == {"127.0.0.1"}


def test_ui_names_a_deleted_experiment(ui):
    while "deleted" not in (line := ui.said()):
        assert "Traceback" not in line
    assert "mlflow experiments restore --experiment-id 1" in line


def test_a_later_benchmark_gets_its_link(ui):
    ledgers.write(ui.folder, ledgers.result("gin", benchmark="later"))
    assert ui.printed().endswith("viewStateShareKey=leaderboard  later")
    assert [run.info.run_name for run in mirrored.view(ui.url, "later")] == ["gin"]


def test_a_server_that_dies_halfway_ends_up_like_an_unbroken_mirror(ui, tmp_path, empty_mlflow):
    out = study(tmp_path, "halfway")
    with gate(ui.url, writes=2) as host, pytest.raises(MirrorError, match=f"MLflow at http://{host} failed"):
        Mirror(out, resolve(out, f"http://{host}"), False).catch_up()
    Mirror(out, resolve(out, ui.url), False).catch_up()
    shutil.copy(empty_mlflow, out)
    Mirror(out, local(out), False).catch_up()
    assert mirrored.contents(ui.url, "halfway") == mirrored.contents(out)
    there, here = (mirrored.artifacts(place, *mirrored.view(place, "halfway")) for place in (ui.folder, out))
    assert there == here != {}


def test_a_server_that_asks_for_a_password(ui, tmp_path, capsys, monkeypatch):
    out = study(tmp_path, "guarded")
    with gate(ui.url, password="s3@cret") as host:
        for login in ("", "ann:wrongcret@"):
            with pytest.raises(MirrorError, match=r"401.*MLFLOW_TRACKING_PASSWORD") as refusal:
                Mirror(out, resolve(out, f"http://{login}{host}"), False).repair()
            assert "cret" not in str(refusal.value)
        with mirroring(out, f"http://ann:s3%40cret@{host}", False):
            pass
        assert capsys.readouterr().err == ""
        (run,) = mirrored.view(ui.url, "guarded")
        assert (run.data.metrics["mean"], page_of(ui.url, run)) == (0.8, "<p>report")

        # With the password in the environment, `sync` sends again what the server has lost.
        next((ui.folder / "mlartifacts").rglob(f"{run.info.run_id}/artifacts/report.html")).unlink()
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ann")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "s3@cret")
        command = [*GNNBENCH, "sync", out, "--tracking-uri", f"http://{host}"]
        synced = subprocess.run(command, capture_output=True, text=True)
    assert (synced.returncode, synced.stderr) == (0, f"MLflow at http://{host} is up to date: 1 result.\n")
    assert page_of(ui.url, run) == "<p>report"
    files = [file for folder in (out, ui.folder) for file in folder.rglob("*") if file.is_file()]
    assert not any(re.search(rb"s3(@|%40)cret|wrongcret", file.read_bytes()) for file in files)


def test_ui_names_a_port_that_is_taken(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*GNNBENCH, "ui", fresh, "--port", str(taken.getsockname()[1])]
        refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2
    assert "Choose another --port" in refused.stderr


def test_ui_names_a_damaged_database(fresh):
    (fresh / "mlflow.db").write_text("text" * 99)
    refused = subprocess.run([*GNNBENCH, "ui", fresh, "--port", "0"], capture_output=True, text=True)
    _, line = refused.stderr.splitlines()
    assert refused.returncode == 1 and "mlflow.db is damaged. Move it away" in line


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        # The table makes no cells for columns that are out of sight.
        page = browser.new_page(viewport={"width": 1900, "height": 950})
        page.set_default_timeout(60_000)
        # Asked about its assistant, the server could look for language models on this machine.
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)|/mlflow/assistant/"), lambda route: route.abort())
        yield page


def expect_column(page, column, cells):
    from playwright.sync_api import expect

    for row, text in enumerate(cells):
        expect(page.locator(f'[row-index="{row}"] [col-id="{column}"]')).to_have_text(text)
    expect(page.locator(f'[row-index] [col-id="{column}"]')).to_have_count(len(cells))


@pytest.mark.browser
def test_the_link_shows_the_leaderboard_also_after_reload_and_back(ui, page):
    from playwright.sync_api import expect

    def expect_leaderboard():
        expect_column(page, "metrics.`mean`", ["0.825", "0.62", "0.99"])
        expect_column(page, "tags.`rank`", ["1", "2", "1"])

    page.goto(ui.links[0][0])
    expect_leaderboard()
    page.reload()
    expect_leaderboard()
    page.get_by_role("link", name="gcn", exact=True).first.click()
    expect(page.get_by_text("ci_low", exact=True)).to_be_visible()
    expect(page.get_by_text("gcn fold 1").first).to_be_visible()
    page.go_back()
    expect_leaderboard()
    page.get_by_role("link", name="gcn", exact=True).first.click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("trials.json").first.click()
    expect(page.get_by_role("button", name="weight_decay", exact=True)).to_be_visible()


@pytest.mark.browser
def test_the_menu_has_a_view_of_the_current_trials_which_survives_a_reload(ui, page):
    from playwright.sync_api import expect

    def expect_trials():
        expect(page.locator('[row-index] [col-id="params.`lr`"]')).to_have_count(8)
        expect(page.locator('[row-index="0"] [col-id="metrics.`val_accuracy`"]')).to_contain_text(f"{best:.4f}"[:4])

    best = load(ui.folder).runs.query("stage == 'search'")["val"].max()
    page.goto(ui.links[0][0])
    page.get_by_test_id("saved-views-trigger").click()
    page.get_by_text("Trials", exact=True).click()
    expect_trials()
    page.reload()
    expect_trials()

import shutil
import time

import ledgers
import mirrored
import pytest


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("GNNBENCH_TRACKING_URI", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, "")


@pytest.fixture(autouse=True)
def quick_page(monkeypatch):
    """Drawing a page takes seconds, so in this process it only lists the models."""
    monkeypatch.setattr("gnnbench.report.page.page", lambda results, **_: " ".join(results.leaderboard()["model"]))


@pytest.fixture
def fresh(tmp_path):
    """An output folder that MLflow has not seen, with a name that no URL takes as it is."""
    folder = ledgers.write(
        tmp_path / "out a%20?#",
        ledgers.result("gcn", [[0.7, 0.8], [0.9, 0.9]], trials=3),
        ledgers.result("a_b&<i>|'", [[0.5, 0.6, 0.7]], benchmark="../links", task="link", metric="hits@10"),
    )
    mirrored.summarise(folder)
    return folder


@pytest.fixture
def out(fresh, empty_mlflow):
    shutil.copy(empty_mlflow, fresh)
    return fresh


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait

import re
import shutil

import numpy as np
import pytest
from ledgers import result, write

from gnnbench.report import charts, page
from gnnbench.report.formats import render, write_summary
from gnnbench.report.importance import importance
from gnnbench.report.results import load

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


def test_the_page_has_every_part(results):
    html = render(results, "html", reference="gcn")
    parts = ["Overview", "toy against gcn", "Scores per fold", "Score against time", "Search progress"]
    parts += ["Learning curves", "Chosen hyperparameters", "Hyperparameter importance", "Failures (5 runs)"]
    assert [part for part in [*parts, "non-finite loss", "torch 2.13.0"] if part not in html] == []
    assert not re.search(r"\bnan\b|\binf\b|https?:", html)


def test_importance_finds_the_hyperparameter_that_matters(tmp_path, capfd):
    (searched,) = load(write(tmp_path, result("gcn", [[0.7]] * 4, trials=32))).shown
    shares = importance(searched.trials, sign=1)
    assert set(shares) == {"lr", "weight_decay", "dropout", "hidden"} and shares["lr"] > 0.7
    assert importance(searched.trials[:8], sign=1) == {}
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("sign", "expected"), [(1, [np.nan, 0.4, 0.55]), (-1, [np.nan, 0.3, 0.3])])
def test_search_progress_is_the_mean_of_each_folds_best(tmp_path, sign, expected):
    (searched,) = load(write(tmp_path, result("gcn", [[0.7]] * 2, trials=3))).shown
    searched.trials["val"] = [0.5, 0.3, 0.4, np.nan, 0.3, 0.6]
    searched.trials["status"][3] = "diverged"
    assert searched.progress(sign) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("values", [[0.0], [5, 5], [1e-9, 2e-9], [-3, 1e30], [0.8, 0.8 + 1e-16], [80.001, 80.00101]])
def test_points_stay_within_the_axes_and_ticks_differ(values):
    series = charts.Series("a", 0, np.arange(1, len(values) + 1), np.array(values, dtype=float))
    chart = charts.plot("", "", ("x", "y"), [series])
    assert all(chart.y.end <= y <= chart.y.start for _, y in chart.marks[0].line)
    assert len({text for _, text in chart.y_ticks}) == len(chart.y_ticks) >= 2


def test_figures_are_bounded_and_leaderboards_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "DETAILED_MODELS", 2)
    html = render(load(write(tmp_path, *(result(f"m{n}", [[n / 10]]) for n in range(5)))), "html")
    assert "the first 2 of 5 models" in html and "<td>m0</td>" in html
    assert set(re.findall(r"<title>(m\d)</title>", html)) == {"m3", "m4"}


@pytest.mark.browser
def test_the_page_works_offline_in_a_browser(results, awkward_names, tmp_path):
    from playwright.sync_api import sync_playwright

    address = write_summary(results, tmp_path).as_uri()
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        requests, errors = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda message: errors.append(message.text))
        tab.goto(address)

        def section(title):
            return tab.locator("section").filter(has=tab.get_by_role("heading", name=title, exact=True))

        def models(title):
            return section(title).locator("table").first.locator("td:nth-child(2)").all_text_contents()

        assert sorted(models("odd_<b>&")) == sorted(awkward_names)
        assert models("toy") == ["gcn", "gat", "mlp", "gin"]
        toy = section("toy")
        # As text, mlp's "9.0" would sort last; gin has no interval, and stays last either way.
        for heading, order in [
            ("Accuracy", ["mlp", "gin", "gat", "gcn"]),
            ("Model", ["gat", "gcn", "gin", "mlp"]),
            ("#", ["gcn", "gat", "mlp", "gin"]),
            ("#", ["mlp", "gat", "gcn", "gin"]),
        ]:
            toy.get_by_role("button", name=heading).first.click()
            assert models("toy") == order
        assert toy.locator("figure").count() == 5
        toy.get_by_text("Failures (5 runs)").click()
        assert toy.get_by_role("cell", name="non-finite loss at epoch 2").is_visible()
        tab.set_viewport_size({"width": 400, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
    assert (requests, errors) == ([address], [])

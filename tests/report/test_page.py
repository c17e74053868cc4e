import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from ledgers import result, write

from gnnbench.report import charts, page
from gnnbench.report.formats import render, write_summary
from gnnbench.report.importance import importance
from gnnbench.report.plotting import look
from gnnbench.report.results import load

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


def test_the_page_has_every_part(results):
    html = render(results, "html", reference="gcn")
    parts = ["Overview", "toy against gcn", "Scores per fold", "Score against time", "Search progress"]
    parts += ["Learning curves", "Chosen hyperparameters", "Hyperparameter importance", "Failures (5 runs)"]
    assert [part for part in [*parts, "non-finite loss", "torch 2.13.0"] if part not in html] == []
    assert not re.search(r"\bnan\b|\binf\b|https?:", re.sub(r' xmlns(:xlink)?="[^"]*"', "", html))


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


def drawn(made, title):
    """The (x, y) values of each model in the chart with this title."""
    (chart,) = (chart for chart in made if chart.title == title)
    return [(line.get_xdata().tolist(), list(line.get_ydata())) for line in chart.figure.axes[0].lines]


def test_charts_show_the_leaderboards_numbers(tmp_path):
    (board,) = load(write(tmp_path, result("gcn", [[0.6, 0.8], [0.8, 0.8], [0.85, 0.95]], trials=2))).boards
    (row,) = board.rows
    made = charts.board_charts(board, board.rows, {"gcn": 0})
    (folds, _), (interval, _) = drawn(made, "Scores per fold")
    assert folds == pytest.approx([70, 80, 90])
    assert interval == pytest.approx([100 * row.ci_low, 80, 100 * row.ci_high])
    assert drawn(made, "Score against time") == [([4], [pytest.approx(80)])]
    assert drawn(made, "Search progress") == [([1, 2], pytest.approx(100 * row.result.progress(1)))]
    decay = np.exp(-np.arange(5))
    assert drawn(made, "Learning curves: validation") == [([1, 2, 3, 4, 5], pytest.approx(60 * (1 - decay / 2)))]
    assert drawn(made, "Learning curves: training") == [([1, 2, 3, 4, 5], pytest.approx(decay + 0.1))]


def texts(chart):
    return [element.text for element in ElementTree.fromstring(chart.svg()).findall(".//{*}text")]


@pytest.mark.parametrize("times", [[4.0], [1e-4, 1e6], [0.3, 40]])
def test_a_logarithmic_axis_has_plain_numbers(times):
    series = charts.Series("a", look(0), np.array(times), np.ones(len(times)))
    labels = texts(charts.lines("", "", "x", "y", [series], log=True))
    ticks = [float(label) for label in labels[: labels.index("x")]]
    assert len(ticks) >= 2 and ticks == sorted(set(ticks))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["$x^$", "$a$", "_hidden", "图网络", '<g id="model-7">', "</svg><script>", r"\1&amp;"])
def test_a_name_stays_text_in_a_chart(name):
    series = [charts.Series(name, look(0), np.arange(1.0, 4), np.arange(3.0))]
    for chart in (charts.lines("", "", "x", "y", series), charts.strips("", "", "x", series)):
        assert name in texts(chart)
        assert {title.text for title in ElementTree.fromstring(chart.svg()).findall(".//{*}title")} == {name}


def test_the_page_has_the_same_bytes_whatever_the_users_matplotlib_settings(results):
    first = render(results, "html")
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path", "font.size": 30}):
        assert render(results, "html") == first
        assert matplotlib.rcParams["font.size"] == 30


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
        first, second = toy.locator("figure").nth(1).locator(".model").all()[:2]
        second.locator("use").hover()
        assert [marks.evaluate("marks => getComputedStyle(marks).opacity") for marks in (first, second)] == ["0.2", "1"]
        with tab.expect_download() as download:
            toy.get_by_role("link", name="Download SVG").nth(1).click()
        assert download.value.suggested_filename == "toy-score-against-time.svg"
        saved = ElementTree.parse(download.value.path())
        assert {"gcn", "gat", "mlp"} <= {element.text for element in saved.findall(".//{*}text")}
        assert any("#0072b2" in element.get("style", "") for element in saved.iter())
        toy.get_by_text("Failures (5 runs)").click()
        assert toy.get_by_role("cell", name="non-finite loss at epoch 2").is_visible()
        tab.set_viewport_size({"width": 400, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
    assert (requests, errors) == ([address], [])

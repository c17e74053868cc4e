import io

import numpy as np
import pandas as pd
import pytest
from ledgers import data, result, write

from gnnbench.report.files import REPORT
from gnnbench.report.formats import FORMATS
from gnnbench.report.results import load


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    scores = {"far": [0.5, 0.51, 0.52], "best": [0.9, 0.92, 0.91], "near": [0.89, 0.93, 0.9], "once": [0.4]}
    results = [result(name, [row], epochs=200 if name == "far" else 5) for name, row in scores.items()]
    errors = {"far": [1.0, 1.1, 1.2], "best": [3.0, 3.1, 3.2], "near": [0.1, np.nan, 0.1]}
    results += [result(name, [row], benchmark="prices", metric="mae") for name, row in errors.items()]
    return load(write(tmp_path_factory.mktemp("study"), *results))


def cells(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines() if line[:2] == "| "]


def test_cells_have_spreads_bold_and_marks(study):
    header, _, *rows = cells(text := study.matrix("md"))
    assert [header, *rows] == [
        ["Model", "prices", "toy"],
        ["", "MAE", "accuracy (%)"],
        ["far", "**1.1000 ± 0.1000**", "51.0 ± 1.0↓‡"],
        ["best", "3.1000 ± 0.1000↓", "**91.0 ± 1.0**"],
        ["near", "2/3", "90.7 ± 2.1†"],
        ["once", "", "40.0?"],
    ]
    parts = ["std over seeds.", "Lower is better on prices.", "Welch", "‡ means", "large difference on toy", "Budget: "]
    assert [part for part in parts if part not in text] == []


@pytest.mark.parametrize(
    ("format", "best"),
    [("table", "91.0 ± 1.0*"), ("latex", r"\textbf{91.0 $\pm$ 1.0}"), ("html", 'best" data-order="0.91')],
)
def test_every_format_shows_the_best(study, format, best):
    assert best in study.matrix(format)


def test_the_frame_and_csv_have_full_precision_and_no_partial_mean(study):
    frame, table = study.matrix(), pd.read_csv(io.StringIO(study.matrix("csv")), index_col="model")
    assert frame["toy", "mean"]["near"] == table["toy mean"]["near"] == pytest.approx(2.72 / 3, abs=1e-15)
    assert list(table["toy verdict"]) == ["worse", "best", "not separable", "not tested"]
    assert np.isnan(table["prices mean"]["near"]) and table["prices status"]["near"] == "2/3"


@pytest.mark.parametrize("other", [{"trials": 2}, {"version": 2}, {"data": data(digest="x")}, {"metric": "f1"}])
def test_unlike_results_never_share_a_column(tmp_path, other):
    results = load(write(tmp_path, result("a"), result("b", **other)))
    means = results.select("a,b", "toy").matrix().xs("mean", axis=1, level=1)
    assert means.notna().to_numpy().tolist() == [[True, False], [False, True]]
    assert len(set(cells(results.matrix("md"))[0])) == 3 and "**" not in results.matrix("md")


def test_a_selection_has_the_order_of_its_names_and_ranks_of_its_own(study):
    frame = study.select(["near", "far"], "toy,prices").matrix()
    assert list(frame.index) == ["near", "far"] and list(frame.columns.unique(0)) == ["toy", "prices"]
    assert list(frame["toy", "verdict"]) == ["best", "worse"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [("a", ["a[x=1,y=2]", "a[x=2,y=2]"]), ("b", ["b"]), ("b[x=1],a[x=2,y=2],b[x=1]", ["b[x=1]", "a[x=2,y=2]"])],
)
def test_names_may_hold_commas_or_stand_for_a_sweep(tmp_path, names, expected):
    results = load(write(tmp_path, *map(result, ["a[x=1,y=2]", "a[x=2,y=2]", "b", "b[x=1]"])))
    assert list(results.select(names).matrix().index) == expected


def test_a_benchmarks_name_is_no_formula_in_csv(tmp_path):
    assert load(write(tmp_path, result("a", benchmark="=1"))).matrix("csv").startswith("model,'=1 mean,")


def test_the_caption_gives_each_columns_budget(tmp_path):
    cut = result("a", benchmark="z", trials=2, overrides={"epochs": 5})
    text = load(write(tmp_path, result("a", benchmark="x"), result("a", benchmark="y"), cut)).matrix("md")
    assert "Budget: 2 trials and 3 seeds on z; recipes (0 trials), 3 seeds elsewhere." in text
    assert "Cut down: at most 5 epochs on z." in text and text.startswith("### Test accuracy (%)")


@pytest.mark.parametrize("format", FORMATS)
def test_any_results_give_a_matrix_that_is_known_as_a_report(results, released, tmp_path, format):
    for each in (results, results.select(benchmarks="absent"), load(released), load(write(tmp_path / "empty"))):
        assert REPORT.match(each.matrix(format))

import csv
import io
import re
import shutil
import subprocess
from html import escape

import pandas as pd
import pytest
from ledgers import data, result, write
from markdown_it import MarkdownIt

from gnnbench.errors import InputError, StorageError
from gnnbench.report import markup, page
from gnnbench.report.formats import FORMATS, render, write_summary
from gnnbench.report.results import load
from gnnbench.spec.benchmark import Published


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def words(text):
    return " ".join(text.split())


def test_a_table_says_what_its_spread_is(tmp_path):
    text = words(repr(load(write(tmp_path, result("three", [[0.7, 0.8, 0.9]]), result("one", [[0.6]])))))
    assert "1 three 80.0 ± 10.0 [55.2, 100.0] 3" in text
    assert "2? one 60.0 1" in text
    assert "the public split" in text and "recipes (0 trials), 1 to 3 seeds" in text
    assert "mean ± sample std over n seeds" in text


def test_captions_give_the_budget_the_cuts_and_the_test(tmp_path, results):
    cut = {"data": data(1, total_folds=10), "overrides": {"folds": 1, "epochs": 5, "patience": 0}, "trials": 2}
    text = words(render(load(write(tmp_path, result("a", **cut), result("b", **cut))), "table"))
    assert "Budget: 2 trials and 3 seeds, patience 0. Cut down: 1 of 10 folds, at most 5 epochs." in text
    assert "-cv and -random" in text and "†" not in text
    text = words(render(results, "table"))
    assert "8 trials and 2 seeds per fold" in text and "over n folds" in text and "Nadeau and Bengio" in text
    assert "2† gat" in text and "3↓ mlp" in text
    assert "1 gcn 1237 ± 4" in text and "MAE, lower is better" in text


def test_a_row_is_worse_not_separable_or_not_tested(tmp_path):
    scores = {"best": [0.9, 0.92, 0.91], "near": [0.89, 0.93, 0.9], "far": [0.5, 0.51, 0.52], "once": [0.4]}
    results = load(write(tmp_path, *(result(name, [row]) for name, row in scores.items())))
    assert list(results.leaderboard()["verdict"]) == ["best", "not separable", "worse", "not tested"]
    text = words(render(results, "table"))
    assert all(row in text for row in ("1 best", "2† near", "3↓ far", "4? once", "↓ means", "† means", "? means"))
    assert render(results, "latex").isascii()


@pytest.mark.parametrize(("repeats", "verdict"), [(1, "not separable"), (3, "worse")])
def test_the_caption_says_when_there_are_too_few_folds(tmp_path, repeats, verdict):
    write(tmp_path, result("gcn", [[0.93], [0.98]] * repeats), result("mlp", [[0.25], [0.14]] * repeats))
    assert load(tmp_path).leaderboard()["verdict"][1] == verdict
    assert words(render(load(tmp_path), "table", reference="gcn")).count("2 folds are too few") == 2 * (repeats == 1)


@pytest.mark.parametrize(
    ("metric", "classes", "heading"),
    [
        ("f1", "ab", "Macro F1"),
        ("recall", "abc", "Macro recall"),
        ("binary_f1", "ab", "F1 of class b"),
        ("ap", "ab", "AP of class b"),
        ("roc_auc", "ab", "AUC"),
        ("roc_auc", "abc", "Macro AUC"),
    ],
)
def test_a_heading_says_which_classes_it_is_about(tmp_path, metric, classes, heading):
    write(tmp_path, result("gcn", metric=metric, data=data(class_names=list(classes))))
    assert f"Model {heading} 95% CI" in words(render(load(tmp_path), "table"))


def test_the_positive_class_stands_beside_a_macro_average(tmp_path):
    record, runs = result("gcn", [[0.706]], metric="f1", data=data(class_names=["no", "yes"]))
    runs["final", 0, 0].metrics.update(f1=0.706, binary_f1=0.474, accuracy=0.9)
    text = words(render(load(write(tmp_path, (record, runs))), "table"))
    assert "Macro F1 n F1 of class yes Params" in text and "gcn 70.6 1 47.4" in text


def test_the_caption_gives_the_preprocessing_and_the_models_that_ignore_weights(tmp_path):
    scaled = data(preprocessing=["weights divided by their mean", "codes embedded"])
    write(tmp_path, result("gcn", data=scaled), result("gat", data=scaled, ignores_weights=True))
    text = words(render(load(tmp_path), "table"))
    assert "Preprocessing: weights divided by their mean; codes embedded. Edge weights are not used by: gat." in text


@pytest.mark.parametrize("options", [{}, {"runs": True}, {"reference": "gcn"}])
def test_the_terminal_needs_80_columns(results, awkward_names, options):
    text = render(results, "table", **options)
    assert max(map(len, text.splitlines())) <= 80
    assert all(name in text for name in awkward_names)


def test_terminal_columns_line_up_and_names_are_not_markup(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    columns = [markup.Column("Model", ["[red]:smile:", "图网络"], key=True), markup.numbers("n", [5, 100])]
    lines = markup.terminal([markup.Table("Title", "Caption.", columns)]).splitlines()
    assert lines[2:6] == ["Model           n", "-" * 17, "[red]:smile:    5", "图网络        100"]


def test_control_characters_reach_no_terminal_or_spreadsheet(tmp_path):
    results = load(write(tmp_path, result("a\x1b[31m\r=b")))
    assert "a [31m =b" in render(results, "table") and "a [31m =b" in render(results, "csv")


@pytest.mark.parametrize("runs", [False, True])
def test_csv_has_full_precision_and_no_formulas(results, runs):
    text = render(results, "csv", runs=runs)
    frame, column = (results.runs, "test") if runs else (results.leaderboard(), "mean")
    assert pd.read_csv(io.StringIO(text), dtype=object)[column].astype(float).equals(frame[column])
    names = {row["model"] for row in csv.DictReader(io.StringIO(text))}
    assert {"'=1+1", "'-1--2", "'@a,\"b", "a_b&<i>|", "gcn"} <= names


def test_negative_numbers_stay_numbers_in_csv(results):
    rows = csv.DictReader(io.StringIO(render(results, "csv", reference="gcn")))
    assert next(float(row["difference"]) for row in rows if row["model"] == "mlp") < -0.5


def test_names_stay_text_in_markdown(results, awkward_names):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(render(results, "md", reference="=1+1"))
    page = page.replace("<strong>", "").replace("</strong>", "")
    assert all(f"<td>{escape(name)}</td>" in page for name in awkward_names)
    assert "<h3>odd_&lt;b&gt;&amp;</h3>" in page


def test_names_are_escaped_in_latex_and_html(results, awkward_names):
    assert r"a\_b\&\textless{}i\textgreater{}\textbar{}" in render(results, "latex")
    page = render(results, "html", runs=True)
    assert "a_b&amp;&lt;i&gt;|" in page
    assert not any(tag in page for tag in ("<i>", "<b>", "<x>", "<img"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(results, tmp_path):
    body = render(results, "latex", reference="gcn") + render(results, "latex", runs=True)
    many = [result(f"m{model}", benchmark=f"benchmark {number}") for model in range(12) for number in range(24)]
    body += results.matrix("latex") + load(write(tmp_path, *many)).matrix("latex", label="tab:long")
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "in alignment" not in done.stdout and "Float too large" not in done.stdout
    assert re.findall(r"newlabel\{(.*?)\}", (tmp_path / "paper.aux").read_text()).count("tab:long") == 1
    assert r"\newlabel{tab:results}" in (tmp_path / "paper.aux").read_text()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("runs", [False, True])
def test_a_folder_without_runs_is_reported(tmp_path, format, runs):
    assert render(load(write(tmp_path)), format, runs=runs).strip()
    write(tmp_path, result("gcn", [[None]], state="running"))
    assert runs or "0/1" in render(load(tmp_path), format)


def test_contradictions_are_refused(results):
    with pytest.raises(InputError, match="Did you mean 'latex'"):
        render(results, "latx")
    with pytest.raises(InputError, match="Give one of them"):
        render(results, "csv", runs=True, reference="gcn")


def test_the_summary_is_two_whole_files(results, tmp_path):
    assert write_summary(results, tmp_path) == tmp_path / "report.html"
    assert len(pd.read_csv(tmp_path / "leaderboard.csv")) == len(results.shown)
    (tmp_path / "report.html").unlink()
    (tmp_path / "report.html").mkdir()
    with pytest.raises(StorageError, match=r"report\.html"):
        write_summary(results, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["leaderboard.csv", "report.html"]


@pytest.mark.parametrize(("published", "row"), [(0.0842, "1 cn 8.42 1 8.42"), (0.084, "1 cn 8.4 1 8.4")])
def test_scores_are_as_fine_as_the_published_ones(tmp_path, published, row):
    write(tmp_path, result("cn", [[0.08421]], published=Published(mean=published, source="a paper")))
    assert f"{row} " in words(render(load(tmp_path), "table"))


def test_the_class_minus_one_is_no_formula():
    assert markup.csv(pd.DataFrame({"class": ["-1", "-1+1"]})) == "class\n-1\n'-1+1\n"


@pytest.mark.parametrize("name", ["leaderboard.csv", "report.html"])
def test_the_summary_replaces_itself_but_no_file_of_the_users(results, tmp_path, monkeypatch, name):
    monkeypatch.setattr(page, "DETAILED_BOARDS", 0)
    assert write_summary(results, tmp_path) == write_summary(results, tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="gnnbench did not write it"):
        write_summary(results, tmp_path)
    assert (tmp_path / name).read_text() == "mine"

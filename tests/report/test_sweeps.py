import csv
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ledgers import result, write

from gnnbench.report import charts
from gnnbench.report.formats import render
from gnnbench.report.results import load


def with_params(model, **params):
    record, runs = result(model, [[0.5]])
    return record, {place: replace(run, params={"hidden": 4} | params) for place, run in runs.items()}


def test_each_run_has_its_hyperparameters_as_columns(results, released):
    for runs in (results.runs, load(released).runs):
        for row in runs.to_dict("records"):
            assert json.loads(row["params"]).items() <= row.items()


def test_columns_keep_their_types_and_replace_no_other(tmp_path):
    first = with_params("a", seed=-7, heads=2, bias=True, alpha=1.0, kind="=1+1", huge=10**30)
    results = load(write(tmp_path, first, with_params("b", kind=-0.5), with_params("c", kind=True)))
    runs = results.runs
    assert list(map(str, runs.dtypes[["heads", "bias", "alpha"]])) == ["Int64", "boolean", "float64"]
    assert runs["params.seed"][0] == -7 != runs["seed"][0] and pd.isna(runs["heads"][1])
    rows = csv.DictReader(io.StringIO(render(results, "csv", runs=True)))
    assert [(row["kind"], row["heads"]) for row in rows] == [("'=1+1", "2"), ("-0.5", ""), ("True", "")]


def test_a_swept_key_is_a_column_and_a_line_chart(tmp_path):
    scores = {"gcn[layers=10,lr=0.1]": 0.3, "gcn[layers=2,lr=0.1]": 0.8, "gcn[layers=4,lr=0.1]": 0.7, "mlp": 0.5}
    scores |= {"gat[layers=2]": 0.6, "gat[layers=4]": np.nan, "gat[layers=10]": 0.4}
    results = load(
        write(tmp_path, *(result(name, [[score - 0.1, score, score + 0.1]]) for name, score in scores.items()))
    )
    table = results.leaderboard().set_index("model")
    assert table["layers"]["gcn[layers=10,lr=0.1]"] == 10 and pd.isna(table["layers"]["mlp"]) and "lr" not in table
    assert "Model | layers | Accuracy" in " ".join(render(results, "md").split())
    (board,) = results.boards
    chart = charts.board_charts(board, board.rows[:-1], dict.fromkeys(scores, 0))[1]
    (axes,) = chart.figure.axes
    assert (chart.title, chart.names) == ("Score against layers", ["gcn[lr=0.1]", "gat"])
    assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "4", "10"]
    assert [line.get_xydata().round(6).tolist() for line in axes.lines] == [
        [[1, 80], [2, 70], [3, 30]],
        [[1, 60], [3, 40]],
    ]
    assert axes.collections[0].get_segments()[0][:, 1] == pytest.approx([70, 90])


def test_words_are_swept_too_and_a_key_replaces_no_column(tmp_path):
    results = load(write(tmp_path, result("Net[rank=$low$]", [[0.6]]), result("Net[rank=false]", [[0.5]])))
    assert results.leaderboard()[["rank", "params.rank"]].to_numpy().tolist() == [[1, "$low$"], [2, False]]
    assert all(f">{tick}</text>" in render(results, "html") for tick in ("$low$", "false"))

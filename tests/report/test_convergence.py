from dataclasses import replace

import pandas as pd
import pytest
from ledgers import result, write

from gnnbench.report import charts
from gnnbench.report.export import export
from gnnbench.report.formats import render
from gnnbench.report.results import load

COUNTS = ["epoch_limit", "final_runs", "at_limit", "still_improving"]
RULE = {"epochs": 100, "patience": 20, "monitor": "metric"}


def trained(folder, ends, stopping, **fields):
    """One result whose final runs have these (epochs, best epoch)."""
    record, runs = result("gcn", [[0.5] * len(ends)], **fields)
    runs = {at: replace(runs[at], epochs=last, best_epoch=best) for at, (last, best) in zip(runs, ends, strict=True)}
    return load(write(folder, (record, runs), stopping=stopping))


def counts(results):
    return [None if pd.isna(number) else number for number in results.leaderboard()[COUNTS].iloc[0]]


@pytest.mark.parametrize(
    ("ends", "rule", "expected", "cell", "remark"),
    [
        ([(60, 40), (99, 79)], {}, [100, 2, 0, 0], None, ""),
        ([(97, 95), (99, 97)], {"patience": 2}, [100, 2, 0, 0], None, ""),
        ([(100, 90), (60, 40)], {}, [100, 2, 1, 0], " 1/2", ""),
        ([(100, 91), (60, 40)], {}, [100, 2, 1, 1], "‡1/2", "more epochs may change"),
        ([(100, 100), (100, 5), (100, 9)], {"patience": 0}, [100, 3, 3, 1], " 3/3", "Without early stopping, all do"),
        ([(100, 100), (100, 99)], {"patience": 0}, [100, 2, 2, 2], "‡2/2", "Without early stopping, all do"),
        ([(100, 100), (100, 100)], {"monitor": "last"}, [100, 2, 2, None], " 2/2", "is not judged: gcn"),
        ([(0, None)], {}, [None] * 4, None, ""),
    ],
)
def test_tables_and_exports_say_what_the_limit_ended(tmp_path, ends, rule, expected, cell, remark):
    export(original := trained(tmp_path / "out", ends, RULE | rule), tmp_path)
    assert counts(original) == counts(load(tmp_path)) == expected
    text = (tmp_path / "leaderboard.md").read_text(encoding="utf-8")
    assert (cell in text if cell else "At limit" not in text) and remark in text
    assert ("‡" in text) == ("‡" in (cell or ""))
    assert render(original, "latex").isascii()


@pytest.mark.parametrize(
    ("ends", "overrides", "expected"),
    [
        ([(100, 95), (60, 40)], {}, [100, 2, 1, 1]),
        ([(100, 100)], {}, [100, 1, 1, 1]),
        ([(100, 95)], {"epochs": 100}, [100, 1, 1, 1]),
        ([(100, 95)], {}, [None] * 4),
        ([(100, 95), (60, 55)], {}, [None] * 4),
    ],
)
def test_an_unrecorded_limit_is_used_only_if_it_is_certain(tmp_path, ends, overrides, expected):
    assert counts(trained(tmp_path, ends, {}, overrides=overrides)) == expected


def test_a_curve_has_its_marker_at_the_tested_epoch(tmp_path):
    record, runs = result("gcn", [[0.5]], epochs=1000)
    (board,) = load(write(tmp_path, (record, {at: replace(run, best_epoch=333) for at, run in runs.items()}))).boards
    (line,) = charts.board_charts(board, board.rows, {"gcn": 0})[-1].figure.axes[0].lines
    assert line.get_xdata()[line.get_markevery()].tolist() == [333]

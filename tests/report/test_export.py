import gzip
import json

import pandas as pd
import pytest
from ledgers import data, result, write

from gnnbench.errors import InputError
from gnnbench.report.export import export
from gnnbench.report.formats import render
from gnnbench.report.results import load


def test_an_export_reads_back_exactly(results, tmp_path):
    export(results, tmp_path)
    again = load(tmp_path)
    pd.testing.assert_frame_equal(again.runs, results.runs, check_exact=True)
    expected = results.leaderboard().replace("Put <x>_1.pt in /home/me/my data/raw.", "Put <x>_1.pt in raw.")
    pd.testing.assert_frame_equal(again.leaderboard(), expected, check_exact=True)
    assert "torch 2.13.0" in render(again, "html")
    assert len(pd.read_csv(tmp_path / "hyperparameters.csv").query("benchmark == 'toy'")) == 4 * 5


def test_exporting_again_changes_no_byte(results, tmp_path):
    first = export(results, tmp_path / "a")
    second = export(load(tmp_path / "a"), tmp_path / "b")
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_no_path_of_the_machine_is_exported(tmp_path):
    reason = "No file '/home/me/my data/x.pt'. Get https://example.org/a/x.pt and/or retry (3/10)."
    private = {"definition": {"file": "/home/me/b.yaml"}, "model_reference": "/home/me/my nets/my.py:Net"}
    write(tmp_path / "out", result("Net", **private), result("gcn", [], state="missing data", reason=reason))
    for path in export(load(tmp_path / "out"), tmp_path / "shared"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"/home" not in content and b"my data" not in content and b"my nets" not in content
    net, gcn = (shown.record for shown in load(tmp_path / "shared").shown)
    assert net.model_reference == "my.py:Net"
    assert gcn.reason == "No file 'x.pt'. Get https://example.org/a/x.pt and/or retry (3/10)."


def test_a_new_model_is_ranked_against_exported_baselines(tmp_path):
    export(load(write(tmp_path / "ours", result("gcn"))), tmp_path / "baselines")
    write(tmp_path / "theirs", result("mine", [[0.9, 0.95]]), result("other", data=data(digest="edited")))
    rows = load(tmp_path / "baselines", tmp_path / "theirs").leaderboard()
    assert list(zip(rows["model"], rows["rank"], strict=True)) == [("mine", 1), ("gcn", 2), ("other", 1)]


@pytest.mark.parametrize(
    ("name", "content"),
    [("results.json", "{"), ("results.json", "[]"), ("results.json", json.dumps({"format": 99})), ("runs.csv.gz", "x")],
)
def test_a_damaged_export_is_refused(tmp_path, name, content):
    export(load(write(tmp_path / "out", result("gcn"))), tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match="Cannot read the export"):
        load(tmp_path)


def test_an_export_of_two_folders_shows_all_that_they_showed(tmp_path):
    folders = [write(tmp_path / name, result("gcn", data=data(digest=name))) for name in "ab"]
    export(load(*folders), tmp_path / "shared")
    assert list(load(tmp_path / "shared").leaderboard()["data_digest"]) == ["a", "b"]

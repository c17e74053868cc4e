import gzip
import json
from dataclasses import replace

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
    private["transform"] = {"name": "pe", "digest": "0", "steps": [{"name": "/home/me/my nets/my.py:pe"}]}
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


@pytest.mark.parametrize(
    "name", ["results.json", "leaderboard.md", "leaderboard.csv", "hyperparameters.csv", "runs.csv.gz"]
)
def test_a_users_file_is_not_replaced(results, tmp_path, name):
    (tmp_path / name).write_text(mine := '{"format": 1, "results": [{"score": 3}]}')
    with pytest.raises(InputError, match=f"{name} would be replaced"):
        export(results, tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, mine)]


def test_an_export_replaces_an_export_and_leaves_other_files(results, tmp_path):
    export(load(write(tmp_path / "out", result("gcn"))), tmp_path)
    (tmp_path / "notes.md").write_text("mine")
    export(results, tmp_path)
    assert len(load(tmp_path).shown) == len(results.shown) and (tmp_path / "notes.md").read_text() == "mine"


def test_an_output_folder_takes_only_its_own_export(results, tmp_path):
    with pytest.raises(InputError, match="would hide the exported results"):
        export(results, write(tmp_path, result("gcn")))
    assert all(path.is_file() for path in export(load(tmp_path), tmp_path))


@pytest.mark.parametrize(
    "new",
    [
        {"data": data(test_size=None, preprocessing=["codes embedded"])},
        {"data": data(test_size=None), "ignores_weights": True},
        {"data": data(test_size=7)},
    ],
)
def test_what_format_1_lacks_is_exported(tmp_path, new):
    record, runs = result("gcn", **new)
    export(load(write(tmp_path / "out", (record, runs))), tmp_path)
    assert load(tmp_path).shown[0].record == record
    assert json.loads((tmp_path / "results.json").read_text())["format"] == 2


def test_an_edited_stopping_rule_is_not_ranked_with_an_export(tmp_path):
    export(load(write(tmp_path / "a", result("gcn", definition={"epochs": 5, "data": "/home/me"}))), tmp_path)
    write(tmp_path / "b", result("gat", definition={"epochs": 200}))
    assert list(load(tmp_path, tmp_path / "b").leaderboard()["table"]) == ["toy (epochs=5, cut down)", "toy"]


def test_chosen_hyperparameters_keep_their_types_and_digits(tmp_path):
    chosen = {"lr": 0.1 + 0.2, "hidden": 16, "alpha": 1.0, "bias": False, "heads": None, "kind": "=1,\n"}
    record, runs = result("gcn", [[0.5]])
    results = load(write(tmp_path / "out", (record, {place: replace(runs[place], params=chosen) for place in runs})))
    export(results, tmp_path)
    for table in (results.hyperparameters(), pd.read_csv(tmp_path / "hyperparameters.csv")):
        assert repr(json.loads(table["params"][0])) == repr(dict(sorted(chosen.items())))

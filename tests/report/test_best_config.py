from dataclasses import replace

import pandas as pd
import pytest
import yaml
from ledgers import result, write

import gnnbench
from gnnbench.errors import InputError
from gnnbench.planning.requests import assignments_in
from gnnbench.report.formats import render
from gnnbench.spec import catalog

HERE = {"mlflow": False, "workers": 1, "device": "cpu"}
NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, width, gain=1.0):
        super().__init__()
        self.gain, self.a, self.b = gain, torch.nn.Linear(in_channels, width), torch.nn.Linear(width, out_channels)

    def forward(self, x, edge_index):
        return self.gain * self.b(self.a(x).relu())
"""
SUITE = """
trials: 4
seeds: 1
seed: 5
folds: 2
benchmarks:
  - {benchmark: digits-node, models: [gcn, labelprop], epochs: 4, set: {gcn.layers: [1, 2], gcn.edges: none}}
  - benchmark: mine.yaml
    models:
      - {model: ./my.py:Net, params: {epochs: 6, gain: 2.0}, space: {width: [2, 32]}, transform: pyg:NormalizeFeatures}
      - {model: sage, name: slim, params: {hidden: 4, epochs: 3}}
"""


def finals(results):
    runs = results.runs.query("stage == 'final'").sort_values(["benchmark", "model", "fold"], ignore_index=True)
    return runs[["benchmark", "model", "fold", "seed", "params", "epochs", "val", "val_loss", "test"]]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    (folder / "my.py").write_text(NET)
    (folder / "suite.yaml").write_text(SUITE)
    (folder / "mine.yaml").write_text(catalog.shipped()["digits-node"].read_text())
    return gnnbench.run(folder / "suite.yaml", out=folder / "out", **HERE)


def test_the_suite_gives_each_fold_its_scores_again(searched, tmp_path):
    assert finals(searched).groupby("model")["params"].nunique().max() == 2
    *_, suite = searched.write_best_config(tmp_path / "best.yaml")
    again = gnnbench.run(suite, out=tmp_path / "again", **HERE)
    pd.testing.assert_frame_equal(finals(again), finals(searched), check_exact=True)
    assert set(again.runs["stage"]) == {"final"}
    assert "Budget: earlier choices (4 trials with pruning), 1 seed per fold" in render(again, "md")
    text = suite.read_text()
    again.write_best_config(suite)
    assert suite.read_text() == text


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("", "", {"models": "gat"}, "Drop --models"),
        ("", "", {"trials": 2}, "Drop --models"),
        ("", "", {"set": {"lr": 0.1}}, "Drop --models"),
        ("", "", {"folds": 3}, "made on other or fewer folds"),
        ("[gcn]", "[gcn, gat]", {}, "one model beside them"),
        (" hidden:", " hiden:", {}, "Did you mean 'hidden'"),
        ("gcn.layers: 1", "gcn.layers: 3", {}, "contradict its fixed layers"),
    ],
)
def test_choices_are_refused_where_they_do_not_hold(searched, tmp_path, old, new, flags, message):
    (suite,) = searched.select("gcn").write_best_config(tmp_path / "best.yaml")
    suite.write_text(suite.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        gnnbench.plan(suite, out=tmp_path, workers=1, **flags)


@pytest.mark.parametrize(("by", "verdict"), [("8 trials", "not tested"), ("no search", "worse")])
def test_choices_are_not_ranked_with_recipes_nor_tested_over_the_seeds_of_one_search(tmp_path, by, verdict):
    rerun = [
        result(name, [[top, top - 0.01, top]], overrides={"chosen_by": by}) for name, top in (("a", 1), ("b", 0.5))
    ]
    rows = gnnbench.load(write(tmp_path, result("a"), *rerun)).leaderboard()
    assert list(rows["verdict"]) == ["best", "best", verdict] and rows["table"].nunique() == 2


def test_what_cannot_be_rerun_is_named_and_a_users_file_stays(tmp_path, capfd):
    made = [result("gcn", model_reference="gcn"), result("gat", [[None]], model_reference="gat"), result("Net")]
    results = gnnbench.load(write(tmp_path, *made))
    (suite,) = results.write_best_config(tmp_path / "best.yaml")
    assert [entry["models"] for entry in yaml.safe_load(suite.read_text())["benchmarks"]] == [["gcn"]]
    said = capfd.readouterr().err
    assert all(part in said for part in ("gat on toy: it is not complete", "Net on toy: its model", "Put toy.yaml"))
    suite.write_text("mine")
    for name, message in (("best.yaml", "did not write it"), ("ledger.db", "must end in .yaml")):
        with pytest.raises(InputError, match=message):
            results.write_best_config(tmp_path / name)
    assert suite.read_text() == "mine"


@pytest.mark.parametrize(("folder", "benchmark"), [("export", "papers.yaml"), ("out", "best-papers-")])
def test_a_users_benchmark_is_not_taken_for_a_shipped_suite_of_its_name(released, tmp_path, folder, benchmark):
    *_, suite = (
        gnnbench.load(released.with_name(folder)).select("gcn", "papers").write_best_config(tmp_path / "best.yaml")
    )
    (entry,) = yaml.safe_load(suite.read_text())["benchmarks"]
    assert entry["benchmark"].startswith(benchmark) and len(entry["choices"]["folds"]) == 2


def test_a_row_of_runs_gives_back_exactly_its_hyperparameters(tmp_path):
    record, runs = result("Net", [[0.5]])
    params = {"hidden": 4, "gain": 2.0, "seed": 3, "heads": None}
    row = gnnbench.load(write(tmp_path, (record, {at: replace(runs[at], params=params) for at in runs}))).runs.iloc[0]
    assert repr(assignments_in(row)) == repr(dict(sorted(params.items())))

"""Word features are searched raw and row-normalised, and the other columns stay as they are."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
import yaml
from torch_geometric.data import Data

import gnnbench
from gnnbench.errors import InputError
from gnnbench.tasks.base import LoaderConfig
from gnnbench.tasks.columns import Columns
from gnnbench.tasks.node import NodeTask
from gnnbench.tasks.words import Words

RANDOM = np.random.default_rng(0)
COUNTS = (RANDOM.integers(1, 4, (60, 40)) * (RANDOM.random((60, 40)) < 0.08)).astype("f")
BINARY = np.sign(COUNTS)
SHARES = BINARY / BINARY.sum(1, keepdims=True).clip(min=1)
SEARCH = {"trials": 8, "seeds": 1, "folds": 1, "epochs": 2, "workers": 1, "mlflow": False}
OWN = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

    def forward(self, x, edge_index):
        return super().forward(x)
"""


def data(x):
    return Data(torch.tensor(x), torch.stack([torch.arange(60), torch.arange(60).roll(3)]), y=torch.arange(60) % 3)


def scalings(benchmark, out, **settings):
    trials = gnnbench.run(benchmark, out=out, **SEARCH | {"models": "gcn"} | settings).runs.query("stage == 'search'")
    return {json.loads(params)["word_scaling"] for params in trials["params"]}


@pytest.mark.parametrize("sparse", [True, False])
def test_each_run_of_a_pack_gets_its_own_scaling_and_continuous_columns_stay_standardised(sparse):
    plan, words = toys.plan("gcn", "node"), COUNTS[:40]
    x, kinds = np.c_[words, 50 + np.arange(40)].astype("f"), ("unscaled",) * 40 + ("continuous",)
    task = NodeTask(replace(plan.problem, graphs=replace(plan.problem.graphs, x=x), x_kinds=kinds, scaled=True))
    split = plan.runs[0].split
    config = LoaderConfig([task.preprocessing(split)] * 3, {}, sparse, word_scalings=["given", "sum", "max"])
    given = task.loader(config).whole.x
    if sparse:
        rows, columns = given.pattern.rows.flat, given.pattern.columns.flat
        given = torch.stack([torch.zeros(40, 41).index_put((rows, columns), row) for row in given.nonzeros])
    trained = x[split.train.items, 40]
    for found, size in zip(given, (1, words.sum(1, keepdims=True), words.max(1, keepdims=True)), strict=True):
        np.testing.assert_allclose(found[:, :40], words / np.maximum(size, 1), rtol=1e-6)
        np.testing.assert_allclose(found[:, 40], (x[:, 40] - trained.mean()) / trained.std(), atol=1e-5)


@pytest.mark.parametrize(
    ("x", "searched"),
    [(BINARY, ("given", "sum")), (COUNTS, ("given", "sum")), (SHARES, ("given", "max")), (np.eye(40), ("given",))],
)
def test_the_search_tries_the_form_that_the_data_does_not_have(x, searched):
    assert Words.of(x, Columns.of(x, (), scaled=False)).searched == searched


@pytest.mark.parametrize("x", [BINARY[:, :31], -BINARY, 1 - BINARY], ids=["few", "negative", "dense"])
def test_other_features_are_no_words(x):
    assert Words.of(x, Columns.of(x, (), scaled=False)) is None


@pytest.mark.parametrize("task", ["node", "link"])
def test_a_users_model_is_searched_with_both_forms(task, tmp_path):
    (file := tmp_path / "own.py").write_text(OWN)
    benchmark = gnnbench.from_pyg(data(BINARY), task=task)
    assert scalings(benchmark, tmp_path / "out", models=f"{file}:Net") == {"given", "sum"}


def test_a_scaling_that_the_user_has_settled_is_not_searched_away(tmp_path):
    benchmark, file = gnnbench.from_pyg(data(BINARY)), tmp_path / "words.yaml"
    assert scalings(benchmark, tmp_path / "set", set={"word_scaling": "sum"}) == {"sum"}
    entry = {"model": "gcn", "transform": "pyg:NormalizeFeatures"}
    assert scalings(benchmark, tmp_path / "transform", models=[entry]) == {"given"}
    benchmark.save(file)
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"features": {"scaling": "rows"}}))
    assert scalings(str(file), tmp_path / "file") == {"given"}


def test_a_scaling_is_refused_where_there_are_no_words():
    with pytest.raises(InputError, match="word_scaling would change nothing"):
        gnnbench.plan(gnnbench.from_pyg(data(RANDOM.random((60, 3), "f"))), models="gcn", set={"word_scaling": "sum"})

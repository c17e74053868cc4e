"""`--max-params` keeps every trial and final run of every network under one number of parameters."""

import json
import random
import sqlite3
from pathlib import Path

import pytest
import trials
from search.test_settings import rows, searched
from typer.testing import CliRunner

import gnnbench
from gnnbench.cli import app
from gnnbench.engine.pack import trainable
from gnnbench.errors import InputError
from gnnbench.spec.base import TASKS
from gnnbench.spec.settings import Budget
from gnnbench.store import ledger

SOURCE = """
import torch

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, width=64, depth=1, alpha=0.5):
        super().__init__()
        assert width != 13, "an unlucky width"
        inner = [torch.nn.Linear(width, width) for _ in range(depth - 1)]
        self.lin = torch.nn.Sequential(torch.nn.LazyLinear(width), *inner, torch.nn.Linear(width, out_channels))
        self.frozen = torch.nn.Parameter(torch.ones(5000), requires_grad=False)

    def forward(self, x, edge_index):
        return self.lin(x)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(SOURCE)


def size(experiment, params):
    with experiment.model.loaded():
        return sum(
            each.numel() for each in trainable(experiment.model.build(experiment.problem.shape, params)).values()
        )


def net(**space):
    return [{"model": "./my.py:Net", "space": space}]


def net_size(width):
    """Count for `digits-node`, which has 64 features and 10 classes."""
    return 75 * width + 10


def tried_within(experiment, most, count):
    tried, finals = searched(experiment, random.Random(0))
    assert len(tried) == count and max(size(experiment, run.params) for run in tried + finals) <= most
    return [run.params for run in tried]


@pytest.mark.parametrize(
    ("given", "count"),
    [(100000, 100_000), ("100000", 100_000), ("100k", 100_000), ("1.5M", 1_500_000), ("1e5", 100_000)],
)
def test_a_budget_may_have_a_unit(given, count):
    assert Budget.parse({"max_params": given}).max_params == count


@pytest.mark.parametrize("given", [0, "0k", "-5", "many", "1.5", "1.2345k", 2.5, True, float("inf"), ""])
def test_a_bad_budget_is_refused(given):
    with pytest.raises(InputError, match="max_params"):
        Budget.parse({"max_params": given})


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("model", "step"), [("gcn", 1), ("gat", 8), ("pyg:GraphConv", 1)])
def test_a_recipe_is_narrowed_to_the_widest_that_fits_and_gets_all_its_trials(model, step, task, capsys):
    (row,) = rows(f"digits-{task}", models=model, trials=10, folds=1, max_params=3000)
    experiment, recipe = row.experiment, row.experiment.variant.recipe
    assert size(experiment, recipe) <= 3000 < size(experiment, recipe | {"hidden": recipe["hidden"] + step})
    assert tried_within(experiment, 3000, 10)[0] == recipe
    assert f"hidden={recipe['hidden']}," in capsys.readouterr().err


def test_a_budget_that_everything_meets_leaves_the_trials_as_they_were():
    models = ["gcn", *net(width={"low": 16, "high": 40})]
    free, limited = (
        [
            tried_within(row.experiment, 10**6, 12)
            for row in rows("digits-node", models=models, trials=12, folds=1, **cap)
        ]
        for cap in ({}, {"max_params": "1M"})
    )
    assert free == limited


def test_a_searched_depth_is_narrowed_trial_by_trial():
    models = [{"model": "gcn", "name": "deep", "space": {"layers": [2, 6]}}]
    (row,) = rows("digits-node", models=models, trials=8, folds=1, max_params=2000)
    assert {params["layers"] for params in tried_within(row.experiment, 2000, 8)} == {2, 6}


def test_a_width_that_the_user_fixed_is_kept():
    narrow, wide = rows("digits-node", models="gcn", set={"hidden": [16, 64]}, trials=8, folds=1, max_params=1300)
    assert {params["hidden"] for params in tried_within(narrow.experiment, 1300, 8)} == {16}
    assert (wide.record.state, wide.experiment) == ("skipped", None)
    assert wide.record.reason == f"it has at least {net_size(64):,} parameters, and --max-params is 1,300"


@pytest.mark.parametrize("count", [0, 8])
@pytest.mark.parametrize(
    ("space", "width"),
    [
        ({"width": [128, 4, 16, 64], "depth": [1, 3], "alpha": {"low": 0.1, "high": 0.9}}, 16),
        ({"width": {"low": 2, "high": 2000}}, 17),
        ({"width": [*range(400, 15, -1)]}, None),
    ],
)
def test_a_users_recipe_is_replaced_by_the_largest_candidate_that_fits(space, width, count):
    (row,) = rows("digits-node", models=net(**space), trials=count, folds=1, max_params=net_size(17))
    recipe = row.experiment.variant.recipe
    assert recipe["width"] in ([width] if width else [16, 17]) and recipe.get("alpha", 0.5) == 0.5
    assert len({params["lr"] for params in tried_within(row.experiment, net_size(17), count)}) == count


def test_a_recipe_that_fits_where_its_space_does_not_gets_all_its_trials():
    (row,) = rows(
        "digits-node", models=net(width={"low": 100, "high": 200}), trials=4, folds=1, max_params=net_size(64)
    )
    assert {params["width"] for params in tried_within(row.experiment, net_size(64), 4)} == {64}


def test_a_model_with_nothing_that_fits_is_skipped_and_a_control_is_not():
    mine, control = rows("digits-node", models=[*net(width=[8, 32]), "labelprop"], max_params=100)
    assert mine.record.state == "skipped" and f"at least {net_size(8)} parameters" in mine.record.reason
    assert control.record.state == "running"
    with pytest.raises(InputError, match=f"Nothing to run: gcn .* at least {net_size(1)} parameters"):
        rows("digits-node", models="gcn", max_params=10, trials=0)


def test_a_recipe_that_cannot_be_built_fails_with_its_error():
    broken, _ = rows("digits-node", models="./my.py:Net", set={"width": [13, 8]}, max_params="1M")
    assert broken.record.state == "failed" and "an unlucky width" in broken.record.reason


def test_a_folder_keeps_budgets_apart_and_verifies():
    settings = {"models": ["gcn", *net(width=[2, 4, 64])], "trials": 3, "seeds": 1, "folds": 1, "epochs": 2}
    Path("suite.yaml").write_text(
        json.dumps({"benchmarks": [str(trials.rings(Path()))], "max_params": "1k"} | settings)
    )
    gnnbench.run("suite.yaml", out="out", mlflow=False, workers=1)
    command = "run suite.yaml --max-params 0.06k --out out --no-mlflow --workers 1"
    done = CliRunner().invoke(app, command.split())
    assert done.exit_code == 0 and "at most 60 parameters" in " ".join(done.stdout.split())
    boards = gnnbench.load("out").boards
    assert [(board.title, len(board.ranked)) for board in boards] == [
        (f"rings (max_params={most}, cut down)", 2) for most in (1000, 60)
    ]
    largest = [max(result.runs["parameters"].max() for result in board.results) for board in boards]
    assert largest[1] <= 60 < largest[0] <= 1000
    found = gnnbench.verify("out", sample=4)
    assert found.problems == [] and found.table["identical"].sum() == found.table["replayed"].sum() > 0
    with sqlite3.connect(Path("out", ledger.FILE)) as book:
        book.execute("UPDATE runs SET parameters = 61")
    assert "it has 61 parameters, and may have 60" in gnnbench.verify("out", sample=0).problems[0]

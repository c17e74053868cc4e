"""Settings as people write them in suites and in Python."""

import numpy as np
import pytest
import torch

import gnnbench
from gnnbench.planning.requests import assignments_in, expand
from gnnbench.spec.settings import Budget


def test_a_suite_reads_exponents_as_numbers(tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text(
        "benchmarks: [digits-node]\nset: {eps: [1e-3, 2.5E2, e5]}\n"
        "models: [{model: 'pyg:GENConv', params: {eps: 1e-5}, space: {t: [1e-1, 2]}}]"
    )
    (request,) = expand([suite], Budget())
    assert request.budget.set == {"eps": (0.001, 250.0, "e5")}
    assert request.budget.models == ({"model": "pyg:GENConv", "params": {"eps": 1e-5}, "space": {"t": [0.1, 2]}},)


@pytest.mark.parametrize("values", [range(2, 4), np.arange(2, 4), list(np.arange(2, 4))])
def test_whole_numbers_stay_whole(values, tmp_path):
    plan = gnnbench.plan(
        "digits-node", models="pyg:ChebConv", set={"K": values}, device=torch.device("cpu"), out=tmp_path
    )
    assert plan["model"].tolist() == ["ChebConv[K=2]", "ChebConv[K=3]"]


def test_a_misspelt_setting_gets_the_right_one():
    with pytest.raises(gnnbench.InputError, match="Did you mean 'workers'"):
        gnnbench.plan("digits-node", worker=1)


def test_inspect_asks_for_names(tmp_path):
    with pytest.raises(gnnbench.InputError, match="leaderboard's names"):
        gnnbench.inspect(tmp_path, "digits-node", torch.nn.Linear)


def test_a_cell_that_the_user_adds_to_a_row_changes_that_hyperparameter():
    row = {"benchmark": "cora", "model": "gcn", "fold": 0, "params": '{"hidden": 64, "lr": 0.01}'}
    assert assignments_in(row | {"hidden": 7.0, "heads": 2}) == {"hidden": 7, "lr": 0.01, "heads": 2}
    assert assignments_in(row | {"stage": "final", "test": 0.8, "hidden": 7}) == {"hidden": 7, "lr": 0.01}

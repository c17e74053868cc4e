"""Correct and Smooth is the built-in MLP, followed by PyG's CorrectAndSmooth."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
from torch.testing import assert_close
from torch_geometric.nn import CorrectAndSmooth

from gnnbench.models.cs import FLOOR
from gnnbench.tasks.problem import Part

ALPHAS = [{}, {"correct_alpha": 0.3, "smooth_alpha": 0.9}, {"correct_alpha": 0.6, "smooth_alpha": 0.2}]


def outputs(plan):
    """Return each run's outputs for all nodes after the last epoch."""
    trainer = toys.trainer(plan, torch.float64)
    epochs = trainer.train()
    for _ in range(plan.stopping.epochs):
        next(epochs)
    return trainer.predict(trainer.pack, trainer.loader.held_out([np.arange(40)] * len(plan.runs)))


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_an_mlp_that_pyg_corrects_and_smooths(runs, weighted):
    plan = toys.plan("cs", "node", ALPHAS[:runs], hops=7)
    plan = toys.weighted(plan) if weighted else plan
    graphs = plan.problem.graphs
    edges = torch.tensor(graphs.edges.repeat(graphs.edge_weight.astype(int) if weighted else 1, 1)).long()
    for run, found, logits in zip(
        plan.runs, outputs(plan), outputs(toys.plan("mlp", "node", [{}] * runs)), strict=True
    ):
        stock = CorrectAndSmooth(7, run.params["correct_alpha"], 7, run.params["smooth_alpha"])
        expected = stock(
            logits.softmax(1), torch.tensor(run.split.train.labels), torch.tensor(run.split.train.items), edges
        )
        assert_close(found.exp() - FLOOR, expected, rtol=0, atol=1e-6)


def test_validation_labels_change_no_output():
    plan = toys.plan("cs", "node")
    splits = [replace(run.split, val=Part(run.split.val.items, (run.split.val.labels + 1) % 3)) for run in plan.runs]
    scrambled = plan.of([replace(run, split=split) for run, split in zip(plan.runs, splits, strict=True)])
    assert torch.equal(outputs(scrambled), outputs(plan))

"""GRAND trains as a plain loop does, in which each sample propagates all the features before its MLP."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys
from torch.testing import assert_close
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

from gnnbench.models.registry import MODELS
from gnnbench.ops import dropout
from gnnbench.tasks.problem import Shape


def mask(shape, rate):
    return torch.rand(shape, generator=torch.Generator().manual_seed(len(shape) + shape[-1])) >= rate


@pytest.fixture
def fixed_masks(monkeypatch):
    def drop(x, rate):
        rate = rate.view(-1, *[1] * (x.ndim - 1))
        return x * mask(x.shape[1:], rate) / (1 - rate)

    monkeypatch.setattr(dropout, "_drop", drop)


def plain(plan, run):
    """Train one run, and return its parameters and its logits for the validation nodes."""
    p, graphs, train = run.params, plan.problem.graphs, run.split.train
    x, nodes = torch.tensor(graphs.x).double(), len(graphs.x)
    edges = torch.tensor(graphs.edges).long()
    weights = torch.ones(edges.shape[1]) if graphs.edge_weight is None else torch.tensor(graphs.edge_weight)
    edges, weights = gcn_norm(edges, weights.double() / weights.double().mean(), nodes)
    adjacency = to_dense_adj(edges, edge_attr=weights)[0].T
    mixed = sum(adjacency.matrix_power(hop) for hop in range(p["hops"] + 1)) / (p["hops"] + 1)
    net = next(plan.model.initial(plan.problem.shape, [(p, run.seed)])).double()
    adam = torch.optim.Adam(net.parameters(), p["lr"], weight_decay=p["weight_decay"])
    for _ in range(plan.stopping.epochs):
        logs = []
        for sample in range(p["samples"]):
            h = mixed @ (x * mask((nodes, p["samples"], 1), p["drop_node"])[:, sample])
            h = net.first(h * mask(h.shape, p["input_dropout"]) / (1 - p["input_dropout"])).relu()
            h = h * mask((nodes, p["samples"], p["hidden"]), p["dropout"])[:, sample] / (1 - p["dropout"])
            logs.append(net.second(h).log_softmax(1))
        powers = (sum(log.exp() for log in logs) / len(logs)).detach() ** (1 / p["temperature"])
        sharpened = powers / powers.sum(1, keepdim=True)
        losses = [
            F.cross_entropy(log[train.items], torch.tensor(train.labels), label_smoothing=p["label_smoothing"])
            + p["consistency"] * (log.exp() - sharpened).square().sum(1).mean()
            for log in logs
        ]
        adam.zero_grad()
        (sum(losses) / len(losses)).backward()
        adam.step()
    logits = net.second(net.first(mixed @ x * (1 - p["drop_node"])).relu())
    return torch.cat([weight.flatten() for weight in net.parameters()]), logits[run.split.val.items]


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("input_dropout", [0.0, 0.25])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_trains_as_the_plain_loop(runs, input_dropout, weighted, fixed_masks):
    each = [{"drop_node": 0.5}, {"drop_node": 0.25, "label_smoothing": 0.1}, {"drop_node": 0.75}][:runs]
    shared = {"samples": 3, "consistency": 0.7, "temperature": 0.3, "dropout": 0.125, "input_dropout": input_dropout}
    plan = toys.plan("grand", "node", each, **shared)
    plan = toys.weighted(plan) if weighted else plan
    trainer = toys.trainer(plan, torch.float64)
    epochs = trainer.train()
    for _ in range(plan.stopping.epochs):
        next(epochs)
    found = trainer.predict(trainer.pack, trainer.val_batches)
    for row, run in enumerate(plan.runs):
        weights, logits = plain(plan, run)
        assert_close(trainer.pack.weights[row], weights, rtol=0, atol=1e-7)
        assert_close(found[row, : len(logits)], logits, rtol=0, atol=1e-7)


@pytest.mark.parametrize("input_dropout", [0.0, 0.25])
def test_the_samples_of_a_step_differ(input_dropout):
    trainer = toys.trainer(toys.plan("grand", "node", samples=2, input_dropout=input_dropout))
    first, second = trainer.losses(*trainer.loader.step(None))[0].unbind(2)
    assert (first != second).any(2).float().mean() > 0.5


def test_the_negative_initial_weights_are_those_of_the_authors_code():
    model, params = MODELS["grand"], toys.settings("grand", "node", hidden=32, negative_init=True)
    weights = next(model.initial(Shape("node", 2000, 7), [(params, 0)])).first.weight.detach()
    np.testing.assert_allclose([weights.mean(), weights.std()], [-(32**-0.5), 32**-0.5], rtol=0.02)

"""Runs that pause at a rung, and continue in another pack."""

import pickle
from dataclasses import replace

import numpy as np
import own_models
import pytest
import torch
import toys
from torch_geometric.nn import GCNConv, global_mean_pool

from gnnbench.engine import jobs
from gnnbench.engine.adam import Adam
from gnnbench.engine.plans import Origin


def until(plan, epochs):
    return plan.of([replace(run, until=epochs) for run in plan.runs])


def train(plan):
    ((finished,),), _ = jobs.run_job([plan], "cpu")
    return finished


def continued(plan, earlier, states):
    """The plan's runs, as survivors of the pack `earlier`."""
    origins = [Origin(run.key, "pack", earlier, states.get(run.key, b"")) for run in plan.runs]
    return plan.of([replace(run, origin=origin) for run, origin in zip(plan.runs, origins, strict=True)])


def curves(finished):
    return [outcome.curves.tobytes() for outcome in finished.outcomes.values()]


@pytest.mark.parametrize(("name", "task"), toys.TRAINED)
def test_every_model_continues_alone_with_the_bits_of_an_unbroken_run(name, task):
    plan = toys.plan(name, task, [{}], epochs=6, dropout=0.3, norm="batch", drop_edge=0.2, schedule="cosine")
    paused = train(first := until(plan, 3))
    assert [(outcome.status, outcome.epochs) for outcome in paused.outcomes.values()] == [("pruned", 3)]
    (whole,), (resumed,) = (train(p).outcomes.values() for p in (plan, continued(plan, first, paused.states)))
    np.testing.assert_equal(vars(resumed), vars(whole))


@pytest.mark.parametrize("task", ["node", "graph"])
def test_a_state_fits_a_pack_whose_other_runs_have_other_options(task):
    options = [
        {"schedule": "plateau", "lr_patience": 0, "lr": 0.3},
        {"optimizer": "adamw", "warmup": 6},
        {"clip": 0.1, "decay_on": "first"},
        {"weight_decay": 0.1},
    ]
    plan, states = toys.plan("gin", task, options, epochs=9, norm="batch", batch_size=32), {}
    for pack in (plan.runs[:2], plan.runs[2:3], plan.runs[3:]):
        toys.finish(trainer := toys.trainer(until(plan.of(pack), 5), torch.float64))
        states |= pickle.loads(pickle.dumps(trainer.paused))
    for pack in (plan.runs[::-2], plan.runs[::2]):
        trainer = toys.trainer(plan.of(pack), torch.float64)
        trainer.resume([states[run.key] for run in pack])
        for run, outcome in zip(pack, toys.finish(trainer), strict=True):
            (alone,) = toys.finish(toys.trainer(plan.of([run]), torch.float64))
            np.testing.assert_allclose(outcome.curves, alone.curves, rtol=1e-5)
            np.testing.assert_allclose(outcome.predictions, alone.predictions, atol=1e-6)
        assert trainer.run_epochs == 4 * len(pack)


def test_a_run_that_has_stopped_by_its_rung_does_not_pause():
    plan = toys.plan("gcn", "node", [{"lr": 1e-30}, {"lr": 1e30}, {}], epochs=20, patience=2)
    finished = train(until(replace(plan, stopping=replace(plan.stopping, monitor="loss")), 3))
    assert [outcome.status for outcome in finished.outcomes.values()] == ["ok", "diverged", "pruned"]
    assert list(finished.states) == ["run 2"]


@pytest.mark.parametrize("loss", ["all", "one", "another environment"])
def test_a_lost_state_is_made_again_with_the_same_bits(loss):
    first = until(whole := toys.plan("gcn", "link", epochs=8, dropout=0.3), 4)
    plan, states = whole.of(whole.runs[1:]), train(first).states
    foreign = {key: b"another stamp" + state for key, state in states.items()}
    left = {"all": {}, "one": {"run 1": states["run 1"]}, "another environment": foreign}[loss]
    assert curves(train(continued(plan, first, left))) == curves(train(continued(plan, first, states)))


def test_a_pack_starts_anew_if_a_run_no_longer_reaches_its_rung():
    plan = toys.plan("gcn", "node", [{}, {"lr": 1e-30}], epochs=8, patience=2, dropout=0.3)
    assert curves(train(continued(plan, until(plan, 4), {}))) == curves(train(plan))


def test_a_job_brings_back_only_so_many_bytes_of_states(monkeypatch):
    plan = until(toys.plan("gcn", "node", epochs=8), 4)
    monkeypatch.setattr(jobs, "JOB_STATE_BYTES", 1.5 * sum(map(len, train(plan).states.values())))
    assert [len(finished.states) for (finished,) in jobs.run_job([plan, plan], "cpu")[0]] == [3, 0]


class Stateless(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv, self.norm = GCNConv(in_channels, out_channels), torch.nn.BatchNorm1d(out_channels)

    def forward(self, x, edge_index, batch=None):
        x = self.norm(self.conv(torch.nn.functional.dropout(x, 0.3, self.training), edge_index))
        return x if batch is None else global_mean_pool(x, batch)


class Counting(Stateless):
    steps = 0

    def forward(self, x, edge_index, batch=None):
        self.steps += self.training
        return super().forward(x, edge_index, batch) * self.steps


class CountingInItsClass(Stateless):
    steps = 0

    def forward(self, x, edge_index, batch=None):
        type(self).steps += self.training
        return super().forward(x, edge_index, batch) * self.steps


class DrawingItsOwn(Stateless):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.generator = torch.Generator().manual_seed(0)

    def forward(self, x, edge_index, batch=None):
        return super().forward(x + torch.randn(x.shape, generator=self.generator), edge_index, batch)


class Annealing(Stateless):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.scales = (0.8**step for step in range(10_000))

    def forward(self, x, edge_index, batch=None):
        return super().forward(x, edge_index, batch) * (next(self.scales) if self.training else 1)


class CountingInHooks(Stateless):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        steps = []
        self.norm.weight.register_hook(lambda grad: steps.append(0) or grad * (len(steps) > 4))
        self.norm.register_forward_hook(lambda module, given, out: out * (1 + len(steps)))


@pytest.mark.parametrize("task", ["node", "graph", "link"])
@pytest.mark.parametrize(("model", "epochs"), [(Stateless, 4), *((kind, 7) for kind in Stateless.__subclasses__())])
def test_a_users_lone_model_continues_unless_it_keeps_more_than_tensors(model, epochs, task, monkeypatch):
    plan = own_models.entry_plan(model, task, epochs=7)
    whole, paused, begun, begin = train(plan), train(first := until(plan, 3)), [], Adam.begin
    monkeypatch.setattr(Adam, "begin", lambda self, epoch: begun.append(epoch) or begin(self, epoch))
    assert curves(train(continued(plan, first, paused.states))) == curves(whole)
    assert len(begun) == epochs

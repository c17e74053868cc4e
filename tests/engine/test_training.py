"""Early stopping, divergence, dropout, and what a run may and may not share with its packmates."""

import pickle
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, groupby

import numpy as np
import pytest
import torch
import toys
from torch.func import functional_call, vmap

from gnnbench.engine import jobs
from gnnbench.engine.pack import Pack
from gnnbench.engine.plans import Stopping
from gnnbench.engine.predictor import Predictor
from gnnbench.engine.stopping import Progress
from gnnbench.engine.streams import Stream
from gnnbench.engine.training import Trainer
from gnnbench.ops.dropout import Dropout
from gnnbench.tasks.base import LoaderConfig
from gnnbench.tasks.graph import batch_order
from gnnbench.tasks.node import NodeTask
from gnnbench.tasks.problem import Part
from gnnbench.tasks.registry import TASKS


def watch(metrics, losses, runs=1, monitor="metric", patience=0, higher=True):
    """The progress after epochs with these validation scores, in which weights and buffers equal the epoch."""
    pack = Pack.stack([torch.nn.BatchNorm1d(2)] * runs, toys.CPU, torch.float32)
    progress = Progress(pack, Stopping(len(metrics), patience, monitor), higher)
    for epoch, metric, loss in zip(count(1), metrics, losses):
        pack.weights.fill_(epoch)
        pack.buffers["running_mean"].fill_(epoch)
        progress.add_step(torch.zeros(runs))
        progress.add_epoch(pack, *(torch.full((runs,), value, dtype=float) for value in (loss, metric, 0.0, 0.0)))
    assert progress.weights[0, 0] == progress.buffers["running_mean"][0, 0] == progress.best_epoch[0]
    return progress


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize(
    ("metrics", "losses", "options", "best"),
    [
        ([0.5, 0.9, 0.6], [3, 2, 1], {}, 2),
        ([0.5, 0.9, 0.6], [3, 2, 1], {"monitor": "loss"}, 3),
        ([0.5, 0.9, 0.6], [3, 2, 1], {"higher": False}, 1),
        ([0.9, 0.9, 0.9], [2, 1, 1], {}, 2),
        ([0.5, 0.4, 0.4, 0.9], [1, 1, 1, 1], {"patience": 2}, 1),
        ([0.5, 0.4, 0.6, 0.5], [1, 1, 1, 1], {"patience": 2}, 3),
    ],
)
def test_the_best_epoch_is_kept(metrics, losses, options, best, runs):
    assert watch(metrics, losses, runs, **options).best_epoch[0] == best


def test_only_a_run_that_has_not_stopped_can_diverge():
    assert watch([0.9, 0.5, 0.5], [1, 1, np.nan], 2).diverged.all()
    assert not watch([0.9, 0.5, 0.5], [1, 1, np.nan], 2, patience=1).diverged.any()


@pytest.mark.parametrize("task", ["node", "graph"])
def test_test_data_meets_the_best_weights_and_buffers(task):
    plan = toys.plan("gin", task, [{}], epochs=25, norm="batch", lr=0.05)
    (whole,) = toys.finish(toys.trainer(plan))
    assert whole.best_epoch < 25
    (cut,) = toys.finish(toys.trainer(replace(plan, stopping=Stopping(whole.best_epoch, 0, "metric"))))
    np.testing.assert_array_equal(whole.predictions, cut.predictions)


@pytest.mark.parametrize("task", ["node", "graph"])
def test_runs_that_leave_a_pack_end_as_they_would_alone(task):
    plan = toys.plan("gcn", task, [{}] * 8, epochs=30, patience=4, norm="layer")
    together = toys.finish(toys.trainer(plan, torch.float64))
    assert len({outcome.epochs for outcome in together}) > 1
    for run, packed in zip(plan.runs, together, strict=True):
        (alone,) = toys.finish(toys.trainer(plan.of([run]), torch.float64))
        assert (packed.epochs, packed.best_epoch, packed.val) == (alone.epochs, alone.best_epoch, alone.val)
        np.testing.assert_allclose(packed.predictions, alone.predictions, atol=1e-5)
        np.testing.assert_allclose(packed.curves, alone.curves, atol=1e-5)


@pytest.mark.parametrize(("name", "task"), toys.TRAINED)
def test_a_diverged_run_has_no_score_and_leaves_its_packmates_alone(name, task):
    sound, broken = (
        toys.finish(toys.trainer(toys.plan(name, task, [{}, {"lr": lr}, {}], epochs=4))) for lr in (0.01, 1e30)
    )
    assert (broken[1].status, broken[1].val, broken[1].predictions) == ("diverged", None, None)
    for row in (0, 2):
        np.testing.assert_array_equal(broken[row].predictions, sound[row].predictions)


def test_dropout_has_each_runs_own_rate_and_mask():
    rates, x = torch.tensor([0.1, 0.5, 0.5, 0.9]), torch.ones(200, 501)
    out = vmap(lambda rate: functional_call(Dropout("", 1), {"rate": rate}, x), randomness="different")(rates)
    torch.testing.assert_close((out == 0).float().mean((1, 2)), rates, rtol=0, atol=0.006)
    torch.testing.assert_close(out.amax((1, 2)), 1 / (1 - rates))
    assert (out[1] == out[2]).float().mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_every_dropout_in_a_pack_drops_at_its_runs_rate(task, monkeypatch):
    from gnnbench.ops import dropout

    dropped, drop = [], dropout._drop

    def measured(x, rate):
        dropped.append((drop(torch.ones(1, 20_000), rate) == 0).float().mean(1))
        return drop(x, rate)

    monkeypatch.setattr(dropout, "_drop", measured)
    each = [{"dropout": 0.2, "attention_dropout": 0.7}, {"dropout": 0.6, "attention_dropout": 0.1}]
    toys.finish(toys.trainer(toys.plan("gat", task, each, epochs=1)))
    assert {tuple(round(rate, 1) for rate in rates.tolist()) for rates in dropped} == {(0.2, 0.6), (0.7, 0.1)}


@pytest.mark.parametrize(("graphs", "sizes"), [(64, [32, 32]), (34, [32, 2]), (33, [31, 2]), (1, [1])])
def test_an_epoch_has_each_graph_once_and_no_lone_one(graphs, sizes):
    order = batch_order(graphs, 32, seed=1, epoch=1)
    assert [(row >= 0).sum() for row in order] == sizes
    assert all((row[:size] >= 0).all() for row, size in zip(order, sizes, strict=True))
    assert sorted(order[order >= 0]) == list(range(graphs))


def test_a_short_last_batch_counts_by_its_graphs():
    plan = toys.plan("gin", "graph", [{}], epochs=1)
    run, items = plan.runs[0], np.arange(129) % 30  # evaluation takes 128 graphs at a time
    split = replace(run.split, test_items=items)
    labels = toys.finish(toys.trainer(plan.of([replace(run, split=split)])))[0].predictions.argmax(1)
    labels[-1] = (labels[-1] + 1) % 3
    (outcome,) = toys.finish(toys.trainer(plan.of([replace(run, split=replace(split, val=Part(items, labels)))])))
    assert outcome.val == 128 / 129


@pytest.mark.parametrize("runs", [1, 2])
@pytest.mark.parametrize("name", ["gin", "gat", "monet", "gatedgcn"])
def test_batches_of_one_graph_train_even_with_one_node_or_none(name, runs):
    plan = toys.plan(name, "graph", [{}] * runs, epochs=1, batch_size=1, pooling="mean+max")
    train = Part(np.arange(4), np.array([0, 1, 2, 0]))
    plan = plan.of([replace(run, split=replace(run.split, train=train)) for run in plan.runs])
    assert [outcome.status for outcome in toys.finish(toys.trainer(plan))] == ["ok"] * runs


@pytest.mark.parametrize("folds", [1, 3])
def test_each_link_run_sees_the_training_links_of_its_own_fold_alone(folds):
    plan = toys.plan("gcn", "link", hide_targets=True)
    plan = plan.of([replace(run, split=plan.runs[row % folds].split) for row, run in enumerate(plan.runs)])
    trainer = toys.trainer(plan)
    batch, truth = trainer.loader.step(None)

    def links(pairs):
        return {frozenset(pair) for pair in pairs.tolist()}

    def edges(graph, row):
        return torch.stack([graph.edges.sources.ids[row % folds], graph.edges.targets.ids[row % folds]], 1)

    for row, run in enumerate(plan.runs):
        train = links(run.split.train.items)
        assert links(edges(trainer.val_batches[0].graph, row)) == train
        positive, negative = batch.pairs.ids[row].view(2, -1).T.split(len(train))
        is_scored, is_negative = (truth.weights[row] > 0).split(len(train))
        scored, passing = (
            links(positive[is_scored]),
            links(edges(batch.graph, row)[batch.graph.edges.weights[row, :, 0] > 0]),
        )
        assert scored and passing == train - scored
        assert is_negative.tolist() == [
            len({*pair}) == 2 and frozenset(pair) not in train for pair in negative.tolist()
        ]


@pytest.mark.parametrize("sparse", [False, True])
def test_folds_with_their_own_scaled_features_share_a_pack(sparse):
    plan = toys.plan("gcn", "node", epochs=5)
    plan = replace(plan, problem=replace(plan.problem, x_kinds=("continuous",) * 2 + ("unscaled",) * 48, scaled=True))

    assert plan.problem.nonzeros

    def train(plan):
        task = NodeTask(plan.problem, toys.CPU, torch.float64)
        return toys.finish(Trainer(plan, task, Stream(0), sparse))

    for run, packed in zip(plan.runs, train(plan), strict=True):
        np.testing.assert_allclose(packed.predictions, train(plan.of([run]))[0].predictions, atol=1e-6)


def assert_same_bits(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert (a.status, a.epochs, a.best_epoch, a.val, a.val_loss) == (
            "ok",
            b.epochs,
            b.best_epoch,
            b.val,
            b.val_loss,
        )
        np.testing.assert_array_equal(a.curves, b.curves)
        np.testing.assert_array_equal(a.predictions, b.predictions)


@pytest.mark.parametrize("runs", [1, 6])
@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_a_trainer_continues_from_any_epoch_with_the_same_bits(task, runs):
    plan = toys.plan("gin", task, [{}] * runs, epochs=12, patience=3, dropout=0.3, norm="batch", schedule="cosine")
    whole = toys.trainer(plan)
    saved = [pickle.dumps(whole.checkpoint()) for _ in whole.train()]
    assert runs == 1 or pickle.loads(saved[-1]).outcomes, "the pack should have shrunk"
    for checkpoint in saved[::2] + saved[-1:]:
        resumed = toys.trainer(plan)
        resumed.restore(pickle.loads(checkpoint))
        assert_same_bits(toys.finish(resumed), [whole.outcomes[run.key] for run in plan.runs])


class TakingTurns(Stream):
    """Like a GPU's stream, it has random draws of its own. All streams note their steps in one list."""

    def __init__(self, seed, log):
        super().__init__(seed)
        self.log, self.state = log, self.random_state()

    @contextmanager
    def active(self):
        self.set_random_state(self.state)
        yield
        self.state = self.random_state()

    def call(self, key, step):
        self.log.append(self.seed)
        step()


def test_packs_take_turns_every_few_steps_and_keep_their_bits(monkeypatch):
    log = []
    monkeypatch.setattr(jobs, "stream_for", lambda device, seed, captures, slot: TakingTurns(seed, log))
    long_epochs = toys.plan("gin", "graph", [{}], batch_size=1, dropout=0.2)
    plans = [long_epochs, toys.plan("gat", "node", [{}] * 2, 15, dropout=0.2), toys.plan("gcn", "link", epochs=15)]
    packs = jobs._side_by_side(plans, toys.CPU)
    assert max(len(list(turn)) for _, turn in groupby(log)) == jobs.TURN < len(long_epochs.runs[0].split.train.items)
    for plan, pack in zip(plans, packs, strict=True):
        assert_same_bits(pack.outcomes.values(), toys.finish(toys.trainer(plan)))


def test_the_speed_is_per_epoch_and_not_per_turn(monkeypatch):
    steps, call = [], Stream.call
    monkeypatch.setattr(Stream, "call", lambda self, key, step: steps.append(call(self, key, step)))
    monkeypatch.setattr(jobs.time, "thread_time", lambda: len(steps) / 1000)
    monkeypatch.setattr(jobs, "worker_device", torch.device)
    assert jobs.time_alone(toys.plan("gin", "graph", [{}], batch_size=1), "cpu") == pytest.approx(0.019)


@pytest.mark.parametrize(("task", "metric"), [("node", None), ("graph", "mae"), ("link", None)])
def test_a_predictor_needs_only_weights_and_preprocessing(task, metric):
    plan = toys.plan("gcn", task, metric=metric)
    trainer = toys.trainer(plan)
    outcomes = toys.finish(trainer)
    fitted = [trainer.task.preprocessing(run.split) for run in plan.runs]
    weights, fitted = pickle.loads(pickle.dumps((trainer.progress.best_weights(), fitted)))
    params = plan.runs[0].params
    pack = Pack(plan.model.build(plan.problem.shape, params), weights)
    predictor, fresh = Predictor(plan.model, pack, LoaderConfig(fitted, params)), TASKS[task](plan.problem)
    found = predictor.predict(fresh, [run.split.test_items for run in plan.runs])
    for predictions, outcome in zip(found, outcomes, strict=True):
        np.testing.assert_array_equal(predictions, outcome.predictions)


def test_an_unknown_schedule_is_an_error():
    with pytest.raises(KeyError, match="cyclic"):
        toys.trainer(toys.plan("gcn", "node", schedule="cyclic"))

"""In a pack, a user's model gets the numbers of plain training, or it runs alone and the reason is recorded."""

import copy
import math
import runpy
from dataclasses import replace

import numpy as np
import own_models
import pytest
import torch
import torch.nn.functional as F
import toys
from own_models import assert_as_alone, model_of, plan, train, trap
from plain import Solo, short

from gnnbench.engine import vetting
from gnnbench.engine.jobs import open_trainer, run_job
from gnnbench.ops.seeding import seed_everything
from gnnbench.tasks.graph import batch_order

PACKED = [
    *("Net", "Normed", "Cached", "EditsInput", "EditsEdges", "Transposes", "Scripted", "Frozen", "Tied"),
    *("ClampsWeights", "CacheBuffer", "Strict", "EditsProduct", "ListsItsParts"),
]
ALONE = {
    "CustomFunction": "autograd.Function",
    "Checkpointed": "it raises",
    "Branches": "data-dependent",
    "PythonDraws": "`random` or NumPy",
    "NumpyDraws": "`random` or NumPy",
    "LateDraws": "`random` or NumPy",
    "OwnGenerator": "global",
    "TorchDraws": "differ between the runs",
    "SeedsForward": "sets a seed",
    "PlainTensor": "`kept`",
    "Unregistered": "`steps`",
    "ReplacesBuffer": "differ from plain execution",
    "AssignsData": "`data`",
    "CountsSteps": "`steps`",
    "CountsGlobally": "global",
    "UsesListedWeight": "differ from plain execution",
    "KeepsStates": "`first_states`",
}


def plain_training(name, pack, run):
    """The losses and test outputs of the class as a script would train it, on dense features."""
    kind, graphs, split = runpy.run_path(own_models.TRAPS)[name], pack.problem.graphs, run.split
    seed_everything(run.seed)
    net, curves, states = kind(graphs.x.shape[1], 3), [], []
    adam = torch.optim.Adam(net.parameters(), run.params["lr"], weight_decay=run.params["weight_decay"])

    def outputs(items):
        return net(torch.tensor(graphs.x), torch.tensor(graphs.edges).long())[items]

    def loss(part):
        return F.cross_entropy(outputs(part.items), torch.tensor(part.labels))

    seed_everything(pack.of([run]).seed)
    for _ in range(pack.stopping.epochs):
        adam.zero_grad()
        net.train()
        (training := loss(split.train)).backward()
        adam.step()
        net.eval()
        curves.append([training.item(), loss(split.val).item()])
        states.append((copy.deepcopy(net.state_dict()), getattr(net, "steps", None)))
    weights, net.steps = states[np.argmin(curves, 0)[1]]
    net.load_state_dict(weights)
    return curves, outputs(split.test_items).detach()


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", [*PACKED, *ALONE])
def test_a_model_trains_as_in_a_plain_loop(name):
    pack = plan(trap(name), "node", runs=2)
    outcomes, path, note = train(pack)
    assert path == ("packed" if name in PACKED else "alone"), (note, outcomes[0].reason)
    assert ALONE.get(name, "") in note
    for run, outcome in zip(pack.runs, outcomes, strict=True):
        curves, predictions = plain_training(name, pack, run)
        np.testing.assert_allclose(outcome.curves[:, :2], curves, rtol=3e-3)
        np.testing.assert_allclose(outcome.predictions, predictions, atol=5e-3)


@pytest.mark.parametrize(("name", "task"), [("Normed", "node"), ("Lazy", "node"), ("Layer", "graph")])
def test_runs_leave_a_pack_at_their_own_epochs(name, task):
    pack = plan(trap(name), task, runs=4, **({"norm": "none"} if task == "graph" else {}))
    pack = replace(pack, stopping=replace(pack.stopping, epochs=12, patience=2))
    outcomes, path, _ = train(pack)
    assert path == "packed"
    assert len({outcome.epochs for outcome in outcomes}) > 1
    assert_as_alone(pack, outcomes)


@pytest.mark.parametrize(("name", "task"), [("gcn", "node"), ("sage", "graph")])
def test_a_layer_trains_as_in_a_plain_skeleton(name, task):
    pack = plan(model_of(f"pyg:{name.upper()}Conv"), task, norm="none")
    outcomes, path, _ = train(pack)
    assert path == "packed"
    for run, outcome in zip(pack.runs, outcomes, strict=True):
        solo = Solo(replace(pack, model=toys.MODELS[name]), run, torch.float32)
        with pack.model.loaded():
            initial = next(pack.model.initial(pack.problem.shape, [(run.params, run.seed)])).state_dict()
        solo.net.load_state_dict({short(k).replace(".layer", ""): v for k, v in initial.items() if "rate" not in k})
        count = len(run.split.train.items)
        for epoch, found in enumerate(outcome.curves[:, 0], 1):
            losses = []
            for places in batch_order(count, 8, run.seed, epoch) if task == "graph" else [np.arange(count)]:
                solo.adam.zero_grad()
                losses.append(solo.label_loss(places[places >= 0])[1])
                losses[-1].backward()
                solo.adam.step()
            assert found == pytest.approx(torch.stack(losses).mean().item(), rel=2e-3)


@pytest.mark.parametrize(
    ("name", "task", "why"),
    [
        ("Layer", "graph", ""),
        ("LazyLayer", "graph", ""),
        ("EdgeLayer", "graph", ""),
        ("NormedLayer", "graph", ""),
        ("PoolingLayer", "graph", ""),
        ("MaximumLayer", "graph", "differ"),
        ("CountingLayer", "graph", "outputs differ"),
        ("HubLayer", "graph", "outputs differ"),
        ("DividingLayer", "graph", "gradients differ"),
        ("Normed", "graph", ""),
        ("Cached", "graph", ""),
        ("NormedLayer", "node", ""),
        ("CachingLayer", "node", ""),
        ("Lazy", "node", ""),
    ],
)
def test_a_pack_equals_its_runs_alone(name, task, why):
    pack = plan(
        trap(name), task, runs=2, epochs=2, **({"norm": "none", "activation": "tanh"} if "Layer" in name else {})
    )
    outcomes, path, note = train(pack)
    assert path == ("alone" if why else "packed"), (note, outcomes[0].reason)
    assert why in note
    assert_as_alone(pack, outcomes)


@pytest.mark.parametrize("name", ["Layer", "Net"])
@pytest.mark.parametrize(("task", "metric"), [("node", "rmse"), ("graph", "mae"), ("link", None)])
def test_links_and_regression_learn(name, task, metric):
    outcomes, path, _ = train(plan(trap(name), task, runs=2, epochs=12, metric=metric, lr=0.02))
    assert path == "packed"
    for outcome in outcomes:
        assert outcome.curves[-3:, 0].mean() < outcome.curves[:3, 0].mean()
        assert outcome.predictions.ndim == 1


@pytest.mark.parametrize("name", ["Layer", "EdgeLayer", "Net", "Cached"])
def test_hidden_links_are_taken_out_of_each_runs_graph(name):
    pack = plan(trap(name), "link", runs=2, hide_targets=True)
    outcomes, path, note = train(pack)
    assert ([outcome.reason for outcome in outcomes], path, note) == (["", ""], "packed", "")
    with open_trainer(pack, toys.CPU) as trainer:
        batch, truth = trainer.loader.step(None)
    for run, edges, pairs in zip(pack.runs, batch.edge_index, batch.pairs.ids, strict=True):
        links, targets = run.split.train.items, pairs.view(2, -1)[:, : truth.links].T.tolist()
        hidden = np.array([link in targets for link in links.tolist()])
        assert hidden.sum() == math.ceil(len(links) / 4)
        assert sorted(edges.T.tolist()) == sorted([*links[~hidden].tolist(), *links[~hidden, ::-1].tolist()])


def test_lazy_layers_start_as_sized_ones_do():
    shape, params = toys.toy("node")[0].shape, plan(trap("LazyLayer"), "node").runs[0].params
    with trap("LazyLayer").loaded():
        one, other = (
            module.blocks[1].conv.layer for module in trap("LazyLayer").initial(shape, [(params, 0), (params, 1)])
        )
    assert one.lin_l.weight.shape == (3, 8)
    for name, weight in one.named_parameters():
        assert 1e-6 < weight.abs().min() <= weight.abs().max() < 8**-0.5
        assert not torch.equal(weight, other.get_parameter(name))


@pytest.mark.parametrize("name", ["CachingLayer", "ClassCachingLayer"])
def test_a_cache_holds_the_real_graph(name):
    (cached,), _, _ = train(plan(trap(name), "node", runs=1))
    (uncached,), _, _ = train(plan(trap("Layer"), "node", runs=1))
    np.testing.assert_array_equal(cached.curves, uncached.curves)


@pytest.mark.parametrize(
    ("name", "task", "changes"),
    [
        ("CachingLayer", "graph", {}),
        ("ClassCachingLayer", "graph", {}),
        ("CachingLayer", "link", {"hide_targets": True}),
        ("SizeCachingLayer", "link", {"hide_targets": True}),
    ],
)
def test_a_cache_of_a_changing_graph_is_refused(name, task, changes):
    (outcome,), _, _ = train(plan(trap(name), task, runs=1, **changes))
    assert outcome.status == "failed"
    assert "the graph that it saw before" in outcome.reason


@pytest.mark.parametrize(("task", "changes"), [("graph", {}), ("link", {"hide_targets": True})])
def test_pygs_cache_is_turned_off_where_the_graph_changes(task, changes):
    runs = [
        train(plan(model_of("pyg:GCNConv"), task, runs=1, cached=cached, **changes))[0][0] for cached in (True, False)
    ]
    assert runs[0].status == "ok"
    np.testing.assert_array_equal(runs[0].curves, runs[1].curves)


def test_runs_whose_parts_differ_run_alone():
    pack = plan(trap("ChoosesParts"), "node")
    outcomes, path, note = train(pack)
    assert path == "alone"
    assert "`squash`" in note
    assert_as_alone(pack, outcomes)


def test_parameters_made_in_forward_are_refused():
    (outcome,), _, _ = train(plan(trap("GrowsParameters"), "node", runs=1))
    assert "creates or resizes" in outcome.reason


def with_rates(pack, *rates):
    return pack.of([replace(run, params=run.params | {"dropout": p}) for run, p in zip(pack.runs, rates, strict=True)])


@pytest.mark.parametrize("task", ["node", "graph"])
def test_each_run_keeps_its_own_dropout_rate_also_when_it_is_the_last_one_left(task):
    with open_trainer(with_rates(plan(trap("ShowsDropout"), task, runs=3), 0.1, 0.5, 0.9), toys.CPU) as trainer:

        def dropped():
            trainer.losses(*trainer.loader.step(next(trainer.loader.steps(0))))
            return trainer.pack.buffers["model.dropped"].tolist()

        assert dropped() == pytest.approx([0.1, 0.5, 0.9], abs=0.03)
        trainer.progress.active[1:], trainer.epoch = False, 1
        trainer._settle()
        assert dropped() == pytest.approx([0.1], abs=0.03)


def test_a_rate_that_is_also_used_in_another_way_is_not_shared():
    pack = with_rates(plan(trap("ScalesByRate"), "node", runs=4), 0.2, 0.6, 0.2, 0.6)
    pieces = run_job([pack], "cpu")[0][0]
    assert [list(piece.outcomes) for piece in pieces] == [["run 0", "run 2"], ["run 1", "run 3"]]
    assert all(piece.path == "packed" and "one dropout rate" in piece.note for piece in pieces)


@pytest.mark.parametrize("name", ["MaximumLayer", "CountingLayer", "DenseNet"])
def test_trials_that_padding_would_reach_share_their_folds_batches(name):
    pack = plan(trap(name), "graph", runs=6, **({"norm": "none", "activation": "tanh"} if "Layer" in name else {}))
    pack = pack.of([replace(run, split=replace(run.split, test_items=None)) for run in pack.runs])
    pieces = run_job([pack], "cpu")[0][0]
    assert [list(piece.outcomes) for piece in pieces] == [[f"run {fold}", f"run {fold + 3}"] for fold in range(3)]
    assert all(piece.path == "packed" and "share their batches" in piece.note for piece in pieces)
    for run, piece in zip(pack.runs, pieces, strict=False):  # Each fold's batches are those of its first run.
        (alone,), _, _ = train(pack.of([run]))
        np.testing.assert_allclose(piece.outcomes[run.key].curves[:, :2], alone.curves[:, :2], rtol=2e-3)


def test_a_run_that_diverges_among_padding_is_trained_again_without():
    pack = plan(trap("Net"), "graph", runs=2, metric="rmse")
    pack = pack.of([pack.runs[0], replace(pack.runs[1], params=pack.runs[1].params | {"lr": 1e30})])
    outcomes, path, note = train(pack)
    assert ([outcome.status for outcome in outcomes], path) == (["ok", "diverged"], "alone")
    assert "padding may be to blame" in note


@pytest.mark.parametrize(
    ("name", "dropout", "expected"),
    [("Net", 0.5, "packed"), ("DropsInput", 0, "packed"), ("DropsInPlace", 0, "alone"), ("DropsForScript", 0, "alone")],
)
def test_runs_of_a_pack_never_share_their_dropout(name, dropout, expected):
    pack = plan(trap(name), "node", runs=1, dropout=dropout)
    twins, path, _ = train(pack.of([pack.runs[0], replace(pack.runs[0], key="twin")]))
    assert path == expected
    assert (twins[0].curves[0, 0] != twins[1].curves[0, 0]) == (path == "packed")


def test_code_that_cannot_take_sparse_features_gets_dense_ones():
    assert "features are dense" in train(plan(trap("Strict"), "node", runs=1))[2]


def test_a_seed_in_a_constructor_leaves_the_runs_different():
    seeded, plain = (train(plan(trap(name), "node", runs=2))[0] for name in ("SeedsConstructor", "Net"))
    np.testing.assert_array_equal([one.curves for one in seeded], [one.curves for one in plain])


@pytest.mark.parametrize("name", ["Net", "Lazy", "CountsGlobally", "Layer"])
def test_earlier_jobs_change_no_bit(name, monkeypatch):
    monkeypatch.setattr(vetting, "_verdicts", {})
    pack, judged, judge = plan(trap(name), "node", runs=2, dropout=0.3), [], vetting._judge
    first = train(pack)
    monkeypatch.setattr(vetting, "_judge", lambda *given: judged.append(given) or judge(*given))
    again = train(pack)
    assert first[1:] == again[1:]
    assert not judged
    np.testing.assert_array_equal([one.curves for one in first[0]], [one.curves for one in again[0]])

"""Packs in this process. All that is read from the device is zero, so the tests assert on paths and counts."""

from dataclasses import replace

import nullgpu
import numpy as np
import pytest
import torch
import toys
from memory_cases import large_graphs, many_links, plan_of

from gnnbench.engine import jobs, streams
from gnnbench.engine.cost import cost_of
from gnnbench.engine.devices import worker_device
from gnnbench.engine.plans import Origin
from gnnbench.engine.streams import CudaStream
from gnnbench.engine.training import Trainer
from gnnbench.metrics import METRICS
from gnnbench.models.registry import MODELS
from gnnbench.ops.pattern import Index
from gnnbench.ops.pooling import pool

pytestmark = pytest.mark.nullgpu
RANDOM = {"dropout": 0.3, "attention_dropout": 0.2, "inner_dropout": 0.2}
TASK_OF = {"classes": "node", "labels": "graph", "numbers": "graph", "links": "link"}


def train(*plans):
    """Return the path and the note of each pack that these plans end as."""
    return [(pack.path, pack.note) for pieces in jobs.run_job(plans, "cuda")[0] for pack in pieces]


@pytest.mark.parametrize(("name", "task"), toys.TRAINED)
def test_every_model_is_captured_on_every_task_with_each_architecture(name, task, counted, capsys):
    architectures = [{}, *MODELS[name].space(task).architectures]
    plans = [toys.plan(name, task, epochs=4, **RANDOM | changes) for changes in architectures]
    assert train(*plans, toys.plan(name, task, [{}], epochs=4)) == [("packed", "")] * len(plans) + [("alone", "")]
    assert counted().captures >= 2 * (len(plans) + 1) and counted().replays > counted().captures
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("metric", "kind"), [(name, kind) for name in METRICS for kind in METRICS[name].targets])
def test_every_metric_and_loss_is_captured(metric, kind, counted):
    plan = toys.plan("gcn", TASK_OF[kind], metric=metric, columns=2 * (kind in ("labels", "numbers")))
    assert train(plan) == [("packed", "")] and counted().captures >= 2


@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_weights_codes_and_kinds_of_node_are_captured(task, counted):
    plan = toys.weighted(toys.plan("gatedgcn", task, epochs=4))
    graphs = plan.problem.graphs
    x, edge_attr = (np.indices((rows, 2), "f")[0] % 3 for rows in (len(graphs.x), graphs.edges.shape[1]))
    graphs = replace(graphs, x=x, node_type=x[:, 0].astype(int), edge_attr=edge_attr if len(edge_attr) else None)
    kinds = {"x_kinds": ("code", "continuous"), "edge_attr_kinds": ("code", "continuous")}
    assert train(replace(plan, problem=replace(plan.problem, graphs=graphs, scaled=True, **kinds))) == [("packed", "")]
    assert counted().captures >= 2


@pytest.mark.parametrize("name", ["gcn", "gine", "gps"])
def test_a_virtual_node_and_the_options_of_molecules_are_captured(name, counted):
    changes = RANDOM | {"virtual_node": True, "layout": "ogb", "edge_features": True, "stem": True}
    plans = [toys.plan(name, "graph", each, epochs=4, **changes) for each in ([{}] * 3, [{}])]
    assert train(*plans) == [("packed", ""), ("alone", "")] and counted().captures >= 4


@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_types_of_edge_are_captured(task, counted):
    plan = toys.with_edge_types(toys.plan("rgcn", task, epochs=4, drop_edge=0.2))
    assert train(plan) == [("packed", "")] and counted().captures >= 2


def test_the_loss_on_all_pairs_is_captured(counted):
    assert train(toys.plan("gae", "link", epochs=4, all_pairs=True)) == [("packed", "")] and counted().captures >= 2


@pytest.mark.parametrize(("name", "case"), [("gps", large_graphs), ("ncn", many_links)])
def test_the_spare_places_on_a_gpu_are_in_the_memory_plan(name, case):
    plan = plan_of(name, case)
    train(toys.plan(name, plan.problem.task, [{}]))  # This starts CUDA, and allocates its workspaces.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert train(plan) == [("alone", "")]
    assert 1 / 2 < (torch.cuda.max_memory_allocated() - before) / cost_of(plan).memory < 2


def test_long_rows_are_captured(monkeypatch, counted):
    monkeypatch.setattr(Index, "has_long_rows", True)
    jobs.task_on.cache_clear()
    assert train(*(toys.plan("gat", task, **RANDOM) for task in ("node", "graph", "link"))) == [("packed", "")] * 3


@pytest.mark.parametrize(("recapture", "expected"), [(0, [12, 12, 12, 2, 1]), (streams.RECAPTURE_SECONDS, [12] * 5)])
@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_a_pack_shrinks_and_captures_again_only_if_that_pays(task, recapture, expected, monkeypatch, counted):
    """Five runs stop at epoch 10, five more at 30, and one at 40. Such tiny runs are cheaper than a capture."""
    monkeypatch.setattr(streams, "RECAPTURE_SECONDS", recapture)
    sizes = []

    def still_training(trainer):
        sizes.append(len(trainer.runs))
        return [trainer.epoch < {"run 0": 70, "run 1": 40}.get(run.key, 10 + run.seed % 2 * 20) for run in trainer.runs]

    monkeypatch.setattr(Trainer, "still_training", still_training)
    assert train(toys.plan("gin", task, [{}] * 12, epochs=60, **RANDOM)) == [("packed", "")]
    assert sizes == expected
    assert 2 <= counted().captures / len(set(sizes)) <= (5 if task == "graph" else 2)


def test_an_epoch_makes_the_host_wait_for_nothing(counted):
    for task in ("node", "graph", "link"):
        with jobs.open_trainer(toys.plan("gin", task, epochs=9, batch_size=32), worker_device("cuda")) as trainer:
            waits = [counted().synchronisations for _ in trainer.train()]
        assert waits[2] == waits[-1]


def test_a_trainer_is_saved_and_continued(counted):
    plan, device = toys.plan("gin", "graph", epochs=6, **RANDOM), worker_device("cuda")
    with jobs.open_trainer(plan, device) as trainer:
        saved = [trainer.checkpoint() for _ in trainer.train()]
    with jobs.open_trainer(plan, device) as trainer:
        trainer.restore(saved[2])
        assert len(list(trainer.train())) == 3
        assert trainer.stream.generator.get_offset() == saved[-1].random_state[-1].view(torch.int64)[1] > 0


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_survivors_continue_side_by_side_in_captured_packs(task, kept, monkeypatch, counted, capsys):
    epochs = []

    def still_training(trainer):
        epochs.append(trainer.epoch)
        return [True] * len(trainer.runs)

    monkeypatch.setattr(Trainer, "still_training", still_training)
    whole = toys.plan("gin", task, [{}] * 4, epochs=15, **RANDOM)
    first = whole.of([replace(run, until=5) for run in whole.runs])
    (((paused,),), _), captures = jobs.run_job([first], "cuda"), counted().captures
    origins = [Origin(run.key, "pack", first, paused.states[run.key] if kept else b"") for run in whole.runs]
    runs = [replace(run, origin=origin) for run, origin in zip(whole.runs, origins, strict=True)]
    assert train(whole.of(runs[:2]), whole.of(runs[3:])) == [("packed", ""), ("alone", "")]
    assert epochs == [5] * (1 if kept else 3) + [10, 10]
    assert counted().captures >= captures + 4 and capsys.readouterr().err == ""


def test_pooling_launches_no_program_for_the_padding(monkeypatch):
    from gnnbench.ops.kernels import pooling

    grids = []
    monkeypatch.setattr(pooling._pool, "run", lambda *_, grid, **__: grids.append(grid))
    members = Index(torch.zeros(2, 5000, device="cuda"), 32 + 1, ascending=True)
    pool(members, "mean+max", torch.ones(2, 5000, 64, device="cuda"))
    assert grids == [(2 * 32, 1)]


def test_the_size_of_a_pack_or_of_a_layer_makes_no_new_triton_variant(counted):
    train(*(toys.plan("gat", "graph", [{}] * runs, hidden=32, **RANDOM) for runs in (2, 9)))
    known = counted().triton_variants
    train(*(toys.plan("gat", "graph", [{}] * runs, hidden=64, batch_size=runs, **RANDOM) for runs in (1, 3, 16)))
    assert counted().triton_variants == known


def test_a_capture_that_fails_names_its_cause(monkeypatch, counted):
    step = Trainer._step
    monkeypatch.setattr(Trainer, "_step", lambda self, size: (step(self, size), self.progress.steps.sum().item()))
    monkeypatch.setattr(CudaStream, "damaged", False)
    ((path, note),) = train(toys.plan("gcn", "node"))
    assert path == "packed" and note.startswith("with no CUDA graphs")
    assert "not permitted when stream is capturing" in note and "previous error" not in note
    assert counted().violations > 0
    nullgpu.counters().violations = 0

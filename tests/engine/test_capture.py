"""CUDA graphs. Without a GPU, a lane that replays recorded operations holds the steps to the same rules."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
from own_models import TRAPS, entry_plan
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from gnnbench.engine import jobs
from gnnbench.engine.streams import Stream
from gnnbench.engine.users_trainer import UsersTrainer
from gnnbench.tasks.batch import NotPackableError
from gnnbench.tasks.registry import TASKS

NEEDS_THE_HOST = ("_local_scalar_dense", "nonzero", "lift_fresh", "unique", "bincount", "masked_select", "equal")
RANDOM = {"dropout": 0.3, "attention_dropout": 0.2, "inner_dropout": 0.2}
CASES = [(name, task, RANDOM) for name, task in toys.TRAINED if name in ("gcn", "gat", "monet") or task == "link"]
CASES += [
    ("cs", "node", RANDOM),
    *(("grand", "node", RANDOM | {"input_dropout": rate}) for rate in (0.0, 0.3)),
    ("gin", "graph", {"pooling": "mean+max", "metric": "f1"}),
    ("gatedgcn", "graph", {"metric": "mae", "schedule": "cosine"}),
    ("sage", "node", {"norm": "batch", "residual": True, "metric": "roc_auc"}),
    ("gat", "link", {"hide_targets": True, "decoder": "mlp", "metric": "mrr"}),
    ("gcn", "graph", RANDOM | {"edge_features": True, "layout": "ogb", "stem": True}),
    ("gine", "graph", RANDOM | {"virtual_node": True}),
    ("gps", "graph", RANDOM),
    ("gae", "link", {"all_pairs": True}),
    ("ncn", "link", {"drop_edge": 0.2}),
    ("rgcn", "node", {"drop_edge": 0.2}),
    ("rgcn", "graph", RANDOM),
]


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not any(name in str(operation) for name in NEEDS_THE_HOST), f"{operation} cannot be captured"
        if str(operation).startswith(("aten.index.", "aten.index_put")):
            assert all(index is None or index.dtype != torch.bool for index in args[1]), "a mask's size needs the host"
        self.operations.append((operation, args, kwargs or {}, result := operation(*args, **kwargs or {})))
        return result

    def replay(self):
        """With no Python of the step's own, and into the memory of the first time."""
        for operation, args, kwargs, first in self.operations:
            if not (operation.is_view or operation is torch.ops.aten._unsafe_view.default):
                args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.data, (args, kwargs))
                for old, new in zip(tree_leaves(first), tree_leaves(operation(*args, **kwargs)), strict=True):
                    if old is not None:
                        assert old.shape == new.shape
                        old.data.copy_(new)


class Padding(Stream):
    captures, epochs_between_looks = True, 4


class Replaying(Padding):
    def __init__(self, seed):
        super().__init__(seed)
        self.graphs, self.replays = {}, 0

    def forget(self):
        self.graphs = {}

    def call(self, key, step):
        if key not in self.graphs:
            self.graphs[key] = step()
        elif self.graphs[key] is None:
            with Recording() as self.graphs[key]:
                step()
        else:
            self.replays += 1
            self.graphs[key].replay()


def assert_same(found, expected, tolerance=0):
    for a, b in zip(found, expected, strict=True):
        assert (a.status, a.epochs, a.best_epoch) == ("ok", b.epochs, b.best_epoch)
        np.testing.assert_allclose(a.curves, b.curves, tolerance, tolerance)
        np.testing.assert_allclose(a.predictions, b.predictions, tolerance, tolerance)


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize(("name", "task", "changes"), CASES)
def test_replayed_steps_give_the_same_bits(name, task, changes, runs, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # which takes the branches that a GPU takes
    plan, stream = toys.plan(name, task, [{}] * runs, epochs=7, patience=2, **changes), Replaying(0)
    assert_same(toys.finish(toys.trainer(plan, stream=stream)), toys.finish(toys.trainer(plan, stream=Padding(0))))
    assert stream.replays >= 4


def on_device(plans, device):
    packs = [pack for pieces in jobs.run_job(plans, device)[0] for pack in pieces]
    assert [pack.note for pack in packs] == [""] * len(plans)
    return [outcome for pack in packs for outcome in pack.outcomes.values()]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
class TestOnAGpu:
    def test_packs_side_by_side_give_the_bits_of_packs_in_turn(self):
        plans = [toys.plan(name, task, epochs=25, patience=3, **changes) for name, task, changes in CASES]
        assert_same(on_device(plans, "cuda"), [outcome for plan in plans for outcome in on_device([plan], "cuda")])

    def test_captured_steps_give_the_bits_of_eager_ones(self):
        plans = [toys.plan(name, task, epochs=12, **changes) for name, task, changes in CASES]
        assert_same(on_device(plans, "cuda"), on_device([replace(plan, eager=True) for plan in plans], "cuda"))

    @pytest.mark.parametrize(("name", "task"), [case for case in toys.TRAINED if case[1] != "link"])
    @pytest.mark.parametrize("runs", [1, 3])
    def test_training_agrees_with_the_cpu(self, name, task, runs):
        plan = toys.plan(name, task, [{}] * runs, epochs=5, norm="none", lr=1e-3, drop_node=0.0)
        assert_same(on_device([plan], "cuda"), on_device([plan], "cpu"), 2e-3)


def test_a_pack_that_cannot_be_captured_trains_without_and_says_so(monkeypatch):
    class Broken(Padding):
        def call(self, key, step):
            if not self.eager:
                raise RuntimeError("operation not permitted when stream is capturing")
            step()

    monkeypatch.setattr(jobs, "_captures", lambda plan, device: True)
    monkeypatch.setattr(jobs, "stream_for", lambda device, seed, captures, slot: Broken(seed))
    plan = toys.plan("gcn", "graph", [{}], **RANDOM)
    (pack,) = jobs._contained(plan, toys.CPU)
    assert pack.path == "alone" and "no CUDA graphs" in pack.note and "not permitted" in pack.note
    assert_same(pack.outcomes.values(), toys.finish(toys.trainer(plan, stream=Padding(plan.seed))))


@pytest.mark.parametrize(
    "message", ["CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"]
)
def test_a_pack_is_halved_whichever_library_runs_out_of_memory(message, monkeypatch):
    def side_by_side(plans, *rest, train=jobs._side_by_side):
        if len(plans[0].runs) > 2:
            raise RuntimeError(message)
        return train(plans, *rest)

    monkeypatch.setattr(jobs, "_side_by_side", side_by_side)
    packs = jobs._contained(toys.plan("gcn", "node", [{}] * 4), toys.CPU)
    assert [(len(pack.outcomes), pack.note) for pack in packs] == [(2, "split for lack of memory")] * 2


def users_training(plan, stream):
    with plan.model.loaded():
        return toys.finish(UsersTrainer(plan, TASKS[plan.problem.task](plan.problem), stream, True, None))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize(
    ("model", "task", "runs"),
    [
        *(("pyg:GATv2Conv", task, runs) for task in ("node", "link") for runs in (1, 3)),
        ("pyg:GCNConv", "graph", 3),
        (f"{TRAPS}:Normed", "graph", 3),
        ("DotDecoder", "link", 3),
        ("OwnLoss", "node", 1),
    ],
)
def test_a_users_replayed_steps_give_the_same_bits(model, task, runs, monkeypatch):
    plan = entry_plan(model, task, runs, epochs=7, drop_edge=0.2)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    plan, stream, eager = replace(plan, stopping=replace(plan.stopping, patience=2)), Replaying(0), Padding(0)
    eager.eager = True
    assert_same(users_training(plan, stream), users_training(plan, eager))
    assert stream.replays >= 4


def test_a_replayed_step_whose_sizes_would_have_changed_is_found_out(monkeypatch):
    plan = entry_plan(f"{TRAPS}:TorchDraws", "node", epochs=7)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with pytest.raises(NotPackableError, match="change from step to step"):
        users_training(plan, Replaying(0))

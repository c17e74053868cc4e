"""Decides how a user's model may run, by comparing each fast path with plain execution: alone, dense, unpadded."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gnnbench.engine.lanes import Lane
from gnnbench.engine.plans import Plan
from gnnbench.engine.training import Trainer
from gnnbench.errors import ModelError
from gnnbench.models.base import Trained
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.seeding import seed_everything
from gnnbench.tasks.base import Resident
from gnnbench.tasks.graph import Room

TOLERANCES = {"outputs in training": 1e-4, "buffers": 1e-4, "outputs in evaluation": 1e-4, "gradients": 2e-3}
Probe = dict[str, Tensor]


@dataclass(frozen=True)
class Verdict:
    packed: bool
    sparse: bool
    why: str = ""


class WithoutDropout(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is F.dropout else func(*args, **(kwargs or {}))


def vet(plan: Plan, data: Resident) -> Verdict:
    """Raises what the model raises in plain execution, and ModelError if it ignores the graph that it is given."""
    alone = [plan.of([run]) for run in plan.runs[:2]]
    sparse, why = plan.problem.nonzeros is not None, ""
    if plan.problem.task == "graph" or plan.runs[0].params.get("hide_targets"):
        _refuse_stale_graphs(alone[0], data)
    if len(alone) == 1 and not sparse:
        return Verdict(False, False)
    plain = [_probe(one, data, sparse=False) for one in alone]
    if sparse and (problem := _disagreement(alone[0], data, True, plain[:1])):
        sparse, why = False, f"dense features, since with sparse ones {problem}"
    if len(alone) == 1:
        return Verdict(False, sparse, why)
    obstacle = _obstacle(plan) or _disagreement(plan.of(plan.runs[:2]), data, sparse, plain)
    return Verdict(not obstacle, sparse, "; ".join(filter(None, [obstacle and f"in a pack {obstacle}", why])))


def _trainer(plan: Plan, data: Resident, sparse: bool) -> Trainer:
    trainer = Trainer(plan, data, Lane(0), sparse)
    # Off the initial point, where a branch that starts at zero would hide a difference.
    noise = torch.randn(trainer.pack.weights.shape[1], generator=torch.Generator().manual_seed(0))
    trainer.pack.weights.add_(noise.to(trainer.pack.weights), alpha=0.02)
    for module in trainer.pack.module.modules():
        if isinstance(module, Dropout):
            module.active = False
    return trainer


def _probe(plan: Plan, data: Resident, sparse: bool) -> Probe:
    trainer = _trainer(plan, data, sparse)
    pack, size = trainer.pack, next(trainer.feed.steps(0))
    if isinstance(size, Room) and pack.runs > 1:  # lavish padding, with far more edges per node than the data has
        size = Room(size.graphs, size.nodes * 3 // 2, size.edges * 20)
    batch, targets = trainer.feed.step(size)
    if plan.problem.task == "link":  # its steps draw other negatives in a pack than alone
        if pack.runs > 1:
            batch.inputs(trainer.input_names)
        batch, targets = trainer.val_batches[0], trainer.val_targets
    with WithoutDropout():
        pack.set_training(True)
        outputs = trainer.outputs(pack, batch)[0]
        gradients = pack.gradients(targets.loss(outputs))
        buffers = [buffer.reshape(pack.runs, -1) for buffer in pack.buffers.values()]
        found = (outputs, torch.cat([gradients[:, :0], *buffers], 1), trainer.predict(pack, [batch]), gradients)
    return {name: tensor.detach() for name, tensor in zip(TOLERANCES, found, strict=True)}


def _disagreement(plan: Plan, data: Resident, sparse: bool, plain: list[Probe]) -> str:
    try:
        fast = _probe(plan, data, sparse)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        return f"it raises {summary(error)}"
    if plan.runs[1:] and _host_randomness() != _host_randomness(seed=Lane(0).seed):
        return "all runs would share its draws from `random` or NumPy"
    for row, reference in enumerate(plain):
        for name, tolerance in TOLERANCES.items():
            expected = reference[name][0]
            if not close(fast[name][row, : len(expected)], expected, tolerance):
                return f"its {name} differ from plain execution"
    return ""


def _host_randomness(seed: int | None = None) -> tuple[float, float]:
    if seed is not None:
        seed_everything(seed)
    return random.random(), np.random.random()


def close(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    return found.shape == expected.shape and bool((found - expected).norm() <= tolerance * expected.norm())


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:160]}"


def _obstacle(plan: Plan) -> str:
    """Only parameters and buffers are stacked, so all else must be equal in all runs."""
    assert isinstance(plan.model, Trained)
    if reason := plan.model.unpackable(plan.problem.shape):
        return reason
    first, *others = map(_attributes, plan.model.initial(plan.problem.shape, [(r.params, r.seed) for r in plan.runs]))
    for name, value in first.items():
        if any(other.get(name) != value for other in others):
            return f"all runs would share `{name.rpartition('.')[2]}`, which is no parameter or buffer"
    return ""


def _attributes(module: nn.Module) -> dict[str, object]:
    def plain(value: object) -> object:
        if isinstance(value, Tensor | np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, random.Random | np.random.Generator | np.random.RandomState | torch.Generator):
            return object()  # equal to nothing: each run needs its own
        return value if isinstance(value, bool | int | float | str) else None

    return {f"{path}.{key}": plain(value) for path, part in module.named_modules() for key, value in vars(part).items()}


def _refuse_stale_graphs(plan: Plan, data: Resident) -> None:
    def on_validation(after_a_step: bool) -> Tensor:
        trainer = _trainer(plan, data, sparse=True)
        if after_a_step:
            trainer.predict(trainer.pack, [trainer.feed.step(next(trainer.feed.steps(0)))[0]])
        trainer.lane.begin()
        return trainer.predict(trainer.pack, trainer.val_batches[:1])

    fresh = on_validation(False)
    if close(on_validation(False), fresh, 1e-4) and not close(on_validation(True), fresh, 1e-4):
        raise ModelError(
            "its output depends on the graph that it saw before, and here the graph changes from step to step. "
            "Compute what it caches anew in each call."
        )

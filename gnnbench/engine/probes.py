"""Single steps of a user's model, whose randomness is fixed so that a pack can be compared with its runs alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gnnbench.engine.plans import Plan
from gnnbench.engine.streams import Stream
from gnnbench.engine.training import Trainer
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.features import SparseFeatures
from gnnbench.tasks.base import Task
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.targets import Truth
from gnnbench.usercode import pulse

TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 2e-3
Probe = dict[tuple[str, str], Tensor]  # by kind and name, with a run axis


def close(found: Tensor, expected: Tensor, tolerance: float = TOLERANCE, floor: float = 0) -> bool:
    error = (found.double() - expected.double()).norm() if found.shape == expected.shape else torch.inf
    return bool(error <= tolerance * expected.double().norm() + floor)


class _Seeded(Stream):
    def begin(self) -> None:
        super().begin()
        torch.cuda.manual_seed(self.seed)


def _dimmed(x: Tensor, rate: Tensor | float) -> Tensor:
    """Stand in for dropout with something that is not random, and that still shows its rate."""
    if isinstance(x, SparseFeatures) and x.dense is None:
        return SparseFeatures.of(x.pattern, _dimmed(x.nonzeros, rate))
    return x * (1 - rate * torch.arange(x.shape[-1], device=x.device).cos().square())


class _FixedDropout(TorchFunctionMode):
    def __init__(self, shows_rates: bool) -> None:
        super().__init__()
        self.shows_rates = shows_rates

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.dropout:
            return func(*args, **(kwargs or {}))
        if not (self.shows_rates and kwargs["training"]):
            return args[0]
        return args[0].copy_(_dimmed(args[0], kwargs["p"])) if kwargs["inplace"] else _dimmed(args[0], kwargs["p"])


@dataclass(frozen=True)
class Prober:
    task: Task
    sparse: bool = True
    shared: bool = False  # whether all runs get the first one's batches
    shows_rates: bool = False  # whether dropout is replaced by `_dimmed`, and not by nothing

    def trainer(self, plan: Plan) -> Trainer:
        trainer = Trainer(plan, self.task, _Seeded(0), self.sparse, 0 if self.shared else None)
        # The weights are moved a little, since a branch that starts at zero would hide a difference.
        noise = torch.randn(trainer.pack.weights.shape[1], generator=torch.Generator().manual_seed(0))
        trainer.pack.weights.add_(noise.to(trainer.pack.weights), alpha=0.02)
        for module in trainer.pack.module.modules():
            if isinstance(module, Dropout):
                module.active = False
                if self.shows_rates:
                    module.drop = partial(lambda module, x: _dimmed(x, module.rate), module)  # type: ignore[method-assign]
        seeds = trainer.loader.config.seeds
        trainer.loader.generators = [torch.Generator(self.task.device).manual_seed(seed) for seed in seeds]
        return trainer

    def probe(self, trainer: Trainer, step: tuple[Batch, Truth] | None = None, validates: bool = True) -> Probe:
        """Take the given step or the first one, and evaluate on it or on validation data. No weight is updated."""
        pack, (batch, truth) = trainer.pack, step or first_step(trainer)
        pulse.beat()
        with _FixedDropout(self.shows_rates):
            outputs, losses = trainer.losses(batch, truth)
            gradients = pack.gradients(losses).split(list(pack.sizes.values()), 1)
            evaluated = trainer.predict(pack, trainer.val_batches[:1] if validates else [batch])
        found = {("outputs", ""): outputs, ("outputs in evaluation", ""): evaluated, ("losses", ""): losses}
        found |= {("gradients", name): part for name, part in zip(pack.sizes, gradients, strict=True)}
        found |= {("buffers", name): buffer for name, buffer in pack.buffers.items() if not name.endswith(".rate")}
        return {key: tensor.detach().clone() for key, tensor in (found | {("weights", ""): pack.weights}).items()}


def first_step(trainer: Trainer, epoch: int = 0) -> tuple[Batch, Truth]:
    return trainer.loader.step(next(trainer.loader.steps(epoch)))


def difference(packed: Probe, plain: list[Probe]) -> str:
    """Say in what a pack differs from its runs alone, or return an empty string."""
    for row, reference in enumerate(plain):
        # A gradient that is zero in theory, as of a bias before batch norm, is rounding noise.
        noise = 1e-5 * max(float(tensor.norm()) for (kind, _), tensor in reference.items() if kind == "gradients")
        for (kind, name), (expected,) in reference.items():
            found = packed[kind, name][row]
            found = found[: len(expected)] if kind.startswith("outputs") else found
            if not close(found, expected, *((GRADIENT_TOLERANCE, noise) if kind == "gradients" else ())):
                return f"its {kind} differ from plain execution"
    return ""

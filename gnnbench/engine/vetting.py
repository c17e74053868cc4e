"""Decides how a user's model may run, by comparing a pack of two with each run alone and unpadded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gnnbench.digest import digest
from gnnbench.engine.plans import Plan, Run
from gnnbench.engine.streams import Stream
from gnnbench.engine.training import Trainer
from gnnbench.errors import ModelError
from gnnbench.models.base import Trained
from gnnbench.ops.dropout import Dropout
from gnnbench.tasks.base import Task
from gnnbench.tasks.batch import Batch, NotPackableError
from gnnbench.tasks.padding import PaddedSize
from gnnbench.tasks.targets import Truth
from gnnbench.usercode import pulse
from gnnbench.usercode.adapters import LayerAdapter, ending_of
from gnnbench.usercode.isolation import host_randomness
from gnnbench.usercode.state import attributes, difference, surroundings, tensors

TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 2e-3
POISON = 8.0  # what the padding is filled with, to see whether it reaches real nodes
Probe = dict[tuple[str, str], Tensor]  # by kind and name, with a run axis


@dataclass(frozen=True)
class Verdict:
    packed: bool  # whether its runs may share a pack
    sparse: bool  # whether it may be given sparse features
    why: str = ""


_verdicts: dict[str, Verdict] = {}


def vet(plan: Plan, task: Task) -> Verdict:
    """Judge a user's model. This raises what the model raises alone, and ModelError if it cannot train rightly.

    The runs that are tried are made from the cache's key alone, so that earlier jobs cannot change a verdict.
    """
    assert isinstance(plan.model, Trained)
    first, defaults = plan.runs[0], plan.model.defaults(plan.problem.task)
    params = first.params | {key: defaults[key] for key in plan.model.per_run if key in defaults}
    stand_ins = [Run(str(seed), seed, params, first.split) for seed in range(min(2, len(plan.runs)))]
    where = (plan.problem.key, first.split.fold, str(task.device), str(task.dtype))
    key = digest(where, plan.model.digest, params, len(stand_ins))
    if key not in _verdicts:
        with plan.model.loaded():  # This is a fresh copy of its code, whose globals and classes training will not see.
            _verdicts[key] = _judge(plan.of(stand_ins), task)
    return _verdicts[key]


def undisturbed(before: object) -> None:
    """Raise an error if a pack has drawn from generators that its runs share."""
    if host_randomness() != before:
        raise NotPackableError("all runs would share its draws from `random` or NumPy, or the seed that it sets")


def close(found: Tensor, expected: Tensor, tolerance: float = TOLERANCE, floor: float = 0) -> bool:
    error = (found.double() - expected.double()).norm() if found.shape == expected.shape else torch.inf
    return bool(error <= tolerance * expected.double().norm() + floor)


def summary(error: BaseException) -> str:
    message = str(error).strip().partition("\n")[0][:160].rstrip(".")
    return message if isinstance(error, NotPackableError) else f"it raises {type(error).__name__}: {message}"


class _Seeded(Stream):
    def begin(self) -> None:
        super().begin()
        torch.cuda.manual_seed(self.seed)  # A step's hidden links must be the same each time, on a GPU too.


class _WithoutDropout(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is F.dropout else func(*args, **(kwargs or {}))


def _judge(plan: Plan, task: Task) -> Verdict:
    assert isinstance(plan.model, Trained)
    one, sparse, notes = plan.of(plan.runs[:1]), True, []
    try:
        _try_a_step(_trainer(one, task, sparse))
    except Exception as error:
        if plan.problem.nonzeros is None:
            raise
        sparse, notes = False, [f"its features are dense, since on sparse ones {summary(error)}"]
    if not sparse:
        _try_a_step(_trainer(one, task, sparse))
    hides = plan.runs[0].params.get("hide_targets")
    if plan.problem.task == "graph" or hides:
        _refuse_stale_graphs(one, task, sparse)
    obstacle = plan.model.unpackable(plan.problem.shape)
    if len(plan.runs) > 1 and not obstacle:
        obstacle = "each run would need an edge_index without its own hidden links" if hides else ""
        obstacle = obstacle or _disagreement(plan, task, sparse)
    notes[:0] = [f"in a pack {obstacle}"] if obstacle else []
    return Verdict(len(plan.runs) > 1 and not obstacle, sparse, "; ".join(notes))


def _trainer(plan: Plan, task: Task, sparse: bool) -> Trainer:
    trainer = Trainer(plan, task, _Seeded(0), sparse)
    # The weights are moved a little, since a branch that starts at zero would hide a difference.
    noise = torch.randn(trainer.pack.weights.shape[1], generator=torch.Generator().manual_seed(0))
    trainer.pack.weights.add_(noise.to(trainer.pack.weights), alpha=0.02)
    for module in trainer.pack.module.modules():
        if isinstance(module, Dropout):
            module.active = False
    return trainer


def _step(trainer: Trainer, epoch: int = 0) -> tuple[Batch, Truth]:
    return trainer.loader.step(next(trainer.loader.steps(epoch)))


def _probe(trainer: Trainer, batch: Batch, truth: Truth) -> Probe:
    pack = trainer.pack
    pulse.beat()
    with _WithoutDropout():
        pack.set_training(True)
        outputs = trainer.outputs(pack, batch)[0]
        gradients = pack.gradients(truth.loss(outputs)).split(list(pack.sizes.values()), 1)
        found = {("outputs", ""): outputs, ("outputs in evaluation", ""): trainer.predict(pack, [batch])}
    found |= {("gradients", name): part for name, part in zip(pack.sizes, gradients, strict=True)}
    found |= {("buffers", name): buffer for name, buffer in pack.buffers.items() if not name.endswith("dropout.rate")}
    return {key: tensor.detach().clone() for key, tensor in (found | {("weights", ""): pack.weights}).items()}


def _comparable(trainer: Trainer) -> tuple[Batch, Truth]:
    """Return a batch that a run gets alike alone and in a pack. A link task's training steps are random."""
    return (trainer.val_batches[0], trainer.val_truth) if trainer.plan.problem.task == "link" else _step(trainer)


def _disagreement(plan: Plan, task: Task, sparse: bool) -> str:
    plain, states = [], []
    try:
        for run in plan.runs:
            trainer = _trainer(plan.of([run]), task, sparse)
            module, before = trainer.pack.module, host_randomness()
            plain.append(_probe(trainer, *_comparable(trainer)))
            state = attributes(module) | surroundings(module)
            _probe(trainer, *_step(trainer, 1))
            undisturbed(before)
            states.append(attributes(module))
            if name := difference(state, states[-1] | surroundings(module)) or difference(states[0], states[-1]):
                return f"all runs would share what it keeps in `{name}`, which is no parameter or buffer"
        found = (_difference(packed, plain) for packed in _packed_probes(plan, task, sparse))
        return next(filter(None, found), "")
    except (torch.OutOfMemoryError, MemoryError):
        raise
    except Exception as error:
        return summary(error)


def _packed_probes(plan: Plan, task: Task, sparse: bool) -> Iterator[Probe]:
    trainer = _trainer(plan, task, sparse)
    batch, truth = _comparable(trainer)
    yield _probe(trainer, batch, truth)
    if batch.graph.real is not None:
        # Zeros could hide from a maximum, so this tries again with a few padding nodes of large values and degrees.
        trainer = _trainer(plan, task, sparse)
        for adapter in trainer.pack.module.modules():
            if isinstance(adapter, LayerAdapter):
                adapter.poison = POISON
        size = next(trainer.loader.steps(0))
        assert isinstance(size, PaddedSize)
        nodes = int(batch.graph.real.sum(1).max()) + 2
        yield _probe(trainer, *trainer.loader.step(PaddedSize(size.graphs, nodes, 2 * size.edges)))


def _difference(packed: Probe, plain: list[Probe]) -> str:
    for row, reference in enumerate(plain):
        # A gradient that is zero in theory, as of a bias before batch norm, is rounding noise.
        noise = 1e-5 * max(float(tensor.norm()) for (kind, _), tensor in reference.items() if kind == "gradients")
        for (kind, name), (expected,) in reference.items():
            found = packed[kind, name][row]
            found = found[: len(expected)] if kind.startswith("outputs") else found
            if not close(found, expected, *((GRADIENT_TOLERANCE, noise) if kind == "gradients" else ())):
                return f"its {kind} differ from plain execution"
    return ""


def _try_a_step(trainer: Trainer) -> None:
    def shapes() -> dict[str, object]:
        return {name: tensor.shape for name, tensor in tensors(trainer.pack.module).items()}

    before = shapes()
    outputs = _probe(trainer, *_step(trainer))["outputs in evaluation", ""][0]
    if trainer.plan.problem.shape.target == "classes" and ending_of(outputs) == "softmax":
        # A model's softmax is undone if the survey has seen it, which it cannot for every model.
        raise ModelError("it returns probabilities, and would get a second softmax. Return logits or log_softmax.")
    if name := difference(before, shapes()):
        raise ModelError(
            f"its forward creates or resizes `{name}`, so that its best weights cannot be kept. Make it in __init__, "
            "or if it is a cache, as a plain attribute."
        )


def _refuse_stale_graphs(plan: Plan, task: Task, sparse: bool) -> None:
    def first_step_after(seen: int) -> Tensor | None:
        with plan.model.loaded():
            trainer = _trainer(plan, task, sparse)
            batches = [*(_step(trainer, epoch)[0] for epoch in range(2)), trainer.val_batches[0]]
            trainer.predict(trainer.pack, [batches[seen]])
            trainer.stream.begin()
            try:
                return trainer.predict(trainer.pack, batches[:1])
            except (IndexError, RuntimeError, ValueError) as error:  # It took this step before without an error.
                if "memory" in str(error) or not seen:
                    raise
                return None

    def is_same(seen: int) -> bool:
        found = first_step_after(seen)
        return found is not None and expected is not None and close(found, expected)

    expected = first_step_after(0)
    # Both graphs are tried, since a cache may notice a change in the number of nodes and no other.
    # A model with random outputs differs even on the same graph, so it passes.
    if not (is_same(1) and is_same(2)) and is_same(0):
        raise ModelError(
            "its output depends on the graph that it saw before, and here the graph changes from step to step. "
            "Compute what it caches anew in each call"
            + (", or set hide_targets=false." if plan.problem.task == "link" else ".")
        )

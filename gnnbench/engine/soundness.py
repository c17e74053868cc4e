"""Refuses a user's model that would train wrongly on the real data even alone."""

from torch import Tensor

from gnnbench.engine import probes
from gnnbench.engine.plans import Plan
from gnnbench.engine.probes import Prober, first_step
from gnnbench.errors import ModelError
from gnnbench.usercode.adapters import ModelAdapter
from gnnbench.usercode.outputs import as_logits, ending_of
from gnnbench.usercode.state import difference, tensors


def try_a_step(plan: Plan, prober: Prober) -> None:
    trainer, shape, scores = prober.trainer(plan), plan.problem.shape, list[Tensor]()
    module = trainer.pack.module

    def shapes() -> dict[str, object]:
        return {name: tensor.shape for name, tensor in tensors(module).items()}

    before = shapes()
    if isinstance(module, ModelAdapter):
        module.scored.register_forward_hook(lambda module, given, out: scores.append(out))
    prober.probe(trainer, validates=False)
    # A model's softmax or sigmoid is undone if the survey has seen it, which it cannot for every model.
    if isinstance(module, ModelAdapter) and (ending := ending_of(scores[0])) != module.wiring.ending:
        meant, taken = (
            as_logits(scores[0], shape.target, shape.outputs, end) for end in (ending, module.wiring.ending)
        )
        if ending and not probes.close(meant, taken):
            raise ModelError(f"it returns probabilities, and would get a second {ending}. Return logits.")
    if name := difference(before, shapes()):
        raise ModelError(
            f"its forward creates or resizes `{name}`, so that its best weights cannot be kept. Make it in __init__, "
            "or if it is a cache, as a plain attribute."
        )


def refuse_stale_graphs(plan: Plan, prober: Prober) -> None:
    def first_step_after(*seen: int) -> Tensor | None:
        with plan.model.loaded():
            trainer = prober.trainer(plan)
            batches = [*(first_step(trainer, epoch)[0] for epoch in range(2)), trainer.val_batches[0]]
            trainer.predict(trainer.pack, [batches[at] for at in seen])
            trainer.stream.begin()
            try:
                return trainer.predict(trainer.pack, batches[:1])
            except (IndexError, RuntimeError, ValueError) as error:  # It took this step before without an error.
                if "memory" in str(error) or not any(seen):
                    raise
                return None

    def is_same(*seen: int) -> bool:
        found = first_step_after(*seen)
        return found is not None and expected is not None and probes.close(found, expected)

    expected = first_step_after(0)
    # Both graphs are tried, since a cache may notice a change in the number of nodes and no other.
    # A model with random outputs differs even after more calls on the same graph, so it passes.
    if not (is_same(1) and is_same(2)) and is_same(0, 0):
        remedy = {"graph": "", "node": ", or set drop_edge=0", "link": ", or set hide_targets=false"}[plan.problem.task]
        raise ModelError(
            "its output depends on the graph that it saw before, and here the graph changes from step to step. "
            f"Compute what it caches anew in each call{remedy}."
        )

"""A pack's manifest holds all that is needed to train it again to the bit. This writes one, and reads it back."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from gnnbench import engine
from gnnbench.engine.plans import Origin, Plan, Run, Stopping
from gnnbench.models.base import Model
from gnnbench.planning.evaluator import Evaluator

Manifest = dict[str, Any]


def manifest_of(plan: Plan, runs: Sequence[Run]) -> Manifest:
    """Describe the pack of these runs of the plan. Only a pruned search has the keys `until` and `origins`."""
    manifest = {
        "engine": engine.VERSION,
        "problem": plan.problem.key,
        "model": plan.model.digest,
        "stopping": asdict(plan.stopping),
        "stage": "search" if runs[0].split.test_items is None else "final",
        "runs": [{"key": run.key, "fold": run.split.fold, "seed": run.seed, "params": run.params} for run in runs],
    }
    origins = {run.key: {"run": run.origin.run, "pack": run.origin.pack} for run in runs if run.origin}
    return manifest | {key: value for key, value in (("until", runs[0].until), ("origins", origins)) if value}


def plan_of(
    manifest: Manifest, evaluator: Evaluator, model: Model, earlier: Callable[[str], Plan] | None = None
) -> Plan:
    """Rebuild a pack. `earlier` must give, by its key, any pack that it continues from.

    A hyperparameter that was added after the pack was trained gets its default.
    """
    defaults, origins = model.defaults(evaluator.problem.task), manifest.get("origins", {})

    def run_of(key: str, fold: int, seed: int, params: dict[str, Any]) -> Run:
        origin = None
        if key in origins:
            assert earlier is not None
            origin = Origin(origins[key]["run"], origins[key]["pack"], earlier(origins[key]["pack"]))
        split = evaluator.split(fold, manifest["stage"])
        return Run(key, seed, defaults | params, split, manifest.get("until"), origin)

    runs = [run_of(**run) for run in manifest["runs"]]
    return Plan(evaluator.problem_for(model, runs[0].split.fold), model, Stopping(**manifest["stopping"]), runs)


class RecordedPlans(dict[str, Plan]):
    """One model's recorded packs by their keys. Each is rebuilt when it is first asked for."""

    def __init__(self, manifest: Callable[[str], Manifest], evaluator: Evaluator, model: Model) -> None:
        self.manifest, self.evaluator, self.model = manifest, evaluator, model

    def __missing__(self, key: str) -> Plan:
        self[key] = plan_of(self.manifest(key), self.evaluator, self.model, self.__getitem__)
        return self[key]

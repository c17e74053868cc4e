"""Estimates beforehand how many runs and packs a result takes, and how long."""

from dataclasses import dataclass

from gnnbench.engine.plans import Run
from gnnbench.planning.experiments import Experiment
from gnnbench.scheduling.packing import Packer


@dataclass(frozen=True)
class Forecast:
    runs: int
    packs: int
    seconds: float  # on one worker, if no run stops early


def forecast(experiment: Experiment, packer: Packer) -> Forecast:
    """Assume that the search tries all architectures equally often."""
    architectures, plans, trials = experiment.variant.architectures, [], range(experiment.trials)
    waves = [trials[first : first + experiment.wave] for first in trials[:: experiment.wave]]
    for wave in [*waves, [0] * experiment.seeds]:
        runs = [
            Run("", 0, architectures[(fold + trial) % len(architectures)], experiment.evaluator.split(fold, "search"))
            for fold in range(experiment.folds)
            for trial in wave
        ]
        plans += packer.packs(experiment, runs)
    return Forecast(sum(len(plan.runs) for plan in plans), len(plans), sum(map(packer.seconds, plans)))

"""Estimates beforehand how many runs and packs a result takes, and how long."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from gnnbench.engine.cost import cost_of
from gnnbench.engine.plans import Plan, Run
from gnnbench.planning.experiments import Experiment
from gnnbench.scheduling.packing import Packer
from gnnbench.search.halving import HALVING
from gnnbench.search.selection import rungs_of
from gnnbench.tasks.base import whole_or

PATIENCES = 2.5  # A run that stops early lasts about so many times its patience.
SET_UP = 0.01  # A pack takes so many seconds besides its epochs, and so does a control's run.
SPARED = 0.1  # About this share of the trials passes a rung for another reason than its score.


@dataclass(frozen=True)
class Forecast:
    runs: int  # A survivor is no new run.
    packs: int
    seconds: float  # on one worker
    survivors: float = 0

    def times(self, factor: float) -> "Forecast":
        """Return the forecast for so many times the survivors."""
        return (
            replace(self, seconds=self.seconds * factor, survivors=self.survivors * factor) if self.survivors else self
        )


def forecast_by_rung(experiment: Experiment, packer: Packer) -> list[Forecast]:
    """Forecast the trials up to the first rung, then each rung's survivors, and last the final runs."""
    trials, epochs = range(experiment.trials), experiment.variant.stopping.epochs
    stops = [*rungs_of(experiment), epochs]
    waves = [trials[first : first + experiment.wave] for first in trials[:: experiment.wave]]
    parts = [_of_waves(experiment, packer, waves, 0, stops[0])]
    for rung, (start, end) in enumerate(pairwise(stops)):
        going = HALVING.places(len(trials), rung) + HALVING.climbers + round(SPARED * len(trials))
        is_warming = start <= 2 * whole_or(experiment.variant.recipe, "warmup", 0)
        part = _of_waves(experiment, packer, [trials if is_warming else trials[:going]], start, end)
        parts.append(replace(part, runs=0, survivors=part.runs))
    return [*parts, _of_waves(experiment, packer, [[0] * experiment.seeds], 0, epochs)]


def _of_waves(experiment: Experiment, packer: Packer, waves: Sequence[Sequence[int]], start: int, end: int) -> Forecast:
    """Assume that the search tries all architectures equally often."""
    architectures, patience, plans = experiment.variant.architectures, experiment.variant.stopping.patience, []
    for wave in waves:
        runs = [
            Run("", 0, architectures[(fold + trial) % len(architectures)], experiment.evaluator.split(fold, "search"))
            for fold in range(experiment.folds)
            for trial in wave
        ]
        plans += packer.packs(experiment, [replace(run, until=end - start) for run in runs])
    end = min(end, max(round(PATIENCES * patience), start + patience)) if patience else end

    def seconds(plan: Plan) -> float:
        return SET_UP + cost_of(plan).seconds(len(plan.runs), end - start, packer.machine.cuda)

    return Forecast(sum(len(plan.runs) for plan in plans), len(plans), sum(map(seconds, plans)))

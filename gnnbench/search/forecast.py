"""How many runs and packs a result takes, and roughly how long, before any trial is proposed."""

from dataclasses import dataclass

from gnnbench.engine.plans import Run
from gnnbench.search.packing import Packer
from gnnbench.search.rows import Work


@dataclass(frozen=True)
class Forecast:
    runs: int
    packs: int
    seconds: float  # on one worker, if no run stops early


def forecast(work: Work, packer: Packer) -> Forecast:
    """As if the search tried all architectures equally often."""
    shapes, plans = work.variant.architectures, []
    waves = [range(first, min(first + work.wave, work.trials)) for first in range(0, work.trials, work.wave)]
    for trials in [*waves, None]:
        runs = [
            Run("", 0, shapes[(fold + trial) % len(shapes)], work.arena.split(fold, "search"))
            for fold in range(work.folds)
            for trial in trials or [0] * work.seeds
        ]
        plans += packer.packs(work, runs)
    return Forecast(sum(len(plan.runs) for plan in plans), len(plans), sum(map(packer.seconds, plans)))

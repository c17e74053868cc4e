"""How many runs and packs a result takes, and how long: roughly beforehand, then by its finished runs."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from gnnbench.engine.plans import Run
from gnnbench.planning.experiments import Experiment
from gnnbench.scheduling.packing import Packer

RECORDING = 0.01  # seconds that even a control's run takes
START_UP = 10  # seconds; a first job that is back sooner tells more of imports than of training
SAME_JOB = 0.02  # seconds between packs that came back together
ENOUGH = 3  # seconds of training to judge by


@dataclass(frozen=True)
class Forecast:
    runs: int
    packs: int
    seconds: float  # on one worker, if no run stops early
    problem: str  # results on one problem stop about equally early

    def weight(self, runs: int) -> float:
        return runs * (self.seconds / self.runs + RECORDING)


def forecast(experiment: Experiment, packer: Packer) -> Forecast:
    """As if the search tried all architectures equally often."""
    shapes, plans = experiment.variant.architectures, []
    waves = [
        range(first, min(first + experiment.wave, experiment.trials))
        for first in range(0, experiment.trials, experiment.wave)
    ]
    for trials in [*waves, None]:
        runs = [
            Run("", 0, shapes[(fold + trial) % len(shapes)], experiment.evaluator.split(fold, "search"))
            for fold in range(experiment.folds)
            for trial in trials or [0] * experiment.seeds
        ]
        plans += packer.packs(experiment, runs)
    count = sum(len(plan.runs) for plan in plans)
    return Forecast(count, len(plans), sum(map(packer.seconds, plans)), experiment.problem.key)


class Pace:
    """Learns each result's seconds per run. A job is charged the time since the one before it came back, which
    allows for the number of workers, the recording, and whatever else the machine is doing."""

    def __init__(self, forecasts: Mapping[str, Forecast], now: float) -> None:
        self.forecasts, self.latest, self.started = forecasts, now, False
        self.done: Counter[str] = Counter()
        self.timed: Counter[str] = Counter()
        self.earlier: dict[str, float] = {}  # seconds by result, before the latest job
        self.job: Counter[str] = Counter()
        self.job_seconds = 0.0

    def reused(self, key: str, runs: int) -> None:
        self.done[key] += runs

    def trained(self, key: str, runs: int, now: float) -> None:
        self.done[key] += runs
        gap, self.latest = now - self.latest, now
        if gap > SAME_JOB:
            self.earlier, self.job = self._spent(), Counter()
            self.job_seconds, self.started = gap if self.started or gap > START_UP else 0, True
        elif self.job_seconds:
            self.job_seconds += gap
        if self.job_seconds:
            self.job[key] += runs
            self.timed[key] += runs

    def seconds_left(self) -> float | None:
        """A result with no timed run is as far from its forecast as the others on its problem, or else as all are."""
        spent = self._spent()
        if sum(spent.values()) < ENOUGH:
            return None
        real: dict[str, float] = defaultdict(float)
        expected: dict[str, float] = defaultdict(float)
        for key, seconds in spent.items():
            for group in key, self.forecasts[key].problem, "all":
                real[group] += seconds
                expected[group] += self.forecasts[key].weight(self.timed[key])
        left = 0.0
        for key, own in self.forecasts.items():
            group = next(group for group in (key, own.problem, "all") if group in real)
            left += own.weight(own.runs - self.done[key]) * real[group] / expected[group]
        return left

    def _spent(self) -> dict[str, float]:
        weights = {key: self.forecasts[key].weight(runs) for key, runs in self.job.items()}
        share = {key: self.job_seconds * weight / sum(weights.values()) for key, weight in weights.items()}
        return self.earlier | {key: self.earlier.get(key, 0) + seconds for key, seconds in share.items()}

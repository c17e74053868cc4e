"""One result's nested selection: each fold searches on its own validation data, then retrains its choice."""

import math
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass

from gnnbench import engine
from gnnbench.digest import digest, seed_for
from gnnbench.engine.plans import Run
from gnnbench.metrics import metric_named
from gnnbench.models.base import Hyper
from gnnbench.planning.experiments import Experiment
from gnnbench.store.records import RunRecord, Stage


@dataclass(frozen=True)
class Wave:
    """Runs that can train at the same time, each with its trial's number or, if final, its repeat's."""

    stage: Stage
    runs: list[Run]
    positions: list[int]


def waves(experiment: Experiment) -> Generator[Wave, Sequence[RunRecord], None]:
    """Yield each wave. The caller sends back the records of its runs, in the same order."""
    choices = [experiment.variant.recipe] * experiment.folds
    if experiment.trials:
        choices = yield from _search(experiment)
    yield _wave(experiment, "final", [[choice] * experiment.seeds for choice in choices], 0)


def _search(experiment: Experiment) -> Generator[Wave, Sequence[RunRecord], list[Hyper]]:
    from gnnbench.search.proposals import Point, params_at, propose, recipe_point  # Optuna is slow to import.

    variant, task, limit = experiment.variant, experiment.problem.task, experiment.limit
    sign = metric_named(experiment.problem.metric).sign

    def merit(record: RunRecord) -> tuple[float, float]:
        """Rank a trial by its validation score, and then by its loss. One without a score ranks last."""
        failed = record.val is None or record.val_loss is None
        return (-math.inf, -math.inf) if failed else (sign * record.val, -record.val_loss)  # type: ignore[operator]

    def params_of(point: Point) -> Hyper:
        params = experiment.model.validated(params_at(variant, point), task)
        fitted = limit.fitted(params) if limit else params
        assert fitted is not None, "only points that fit are proposed"
        return fitted

    points = [[recipe_point(variant)] for _ in range(experiment.folds)]
    records: list[list[RunRecord]] = [[] for _ in range(experiment.folds)]
    for first in range(0, experiment.trials, experiment.wave):
        end, proposed = min(first + experiment.wave, experiment.trials), []
        for fold, (tried, done) in enumerate(zip(points, records, strict=True)):
            history = [(point, merit(record)[0]) for point, record in zip(tried, done, strict=False)]
            seed = seed_for(experiment.seed, "sampler", fold, first)
            tried += propose(variant, history, end - len(tried), seed, limit)
            searched = [params_of(point) for point in tried[max(first, 1) :]]
            proposed.append(searched if first else [variant.recipe, *searched])
        finished = yield _wave(experiment, "search", proposed, first)
        for fold, done in enumerate(records):
            done += finished[fold * (end - first) : (fold + 1) * (end - first)]
    return [max(done, key=merit).params for done in records]  # Of equal trials, `max` keeps the earliest.


def _wave(experiment: Experiment, stage: Stage, by_fold: list[list[Hyper]], first: int) -> Wave:
    """Make the runs for each fold's hyperparameters. A run's key holds all that its numbers depend on."""
    shared = digest(
        engine.VERSION,
        experiment.problem.key,
        experiment.model.digest,
        asdict(experiment.variant.stopping),
        stage,
    )
    runs, positions = [], []
    for fold, of_fold in enumerate(by_fold):
        split = experiment.evaluator.split(fold, stage)
        for position, params in enumerate(of_fold, first):
            seed = seed_for(experiment.seed, stage, fold, position)
            runs.append(Run(digest(shared, fold, seed, params), seed, params, split))
            positions.append(position)
    return Wave(stage, runs, positions)

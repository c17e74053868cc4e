"""One result's nested selection: each fold searches on its own validation data, then retrains its choice."""

import math
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass

from gnnbench import engine
from gnnbench.digest import digest, seed_for
from gnnbench.engine.plans import Run
from gnnbench.models.base import Hyper
from gnnbench.search.rows import Work
from gnnbench.spec.benchmark import higher_is_better
from gnnbench.store.records import RunRecord, Stage


@dataclass(frozen=True)
class Wave:
    """Runs that can train at the same time, each with its trial's number or, if final, its repeat's."""

    stage: Stage
    runs: list[Run]
    positions: list[int]


def waves(work: Work) -> Generator[Wave, Sequence[RunRecord], None]:
    """Yields each wave, and is sent its runs' records in the same order."""
    choices = [work.variant.recipe] * work.folds
    if work.trials:
        choices = yield from _search(work)
    yield _wave(work, "final", [[choice] * work.seeds for choice in choices], 0)


def _search(work: Work) -> Generator[Wave, Sequence[RunRecord], list[Hyper]]:
    from gnnbench.search.proposals import params_at, propose, recipe_point  # recipes need no Optuna

    variant, task = work.variant, work.arena.problem.task
    sign = 1 if higher_is_better(work.arena.problem.metric) else -1

    def merit(record: RunRecord) -> tuple[float, float]:
        failed = record.val is None or record.val_loss is None
        return (-math.inf, -math.inf) if failed else (sign * record.val, -record.val_loss)  # type: ignore[operator]

    points = [[recipe_point(variant)] for _ in range(work.folds)]
    records: list[list[RunRecord]] = [[] for _ in range(work.folds)]
    for first in range(0, work.trials, work.wave):
        end, proposed = min(first + work.wave, work.trials), []
        for fold, (own, done) in enumerate(zip(points, records, strict=True)):
            history = [(point, merit(record)[0]) for point, record in zip(own, done, strict=False)]
            own += propose(variant, history, end - len(own), seed_for(work.seed, "sampler", fold, first))
            searched = [work.model.validated(params_at(variant, point), task) for point in own[max(first, 1) :]]
            proposed.append(searched if first else [variant.recipe, *searched])
        finished = yield _wave(work, "search", proposed, first)
        for fold, done in enumerate(records):
            done += finished[fold * (end - first) : (fold + 1) * (end - first)]
    return [max(done, key=merit).params for done in records]  # `max` keeps the earliest of equals


def _wave(work: Work, stage: Stage, by_fold: list[list[Hyper]], first: int) -> Wave:
    shared = digest(engine.VERSION, work.arena.problem.key, work.model.digest, asdict(work.variant.stopping), stage)
    runs, positions = [], []
    for fold, own in enumerate(by_fold):
        split = work.arena.split(fold, stage)
        for position, params in enumerate(own, first):
            seed = seed_for(work.seed, stage, fold, position)
            runs.append(Run(digest(shared, fold, seed, params), seed, params, split))
            positions.append(position)
    return Wave(stage, runs, positions)

"""One result's nested selection: each fold searches on its own validation data, then retrains its choice."""

import math
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, replace

from gnnbench import engine
from gnnbench.digest import digest, seed_for
from gnnbench.engine.plans import Run
from gnnbench.metrics import metric_named
from gnnbench.models.base import Hyper
from gnnbench.planning.experiments import Experiment
from gnnbench.search.choice import STANDARD_ERRORS, chosen
from gnnbench.search.halving import HALVING
from gnnbench.store.records import RunRecord, Stage


@dataclass(frozen=True)
class Wave:
    """Runs that can train at the same time, each with its trial's number or, if final, its repeat's."""

    stage: Stage
    runs: list[Run]
    positions: list[int]
    rungs: int = 0  # how many its runs have survived
    earlier: Sequence[RunRecord] = ()  # the records that they left at the last of those


def waves(experiment: Experiment) -> Generator[Wave, Sequence[RunRecord], None]:
    """Yield each wave. The caller sends back the records of its runs, in the same order."""
    choices = experiment.variant.choices or [experiment.variant.recipe] * experiment.folds
    if experiment.trials:
        choices = yield from _search(experiment)
    yield _wave(experiment, "final", [[choice] * experiment.seeds for choice in choices], 0)


def _merit(record: RunRecord, sign: int) -> float:
    """TPE ignores failed trials, so one without a score is told as the worst."""
    return -math.inf if record.val is None else sign * record.val


def rungs_of(experiment: Experiment) -> tuple[int, ...]:
    return HALVING.rungs(experiment.variant.stopping.epochs) if experiment.prune and experiment.trials else ()


def _search(experiment: Experiment) -> Generator[Wave, Sequence[RunRecord], list[Hyper]]:
    """Train all trials up to the first rung, and then each rung's survivors up to the next."""
    metric, stops = metric_named(experiment.problem.metric), [*rungs_of(experiment), None]
    records = yield from _first_rung(experiment, stops[0], metric.sign)
    reached = [dict(enumerate(of_fold)) for of_fold in records]
    for rung, until in enumerate(stops[1:]):
        going = [
            (fold, trial, of_fold[trial])
            for fold, of_fold in enumerate(reached)
            for trial in HALVING.survivors(of_fold, experiment.trials, rung, metric.sign)
        ]
        if not going:
            break
        _, trials, earlier = zip(*going, strict=True)
        runs = [_continued(experiment, fold, record, until) for fold, _, record in going]
        finished, reached = (yield Wave("search", runs, list(trials), rung + 1, earlier)), [{} for _ in records]
        for (fold, trial, _), record in zip(going, finished, strict=True):
            reached[fold][trial] = records[fold][trial] = record
    validated, errors = experiment.evaluator.validated, STANDARD_ERRORS[experiment.problem.task]
    return [chosen(done, metric, validated(fold), errors).params for fold, done in enumerate(records)]


def _first_rung(
    experiment: Experiment, until: int | None, sign: int
) -> Generator[Wave, Sequence[RunRecord], list[list[RunRecord]]]:
    """Propose the trials wave by wave, and return each fold's records."""
    from gnnbench.search.proposals import Point, fixed_points, params_at, propose  # Optuna is slow to import.

    variant, task, limit = experiment.variant, experiment.problem.task, experiment.limit

    def params_of(point: Point) -> Hyper:
        params = experiment.model.validated(params_at(variant, point), task)
        fitted = limit.fitted(params) if limit else params
        assert fitted is not None, "only points that fit are proposed"
        return fitted

    fixed = fixed_points(variant)
    points: list[list[Point]] = [[] for _ in range(experiment.folds)]
    records: list[list[RunRecord]] = [[] for _ in range(experiment.folds)]
    for first in range(0, experiment.trials, experiment.wave):
        end, proposed = min(first + experiment.wave, experiment.trials), []
        for fold, (tried, done) in enumerate(zip(points, records, strict=True)):
            history = [(point, _merit(record, sign)) for point, record in zip(tried, done, strict=True)]
            seed = seed_for(experiment.seed, "sampler", fold, first)
            drawn = iter(propose(variant, history, len({*range(first, end)} - fixed.keys()), seed, limit))
            tried += [fixed[trial] if trial in fixed else next(drawn) for trial in range(first, end)]
            searched = [params_of(point) for point in tried[max(first, 1) :]]
            proposed.append(searched if first else [variant.recipe, *searched])
        wave = _wave(experiment, "search", proposed, first)
        if until:
            wave = replace(wave, runs=[replace(run, key=digest(run.key, until), until=until) for run in wave.runs])
        finished = yield wave
        for fold, done in enumerate(records):
            done += finished[fold * (end - first) : (fold + 1) * (end - first)]
    return records


def _continued(experiment: Experiment, fold: int, record: RunRecord, until: int | None) -> Run:
    """A survivor gets a new key, since another result may share the run and have pruned it."""
    return Run(digest(record.key, until), record.seed, record.params, experiment.evaluator.split(fold, "search"), until)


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

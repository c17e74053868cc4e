"""Resolves requests into leaderboard rows, refusing bad input before anything is trained."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gnnbench import engine
from gnnbench.data.prepare import prepare
from gnnbench.digest import digest
from gnnbench.errors import InputError, MissingDataError, ModelError
from gnnbench.messages import say
from gnnbench.models.base import Model, Trained
from gnnbench.planning.evaluator import Evaluator
from gnnbench.planning.fitting import UnfitError, fitted_to
from gnnbench.planning.refusals import (
    refuse_misnamed_recipes,
    refuse_missing_folds,
    refuse_namesakes,
    refuse_unused_keys,
)
from gnnbench.planning.requests import Request
from gnnbench.planning.resolve import ModelSpec, resolve
from gnnbench.planning.sizes import NothingFitsError, SizeLimit
from gnnbench.planning.variants import Variant, variants, with_choices, with_word_scalings
from gnnbench.spec.settings import DEFAULT_WAVE, PRUNED_WAVE, Budget
from gnnbench.spec.space import Range
from gnnbench.store.records import RULES, ResultRecord
from gnnbench.tasks.problem import Problem
from gnnbench.usercode.pulse import TimedOut, watched
from gnnbench.usercode.tracebacks import explain


@dataclass(frozen=True, eq=False)
class Experiment:
    """One model on one benchmark with its budget: all that must be trained for one leaderboard row."""

    evaluator: Evaluator
    model: Model
    variant: Variant
    folds: int
    trials: int  # This is 0 if there is nothing to tune.
    wave: int
    seeds: int
    seed: int
    limit: SizeLimit | None = None
    prune: bool = False  # This is False for a model that has no epochs.

    @property
    def problem(self) -> Problem:
        return self.problem_of(0)

    def problem_of(self, fold: int) -> Problem:
        return self.evaluator.problem_for(self.model, fold)


@dataclass(frozen=True, eq=False)
class Row:
    """A leaderboard row. It has no experiment if it cannot run, or has nothing left to run."""

    record: ResultRecord
    experiment: Experiment | None = None


def resolve_rows(
    requests: Sequence[Request], flags: Budget, data: Path | None, timeout: float | None = None
) -> list[Row]:
    """Check every model and setting first, and only then load the data."""
    specs = _model_specs(requests, timeout)
    pairs = [(request, spec) for request, models in zip(requests, specs, strict=True) for spec in models]
    refuse_unused_keys(pairs, flags)
    refuse_misnamed_recipes(pairs)
    planned = [
        [(spec, variant) for spec in of_request for variant in _variants(request, spec)]
        for request, of_request in zip(requests, specs, strict=True)
    ]
    grouped = [
        (request, list(_rows(request, each, data, timeout))) for request, each in zip(requests, planned, strict=True)
    ]
    rows = [row for _, of_request in grouped for row in of_request]
    refuse_namesakes([row.record for row in rows])
    refuse_missing_folds([(request, of_request[0].record) for request, of_request in grouped])
    if all(row.record.state == "skipped" for row in rows):
        first = rows[0].record
        raise InputError(f"Nothing to run: {first.model} does not fit {first.benchmark}, as {first.reason}.")
    return list({row.record.key: row for row in rows}.values())


def _model_specs(requests: Sequence[Request], timeout: float | None) -> list[list[ModelSpec]]:
    """Resolve each request's models. A name must mean the same model throughout a command."""
    known: dict[object, ModelSpec] = {}
    named: dict[str, ModelSpec] = {}
    found = []
    for request in requests:
        of_request: dict[str, ModelSpec] = {}
        for given in request.budget.models or ():
            key = given if isinstance(given, str) else id(given), request.folder
            spec = known[key] = known.get(key) or resolve(given, request.folder, request.budget.set, timeout)
            rival = of_request.get(spec.name, spec), named.setdefault(spec.name, spec)
            if rival[0] is not spec or rival[1].reference != spec.reference:
                raise InputError(f"Two models are called '{spec.name}'. Give one {{'model': ..., 'name': ...}}.")
            of_request[spec.name] = spec
        found.append(list(of_request.values()))
    return found


def _variants(request: Request, spec: ModelSpec) -> Sequence[Variant | None]:
    if spec.model is None or request.benchmark.task not in spec.model.tasks:
        return [None]
    return variants(spec, spec.model, request.benchmark, request.budget)


def _rows(
    request: Request, planned: list[tuple[ModelSpec, Variant | None]], data: Path | None, timeout: float | None
) -> Iterator[Row]:
    benchmark, budget, given, missing = request.benchmark, request.budget, None, ""
    try:
        given = Evaluator(prepare(benchmark, data, request.given))
    except MissingDataError as error:
        if not request.in_suite:
            raise
        missing = str(error)
    total = len(given.prepared.folds) if given else 1
    folds, seeds = min(budget.folds or total, total), budget.seeds or (10 if total == 1 else 3)
    trials, seed, prune = budget.trials or 0, budget.seed or 0, bool(budget.trials and budget.prune)
    wave = budget.wave or (PRUNED_WAVE if prune else DEFAULT_WAVE)
    overrides = budget.model_dump(include={"epochs", "patience", "max_params"}, exclude_none=True)
    overrides |= ({"folds": folds} if folds < total else {}) | ({"prune": True} if prune else {})
    overrides |= {"wave": wave} if trials and wave != (PRUNED_WAVE if prune else DEFAULT_WAVE) else {}
    overrides |= {"chosen_by": budget.choices.by} if budget.choices else {}
    common = benchmark.model_dump(include={"version", "task", "metric"})
    common |= {"benchmark": benchmark.name, "trials": trials, "seeds": seeds, "seed": seed, "overrides": overrides}
    shown = {"data": given.record(folds) if given else None, "definition": benchmark.model_dump(mode="json")}
    for spec, variant in planned:
        model, name, experiment = spec.model, variant.name if variant else spec.name, None
        evaluator = given.ablated(variant.ablation, seed, folds) if given and variant else given
        if model is None:
            state, reason = "failed", spec.error
        elif evaluator is None:
            state, reason = "missing data", missing
        elif variant is None:
            state, reason = "skipped", model.unfit(evaluator.problem.shape) or ""
        else:
            if budget.choices:
                chosen = budget.choices.of(evaluator.prepared.split_digests[:folds], benchmark.name)
                variant = with_choices(variant, model, benchmark.task, chosen)
            try:
                with watched(name, timeout):
                    model = fitted_to(spec, variant, evaluator, folds)
                state, reason, limit = "running", "", None
                if budget.max_params and isinstance(model, Trained):
                    limit = SizeLimit(budget.max_params, model, variant, evaluator.problem_for(model).shape, timeout)
                    variant = _limited(variant, limit, benchmark.name)
                if trials:
                    variant = with_word_scalings(variant, model, benchmark, evaluator.problem)
                else:  # Its space served only to find a recipe that fits.
                    architectures = variant.choices or [variant.recipe]
                    variant = replace(variant, architectures=architectures, dimensions={}, starts=())
                searches, prunes = trials * variant.tunable, prune and isinstance(model, Trained)
                experiment = Experiment(evaluator, model, variant, folds, searches, wave, seeds, seed, limit, prunes)
            except (UnfitError, NothingFitsError) as error:
                state, reason = "skipped", str(error)
            except (TimedOut, ModelError) as error:
                state, reason = "failed", explain(error)
        as_published = (
            name == spec.reference and not (spec.params or spec.transform) and not overrides.keys() - {"wave", "prune"}
        )
        identity = (evaluator and evaluator.problem.key, model and model.digest, variant and _identity(variant))
        transform = model.transform.record if model and model.transform else {}
        record: dict[str, Any] = {
            "key": digest(engine.VERSION, common, name, identity, *[transform["digest"]] if transform else ()),
            "model": name,
            "state": state,
            "reason": reason,
        }
        record |= {
            "model_reference": spec.reference,
            "model_digest": model.digest if model else "",
            "transform": transform,
            "ablation": evaluator and evaluator.ablation,
        }
        shape = experiment and experiment.problem.shape
        ignores_weights = bool(model and shape and shape.weighted and not model.uses_weights(shape))
        published = benchmark.published.get(name) if as_published else None
        facts: dict[str, Any] = {"published": published, "ignores_weights": ignores_weights, "rules": RULES}
        yield Row(ResultRecord(**common, **shown, **record, **facts), experiment)


def _limited(variant: Variant, limit: SizeLimit, benchmark: str) -> Variant:
    limited, before = limit.variant(), variant.recipe
    if changes := [f"{key}={value}" for key, value in limited.recipe.items() if (key, value) not in before.items()]:
        say(
            f"{variant.name} on {benchmark} has {limit.count(before):,} parameters. "
            f"Its recipe now has {', '.join(changes)}, and {limit.count(limited.recipe):,}."
        )
    return limited


def _identity(variant: Variant) -> object:
    dimensions = {key: dict(d) if isinstance(d, Range) else d for key, d in variant.dimensions.items()}
    return variant.architectures, dimensions, asdict(variant.stopping), variant.starts

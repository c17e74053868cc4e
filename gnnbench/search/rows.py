"""Resolves requests into leaderboard rows, refusing bad input before anything is trained."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gnnbench import engine
from gnnbench.data.prepare import prepare
from gnnbench.digest import digest
from gnnbench.errors import InputError, MissingDataError, unknown
from gnnbench.messages import say
from gnnbench.models.base import Model
from gnnbench.models.resolve import Entrant, resolve
from gnnbench.search.arena import Arena
from gnnbench.search.requests import Request
from gnnbench.search.variants import Variant, assignments_for, variants
from gnnbench.spec.settings import DEFAULT_WAVE, Budget
from gnnbench.spec.space import Range
from gnnbench.store.records import ResultRecord


@dataclass(frozen=True, eq=False)
class Work:
    arena: Arena
    model: Model
    variant: Variant
    folds: int
    trials: int  # 0 if there is nothing to tune
    wave: int
    seeds: int
    seed: int


@dataclass(frozen=True, eq=False)
class Row:
    record: ResultRecord
    work: Work | None = None  # None if it cannot run


def resolve_rows(requests: Sequence[Request], flags: Budget, data: Path | None) -> list[Row]:
    entrants = _entrants(requests)
    _refuse_unused_keys(requests, entrants, flags)
    planned = [
        [(entrant, variant) for entrant in own for variant in _variants(request, entrant)]
        for request, own in zip(requests, entrants, strict=True)
    ]
    rows = [row for request, own in zip(requests, planned, strict=True) for row in _rows(request, own, data)]
    if all(row.record.state == "skipped" for row in rows):
        first = rows[0].record
        raise InputError(f"Nothing to run: {first.model} does not fit {first.benchmark}, as {first.reason}.")
    return list({row.record.key: row for row in rows}.values())


def _entrants(requests: Sequence[Request]) -> list[list[Entrant]]:
    known: dict[object, Entrant] = {}
    named: dict[str, Entrant] = {}
    found = []
    for request in requests:
        own: dict[str, Entrant] = {}
        for given in request.budget.models or ():
            key = given if isinstance(given, str) else id(given), request.folder
            entrant = known[key] = known.get(key) or resolve(given, request.folder, request.budget.set)
            rival = own.get(entrant.name, entrant), named.setdefault(entrant.name, entrant)
            if rival[0] is not entrant or rival[1].reference != entrant.reference:
                raise InputError(f"Two models are called '{entrant.name}'. Give one {{'model': ..., 'name': ...}}.")
            own[entrant.name] = entrant
        found.append(list(own.values()))
    return found


def _refuse_unused_keys(requests: Sequence[Request], entrants: list[list[Entrant]], flags: Budget) -> None:
    pairs = [(request, entrant) for request, own in zip(requests, entrants, strict=True) for entrant in own]
    used = {
        key for request, entrant in pairs for key in assignments_for(entrant, request.budget, request.benchmark.task)
    }
    # A suite's own keys may be meant for models that --models has replaced.
    for written in flags.set if flags.models else [key for request in requests for key in request.budget.set]:
        owner, _, key = written.rpartition(".")
        if written in used:
            continue
        if key in Budget.model_fields:
            raise InputError(f"{key} is not a hyperparameter. Use --{key}.")
        meant = [(request, entrant) for request, entrant in pairs if owner in ("", *entrant.aliases)]
        if not meant:
            raise unknown(f"model in '{written}':", owner, {entrant.name for _, entrant in pairs})
        keys = {key for request, e in meant if e.model for key in e.model.keys(request.benchmark.task)}
        raise unknown(f"hyperparameter for {', '.join(dict.fromkeys(e.name for _, e in meant))} here:", key, keys)


def _variants(request: Request, entrant: Entrant) -> Sequence[Variant | None]:
    if entrant.model is None or request.benchmark.task not in entrant.model.tasks:
        return [None]
    return variants(entrant, entrant.model, request.benchmark, request.budget)


def _rows(request: Request, planned: list[tuple[Entrant, Variant | None]], data: Path | None) -> Iterator[Row]:
    benchmark, budget, arena, missing = request.benchmark, request.budget, None, ""
    try:
        arena = Arena(prepare(benchmark, data, request.given))
    except MissingDataError as error:
        if not request.in_suite:
            raise
        missing = str(error)
    total = len(arena.prepared.folds) if arena else 1
    folds, seeds = min(budget.folds or total, total), budget.seeds or (10 if total == 1 else 3)
    if arena and (budget.folds or 0) > total:
        say(f"{benchmark.name} has only {total} fold{'s' * (total > 1)}. --folds takes the first ones, and makes none.")
    trials, wave, seed = budget.trials or 0, budget.wave or DEFAULT_WAVE, budget.seed or 0
    overrides = budget.model_dump(include={"epochs", "patience"}, exclude_none=True)
    overrides |= ({"folds": folds} if folds < total else {}) | (
        {"wave": wave} if trials and wave != DEFAULT_WAVE else {}
    )
    common = benchmark.model_dump(include={"version", "task", "metric"})
    common |= {"benchmark": benchmark.name, "trials": trials, "seeds": seeds, "seed": seed, "overrides": overrides}
    shown = {"data": arena.record(folds) if arena else None, "definition": benchmark.model_dump(mode="json")}
    for entrant, variant in planned:
        model, name, work = entrant.model, variant.name if variant else entrant.name, None
        if model is None:
            state, reason = "failed", entrant.error
        elif arena is None:
            state, reason = "missing data", missing
        elif unfit := model.unfit(arena.problem.shape):
            state, reason = "skipped", unfit
        else:
            assert variant is not None
            state, reason = "running", ""
            work = Work(arena, model, variant, folds, trials * variant.tunable, wave, seeds, seed)
        as_published = name == entrant.reference and not entrant.params and not overrides.keys() - {"wave"}
        identity = (arena and arena.problem.key, model and model.digest, variant and _identity(variant))
        record = {
            "key": digest(engine.VERSION, common, name, identity),
            "model": name,
            "state": state,
            "reason": reason,
        }
        record |= {"model_reference": entrant.reference, "model_digest": model.digest if model else ""}
        published = benchmark.published.get(name) if as_published else None
        yield Row(ResultRecord(**common, **shown, **record, published=published), work)


def _identity(variant: Variant) -> object:
    dimensions = {key: dict(d) if isinstance(d, Range) else d for key, d in variant.dimensions.items()}
    return variant.architectures, dimensions, asdict(variant.stopping)

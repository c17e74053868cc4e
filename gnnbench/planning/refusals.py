"""Refuses the settings of a command that would take no effect, and the results that would hide each other."""

from collections.abc import Sequence
from difflib import get_close_matches

from gnnbench.digest import digest
from gnnbench.errors import InputError, unknown
from gnnbench.messages import say
from gnnbench.planning.requests import Request
from gnnbench.planning.resolve import ModelSpec
from gnnbench.planning.variants import ablations_for, assignments_for, recipe_names
from gnnbench.spec.hyperparameters import ABLATIONS, DATA_PREFIX, is_ablation
from gnnbench.spec.models import BUILT_IN
from gnnbench.spec.settings import Budget
from gnnbench.store.records import ResultRecord

Pairs = Sequence[tuple[Request, ModelSpec]]


def refuse_unused_keys(pairs: Pairs, flags: Budget) -> None:
    """Refuse a `--set` key that no model takes, and name the models that a key passes over."""
    used: set[str] = set()
    skipped: dict[str, list[tuple[Request, ModelSpec]]] = {}
    arguments: dict[str, str] = {}  # These keys read like ablations, and are none.
    for request, spec in pairs:
        applying = assignments_for(spec, request.budget, request.benchmark.task)
        arguments |= {
            written: key for written, key in applying.items() if is_ablation(key, request.budget.set[written])
        }
        applying |= ablations_for(spec, request.budget)
        used |= applying.keys()
        for written in request.budget.set:
            if written not in applying and written.rpartition(".")[0] in ("", *spec.aliases):
                skipped.setdefault(written, []).append((request, spec))
    # A suite's own keys may be meant for models that --models has replaced.
    for written in flags.set if flags.models else [key for request, _ in pairs for key in request.budget.set]:
        owner, _, key = written.rpartition(".")
        if written in used:
            continue
        if key in Budget.model_fields:
            raise InputError(f"{key} is not a hyperparameter. Use --{key.replace('_', '-')}.")
        meant = [(request, spec) for request, spec in pairs if owner in ("", *spec.aliases)]
        if not meant:
            raise unknown(f"model in '{written}':", owner, {spec.name for _, spec in pairs})
        if key in ABLATIONS:  # It has no value of an ablation, so this raises the error that lists those.
            ABLATIONS[key].validated("", key)
        names = ", ".join(dict.fromkeys(spec.name for _, spec in meant))
        raise unknown(f"hyperparameter for {names} here:", key, {*ABLATIONS}.union(*(_keys(*pair) for pair in meant)))
    for written, key in arguments.items():
        say(f"{written} sets the model's own argument. To change its data, write {DATA_PREFIX}{key}.")
    for written, passed in skipped.items():
        say(f"{written} is not set for {', '.join(dict.fromkeys(_lacking(written, *pair) for pair in passed))}.")


def _keys(request: Request, spec: ModelSpec) -> set[str]:
    return spec.model.keys(request.benchmark.task) if spec.model else set()


def _lacking(written: str, request: Request, spec: ModelSpec) -> str:
    near = get_close_matches(written.rpartition(".")[2], _keys(request, spec), n=1, cutoff=0.7)
    return f"{spec.name} on {request.benchmark.task} tasks ({f'it has {near[0]}' if near else 'it has no such key'})"


def refuse_misnamed_recipes(pairs: Pairs) -> None:
    """A recipe may be for a user's model that this command leaves out, unless its name is almost that of one in it."""
    known = {*BUILT_IN, *(name for _, spec in pairs for name in recipe_names(spec))}
    unused = set()
    for request, spec in pairs:
        benchmark = request.benchmark
        for name in sorted(benchmark.recipes.keys() - known):
            has_own = benchmark.recipes.keys() & {*recipe_names(spec)}
            if not has_own and get_close_matches(name.lower(), [spec.name.lower()], cutoff=0.8):
                raise InputError(
                    f"{benchmark.name} has a recipe for '{name}', which is no model of this command. If it is meant "
                    f"for '{spec.name}', rename it. If not, add `{spec.name}: {{}}` to the recipes."
                )
            unused.add(f"{benchmark.name} has a recipe for '{name}', which is no model of this command.")
    for note in sorted(unused):
        say(note)


def refuse_namesakes(records: Sequence[ResultRecord]) -> None:
    """Reports tell results apart by their names and budgets, and would take the first for an outdated second."""
    benchmarks: dict[str, str] = {}
    results: dict[str, str] = {}
    for record in records:
        content = digest(
            record.definition, record.data and record.data.digest, record.data and record.data.split_digests[0]
        )
        if benchmarks.setdefault(record.benchmark, content) != content:
            raise InputError(
                f"Two different benchmarks are called '{record.benchmark}'. "
                "Give one another `name`, in its file or in from_pyg or from_frames."
            )
        row = digest(record.model_dump(include={"benchmark", "model", "trials", "seeds", "seed", "overrides"}))
        if results.setdefault(row, record.key) != record.key:
            raise InputError(
                f"Two different models on {record.benchmark} are called '{record.model}'. Give one its own `name`."
            )


def refuse_missing_folds(asked: Sequence[tuple[Request, ResultRecord]]) -> None:
    """`--folds` limits the benchmarks that have more. If none has as many, the user must have meant it to make them."""
    met = {r.budget.folds for r, record in asked if not record.data or record.data.total_folds >= (r.budget.folds or 0)}
    for request, record in asked:
        if record.data and (folds := request.budget.folds or 0) > (total := record.data.total_folds):
            fact = f"{record.benchmark} has only {total} fold{'s' * (total > 1)}"
            if folds not in met:
                raise InputError(
                    f"{fact}, and --folds {folds} makes none: it takes the first ones. "
                    "Drop it, or set the folds in the `protocol` of a benchmark file."
                )
            say(f"{fact}, so it runs fewer than {folds}.")

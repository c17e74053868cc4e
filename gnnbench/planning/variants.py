"""Settles a model's recipe and search space on one benchmark, once for each combination of `--set` values."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from itertools import chain, product
from math import prod

from gnnbench.engine.plans import Stopping
from gnnbench.errors import InputError, unknown
from gnnbench.models.base import Hyper, Model, Trained
from gnnbench.models.defaults import OPTIONS
from gnnbench.planning.resolve import ModelSpec, first_value
from gnnbench.spec.base import Params, Value
from gnnbench.spec.benchmark import Benchmark, TaskName
from gnnbench.spec.catalog import load_benchmark, shipped
from gnnbench.spec.hyperparameters import ABLATIONS, DATA_PREFIX, LOSS, OPTIMISER, is_ablation
from gnnbench.spec.models import BUILT_IN
from gnnbench.spec.settings import Budget, spelling
from gnnbench.spec.space import Dimension, Range
from gnnbench.tasks.problem import Problem
from gnnbench.usercode.model import UserCode

STOPPING_KEYS = ("epochs", "patience", "monitor")
MOST_VARIANTS = 1000


@dataclass(frozen=True)
class Variant:
    """What one row of a leaderboard trains and searches."""

    name: str
    recipe: Hyper
    architectures: list[Hyper]  # Each is a whole set of hyperparameters, and the first is the recipe.
    dimensions: dict[str, Dimension]
    stopping: Stopping
    pinned: frozenset[str] = frozenset()  # The user has fixed these keys.
    starts: tuple[tuple[int, Params], ...] = ()  # architectures by number, with the values of their first trials
    ablation: Params = field(default_factory=dict)  # those of `edges` and `features` that are not `given`
    choices: list[Hyper] = field(default_factory=list)  # one for each fold, if a suite gives them

    @property
    def tunable(self) -> bool:
        return len(self.architectures) > 1 or bool(self.dimensions)


def assignments_for(spec: ModelSpec, budget: Budget, task: TaskName) -> dict[str, str]:
    """Map each `--set` key that applies to a model to the hyperparameter that it sets."""
    applying, ablations = {}, ablations_for(spec, budget)
    for written in (written for written in budget.set if written not in ablations):
        owner, _, key = written.rpartition(".")
        if owner in ("", *spec.aliases) and (spec.model is None or spec.model.accepts(key, task, bool(owner))):
            applying[written] = key
    return applying


def ablations_for(spec: ModelSpec, budget: Budget) -> dict[str, str]:
    """Map each `--set` key that changes a model's data to `edges` or `features`."""
    applying = {}
    for written, values in budget.set.items():
        owner, _, key = written.rpartition(".")
        if owner not in ("", *spec.aliases) or not is_ablation(key, values):
            continue
        if not _has_argument(spec, key):
            applying[written] = key.removeprefix(DATA_PREFIX)
        elif not owner and key in ABLATIONS:
            raise InputError(
                f"{key} could mean the data's {key}, or the argument that {spec.name} has of that name. "
                f"Write {DATA_PREFIX}{key} for the data, and {spec.name}.{key} for the argument."
            )
    return applying


def _has_argument(spec: ModelSpec, key: str) -> bool:
    if not isinstance(model := spec.model, UserCode):
        return False
    is_read = model.constructor.namespace is not None and model.code.mentions(f".{key}")
    return is_read or model.constructor.names(key) or key in spec.params | spec.space


def variants(spec: ModelSpec, model: Model, benchmark: Benchmark, budget: Budget) -> list[Variant]:
    axes = _axes(assignments_for(spec, budget, benchmark.task), budget), _axes(ablations_for(spec, budget), budget)
    if prod(map(len, chain(*axes))) > MOST_VARIANTS:
        raise InputError(f"--set gives {spec.name} more than {MOST_VARIANTS} rows. Give fewer values.")
    chosen = product(*(map(dict, product(*each)) for each in axes))
    return list({v.name: v for v in (_variant(spec, model, benchmark, budget, *each) for each in chosen)}.values())


def _axes(applying: dict[str, str], budget: Budget) -> list[list[tuple[str, Value]]]:
    # MODEL.KEY comes last, and so wins over a bare KEY.
    values = {applying[written]: budget.set[written] for written in sorted(applying, key=lambda key: "." in key)}
    return [[(key, value) for value in values[key]] for key in sorted(values)]


def with_choices(variant: Variant, model: Model, task: TaskName, given: list[Params]) -> Variant:
    for key in (key for choice in given for key in choice if not model.accepts(key, task, named=True)):
        raise unknown(f"hyperparameter in the choices of {variant.name}:", key, model.keys(task))
    choices = [model.validated(model.defaults(task) | choice, task) for choice in given]
    for key in (key for choice in choices for key in variant.pinned if choice.get(key) != variant.recipe.get(key)):
        raise InputError(f"The choices of {variant.name} contradict its fixed {key}. Change both, or neither.")
    return replace(variant, recipe=choices[0], architectures=choices, choices=choices)


def with_word_scalings(variant: Variant, model: Model, benchmark: Benchmark, problem: Problem) -> Variant:
    """Search the scale of word features, unless the user has settled it by a setting, a transform or their file."""
    key = "word_scaling"
    is_free = key in model.defaults(benchmark.task) and key not in {*variant.pinned, *variant.dimensions}
    if not (is_free and not model.transform and _leaves_scaling_open(benchmark) and problem.words):
        return variant
    scalings = tuple(dict.fromkeys((variant.recipe[key], *problem.words.searched)))
    return replace(variant, dimensions=variant.dimensions | {key: scalings}) if len(scalings) > 1 else variant


def _leaves_scaling_open(benchmark: Benchmark) -> bool:
    features = benchmark.features
    if features.scaling == "standard" or "scaling" not in features.model_fields_set:
        return True
    return benchmark.name in shipped() and benchmark == load_benchmark(benchmark.name)


def recipe_names(spec: ModelSpec) -> list[str]:
    """List the names under which a benchmark may have a recipe for this model. A later one wins."""
    original = spec.model.code.name if isinstance(spec.model, UserCode) else spec.reference
    # A class may have the name of a built-in model, if its entry gives it another.
    inherits = not (isinstance(spec.model, UserCode) and original in BUILT_IN)
    return [*[original] * inherits, *spec.aliases[::-1]]


def _variant(
    spec: ModelSpec, model: Model, benchmark: Benchmark, budget: Budget, fixed: Params, data: Params
) -> Variant:
    task, defaults = benchmark.task, model.defaults(benchmark.task)
    written, stopping = _written_recipe(spec, model, benchmark, budget)
    declared = {key: values for key, values in spec.space.items() if model.accepts(key, task, named=True)}
    space = model.space(task).dimensions | declared
    pinned = frozenset({*fixed, *(key for key in spec.params if key not in declared)})
    unset = _starts(model, space, task) | defaults | written
    recipe = model.validated(unset | fixed, task)
    # Even without trials, a recipe above --max-params is replaced from the space.
    needs_space = budget.trials or budget.max_params
    offered = {key: values for key, values in space.items() if needs_space and key not in pinned}
    searched = offered if budget.trials else {}
    # No architecture may undo a recipe's way of training, such as a batch size that fits in memory.
    held = pinned | (written.keys() & {*OPTIMISER, "batch_size"}) | {*LOSS * benchmark.regression}
    others = _architectures(model, task, recipe, held, offered) if needs_space else []
    _refuse_bad_values(spec.name, model, benchmark, recipe, searched)
    # A key that only repeats what the model would have anyway, as in a full row of hyperparameters, is no mistake.
    changed = [key for key in fixed if recipe[key] != unset.get(key)]
    inert = _inert(model, recipe, searched)
    asked = [key for key in (*changed, *spec.params, *(key for key in declared if key in searched)) if key in inert]
    _refuse_inert(spec.name, {key: inert[key] for key in asked if key in searched or recipe[key] != defaults.get(key)})
    # The search would undo a fixed key if it chose an architecture in which that key has no effect.
    effective = pinned - inert.keys()
    others = [(each, values) for each, values in others if effective.isdisjoint(_inert(model, each, searched))]
    data = {key: ABLATIONS[key].validated(value, key) for key, value in data.items()}
    name = _row_name(spec, {key: recipe[key] for key in _shown(fixed, changed, defaults)}, data)
    ablation = {key: value for key, value in data.items() if value != "given"}
    architectures, starts = _numbered(recipe, others)
    return Variant(name, recipe, architectures, offered, stopping, pinned, starts, ablation)


def _written_recipe(spec: ModelSpec, model: Model, benchmark: Benchmark, budget: Budget) -> tuple[Params, Stopping]:
    """Return the values that the benchmark and the model's entry give for this task, and the rule for stopping."""
    task = benchmark.task
    recipe = {key: value for name in recipe_names(spec) for key, value in benchmark.recipes.get(name, {}).items()}
    for key in recipe:
        if key not in STOPPING_KEYS and not model.accepts(key, task, named=True):
            raise unknown(f"hyperparameter in {benchmark.name}'s recipe for {spec.name}:", key, model.keys(task))
    recipe |= spec.params
    wanted = {key: recipe.pop(key) for key in STOPPING_KEYS if key in recipe}
    wanted |= budget.model_dump(include=set(STOPPING_KEYS), exclude_none=True)
    settled = Benchmark.parse(dict(benchmark) | wanted, f"{spec.name}'s recipe")
    for key in (*recipe, *spec.space):
        if not any(model.accepts(key, other, named=True) for other in model.tasks):
            raise unknown(f"hyperparameter of {spec.name}:", key, model.keys(task))
    # One declaration serves all tasks, so `pooling` is passed over on a node task.
    recipe = {key: value for key, value in recipe.items() if model.accepts(key, task, named=True)}
    return recipe, Stopping(settled.epochs, settled.patience, settled.monitor)


def _architectures(
    model: Model, task: TaskName, recipe: Hyper, held: Set[str], dimensions: Iterable[str]
) -> list[tuple[Hyper, Params]]:
    """Apply each of the model's architectures to the recipe, and pair it with the values of its first trial."""
    drawn = {*dimensions, "word_scaling"}
    settable = model.defaults(task).keys() - held - drawn
    return [
        (
            model.validated(recipe | {key: changes[key] for key in changes if key in settable}, task),
            {key: changes[key] for key in changes if key in drawn},
        )
        for changes in model.space(task).architectures
    ]


def _numbered(recipe: Hyper, others: list[tuple[Hyper, Params]]) -> tuple[list[Hyper], tuple[tuple[int, Params], ...]]:
    """List each architecture once, after the recipe, and give each first trial its architecture's number."""
    architectures = [recipe]
    for each, _ in others:
        architectures += [each] * (each not in architectures)
    return architectures, tuple((architectures.index(each), values) for each, values in others if values)


def _shown(fixed: Params, changed: list[str], defaults: Params) -> list[str]:
    """A network's full row is named by what it changes, and by its learning rate in case that is nothing."""
    is_full = "lr" in defaults and defaults.keys() - OPTIONS.keys() <= fixed.keys()
    return [key for key in fixed if not is_full or key in ("lr", *changed)]


def _row_name(spec: ModelSpec, params: Params, data: Params) -> str:
    settings = params | {DATA_PREFIX * _has_argument(spec, key) + key: value for key, value in data.items()}
    listed = ",".join(f"{key}={spelling(settings[key])}" for key in sorted(settings))
    return f"{spec.name}[{listed}]" if settings else spec.name


def ends(dimension: Dimension) -> tuple[Value, ...]:
    """Return both ends of a range, or all choices."""
    return (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension


def _refuse_bad_values(
    name: str, model: Model, benchmark: Benchmark, recipe: Hyper, searched: dict[str, Dimension]
) -> None:
    """Refuse a search that reaches values which the model does not allow, and a classifier's loss on a regression."""
    drawn = (recipe | {key: value} for key in searched for value in ends(searched[key]))
    runs = [recipe, *(model.validated(params, benchmark.task) for params in drawn)]
    if not (benchmark.regression and isinstance(model, Trained)):
        return
    for key in LOSS:
        if any(model.training_options(params)[key] != OPTIONS[key].default for params in runs):
            raise InputError(
                f"{key} would change nothing for {name}: {benchmark.name} is a regression. "
                f"Drop {key}, or in a suite set it for the other benchmarks alone."
            )


def _refuse_inert(name: str, needs: dict[str, str]) -> None:
    for key, need in needs.items():
        raise InputError(f"{key} would change nothing for {name}: it needs {need}. Set that too, or drop {key}.")


def _starts(model: Model, searched: dict[str, Dimension], task: TaskName) -> Params:
    """Give the recipe each searched argument of a constructor, at its default or else at its first value."""
    if not isinstance(model, UserCode):
        return {}
    constructor, starts = model.constructor, {}
    for key, values in searched.items():
        if (argument := model.argument(key, task)) in constructor.required:
            starts[key] = first_value(values)
        elif argument in constructor.defaults:
            starts[key] = constructor.defaults[argument]
    return starts


def _inert(model: Model, architecture: Hyper, searched: dict[str, Dimension]) -> dict[str, str]:
    """Map each key that has no effect, whatever the search draws, to the setting that would give it one."""
    highest = architecture | {key: ends(values)[-1] for key, values in searched.items()}
    others = [model.inert(highest | {key: value}) for key, values in searched.items() for value in ends(values)]
    return {key: need for key, need in model.inert(highest).items() if all(key in other for other in others)}

"""Settles a model's recipe and search space on one benchmark, once for each combination of `--set` values."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod

from gnnbench.engine.plans import Stopping
from gnnbench.errors import InputError, unknown
from gnnbench.models.base import Hyper, Model, Trained
from gnnbench.models.defaults import OPTIONS
from gnnbench.planning.resolve import ModelSpec, first_value
from gnnbench.spec.base import Params, Value
from gnnbench.spec.benchmark import Benchmark, TaskName
from gnnbench.spec.catalog import load_benchmark, shipped
from gnnbench.spec.hyperparameters import LOSS, OPTIMISER
from gnnbench.spec.models import BUILT_IN
from gnnbench.spec.settings import Budget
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

    @property
    def tunable(self) -> bool:
        return len(self.architectures) > 1 or bool(self.dimensions)


def assignments_for(spec: ModelSpec, budget: Budget, task: TaskName) -> dict[str, str]:
    """Map each `--set` key that applies to a model to the hyperparameter that it sets."""
    applying = {}
    for written in budget.set:
        owner, _, key = written.rpartition(".")
        if owner in ("", *spec.aliases) and (spec.model is None or spec.model.accepts(key, task, bool(owner))):
            applying[written] = key
    return applying


def variants(spec: ModelSpec, model: Model, benchmark: Benchmark, budget: Budget) -> list[Variant]:
    applying = assignments_for(spec, budget, benchmark.task)
    # MODEL.KEY comes last, and so wins over a bare KEY.
    values = {applying[written]: budget.set[written] for written in sorted(applying, key=lambda key: "." in key)}
    if prod(map(len, values.values())) > MOST_VARIANTS:
        raise InputError(f"--set gives {spec.name} more than {MOST_VARIANTS} rows. Give fewer values.")
    chosen = map(dict, product(*([(key, value) for value in values[key]] for key in sorted(values))))
    return list({v.name: v for v in (_variant(spec, model, benchmark, budget, fixed) for fixed in chosen)}.values())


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


def _variant(spec: ModelSpec, model: Model, benchmark: Benchmark, budget: Budget, fixed: Params) -> Variant:
    task, defaults = benchmark.task, model.defaults(benchmark.task)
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
    declared = {key: values for key, values in spec.space.items() if model.accepts(key, task, named=True)}
    space = model.space(task)
    pinned = {*fixed, *(key for key in spec.params if key not in declared)}
    dimensions = {key: values for key, values in (space.dimensions | declared).items() if key not in pinned}
    # No architecture may undo a recipe's way of training, such as a batch size that fits in memory.
    held = recipe.keys() & {*OPTIMISER, "batch_size"}
    unset = _starts(model, space.dimensions | declared, task) | defaults | recipe
    recipe = model.validated(unset | fixed, task)
    # Even without trials, a recipe above --max-params is replaced from the space.
    architectures, needs_space = [recipe], budget.trials or budget.max_params
    drawn, starts = {*dimensions, "word_scaling"}, []
    settable = defaults.keys() - pinned - held - drawn - {*LOSS * benchmark.regression}
    for changes in space.architectures if needs_space else ():
        architecture = model.validated(recipe | {key: changes[key] for key in changes if key in settable}, task)
        architectures += [architecture] * (architecture not in architectures)
        if values := {key: changes[key] for key in changes if key in drawn}:
            starts.append((architecture, values))
    offered, dimensions = dimensions if needs_space else {}, dimensions if budget.trials else {}
    extremes = [model.validated(recipe | {key: value}, task) for key in dimensions for value in ends(dimensions[key])]
    if benchmark.regression and isinstance(model, Trained):
        _refuse_loss_options(spec.name, benchmark.name, [model.training_options(each) for each in (recipe, *extremes)])
    # A key that only repeats what the model would have anyway, as in a full row of hyperparameters, is no mistake.
    changed = [key for key in fixed if recipe[key] != unset.get(key)]
    inert = _inert(model, recipe, dimensions)
    for key in (*changed, *spec.params, *(key for key in declared if key in dimensions)):
        # A key that only repeats its default, as in a full row of hyperparameters, is no mistake.
        if key in inert and (key in dimensions or recipe[key] != defaults[key]):
            raise InputError(
                f"{key} would change nothing for {spec.name}: it needs {inert[key]}. Set that too, or drop {key}."
            )
    # The search would undo an ablation if it chose an architecture in which the fixed key has no effect.
    effective = pinned - inert.keys()
    architectures = [each for each in architectures if effective.isdisjoint(_inert(model, each, dimensions))]
    # A network's full row is named by what it changes, and by its learning rate in case that is nothing.
    is_full = "lr" in defaults and defaults.keys() - OPTIONS.keys() <= fixed.keys()
    shown = [key for key in fixed if not is_full or key in ("lr", *changed)]
    settings = ",".join(f"{key}={_spelling(recipe[key])}" for key in shown)
    name = f"{spec.name}[{settings}]" if fixed else spec.name
    stopping = Stopping(settled.epochs, settled.patience, settled.monitor)
    numbered = tuple((architectures.index(each), values) for each, values in starts if each in architectures)
    return Variant(name, recipe, architectures, offered, stopping, frozenset(pinned), numbered)


def ends(dimension: Dimension) -> tuple[Value, ...]:
    """Return both ends of a range, or all choices."""
    return (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension


def _refuse_loss_options(model: str, regression: str, runs: list[Hyper]) -> None:
    for key in LOSS:
        if any(options[key] != OPTIONS[key].default for options in runs):
            raise InputError(
                f"{key} would change nothing for {model}: {regression} is a regression. "
                f"Drop {key}, or in a suite set it for the other benchmarks alone."
            )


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


def _spelling(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

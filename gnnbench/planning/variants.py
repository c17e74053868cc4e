"""Settles a model's recipe and search space on one benchmark, once for each combination of `--set` values."""

from dataclasses import dataclass
from itertools import product
from math import prod

from gnnbench.engine.plans import Stopping
from gnnbench.errors import InputError, unknown
from gnnbench.models.base import Hyper, Model
from gnnbench.planning.resolve import ModelSpec, first_value
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Benchmark, TaskName
from gnnbench.spec.settings import Budget
from gnnbench.spec.space import Dimension, Range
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


def _variant(spec: ModelSpec, model: Model, benchmark: Benchmark, budget: Budget, fixed: Params) -> Variant:
    task, defaults = benchmark.task, model.defaults(benchmark.task)
    recipe = benchmark.recipes.get(model.name, {}) | spec.params
    wanted = {key: recipe.pop(key) for key in STOPPING_KEYS if key in recipe}
    wanted |= budget.model_dump(include=set(STOPPING_KEYS), exclude_none=True)
    settled = Benchmark.parse(dict(benchmark) | wanted, f"{spec.name}'s recipe")
    for key in (*recipe, *spec.space):
        if not any(model.accepts(key, other, named=True) for other in model.tasks):
            raise unknown(f"hyperparameter of {spec.name}:", key, model.keys(task))
    # One declaration serves all tasks, so `pooling` is passed over on a node task.
    recipe = {key: value for key, value in recipe.items() if model.accepts(key, task, named=True)}
    declared = {key: values for key, values in spec.space.items() if model.accepts(key, task, named=True)}
    space, starts = model.space(task), _starts(model, declared, task)
    pinned = {*fixed, *(key for key in spec.params if key not in declared)}
    dimensions = {key: values for key, values in (space.dimensions | declared).items() if key not in pinned}
    recipe = model.validated(starts | defaults | recipe | fixed, task)
    architectures = [recipe]
    for changes in space.architectures if budget.trials else ():
        free = {key: value for key, value in changes.items() if key not in pinned and key not in dimensions}
        if (architecture := model.validated(recipe | free, task)) not in architectures:
            architectures.append(architecture)
    dimensions = dimensions if budget.trials else {}
    for key, dimension in dimensions.items():
        for value in (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension:
            model.validated(recipe | {key: value}, task)
    _refuse_inert(spec.name, model, fixed, architectures, dimensions)
    settings = ",".join(f"{key}={_spelling(recipe[key])}" for key in fixed)
    name = f"{spec.name}[{settings}]" if fixed else spec.name
    return Variant(name, recipe, architectures, dimensions, Stopping(settled.epochs, settled.patience, settled.monitor))


def _starts(model: Model, declared: dict[str, Dimension], task: TaskName) -> Params:
    """Give the recipe the first searched value of each constructor argument that has no default."""
    if not isinstance(model, UserCode):
        return {}
    required = model.constructor.required
    return {key: first_value(values) for key, values in declared.items() if model.argument(key, task) in required}


def _refuse_inert(name: str, model: Model, fixed: Params, shapes: list[Hyper], searched: dict[str, Dimension]) -> None:
    """Refuse a `--set` key that has no effect in any architecture, since its rows would only look like an ablation."""
    highest = {key: values.high if isinstance(values, Range) else values[-1] for key, values in searched.items()}
    for key in fixed:
        needs = [model.inert(shape | highest).get(key) for shape in shapes]
        if all(needs):
            raise InputError(
                f"{key} would change nothing for {name}: it needs {needs[0]}. Set that too, or drop {key}."
            )


def _spelling(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

"""Settles what a model is on one benchmark's data, and refuses it if a part of it or a setting would go unused."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy

from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import Hyper, Model, Trained
from gnnbench.models.defaults import OPTIONS
from gnnbench.planning.evaluator import Evaluator
from gnnbench.planning.resolve import ModelSpec
from gnnbench.planning.variants import Variant, ends
from gnnbench.spec.hyperparameters import LOSS
from gnnbench.tasks.problem import Problem
from gnnbench.usercode.model import UserCode
from gnnbench.usercode.survey import Survey, survey
from gnnbench.usercode.tracebacks import explain
from gnnbench.usercode.transforms import Transform


class UnfitError(Exception):
    """A model cannot run on such data. The message is the reason why it is skipped."""


def fitted_to(spec: ModelSpec, variant: Variant, evaluator: Evaluator, folds: int) -> Model:
    assert spec.model is not None
    with failing_alone():
        model = with_transform(spec.model, spec.transform, evaluator.problem)
        problem, *_ = [evaluator.problem_for(model, fold) for fold in range(folds)]
    return accepted(model, spec, variant, problem).model


@contextmanager
def failing_alone() -> Iterator[None]:
    """An error in a user's transform fails that model, and the others go on."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise ModelError(explain(error)) from None


def with_transform(model: Model, transform: Transform | None, problem: Problem) -> Model:
    if transform:
        model = copy(model)
        model.transform = transform.surveyed(problem)
    return model


def surveyed(model: Model, spec: ModelSpec, recipe: Hyper, problem: Problem) -> Survey:
    if not isinstance(model, UserCode):
        return Survey(model)
    choices = [choice for choice in spec.choices if all(model.accepts(key, problem.task, True) for key in choice)]
    return survey(model, problem, [recipe, *(recipe | choice for choice in choices)])


def accepted(model: Model, spec: ModelSpec, variant: Variant, problem: Problem) -> Survey:
    """Survey the model on its own form of the data. This raises an `UnfitError` or an `InputError` if it cannot run."""
    if reason := model.unfit(problem.shape):
        raise UnfitError(reason)
    found = surveyed(model, spec, variant.recipe, problem)
    drawn = [variant.recipe | {key: value} for key, values in variant.dimensions.items() for value in ends(values)]
    settings = [variant.recipe, *variant.architectures, *drawn]
    unused = [*found.unused, *_unused_attributes(found.model, problem, variant.recipe)]
    if unused := [*unused, *_idle(found.model, problem, settings)]:
        raise InputError(f"{spec.name} cannot be trained as it is written: {'. Also, '.join(unused)}.")
    return found


def _unused_attributes(model: Model, problem: Problem, recipe: Hyper) -> Iterator[str]:
    if not problem.transformed or (used := model.used_inputs(problem.shape)) is None:
        return
    made = [name for name in problem.transformed.made if name != "edge_type"]
    is_weighted = made == ["edge_attr"] and problem.weights_in_features and model.uses_weights(problem.shape)
    if problem.shape.dense and "adj" not in used:
        yield "its transform makes dense graphs, and it takes no `adj`"
    elif made and (used | model.optional_inputs(recipe)).isdisjoint(made) and not is_weighted:
        yield (
            f"its transform makes `{made[0]}`, which it would never get. Let forward take that by name, "
            "or let the transform append it to `x`, as PyG's encodings do with `attr_name: null`"
        )


def _idle(model: Model, problem: Problem, settings: Sequence[Hyper]) -> Iterator[str]:
    """Describe each training option that is set or searched, and that cannot take effect."""
    if not isinstance(model, Trained):
        return
    runs = [model.training_options(params) for params in settings]
    changed = {key for key, option in OPTIONS.items() for run in runs if run[key] != option.default}
    for key in sorted(changed & {*LOSS}) if model.needs(problem.shape).scored_labels else ():
        yield f"{key} would change nothing, since it has its own loss"
    if "drop_edge" in changed and problem.shape.extras:
        yield f"drop_edge cannot take edges out of `{problem.shape.extras[0]}`, which its transform makes"
    if "word_scaling" in changed and not problem.words:
        yield "word_scaling would change nothing, since the features are no words"
    if problem.transformed and any(run.get("hide_targets") for run in runs):
        yield "hide_targets cannot hide links from its transform, which sees all the training links"

"""Optuna's TPE, rebuilt from the history for each wave, so that a resumed search proposes the same trials."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gnnbench.models.base import Hyper
from gnnbench.planning.sizes import SizeLimit
from gnnbench.planning.variants import Variant, ends
from gnnbench.quiet import quiet_optuna
from gnnbench.spec.space import Dimension, Range

Point = dict[str, Any]  # one value per dimension of the space
ARCHITECTURE = "(architecture)"
MOST_DRAWS = 10  # for one trial, in search of a model that is small enough


def propose(
    variant: Variant, history: Sequence[tuple[Point, float]], count: int, seed: int, limit: SizeLimit | None = None
) -> list[Point]:
    """Propose so many points. `history` holds earlier points with their scores, of which higher ones are better."""
    distributions = {key: _distribution(dimension) for key, dimension in variant.dimensions.items()}
    distributions[ARCHITECTURE] = CategoricalDistribution(range(len(variant.architectures)))
    with quiet_optuna():
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=4, multivariate=True, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(
        optuna.trial.create_trial(params=point, distributions=distributions, value=score)
        for point, score in history
        if point.keys() == distributions.keys()
    )
    if limit is None:
        return [study.ask(distributions).params for _ in range(count)]
    return [_fitting_point(study, distributions, variant, limit) for _ in range(count)]


def fixed_points(variant: Variant) -> dict[int, Point]:
    """Return the recipe and the starting recipes by their trials' numbers. Even a small search draws between them."""
    recipe = recipe_point(variant)
    # The recipe's own value may lie outside a user's choices, which every other trial must keep to.
    base = {key: ends(dimension)[0] for key, dimension in variant.dimensions.items()} | recipe
    starts = (base | _nearest(variant, values) | {ARCHITECTURE: at} for at, values in variant.starts)
    return {0: recipe} | {2 * at + 1: point for at, point in enumerate(point for point in starts if point != recipe)}


def recipe_point(variant: Variant) -> Point:
    """Return the point nearest to the recipe. If there is none it lacks a key, and so teaches TPE nothing."""
    return {ARCHITECTURE: 0} | _nearest(variant, variant.recipe)


def _nearest(variant: Variant, params: Hyper) -> Point:
    point: Point = {}
    for key, dimension in variant.dimensions.items():
        value = params.get(key)
        if isinstance(dimension, Range) and isinstance(value, int | float):
            point[key] = (round if dimension.whole else float)(min(max(value, dimension.low), dimension.high))
        elif not isinstance(dimension, Range) and key in params and value in dimension:
            point[key] = value
    return point


def params_at(variant: Variant, point: Point) -> Hyper:
    return variant.architectures[point[ARCHITECTURE]] | {key: point[key] for key in variant.dimensions if key in point}


def _fitting_point(
    study: optuna.Study, distributions: dict[str, BaseDistribution], variant: Variant, limit: SizeLimit
) -> Point:
    for _ in range(MOST_DRAWS):
        trial = study.ask(distributions)
        if limit.fitted(params_at(variant, trial.params)):
            return trial.params
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
    # Little of the space fits, so the trial takes the recipe's size and keeps the draws that cannot change it.
    exact = {key: value for key, value in recipe_point(variant).items() if variant.recipe.get(key, value) == value}
    return exact | {key: value for key, value in trial.params.items() if key in limit.model.per_run}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)

"""Optuna's TPE, rebuilt from the history for each wave, so that a resumed search proposes the same trials."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gnnbench.models.base import Hyper
from gnnbench.planning.variants import Variant
from gnnbench.quiet import quiet_optuna
from gnnbench.spec.space import Dimension, Range

Point = dict[str, Any]  # one value per dimension of the space
ARCHITECTURE = "(architecture)"


def propose(variant: Variant, history: Sequence[tuple[Point, float]], count: int, seed: int) -> list[Point]:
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
    return [study.ask(distributions).params for _ in range(count)]


def recipe_point(variant: Variant) -> Point:
    """Return the point nearest to the recipe. If there is none it lacks a key, and so teaches TPE nothing."""
    point: Point = {ARCHITECTURE: 0}
    for key, dimension in variant.dimensions.items():
        value = variant.recipe.get(key)
        if isinstance(dimension, Range) and isinstance(value, int | float):
            point[key] = (round if dimension.whole else float)(min(max(value, dimension.low), dimension.high))
        elif not isinstance(dimension, Range) and key in variant.recipe and value in dimension:
            point[key] = value
    return point


def params_at(variant: Variant, point: Point) -> Hyper:
    return variant.architectures[point[ARCHITECTURE]] | {key: point[key] for key in variant.dimensions}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)

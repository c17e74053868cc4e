"""Keeps a model's recipe and trials under `--max-params`, by building each module and counting."""

import random
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from gnnbench.digest import digest
from gnnbench.engine.pack import trainable
from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import Hyper, Trained
from gnnbench.planning.variants import Variant, ends
from gnnbench.spec.base import Value
from gnnbench.spec.space import Dimension, Range
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.isolation import separate_randomness
from gnnbench.usercode.pulse import TimedOut, watched
from gnnbench.usercode.tracebacks import explain

MOST_CANDIDATES = 256  # A larger space is sampled, since each candidate must be built.
RANGE_STEPS = 4


class NothingFitsError(Exception):
    """No candidate of a model is small enough. The message is the reason why it is skipped."""


class SizeLimit:
    """The most trainable parameters that one variant of a model may have."""

    def __init__(self, most: int, model: Trained, variant: Variant, shape: Shape, timeout: float | None) -> None:
        self.most, self.model, self.shape, self.timeout = most, model, shape, timeout
        self._variant = variant
        # Runs that can share a pack have one size, so only the other dimensions can change it.
        self._sizing = {key: values for key, values in variant.dimensions.items() if key not in model.per_run}
        self._narrows = "hidden" in model.hyperparameters(shape.task).keys() - variant.pinned - self._sizing.keys()
        self._counts: dict[str, int] = {}

    def variant(self) -> Variant:
        """Return the variant with a recipe that fits. If its own cannot be built, raise a `ModelError`."""
        given = self._variant
        self.count(given.recipe)
        recipe = self.fitted(given.recipe) or self._largest()
        # An architecture that is too large even with the recipe's values may fit with others that a trial draws.
        drawn = {key: recipe[key] for key in self._sizing if key in recipe}
        others = [self.fitted(each | drawn) or (each | drawn if self._sizing else None) for each in given.architectures]
        distinct = {digest(each): each for each in (recipe, *others) if each}
        kept = {at: list(distinct).index(digest(each)) for at, each in enumerate(others) if each and not self._sizing}
        starts = tuple((kept[at], values) for at, values in given.starts if at in kept)
        return replace(given, recipe=recipe, architectures=list(distinct.values()), starts=starts)

    def fitted(self, params: Hyper) -> Hyper | None:
        """Return `params` if they fit, else their widest narrower form that does, else None."""
        if (size := self._size(params)) is None:
            return None
        if size <= self.most:
            return params
        return self._widest(params, "hidden", range(1, params["hidden"])) if self._narrows else None

    def count(self, params: Hyper) -> int:
        params = self.model.validated(params, self.shape.task)
        key = digest({key: value for key, value in params.items() if key not in self.model.per_run})
        if key not in self._counts:
            try:
                with separate_randomness(), watched(self.model.name, self.timeout), self.model.loaded():
                    module = self.model.build(self.shape, params)
                    self._counts[key] = sum(parameter.numel() for parameter in trainable(module).values())
            except (Exception, SystemExit, TimedOut) as error:
                raise ModelError(explain(error)) from None
        return self._counts[key]

    def _size(self, params: Hyper) -> int | None:
        """Count, or return None if the model refuses these values, as GAT does a width that its heads do not divide."""
        try:
            return self.count(params)
        except (InputError, ModelError):
            return None

    def _widest(self, params: Hyper, key: str, values: range) -> Hyper | None:
        """Bisect for the highest value of `key` that fits, which assumes that the model grows with it."""

        def built_at_or_below(value: int) -> Hyper | None:
            lower = (params | {key: each} for each in range(value, values.start - 1, -1))
            return next((each for each in lower if self._size(each) is not None), None)

        def size(value: int) -> int:
            return self.count(found) if (found := built_at_or_below(value)) else 0

        fitting = bisect_right(values, self.most, key=size)
        return built_at_or_below(values[fitting - 1]) if fitting else None

    def _largest(self) -> Hyper:
        """Return the largest candidate of the space that fits. Of equals, it takes the nearest to the recipe."""
        recipe = self._variant.recipe
        if not (fitting := list(filter(None, map(self.fitted, self._candidates())))):
            smallest = min(self._counts.values())
            raise NothingFitsError(f"it has at least {smallest:,} parameters, and --max-params is {self.most:,}")
        best = max(fitting, key=lambda each: (self.count(each), len(each.items() & recipe.items())))
        for key, values in self._sizing.items():
            if isinstance(values, Range) and values.whole and key in best:
                wider = self._widest(best, key, range(best[key] + 1, int(values.high) + 1))
                best = wider if wider and self.count(wider) > self.count(best) else best
        return self.model.validated(best, self.shape.task)

    def _candidates(self) -> Iterator[Hyper]:
        architectures = self._variant.architectures
        axes = [_steps(values, self._variant.recipe.get(key)) for key, values in self._sizing.items()]
        if len(architectures) * prod(map(len, axes)) <= MOST_CANDIDATES:
            points = list(product(*axes))
        else:
            choose, count = random.Random(0).choice, MOST_CANDIDATES // len(architectures)
            points = [tuple(axis[0] for axis in axes), *(tuple(map(choose, axes)) for _ in range(count))]
        for architecture, point in product(architectures, points):
            yield architecture | dict(zip(self._sizing, point, strict=True))


def _steps(dimension: Dimension, in_recipe: Value) -> list[Value]:
    """List the values at which a dimension is tried. Numbers are in rising order."""
    values = list(ends(dimension))
    if isinstance(dimension, Range):
        if dimension.whole:
            values = np.linspace(dimension.low, dimension.high, RANGE_STEPS).round().astype(int).tolist()
        if isinstance(in_recipe, int | float) and dimension.low <= in_recipe <= dimension.high:
            values.append(round(in_recipe) if dimension.whole else in_recipe)
    return sorted(dict.fromkeys(values), key=lambda value: value if isinstance(value, int | float) else 0)

"""Confidence intervals and t-tests.

Throughout, `scores` has an array for each model: [folds] scores, or [seeds] scores if there is only one split.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit  # This takes a fifth of the time that scipy.stats takes to import.

ALPHA = 0.05
ROUNDING = 1e-7  # Scores pass through float32, so a relative spread below this is only rounding.

Test = Literal["corrected", "paired", "welch", "none"]


class Estimate(NamedTuple):
    """Values with 95% intervals and two-sided p-values against zero. Both are NaN where there is no variance."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


@dataclass(frozen=True)
class Design:
    """How the scores of one table may be compared."""

    test: Test
    # This is Nadeau and Bengio's n_test / n_train for folds whose training parts overlap, and 0 for the other tests.
    overlap: float = 0.0
    # A few scores that move in whole test items can agree by chance, so no deviation is taken below one item's share.
    resolution: float = 0.0

    def means(self, scores: Sequence[np.ndarray]) -> Estimate:
        """Estimate each model's mean, with the variance that the test uses."""
        mean, variance, n = _moments(scores)
        return _estimate(mean, self._floored(variance) * (1 / n + self.overlap), n - 1, abs(mean))

    def differences(self, scores: Sequence[np.ndarray], a: np.ndarray, b: np.ndarray) -> Estimate:
        """Estimate the mean of model `a[i]` minus that of model `b[i]`, for every i."""
        mean, variance, n = _moments(scores)
        if self.test == "none":
            error = freedom = np.full(len(a), np.nan)
        elif self.test == "welch":
            share = self._floored(variance) / n
            error = share[a] + share[b]
            with np.errstate(invalid="ignore", divide="ignore"):
                freedom = error**2 / (share[a] ** 2 / (n[a] - 1) + share[b] ** 2 / (n[b] - 1))
        else:
            folds = np.stack(scores)
            error = self._floored((folds[a] - folds[b]).var(axis=1, ddof=1)) * (1 / n[a] + self.overlap)
            freedom = n[a] - 1
        return _estimate(mean[a] - mean[b], error, freedom, abs(mean[a]))

    def ties(self, scores: Sequence[np.ndarray], best: int) -> list[bool | None]:
        """Say for each model whether the test fails to separate it from the best, or None where no test applies."""
        a, b = np.triu_indices(len(scores), 1)
        pairs = self.differences(scores, a, b)
        # The correction covers all pairs, because the best model is picked after seeing the scores.
        adjusted = holm(pairs.p)
        tied: list[bool | None] = [None] * len(scores)
        for pair in np.flatnonzero((a == best) | (b == best)):
            if not np.isnan(adjusted[pair]):
                tied[a[pair] + b[pair] - best] = bool(adjusted[pair] >= ALPHA)
                tied[best] = True
        return tied

    def _floored(self, variance: np.ndarray) -> np.ndarray:
        return np.maximum(variance, self.resolution**2)


def holm(p: np.ndarray) -> np.ndarray:
    """Apply Holm's step-down correction to the p-values that are not NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def sample_variance(scores: np.ndarray) -> float:
    # Subtracting the first score makes equal scores give exactly 0.
    return float((scores - scores[0]).var(ddof=1)) if len(scores) > 1 else np.nan


def _moments(scores: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([(sample.mean(), sample_variance(sample), len(sample)) for sample in scores]).T


def _estimate(value: np.ndarray, variance: np.ndarray, freedom: np.ndarray, scale: np.ndarray) -> Estimate:
    error = np.sqrt(variance)
    error = np.where(error > ROUNDING * scale, error, np.nan)
    margin = stdtrit(freedom, 1 - ALPHA / 2) * error
    return Estimate(value, value - margin, value + margin, 2 * stdtr(freedom, -abs(value) / error))

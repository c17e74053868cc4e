"""Tests whether stored and replayed scores agree, when they need not be identical.

A run and its replay in another environment are two draws from one distribution, so their difference is as likely to
have either sign. Wilcoxon's signed-rank test assumes no more than that.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

LEVEL = 0.01  # This is the chance that an honest ledger fails any of the tests.
NEGLIGIBLE = 1e-4  # Smaller gaps count as none, because rounding errors may all have one sign.


def gap(stored: float, replayed: float, sign: int) -> float:
    """Return the relative difference, which is positive if the stored score is the better one.

    It lies within ±1, so that different metrics can be pooled. A score of NaN stands for a run that has none.
    """
    if np.isnan([stored, replayed]).any():
        return float(np.isnan(replayed)) - float(np.isnan(stored))
    relative = sign * (stored - replayed) / (abs(stored) + abs(replayed) or 1)
    return relative if abs(relative) > NEGLIGIBLE else 0.0


def p_values(gaps: Mapping[Any, Sequence[float]]) -> dict[Any, float]:
    """Return a Bonferroni-corrected p-value for each sample that is large enough ever to fail.

    Samples are left out by their size alone and never by their signs, so the correction stays valid.
    """
    unequal = {key: [value for value in values if value] for key, values in gaps.items()}
    tested = sorted(unequal, key=lambda key: -len(unequal[key]))
    while tested and len(tested) * 2 * 0.5 ** len(unequal[tested[-1]]) >= LEVEL:
        tested.pop()
    return {key: min(1.0, len(tested) * float(wilcoxon(unequal[key]).pvalue)) for key in tested}

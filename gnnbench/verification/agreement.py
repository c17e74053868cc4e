"""Whether stored and replayed scores agree, where their bits need not.

A run and its replay in another environment are two draws from one distribution, so their difference is as likely to
have either sign. Wilcoxon's signed-rank test assumes no more than that.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy.stats import wilcoxon

LEVEL = 0.01  # the chance that an honest ledger fails any of the tests
NEGLIGIBLE = 1e-4  # rounding may lean one way
K = TypeVar("K", bound=Hashable)


def gap(stored: float, replayed: float, sign: int) -> float:
    """Within ±1, so that metrics can be pooled; positive if the stored score is better. NaN is a run with no score."""
    if np.isnan([stored, replayed]).any():
        return float(np.isnan(replayed)) - float(np.isnan(stored))
    relative = sign * (stored - replayed) / (abs(stored) + abs(replayed) or 1)
    return relative if abs(relative) > NEGLIGIBLE else 0.0


def p_values(gaps: Mapping[K, Sequence[float]]) -> dict[K, float]:
    """Bonferroni-corrected, for those samples that are large enough ever to fail. The choice looks at no sign."""
    unequal = {key: [value for value in values if value] for key, values in gaps.items()}
    tested = sorted(unequal, key=lambda key: -len(unequal[key]))
    while tested and len(tested) * 2 * 0.5 ** len(unequal[tested[-1]]) >= LEVEL:
        tested.pop()
    return {key: min(1.0, len(tested) * float(wilcoxon(unequal[key]).pvalue)) for key in tested}

"""Word features, whose scale decides which learning rates and decays work, and is therefore a hyperparameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gnnbench.tasks.columns import Columns

FEWEST_COLUMNS, DENSEST = 32, 0.5


@dataclass(frozen=True, eq=False)
class Words:
    """The columns that are neither standardised nor codes, if they are many, mostly zero and never negative."""

    columns: np.ndarray  # bool [columns]
    factors: dict[str, np.ndarray]  # [nodes] for each value of `word_scaling`

    @classmethod
    def of(cls, x: np.ndarray, columns: Columns) -> Self | None:
        plain = ~columns.standardised & (columns.levels == 0)
        words = x if plain.all() else x[:, plain]
        if plain.sum() < FEWEST_COLUMNS or np.count_nonzero(words) >= DENSEST * words.size or words.min() < 0:
            return None
        sizes = {"given": np.ones(len(x)), "sum": words.sum(1, dtype=np.float64), "max": words.max(1).astype(float)}
        return cls(plain, {name: 1 / np.where(size > 0, size, 1) for name, size in sizes.items()})

    def changes(self, scaling: str) -> bool:
        return not np.allclose(self.factors[scaling], 1, atol=1e-4)

    @property
    def searched(self) -> tuple[str, ...]:
        """Raw words are also tried row-normalised, and row-normalised ones as close to raw as they can be made."""
        return "given", *[scaling for scaling in ("sum", "max") if self.changes(scaling)][:1]

    def of_runs(self, scalings: Sequence[str]) -> np.ndarray:
        """Return the factors [runs, nodes], or a single row if all runs have the same."""
        return np.stack([self.factors[each] for each in (scalings if len({*scalings}) > 1 else scalings[:1])])

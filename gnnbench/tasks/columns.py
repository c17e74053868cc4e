"""Makes a matrix of node or edge features ready for a network, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gnnbench.data.dataset import ColumnKind


@dataclass(frozen=True, eq=False)
class Columns:
    """Continuous columns are standardised, and a column of codes becomes one column for each of its levels.

    A linear map of such one-hot columns is an embedding of the codes.
    """

    standardised: np.ndarray  # bool [columns]
    levels: np.ndarray  # int [columns], with 0 for a column that holds no codes
    _tables: dict[torch.device, Tensor] = field(default_factory=dict)  # A captured step cannot copy them anew.

    @classmethod
    def of(cls, values: np.ndarray | None, kinds: Sequence[ColumnKind], scaled: bool) -> Self:
        values = np.zeros((0, 0)) if values is None else values
        kind, levels = np.resize(kinds or "unscaled", values.shape[1]), np.zeros(values.shape[1], int)
        levels[kind == "code"] = values[:, kind == "code"].max(0, initial=0) + 1
        return cls((kind == "continuous") & scaled, levels)

    @property
    def has_codes(self) -> bool:
        return bool(self.levels.any())

    @cached_property
    def source(self) -> np.ndarray:
        """For each column that a network gets, the column of the data from which it comes."""
        return np.arange(len(self.levels)).repeat(self.levels.clip(min=1))

    @cached_property
    def first(self) -> np.ndarray:
        """For each column of the data, the first of the columns that a network gets from it."""
        return self.source.searchsorted(np.arange(len(self.levels)))

    def one_hot(self, values: Tensor) -> Tensor:
        """Turn values [runs, rows, columns] into the columns that a network gets."""
        if not self.has_codes:
            return values
        if values.device not in self._tables:
            self._tables[values.device] = torch.as_tensor(np.stack([self.first, self.levels]), device=values.device)
        first, levels = self._tables[values.device]
        level = values.long().minimum(levels - 1).clamp_(min=0)  # A code that has no column then gives zeros.
        entries = torch.where(levels > 0, values == level, values)
        return values.new_zeros(*values.shape[:2], len(self.source)).scatter_(2, first + level, entries)

    def entries(self, values: np.ndarray) -> np.ndarray:
        """Tell which values [rows, columns] a sparse matrix must store, since they are not zero for a network."""
        return (values != 0) | self.standardised | (self.levels > 0)

    def fit_scaler(self, values: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
        """Return the shift and the factor [2, columns] that standardise these rows, or None if nothing is to be."""
        if values is None or not self.standardised.any():
            return None
        seen = values[rows]
        seen = seen if len(seen) else np.zeros((1, values.shape[1]))
        mean, std = seen.mean(0, dtype=np.float64), seen.std(0, dtype=np.float64)
        # Nothing can be learnt about a column that is constant in training, so it is zero for held-out items too.
        factor = np.divide(1, std, out=np.zeros_like(std), where=std > 1e-7 * np.abs(mean))
        return np.where(self.standardised, [mean, factor], [[0], [1]])

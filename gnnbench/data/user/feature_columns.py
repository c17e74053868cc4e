"""Reads the columns of a table that are features."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.dates import are_dates
from gnnbench.data.user.encoding import Encoded, encode_features
from gnnbench.data.user.leaks import Leaks
from gnnbench.data.user.options import Names, flag
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import plain
from gnnbench.data.user.words import encode_words, refuse_near_spellings
from gnnbench.errors import InputError

MAX_LEVELS = 256
NUMERIC, CATEGORICAL = "numeric features", "categorical features"


def looks_like_names(levels: int, rows: int) -> bool:
    return levels > max(20, rows // 2)


class FeatureColumns:
    """The `chosen` columns, or if that is None, all those that have no other role and are fit to be features."""

    def __init__(self, roles: Roles, chosen: Names | None, option: str = "--features") -> None:
        self.option = option
        self.roles, self.table, self.chosen, self.legacy = roles, roles.table, chosen, roles.options.legacy
        self.numbers: dict[int, np.ndarray] = {}  # each [rows, width], since a cell may hold a vector
        self.categories: dict[int, np.ndarray] = {}
        for column in roles.free() if chosen is None else map(self.table.require, chosen):
            if self.table.is_blank(column):
                continue
            if reason := self._read(column):
                roles.left_out[column] = reason
            else:
                roles.assign(NUMERIC if column in self.numbers else CATEGORICAL, column)

    def encoded(self) -> Encoded:
        matrix = np.hstack([np.zeros((len(self.table), 0)), *self.numbers.values()])
        return encode_features(matrix, list(self.categories.values()), self.table.name, self.legacy)

    def counts(self) -> dict[str, int]:
        numeric = sum(values.shape[1] for values in self.numbers.values())
        return {"numeric column": numeric, "categorical column": len(self.categories)}

    def refuse_leaks(self, leaks: Leaks, undescribed: int = 0) -> None:
        """A column that the user chose by name is what they meant, so only the others are tested."""
        columns = [(column, values) for column, block in self.numbers.items() for values in block.T]
        # A value may give the label away by being there at all, as the date of a cancellation does.
        columns += [(column, np.isnan(values) * 1.0) for column, values in columns if np.isnan(values).any()]
        for column, values in () if self.chosen is not None or self.legacy else [*columns, *self.categories.items()]:
            padded = np.append(values, np.full(undescribed, np.nan))
            if problem := leaks.given_away(padded, column in self.categories):
                raise InputError(
                    f"{self.table.name}: column {self.table.title(column)} {problem}. Leave it out with "
                    f"{flag('ignore', self.table.reference(column))}. "
                    f"If it is a fair feature, list it in {self.option}."
                )

    def _read(self, column: int) -> str | None:
        """Keep the column's values, or return why it is left out."""
        table, declared = self.table, column in self.roles.categorical
        if not declared and not self.legacy and (vectors := table.vectors(column)) is not None:
            self.numbers[column] = vectors
            return None
        if not table.is_scalar(column):
            if self.legacy and self.chosen is None:
                return "neither text nor numbers"
            raise InputError(
                f"{table.name}: column {table.title(column)} holds {table.columns[column].type}. Turn it into numbers "
                f"or text, or leave it out with {flag('ignore', table.reference(column))}."
            )
        if not declared and not self.legacy and column not in table.factors:
            self._refuse_dates(column)
        fix = "name the column in --categorical or --ignore"
        values = None if declared or column in table.factors else table.numbers(column, fix)
        if values is not None:
            if not (reason := self._unfit(column, values, None)):
                self.numbers[column] = values[:, None]
            return reason
        if self.chosen and not self.roles.options.guess and not declared:
            raise InputError(
                f"{table.name}: column {table.title(column)} holds categories, but the benchmark file takes it for "
                "numbers. Correct the column, or add it to `categorical`."
            )
        codes, words = encode_words(table.text(column))
        if not declared and (reason := self._unfit(column, codes, len(words))):
            return reason
        if not declared and not self.legacy:
            refuse_near_spellings(table, column, codes, words, "category")
        self.categories[column] = codes
        return None

    def _refuse_dates(self, column: int) -> None:
        """As categories, dates lose their order, and as numbers they may tell the label. Neither is a safe guess."""
        table = self.table
        if table.columns[column].type != pa.large_string() or not are_dates(cells := table.text(column)):
            return
        if self.chosen is not None or not (table.is_unnamed(column) or len(pc.unique(cells)) == 1):
            choice = table.reference(column)
            raise InputError(
                f"{table.name}: column {table.title(column)} holds dates or times, which could be quantities or "
                f"categories. Turn them into numbers, such as days, or pass {flag('categorical', choice)} or "
                f"{flag('ignore', *self.roles.options.ignore, choice)}."
            )

    def _unfit(self, column: int, values: np.ndarray, levels: int | None) -> str | None:
        """Return why a column is no feature by default. Row numbers, for one, give away the class of sorted data."""
        table, header = self.table, self.table.header
        if self.chosen is not None:
            return None
        if table.is_unnamed(column):
            return "no name"
        if header and re.fullmatch(r"id|index|fold|split|(train|val|valid|test)_mask", plain(header[column])):
            return "names rows or folds"
        # A constant would take the place of the degrees that nodes with no features get.
        if not self.legacy and len(values) > 20 and (values == values[0]).all():
            return "constant"
        if levels is None:
            return "row numbers" if len(values) > 20 and values[0] in (0, 1) and (np.diff(values) == 1).all() else None
        if looks_like_names(levels, len(values)) or (self.legacy and levels > MAX_LEVELS):
            return "too many different values"
        if levels > MAX_LEVELS:
            choice = table.reference(column)
            raise InputError(
                f"{table.name}: column {table.title(column)} has {levels:,} different values, which could be "
                f"categories or mere names. Pass {flag('categorical', choice)} or {flag('ignore', choice)}."
            )
        return None

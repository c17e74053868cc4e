"""One table from a file or a pandas frame. It finds columns by name, and reads them as text or as numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.encoding import Locate, as_float32
from gnnbench.data.user.options import Column
from gnnbench.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "<na>")
TRUE = ("true", "yes")
BOOLEANS = (*TRUE, "false", "no")
# This matches what a person would call a number, even with thousands, brackets, currency or per cent.
NUMBER_LIKE = r"^[-+−(]?[$€£]?[.,]?\p{Nd}[\p{Nd}\p{Zs}.,']*([eE][-+]?\d+)?[-)%$€£]?$"
_ITEM = r"([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan)"
VECTOR = rf"^(\[\s*{_ITEM}([,\s]+{_ITEM})*\s*\]|\({_ITEM}(,\s+{_ITEM})+\))$"


def plain(name: object) -> str:
    """Return a column's name without the case, spaces and comment marks that vary from file to file."""
    return unicodedata.normalize("NFKC", str(name)).strip().lstrip("#% ").casefold()


def words_of(name: str) -> list[str]:
    """Split a column's name, such as `userId` or `user_id`, into its words in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)]


def all_match(cells: pa.Array, pattern: str) -> bool:
    return not pc.match_substring_regex(cells, pattern).false_count


def to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def among(cells: pa.Array, words: Iterable[str]) -> np.ndarray:
    """Return which cells are one of the lower-case `words`, in any letter case."""
    return to_numpy(pc.is_in(pc.utf8_lower(cells), pa.array(list(words), cells.type)))


class Table:
    """The methods take a column's position, counted from 0. Empty rows are dropped, and text is trimmed."""

    def __init__(
        self,
        name: str,
        header: Sequence[str] | None,
        columns: Sequence[pa.Array],
        locate: Locate,
        decimal: str | None = None,
        usual_decimal: str = ".",
        proven: bool = False,
    ) -> None:
        """`decimal` is the user's mark. `usual_decimal` is the file's, and is `proven` if its numbers show no other."""
        self.name, self.header, self.decimal = name, header, decimal or usual_decimal
        self._marks, self._proven = decimal or ".,", proven
        self._named: dict[str, list[int]] = {}
        for column, title in enumerate(header or ()):
            self._named.setdefault(plain(title), []).append(column)
        self.factors = {column for column, cells in enumerate(columns) if pa.types.is_dictionary(cells.type)}
        tidy = [_tidy(cells) for cells in columns]
        filled = np.zeros(len(tidy[0]) if tidy else 0, bool)
        for cells in tidy:
            if not filled.all():
                filled |= _filled(cells)
        if not filled.any():
            raise InputError(f"{name} has no rows of data.")
        self.columns = tidy if filled.all() else [cells.filter(filled) for cells in tidy]
        self._kept, self._locate = filled, locate

    def __len__(self) -> int:
        return len(self.columns[0])

    def locate(self, row: int) -> str:
        return self._locate(int(np.flatnonzero(self._kept)[row]))

    def title(self, column: int) -> str:
        """Return how messages name a column: by its header, or else by its position from 1."""
        return repr(self.header[column]) if self.header and self.header[column] else str(column + 1)

    def find(self, *choices: Column) -> int | None:
        """Return the first of `choices` that the table has. A name wins over a position."""
        for choice in choices:
            matches = self._named.get(plain(choice), [])
            if self.header and len(matches) > 1:
                matches = [column for column in matches if self.header[column] == choice] or matches
            if len(matches) > 1:
                raise InputError(f"{self.name} has {len(matches)} columns named '{choice}'. Give the column's number.")
            if matches:
                return matches[0]
            if str(choice).isdecimal() and 1 <= int(choice) <= len(self.columns):
                return int(choice) - 1
        return None

    def reference(self, column: int, by_name: bool = True) -> Column | None:
        """Return a name or a position that `find` takes for this very column, or None if both are ambiguous."""
        names = [self.header[column]] if self.header else []
        choices: list[Column] = [*names, column + 1] if by_name and any(names) else [column + 1, *names]
        for choice in choices:
            with suppress(InputError):
                if self.find(choice) == column:
                    return choice
        return None

    def require(self, choice: Column) -> int:
        if (column := self.find(choice)) is None:
            raise InputError(f"{self.name} has no column '{choice}'. {self.describe_columns()}")
        return column

    def describe_columns(self) -> str:
        numbered = f"numbered from 1 to {len(self.columns)}"
        if not self.header:
            return f"It has no header, and its columns are {numbered}."
        return f"Its columns, {numbered}, are {self.titles(range(len(self.columns)))}."

    def titles(self, columns: Sequence[int], most: int = 12) -> str:
        more = f" and {len(columns) - most:,} more" if len(columns) > most else ""
        return ", ".join(map(self.title, columns[:most])) + more

    def is_unnamed(self, column: int) -> bool:
        """Return whether the header skips a column, as it does the row numbers that pandas and R write."""
        name = self.header[column] if self.header else "any"
        return not name or name.startswith(("Unnamed: ", "__index_level_"))

    def is_blank(self, column: int) -> bool:
        return not _filled(self.columns[column]).any()

    def is_scalar(self, column: int) -> bool:
        cells = self.columns[column]
        return _is_text(cells) or _is_numeric(cells)

    def refuse(self, faulty: np.ndarray, column: int, problem: str) -> None:
        """Stop at the first faulty row, if there is one. `problem` continues a sentence about its cell."""
        if faulty.any():
            row = int(faulty.argmax())
            cell = self.text(column)[row].as_py()
            shown = repr(cell[:60]) if cell else "the blank"
            raise InputError(f"{self.locate(row)}: {shown} in column {self.title(column)} {problem}")

    def text(self, column: int) -> pa.Array:
        """Return the cells as text. A missing cell is blank."""
        cells = self.columns[column]
        if not self.is_scalar(column):
            raise InputError(f"{self.name}: column {self.title(column)} holds {cells.type}, not text or numbers.")
        return cells if _is_text(cells) else cells.cast(pa.large_string()).fill_null("")

    def numbers(self, column: int, fix: str, gaps: Sequence[str] = ()) -> np.ndarray | None:
        """Return float64 with NaN for gaps, or None for a column of words. A column that mixes both is refused."""
        cells = self.columns[column]
        values = self._parse(column, fix, gaps) if _is_text(cells) else to_numpy(cells.cast(pa.float64(), False))
        if values is not None:
            as_float32(values, lambda row: f"{self.locate(row)}, column {self.title(column)}")
        return values

    def _parse(self, column: int, fix: str, gaps: Sequence[str]) -> np.ndarray | None:
        cells = self.text(column)
        number = rf"(?i)^[-+]?((\d+[{self.decimal}]?\d*|[{self.decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"
        valid = pc.match_substring_regex(cells, number)
        if valid.false_count:
            missing = among(cells, (*MISSING, *map(str.lower, gaps)))
            if (missing | among(cells, BOOLEANS)).all():
                return np.where(missing, np.nan, among(cells, TRUE))
            if 2 * pc.or_(valid, pc.match_substring_regex(cells, NUMBER_LIKE)).true_count < (~missing).sum():
                return None
            if (grouped := self._with_thousands(pc.if_else(missing, None, cells))) is not None:
                return grouped
            self.refuse(
                ~(to_numpy(valid) | missing),
                column,
                f"is not a plain number with '{self.decimal}' as its decimal mark, though the column holds numbers. "
                f"Correct it, set --decimal, or {fix}.",
            )
            cells = pc.if_else(valid, cells, None)
        return to_numpy((pc.replace_substring(cells, ",", ".") if self.decimal == "," else cells).cast(pa.float64()))

    def _with_thousands(self, cells: pa.Array) -> np.ndarray | None:
        """Read numbers such as 1,237.72 and 1 237,72, or return None unless the column has exactly one reading."""
        readings, has_thousands = dict[str, np.ndarray](), True
        for mark in self._marks:
            between = rf"[\p{{Zs}}'\x{{2019}}{'.,'.replace(mark, '')}]"
            number = rf"^[-+]?([1-9]\d{{0,2}}({between}\d{{3}})+|\d+)([{mark}]\d+)?$"
            if not pc.match_substring_regex(cells, number).false_count:
                digits = pc.replace_substring(pc.replace_substring_regex(cells, between, ""), mark, ".")
                readings[mark] = to_numpy(digits.cast(pa.float64()))
                # Without any thousands, the column just has another decimal mark than the rest of its table.
                has_thousands &= bool(pc.match_substring_regex(cells, between).true_count)
        if self._proven and self.decimal in readings:
            return readings[self.decimal]
        found = list(readings.values())
        return found[0] if found and has_thousands and np.array_equal(found[0], found[-1], equal_nan=True) else None

    def vectors(self, column: int) -> np.ndarray | None:
        """Return float64 [rows, width] if the cells are lists of numbers, or such lists as text, and else None."""
        cells = self.columns[column]
        filled = _filled(cells)
        if _is_text(cells):
            if not pc.match_substring_regex(cells.slice(int(filled.argmax()), 1), VECTOR).true_count:
                return None
            fix = "Correct it, or name the column in --categorical or --ignore."
            self.refuse(filled & ~to_numpy(pc.match_substring_regex(cells, VECTOR)), column, f"is no vector. {fix}")
            cells = pc.split_pattern_regex(pc.utf8_trim(cells, "[]() ,\r\n"), r"[,\s]+")
        elif not hasattr(cells.type, "value_type") or not _is_numeric(cells.flatten()):
            return None
        cells = cells.filter(filled)
        widths = to_numpy(pc.list_value_length(cells))
        if len(uneven := np.flatnonzero(widths != widths[0])):
            raise InputError(
                f"{self.locate(int(np.flatnonzero(filled)[uneven[0]]))}: column {self.title(column)} has a vector of "
                f"{widths[uneven[0]]} numbers here, and of {widths[0]} above. Correct it, or name it in --ignore."
            )
        values = np.full((len(self), widths[0]), np.nan)
        values[filled] = to_numpy(cells.flatten().cast(pa.float64(), safe=False)).reshape(len(cells), widths[0])
        as_float32(values, lambda row: f"{self.locate(row)}, column {self.title(column)}")
        return values


def _filled(cells: pa.Array) -> np.ndarray:
    return to_numpy(pc.not_equal(cells, "") if _is_text(cells) else pc.is_valid(cells))


def _is_text(cells: pa.Array) -> bool:
    return cells.type == pa.large_string()


def _is_numeric(cells: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)
    return any(is_kind(cells.type) for is_kind in kinds)


def _tidy(cells: pa.Array) -> pa.Array:
    """Return text as `large_string` with no nulls, and numbers with null for NaN."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, cells)
    if cells.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return cells
    cells = pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))
    if pc.string_is_ascii(cells).false_count:
        # macOS stores an accent as a character of its own. Arrow's normalisation does not compose them.
        encoded = cells.dictionary_encode()
        composed = [unicodedata.normalize("NFC", word) for word in encoded.dictionary.to_pylist()]
        cells = pa.array(composed, cells.type).take(encoded.indices)
    return cells

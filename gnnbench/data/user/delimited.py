"""Finds the separator, the header and the decimal mark of a text file, and lets Arrow parse its rows.

A library's sniffer knows nothing about ids, so it may silently turn a title into an edge, or an edge into the header.
This module uses what is known about graph tables instead, and stops where a file can be read in two ways.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gnnbench.data.user.table import MISSING, Table, plain
from gnnbench.errors import InputError

PADDING = "  "  # This stands for any run of spaces and tabs, as in a file whose columns are aligned.
SEPARATORS = (*"\t;,| ", PADDING, "::")  # Of two that fit equally well, the earlier one wins.
HEAD_ROWS = 200
TITLE_ROWS = 5  # At most this many full-width rows may stand above a header that is found by its usual names.
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
LATE_QUOTES = r'^\s+"(.*)"\s*$'  # Parsers keep the quotes of a cell that starts with a space.
COMMENT = re.compile(r"[#%]+(\s|$)|```|sep=")
COLONS = re.compile(r"\d+::|\w+::\w+::")  # MovieLens parts its columns so, but `Gene::7` is one name.
ATTRIBUTES = re.compile(r"([^\s,;|]+[\s,;|]+){2}\{'")  # Two nodes are followed by a Python dictionary.


@dataclass(frozen=True)
class Hints:
    """What is known about a file before it is read."""

    named: Sequence[str] = ()  # columns that the user gave by name
    usual: Sequence[Sequence[str]] = ()  # sets of names that together mark a header
    ids: pa.Array | None = None  # values that mark a row as data
    header: bool | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class _Row:
    line: int
    last_line: int  # This is later than `line` if a quoted cell has a line break.
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return bool(COMMENT.match(self.cells[0]))


def read_delimited(file: Path, hints: Hints) -> Table:
    heads = {separator: _head(file, separator) for separator in SEPARATORS}
    separator = max(SEPARATORS, key=lambda separator: _fit(heads[separator], separator))
    head = heads[separator]
    if all(row.is_comment for row in head):
        raise InputError(f"{file} has no rows of data.")
    width = _usual_width(head)[0]
    header = _find_header(file, [row for row in head if len(row.cells) == width], hints)
    skipped = header.last_line if header else next(row.line for row in head if not row.is_comment) - 1
    body = [row for row in head if row.line > skipped]
    if not body:
        raise InputError(f"{file} has no rows of data.")

    def locate(index: int) -> str:
        rows = (row for row in _rows(file, separator) if row.line > skipped and len(row.cells) == width)
        return f"{file}, line {next(islice(rows, index, None)).line}"

    columns = _parse(file, separator, width, skipped)
    return Table(
        str(file), header.cells if header else None, columns, locate, hints.decimal, *_decimal(body, separator)
    )


def refuse_attribute_lines(file: Path) -> None:
    """Stop at the lines of NetworkX's `write_edgelist`, whose values would be taken for columns of text."""
    for row in _head(file, " "):
        if ATTRIBUTES.match(" ".join(row.cells)) and not row.is_comment:
            raise InputError(
                f"{file}, line {row.line}: the edge's attributes are a Python dictionary, which is not read. "
                "Save the graph with NetworkX's write_weighted_edgelist to keep the weights, with write_graphml to "
                "keep all attributes, or with write_edgelist(..., data=False) to keep none."
            )


def _delimiter(separator: str) -> str:
    """Parsers take a single character, which `_lines` puts in place of a longer separator."""
    return {PADDING: " ", "::": "\t"}.get(separator, separator)


def _lines(file: Path, separator: str) -> Iterator[str]:
    with io.TextIOWrapper(pa.input_stream(file), encoding="utf-8-sig", newline="") as stream:
        for line in stream:
            if separator == PADDING:
                yield " ".join(line.split()) + "\n"
            else:
                yield line.replace("::", "\t") if separator == "::" and COLONS.match(line) else line


def _rows(file: Path, separator: str, strict: bool = False) -> Iterator[_Row]:
    """Yield the rows with their line numbers. This is slow, so it serves only for the head and for messages."""
    line = 1
    try:
        reader = csv.reader(_lines(file, separator), delimiter=_delimiter(separator), strict=strict)
        for cells in reader:
            if cells:
                yield _Row(line, reader.line_num, [re.sub(LATE_QUOTES, r"\1", cell).strip() for cell in cells])
            line = reader.line_num + 1
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8', or as .parquet.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error}") from None
    except csv.Error as error:
        raise InputError(f"{file}, line {line}: {error}. Look for a stray quotation mark.") from None


def _head(file: Path, separator: str) -> list[_Row]:
    return list(islice((row for row in _rows(file, separator) if any(row.cells)), HEAD_ROWS))


def _usual_width(head: list[_Row]) -> tuple[int, int]:
    """Return the most common number of cells in a row, and how many rows have it."""
    widths = Counter(len(row.cells) for row in head if not row.is_comment)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _fit(head: list[_Row], separator: str) -> int:
    width, rows = _usual_width(head)
    padded = separator == " " and all("" in row.cells[:2] for row in head if not row.is_comment)
    return rows if width > 1 and not padded else 0


def _find_header(file: Path, rows: list[_Row], hints: Hints) -> _Row | None:
    """Return the header among the first full-width rows, or None if the file has none."""
    named = set(map(plain, hints.named))
    best = max(rows, key=lambda row: len(named.intersection(map(plain, row.cells))))
    if named.intersection(map(plain, best.cells)):
        return best
    if hints.header is False:
        return None
    usual = [row for row in rows if any(map({*map(plain, row.cells)}.issuperset, hints.usual))]
    # Names that come again may be values, such as a node of the type "node".
    places = rows[: TITLE_ROWS + 1] if len(usual) == 1 else rows[:1]
    if usual and usual[0] in places and not NUMBER.fullmatch(usual[0].cells[0]):
        return usual[0]

    # A spreadsheet pads a title with empty cells.
    rows = [row for row in rows if not row.is_comment]
    first, *rest = [row for row in rows if any(row.cells[1:])] or rows
    if hints.header:
        return first
    words = {column: cell for column, cell in enumerate(first.cells) if not _is_number(cell)}
    later = {cell for row in rest for cell in row.cells}
    listed = hints.ids is not None and pc.is_in(pa.array(first.cells, hints.ids.type), hints.ids).true_count > 1
    if listed or not words:
        return None
    below = [sum(_is_number(row.cells[column]) for row in rest) for column in range(len(first.cells))]
    over_numbers = [column for column in words if 2 * below[column] > len(rest)]
    numbers = [column for column, cell in enumerate(first.cells) if NUMBER.fullmatch(cell)]
    if not later.isdisjoint(words.values()):
        if numbers or all(below[column] < len(rest) for column in words):
            return None
    elif numbers:
        # A number over words may be the year in a title.
        if not over_numbers and (not rest or any(below[column] for column in numbers)):
            return None
    elif over_numbers:
        return _only_header(file, first, rest, over_numbers)
    elif named or hints.ids is not None or _over_numbered_names(first, rest):
        return first
    raise InputError(
        f"{file}, line {first.line}: '{', '.join(first.cells)[:80]}' could be a header or data. "
        "Say which, with --header or --no-header."
    )


def _over_numbered_names(first: _Row, rest: list[_Row]) -> bool:
    """Return whether plain words stand over many ids that all have a digit, as `reader` does over `r1`."""
    first_has, *rest_have = ([bool(re.search(r"\d", cell)) for cell in row.cells[:2]] for row in (first, *rest))
    return len(rest) >= 10 and not any(first_has) and all(map(all, rest_have))


def _only_header(file: Path, first: _Row, rest: list[_Row], numeric: list[int]) -> _Row:
    """Return `first`, unless a second row of words follows it, which would silently become data."""
    second = rest[0]
    if len(rest) > 1 and not any(_is_number(second.cells[column]) for column in numeric):
        raise InputError(
            f"{file}: line {first.line} and line {second.line} both look like headers. "
            "Keep one, name the columns to use, or say --header or --no-header."
        )
    return first


def _is_number(cell: str) -> bool:
    return cell.lower() in MISSING or bool(NUMBER.fullmatch(cell))


def _decimal(rows: list[_Row], separator: str) -> tuple[str, bool]:
    """Return the mark that most numbers use, or else the separator's usual one, and whether it is the only one used.

    1,234 is no evidence either way.
    """
    clear = "".join(
        cell for row in rows for cell in row.cells if NUMBER.fullmatch(cell) and not THOUSANDS.fullmatch(cell)
    )
    points, commas = clear.count("."), clear.count(",")
    mark = "," if commas > points or (commas == points and separator == ";") else "."
    return mark, bool(points) != bool(commas)


def _parse(file: Path, separator: str, width: int, skipped: int) -> list[pa.Array]:
    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            file if len(separator) == 1 else pa.BufferReader("".join(_lines(file, separator)).encode()),
            pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=names, block_size=2**24, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=_delimiter(separator),
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(f" \t`{separator}") else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except (pa.ArrowInvalid, OSError, UnicodeDecodeError) as error:
        _check_rows(file, separator, width, skipped)
        raise InputError(f"Cannot read {file}: {error}") from None
    columns = [column.combine_chunks() for column in table.columns]
    if any(pc.match_substring_regex(cells, r'["\r\n]').true_count for cells in columns):
        # Arrow lets a quote that never closes swallow the rows below it.
        _check_rows(file, separator, width, skipped)
        columns = [pc.replace_substring_regex(cells, LATE_QUOTES, r"\1") for cells in columns]
    return columns


def _check_rows(file: Path, separator: str, width: int, skipped: int) -> None:
    for row in _rows(file, separator, strict=True):
        if row.line > skipped and len(row.cells) != width and "".join(row.cells).strip("`"):
            raise InputError(
                f"{file}, line {row.line}: expected {width} values with {separator!r} between them, "
                f"but found {len(row.cells)}. Correct or remove the line."
            )

"""Writes tables as terminal text, Markdown and LaTeX, and data frames as CSV.

Names come from users, so every writer escapes whatever its format would act on.
"""

import math
import re
import shutil
import textwrap
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import pandas as pd
from rich.cells import cell_len

FORMATS = ("table", "csv", "md", "latex", "html")
NO_RESULTS = "No results yet.\n"
GAP = 2  # spaces between two columns
LATEX_WIDTH = 88  # the number of characters that fit the text width of an article at \footnotesize
LATEX_ROWS = 55  # More rows would not fit a page.
CAPTION_WIDTH = 60  # So many characters of a caption take the height of a row.
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "≥": r"$\geq$", "×": r"$\times$"}
    | {"↓": r"$\downarrow$", "†": r"$^\dagger$", "‡": r"$^\ddagger$"}
)


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: Sequence[str]
    order: Sequence[float | None] | None = None  # the numbers that the column sorts by, or None if it holds text
    key: bool = False  # whether it names the rows, and so is repeated when a wide table is split
    bold: Sequence[int] = ()  # the numbers of its best cells
    marked: bool = False  # whether its numbers end in marks, and so line up only on the left

    @property
    def left_aligned(self) -> bool:
        return self.order is None or self.marked


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    columns: Sequence[Column]
    bold: Sequence[int] = ()  # the numbers of the best rows
    notes: Sequence[str] = ()
    shaded: bool = False  # whether its numbers are shares, by which the page shades the cells
    label: str = ""  # for LaTeX's \ref
    subheadings: int = 0  # how many of the first rows belong to the header


def numbers(header: str, values: Iterable[float | None], spec: str = ".0f", scale: float = 1) -> Column:
    known = [None if value is None or math.isnan(value) else value for value in values]
    return Column(header, ["" if value is None else format(value * scale, spec) for value in known], known)


def filled(*columns: Column) -> list[Column]:
    """Leave out the columns that are empty."""
    return [column for column in columns if any(column.cells)]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Replace line breaks, and every other character that a terminal would act on, with spaces."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def slug(text: str) -> str:
    """Keep what is safe in a file's name and in a LaTeX label."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:80].strip("-") or "unnamed"


def shorten(name: object, width: int = 24) -> str:
    text = printable(str(name))
    return text if len(text) <= width else text[: width - 1] + "…"


def _blocks(table: Table, width: int) -> list[Table]:
    """Cut a table between columns into parts that fit the width. Each part repeats the column that names the rows."""
    keys = [column for column in table.columns if column.key]
    widths = {column: max(map(cell_len, {column.header, *column.cells})) for column in table.columns}

    def cut(limit: int) -> list[list[Column]]:
        blocks: list[list[Column]] = [[]]
        for column in table.columns:
            too_wide = sum(widths[placed] + GAP for placed in blocks[-1]) + widths[column] > limit
            if too_wide and not column.key and any(placed.key for placed in blocks[-1][:-1]):
                blocks.append(list(keys))
            blocks[-1].append(column)
        return blocks

    # We take the narrowest limit that needs no more parts, so that no part is left with a lone column.
    parts = len(cut(width))
    even = bisect_left(range(width), True, key=lambda limit: len(cut(limit)) <= parts)
    return [replace(table, columns=block) for block in cut(even)]


def _padded(column: Column, escape: Callable[[str], str]) -> list[str]:
    """Return the header and the cells, escaped and padded to one width."""
    cells = [escape(cell) for cell in (column.header, *column.cells)]
    lengths = {cell: cell_len(cell) for cell in set(cells)}
    width = max(lengths.values())
    pad = str.ljust if column.left_aligned else str.rjust
    return [pad(cell, width + len(cell) - lengths[cell]) for cell in cells]


def written(tables: Sequence[Table], format: str) -> str:
    """Write tables in the format `table`, `md` or `latex`."""
    if format == "table":
        return terminal(tables)
    return "\n".join(map(markdown if format == "md" else latex, tables)) or NO_RESULTS


def terminal(tables: Sequence[Table]) -> str:
    """Write tables for the terminal's width. A wider table continues below, so that no number is ever cut."""
    return "\n\n".join(_terminal_table(table, shutil.get_terminal_size().columns) for table in tables) or NO_RESULTS


def _terminal_table(table: Table, width: int) -> str:
    title, *notes = (
        textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False)
        for text in (table.title, *table.notes, table.caption)
    )
    return "\n\n".join([title, *map(_grid, _blocks(table, width)), "\n".join(notes)]) + "\n"


def _grid(table: Table) -> str:
    # The cells are padded already, and Rich's table would take five times as long to measure them again.
    header, *rows = map((" " * GAP).join, zip(*(_padded(column, printable) for column in table.columns), strict=True))
    # The rule is of hyphens, because a pipe on Windows cannot encode box-drawing characters.
    return "\n".join(line.rstrip() for line in (header, "-" * cell_len(header), *rows))


def _markdown_text(text: str) -> str:
    text = re.sub(r"[\\`*_|~$!]|^[#+=-](?![\d.]*$)|\](?=[(\[:])|(?<=:)/|(?<=www)\.", r"\\\g<0>", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _emphasised(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """Return the header and the rows, escaped and padded, with the best cells and the best rows' names in bold."""
    columns = []
    for column in table.columns:
        best = table.bold if column.key else column.bold
        cells = [(bold if row in best else "{}").format(escape(cell)) for row, cell in enumerate(column.cells)]
        columns.append(_padded(replace(column, header=escape(column.header), cells=cells), str))
    return list(map(list, zip(*columns, strict=True)))


def markdown(table: Table) -> str:
    header, *rows = _emphasised(table, _markdown_text, "**{}**")
    rule = [
        "-" * max(1, len(cell) - 1) + ("-" if column.left_aligned else ":")
        for cell, column in zip(header, table.columns, strict=True)
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    notes = map(_markdown_text, (*table.notes, table.caption))
    return "\n\n".join([f"### {_markdown_text(table.title)}", body, *notes]) + "\n"


def _latex_text(text: str) -> str:
    escaped = printable(text).translate(LATEX_ESCAPES).replace("--", "-{}-")
    return re.sub(r"(?<![^\s}])-(?=\d)", "$-$", escaped)


def _tabular(table: Table, environment: str, caption: Sequence[str] = ()) -> list[str]:
    header, *rows = (" & ".join(row) + r" \\" for row in _emphasised(table, _latex_text, r"\textbf{{{}}}"))
    layout = "".join("l" if column.left_aligned else "r" for column in table.columns)
    body = [r"\toprule", header, *rows[: table.subheadings], r"\midrule", *rows[table.subheadings :], r"\bottomrule"]
    return [rf"\begin{{{environment}}}{{@{{}}{layout}@{{}}}}", *caption, *body, rf"\end{{{environment}}}"]


def latex(table: Table) -> str:
    """Write a float that needs the package booktabs, or a longtable if that would not fit a page."""
    notes = (note.rstrip(".") + "." for note in table.notes)
    caption = rf"\caption{{{_latex_text(' '.join([table.title + '.', table.caption, *notes]))}}}"
    label = rf"\label{{{table.label}}}" * bool(table.label)
    size = r"\footnotesize\setlength{\tabcolsep}{3pt}"
    blocks = _blocks(table, LATEX_WIDTH)
    if len(blocks) * (len(table.columns[0].cells) + 3) + len(caption) // CAPTION_WIDTH > LATEX_ROWS:
        tables = [
            line
            for number, block in enumerate(blocks)
            for line in _tabular(block, "longtable", [caption + label * (number == 0) + r" \\"])
        ]
        return "\n".join([r"\begingroup" + size, *tables, r"\endgroup", ""])
    tables = [line for block in blocks for line in (r"\par\medskip", *_tabular(block, "tabular"))]
    return "\n".join([r"\begin{table}[htbp]", r"\centering" + size, caption + label, *tables, r"\end{table}", ""])


@lru_cache(maxsize=1024, typed=True)
def _spreadsheet_cell(value: object) -> str:
    if not isinstance(value, str):  # A hyperparameter's column may mix numbers and words.
        return str(value)
    text = printable(value)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[0-9]+", text)
    return f"'{text}" if formula else text


def csv(frame: pd.DataFrame) -> str:
    """Write numbers at full precision. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    guarded = {
        name: column.map(_spreadsheet_cell, na_action="ignore")
        for name, column in frame.select_dtypes(exclude=["number", "bool", "boolean"]).items()
    }
    return frame.assign(**guarded).rename(columns=_spreadsheet_cell).to_csv(index=False, lineterminator="\n")

"""Sheets as plain text, Markdown and LaTeX, and frames as CSV. In each, users' text stays text."""

import re
import textwrap
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd
from rich.cells import cell_len

from gnnbench.report.sheets import Column, Sheet

GAP = 2
LATEX_WIDTH = 88  # characters that fit the text width of an article at \footnotesize
LATEX_ROWS = 40  # more would not fit a page
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "†": r"\dag{}", "≥": r"$\geq$", "×": r"$\times$"}
)


def printable(text: str) -> str:
    """One line, with nothing that a terminal would act on."""
    return text if text.isprintable() else "".join(own if own.isprintable() else " " for own in text)


def _blocks(sheet: Sheet, width: int) -> list[Sheet]:
    """The sheet cut between columns into parts that fit the width, each with the column that names the rows."""
    keys = [column for column in sheet.columns if column.key]
    widths = {column: max(map(cell_len, {column.header, *column.cells})) for column in sheet.columns}

    def cut(limit: int) -> list[list[Column]]:
        blocks: list[list[Column]] = [[]]
        for column in sheet.columns:
            too_wide = sum(widths[own] + GAP for own in blocks[-1]) + widths[column] > limit
            if too_wide and not column.key and any(own.key for own in blocks[-1][:-1]):
                blocks.append(list(keys))
            blocks[-1].append(column)
        return blocks

    # The narrowest limit that needs no more parts, so that none is left with a lone column.
    parts = len(cut(width))
    even = bisect_left(range(width), True, key=lambda limit: len(cut(limit)) <= parts)
    return [replace(sheet, columns=block) for block in cut(even)]


def _padded(column: Column, escape: Callable[[str], str]) -> list[str]:
    """The header and the cells at one width: numbers to the right, text to the left."""
    cells = [escape(cell) for cell in (column.header, *column.cells)]
    lengths = {cell: cell_len(cell) for cell in set(cells)}
    width = max(lengths.values())
    pad = str.ljust if column.order is None or column.header == "#" else str.rjust
    return [pad(cell, width + len(cell) - lengths[cell]) for cell in cells]


def terminal(sheet: Sheet, width: int) -> str:
    parts = []
    for block in _blocks(sheet, width):
        header, *rows = map((" " * GAP).join, zip(*(_padded(own, printable) for own in block.columns), strict=True))
        parts.append("\n".join(line.rstrip() for line in (header, "-" * cell_len(header), *rows)))
    title, *notes = (
        textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False)
        for text in (sheet.title, *sheet.notes, sheet.caption)
    )
    return f"{title}\n\n" + "\n\n".join([*parts, "\n".join(notes)]) + "\n"


def _markdown_text(text: str) -> str:
    text = re.sub(r"[\\`*_|~$!]|^[#+=-](?![\d.]*$)|\](?=[(\[:])|(?<=:)/|(?<=www)\.", r"\\\g<0>", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _emphasised(sheet: Sheet, escape: Callable[[str], str], bold: str) -> list[Column]:
    """Escaped columns, with the names of the best rows in bold."""
    return [
        replace(
            column,
            header=escape(column.header),
            cells=[
                bold.format(escape(cell)) if column.key and row in sheet.bold else escape(cell)
                for row, cell in enumerate(column.cells)
            ],
        )
        for column in sheet.columns
    ]


def markdown(sheet: Sheet) -> str:
    header, *rows = zip(*(_padded(own, str) for own in _emphasised(sheet, _markdown_text, "**{}**")), strict=True)
    rule = [
        "-" * max(1, len(cell) - 1) + ("-" if column.order is None else ":")
        for cell, column in zip(header, sheet.columns, strict=True)
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    notes = map(_markdown_text, (*sheet.notes, sheet.caption))
    return "\n\n".join([f"### {_markdown_text(sheet.title)}", table, *notes]) + "\n"


def _latex_text(text: str) -> str:
    escaped = printable(text).translate(LATEX_ESCAPES).replace("--", "-{}-")
    return re.sub(r"(?<![^\s}])-(?=\d)", "$-$", escaped)


def _tabular(sheet: Sheet, environment: str, caption: Sequence[str] = ()) -> list[str]:
    columns = _emphasised(sheet, _latex_text, r"\textbf{{{}}}")
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*(_padded(own, str) for own in columns), strict=True))
    layout = "".join("l" if column.order is None or column.header == "#" else "r" for column in sheet.columns)
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return [rf"\begin{{{environment}}}{{@{{}}{layout}@{{}}}}", *caption, *body, rf"\end{{{environment}}}"]


def latex(sheet: Sheet) -> str:
    """Needs the package booktabs, and longtable for more than `LATEX_ROWS` rows."""
    notes = (note.rstrip(".") + "." for note in sheet.notes)
    caption = rf"\caption{{{_latex_text(' '.join([sheet.title + '.', sheet.caption, *notes]))}}}"
    size = r"\footnotesize\setlength{\tabcolsep}{3pt}"
    blocks = _blocks(sheet, LATEX_WIDTH)
    if len(blocks) * len(sheet.columns[0].cells) > LATEX_ROWS:
        tables = [line for block in blocks for line in _tabular(block, "longtable", [caption + r" \\"])]
        return "\n".join([r"\begingroup" + size, *tables, r"\endgroup", ""])
    tables = [line for block in blocks for line in (r"\par\medskip", *_tabular(block, "tabular"))]
    return "\n".join([r"\begin{table}[htbp]", r"\centering" + size, caption, *tables, r"\end{table}", ""])


def _spreadsheet_text(text: str) -> str:
    text = printable(text)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[0-9]+", text)
    return f"'{text}" if formula else text


def csv(frame: pd.DataFrame) -> str:
    """Numbers at full precision. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    guarded = {
        name: column.map({text: _spreadsheet_text(text) for text in column.dropna().unique().tolist()})
        for name, column in frame.select_dtypes(exclude=["number", "bool"]).items()
    }
    return frame.assign(**guarded).to_csv(index=False, lineterminator="\n")

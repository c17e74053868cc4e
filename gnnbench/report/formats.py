"""Results in every format, and the summary that `run` leaves in its folder."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gnnbench.errors import InputError, StorageError, unknown
from gnnbench.report import markup, sheets
from gnnbench.report.results import Results
from gnnbench.report.sheets import Sheet

FORMATS = ("table", "csv", "md", "latex", "html")


def render(results: Results, format: str, *, runs: bool = False, reference: str | None = None) -> str:
    """The leaderboards, with each model's difference from `reference` if one is given, or with `runs` every run."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if runs and reference is not None:
        raise InputError("--runs lists runs and --reference compares results. Give one of them.")
    if format == "csv":
        if reference is not None:
            return markup.csv(results.compare(reference))
        return markup.csv(results.runs if runs else results.leaderboard())
    if format == "html":
        from gnnbench.report.page import page  # only this format needs the template engine

        return page(results, runs=runs, reference=reference)
    writers: dict[str, Callable[[Sheet], str]] = {
        "table": partial(markup.terminal, width=shutil.get_terminal_size().columns),
        "md": markup.markdown,
        "latex": markup.latex,
    }
    shown = sheets.all_runs(results) if runs else _leaderboards(results, reference)
    return ("\n\n" if format == "table" else "\n").join(map(writers[format], shown)) or "No results yet.\n"


def _leaderboards(results: Results, reference: str | None) -> list[Sheet]:
    comparisons = {} if reference is None else results.comparisons(reference)
    shown = []
    for board in results.boards:
        shown.append(sheets.leaderboard(board))
        if reference is not None and board in comparisons:
            shown.append(sheets.comparison(board, reference, comparisons[board]))
    return shown + sheets.overviews(results)


def write_file(path: Path, content: str | bytes) -> Path:
    """Replace a file in one step, so that a reader or a crash never meets half of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def write_summary(results: Results, folder: Path) -> Path:
    """Write leaderboard.csv and report.html, and return the page's path."""
    write_file(folder / "leaderboard.csv", render(results, "csv"))
    return write_file(folder / "report.html", render(results, "html"))

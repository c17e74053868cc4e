"""Writes results in any format, and writes the summary that `run` leaves in its folder."""

from pathlib import Path

from gnnbench.errors import InputError, unknown
from gnnbench.report import markup, tables
from gnnbench.report.files import REPORT, protect, write_file
from gnnbench.report.markup import FORMATS
from gnnbench.report.results import Results

LEADERBOARD, PAGE = "leaderboard.csv", "report.html"


def render(results: Results, format: str, *, runs: bool = False, reference: str | None = None) -> str:
    """Write the leaderboards, with each model's difference from `reference` if given. With `runs`, list every run."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if runs and reference is not None:
        raise InputError("--runs lists runs and --reference compares results. Give one of them.")
    if format == "csv":
        if reference is not None:
            return markup.csv(results.compare(reference))
        return markup.csv(results.runs if runs else results.leaderboard())
    if format == "html":
        from gnnbench.report.page import page  # Matplotlib is slow to import, and only the page needs it.

        return page(results, runs=runs, reference=reference)
    if runs:
        shown = [table for board in results.boards for table in tables.run_tables(board)]
    else:
        shown = tables.summary(results, reference)
    return markup.written(shown, format)


def protect_summary(folder: Path) -> None:
    """Refuse an output folder in which a file of the user's has the name of a report."""
    protect([folder / LEADERBOARD, folder / PAGE], "Choose another --out, or move it and run again.", REPORT)


def write_summary(results: Results, folder: Path) -> Path:
    """Write leaderboard.csv and report.html, and return the page's path."""
    protect_summary(folder)
    write_file(folder / LEADERBOARD, render(results, "csv"))
    return write_file(folder / PAGE, render(results, "html"))

"""Writes results in any format, and writes the summary that `run` leaves in its folder."""

import os
from pathlib import Path

from gnnbench.errors import InputError, StorageError, unknown
from gnnbench.report import markup, tables
from gnnbench.report.results import Results

FORMATS = ("table", "csv", "md", "latex", "html")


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
    if format == "table":
        return markup.terminal(shown)
    return "\n".join(map(markup.markdown if format == "md" else markup.latex, shown)) or markup.NO_RESULTS


def write_file(path: Path, content: str | bytes) -> Path:
    """Replace a file in one step, so that nobody sees half of it, even after a crash."""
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

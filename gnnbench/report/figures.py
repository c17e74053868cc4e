"""Writes the charts of every leaderboard as files of their own."""

import re
from itertools import count
from pathlib import Path

from gnnbench.messages import say
from gnnbench.report import page
from gnnbench.report.charts import CREATOR, FILE_FORMATS, board_charts
from gnnbench.report.files import protect, write_file
from gnnbench.report.markup import printable, slug
from gnnbench.report.plotting import undrawable
from gnnbench.report.ranking import Ranking

FIGURE = re.compile(rf"<\?xml.{{0,1500}}<dc:title>{CREATOR}</dc:title>|%PDF.*/Creator \({CREATOR}\)", re.DOTALL)


def write_figures(ranking: Ranking, folder: Path) -> list[Path]:
    files: dict[Path, bytes] = {}
    names: set[str] = set()
    numbers = page.model_numbers(ranking)
    for board in ranking.boards:
        scored = [row for row in board.rows if len(row.result.scores)]
        if len(scored) > (most := page.DETAILED_MODELS):
            say(printable(f"The figures of {board.title} show {most} of {len(scored)} models. --models chooses them."))
        for chart in board_charts(board, scored[:most], numbers):
            stem = f"{slug(board.title)}-{slug(chart.title)}"
            names.add(name := next(name for n in count(1) if (name := stem + f"-{n}" * (n > 1)) not in names))
            files |= {folder / f"{name}.{format}": chart.file(format) for format in FILE_FORMATS}
    if letters := undrawable("".join(numbers)):
        say(f"The font of the PDF files lacks {letters}. The SVG files show them.")
    protect(files, "Move it, or choose another folder.", FIGURE)
    return [write_file(path, content) for path, content in files.items()]

"""The charts of one leaderboard. Each is a whole Matplotlib figure, with its legend, so it can stand alone."""

import math
import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from gnnbench.report.captions import metric_label
from gnnbench.report.markup import printable, shorten
from gnnbench.report.plotting import look, saved, styled
from gnnbench.report.ranking import Leaderboard, Row
from gnnbench.report.scores import Result
from gnnbench.report.tables import score_format
from gnnbench.spec.base import Value
from gnnbench.spec.settings import spelling
from gnnbench.store import ledger
from gnnbench.store.records import CURVES

CREATOR = "gnnbench report"  # A later command knows our files by this.
FILE_FORMATS = {"svg": "Date", "pdf": "CreationDate"}  # Without its date, a file is the same each time.
CURVE_POINTS = 150
SWEPT_SERIES, SWEPT_TICKS = 12, 8  # in one chart
LEGEND_CHARACTERS = 52  # in one line of a legend
STYLE = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": "#8c959f",
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.useoffset": False,  # A tick must show the score itself, even when the scores are close.
    "axes.titley": 1,  # To place a title by itself, Matplotlib would measure every tick label once more.
    "grid.color": "#eceef1",
    "lines.markersize": 8,
    "lines.markeredgecolor": "w",
    "xtick.bottom": False,
    "ytick.left": False,
    "legend.columnspacing": 1,
    "legend.handlelength": 1,
    "legend.handletextpad": 0.4,
}


class Series(NamedTuple):
    """What a chart shows of one model."""

    name: str
    look: dict[str, Any]  # its colour and marker, which are the same throughout a page
    x: np.ndarray
    y: np.ndarray
    marked: float = np.inf  # The marker of a line goes on the last point up to this x.


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: Figure  # The lines of model number i have the id "model-i".
    names: Sequence[str]

    def file(self, format: str) -> bytes:
        """Return the content of a file. Its edges follow what is drawn, so that no long label is cut."""
        return self._saved(format, metadata={"Creator": CREATOR, FILE_FORMATS[format]: None}, bbox_inches="tight")

    def _saved(self, format: str, **options: Any) -> bytes:
        with styled(STYLE), warnings.catch_warnings():
            # A browser draws the text of an SVG itself, and `write_figures` names the letters that a PDF lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            return saved(self.figure, format, **options)

    def svg(self) -> str:
        """Return an <svg> element for a page, in which each model's marks have a tooltip with its full name."""
        text = self._saved("svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))).decode()
        # Matplotlib escapes "<" in text, so these patterns match only its tags. Its ids would repeat within a page.
        text = re.sub(r'<g id="(?!model-)[^"]*"', "<g", text[text.index("<svg") :])
        tooltips = [f'<g class="model"><title>{escape(name)}</title>' for name in self.names]
        return re.sub(r'<g id="model-(\d+)">', lambda found: tooltips[int(found[1])], text)


def board_charts(board: Leaderboard, rows: Sequence[Row], numbers: Mapping[str, int]) -> list[Chart]:
    """Draw every chart that these rows have the data for. `numbers` fixes each model's colour and marker."""
    factor, metric = score_format(board).factor, metric_label(board)
    timed = any(row.result.record.speed for row in rows)
    scores, costs, searches, validation, training = [], [], [], [], []
    for row in rows:
        result, speed = row.result, row.result.record.speed
        model = printable(result.label), look(numbers[result.label])
        interval = np.array([row.ci_low, result.mean, row.ci_high])
        scores.append(Series(*model, result.scores * factor, interval * factor))
        cost = (speed.seconds_per_epoch * 1000 if speed else np.nan) if timed else result.seconds
        costs.append(Series(*model, np.array([cost]), np.array([result.mean * factor])))
        progress = result.progress(board.metric.sign)
        searches.append(Series(*model, np.arange(1, len(progress) + 1), progress * factor))
        if result.folder:  # An export has no curves.
            with ledger.read(result.folder) as book:
                curves = book.curves(result.scored["key"][0])
            if curves is not None and len(curves) > 1:
                tested = result.scored["best_epoch"][0]
                kept = np.unique(np.r_[np.linspace(0, len(curves) - 1, CURVE_POINTS).round(), tested - 1].astype(int))
                validation.append(Series(*model, kept + 1, curves[kept, CURVES.index("val")] * factor, tested))
                training.append(Series(*model, kept + 1, curves[kept, CURVES.index("train_loss")], tested))
    unit, averaged = ("fold", ", averaged over folds") if board.folds > 1 else ("seed", "")
    time, cost_note = "Seconds spent", "On all its runs: this depends on how they were packed."
    if timed:
        time, cost_note = "Milliseconds per epoch", "For the models timed on one run alone."
    best = f"The best validation score so far{averaged}."
    first = "The first final run of each model, with a marker at the epoch that was tested."
    charts = [
        strips(f"Scores per {unit}", f"Each {unit}, the mean and its 95% interval.", f"Test {metric}", scores),
        *(sweep(board, key, series) for key, series in board.sweeps.items() if rows),
        lines("Score against time", cost_note, f"{time} (log scale)", f"Test {metric}", costs, log=True),
        lines("Search progress", best, "Trials spent", f"Validation {metric}", searches),
        lines("Learning curves: validation", first, "Epoch", f"Validation {metric}", validation),
        lines("Learning curves: training", first, "Epoch", "Training loss", training),
    ]
    return [chart for chart in charts if chart]


@styled(STYLE)
def sweep(board: Leaderboard, key: str, swept: Mapping[str, Mapping[Value, Result]]) -> Chart | None:
    """Draw a line for each series of a swept key. Its values are evenly spaced, which suits 2, 4, 8 and words alike."""
    values: list[Any] = list(dict.fromkeys(value for results in swept.values() for value in results))
    if all(isinstance(value, int | float) for value in values):
        values.sort()
    series: list[Series] = []
    spreads, factor = [], score_format(board).factor
    for name, results in swept.items():
        points = [(x, r.mean, r.std) for x, v in enumerate(values, 1) if (r := results.get(v)) and r.status == "ok"]
        if points:
            x, mean, std = np.array(points).T
            series.append(Series(printable(name), look(len(series)), x, mean * factor))
            spreads.append(std * factor)
    caption = "Mean ± std of the complete results, at evenly spaced values. To choose a value, use validation scores."
    caption += f" The first {SWEPT_SERIES} of {len(series)} lines." * (len(series) > SWEPT_SERIES)
    chart = lines(f"Score against {key}", caption, key, f"Test {metric_label(board)}", series[:SWEPT_SERIES])
    if chart:
        (axes,), step = chart.figure.axes, math.ceil(len(values) / SWEPT_TICKS)
        for line, model, spread in zip(list(axes.lines), series, spreads, strict=False):
            line.set_markevery(None)
            axes.vlines(model.x, model.y - spread, model.y + spread, model.look["color"], linewidth=1, alpha=0.6)
        axes.set_xticks(range(1, len(values) + 1, step), [shorten(spelling(value), 12) for value in values[::step]])
    return chart


def _axes(xlabel: str, ylabel: str, left: float = 0.8, height: float = 2.35, legend_lines: int = 0) -> Axes:
    """Make a figure with fixed margins, in inches. An automatic layout would draw every figure twice."""
    width, below = 5.2, 0.5 + 0.215 * legend_lines
    total = below + height + 0.15
    axes = Figure((width, total)).add_axes((left / width, below / total, 0.97 - left / width, height / total))
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.xaxis.set_label_coords(0.5, -0.29 / height)
    axes.yaxis.set_label_coords(-0.145, 0.5)
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    return axes


@styled(STYLE)
def lines(title: str, caption: str, xlabel: str, ylabel: str, series: list[Series], log: bool = False) -> Chart | None:
    """Draw a line for each model, with one marker. Unless it is on a `log` scale, x is a count."""
    series = [s._replace(x=s.x[known], y=s.y[known]) for s in series if (known := np.isfinite(s.y) & (s.x > 0)).any()]
    if not series:
        return None
    labels = [textwrap.fill(model.name, LEGEND_CHARACTERS) for model in series]
    columns = max(1, LEGEND_CHARACTERS // (max(map(len, labels)) + 4))
    legend_lines = math.ceil(len(labels) / columns) + "".join(labels).count("\n")
    axes = _axes(xlabel, ylabel, legend_lines=legend_lines)
    for number, model in enumerate(series):
        marked = [int((model.x <= model.marked).sum()) - 1]
        axes.plot(model.x, model.y, markevery=marked, gid=f"model-{number}", zorder=3 - number / 100, **model.look)
    if log:
        low, high = axes.dataLim.intervalx * [0.45, 2.2]
        axes.set(xscale="log", xlim=(low, high))
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=8))
        axes.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    else:
        axes.locator_params("x", integer=True, min_n_ticks=1)
    handles = [Line2D([], [], linestyle="", **model.look) for model in series]
    axes.figure.legend(handles, labels, loc="lower left", ncols=columns, borderaxespad=0)
    return Chart(title, caption, axes.figure.figure, [model.name for model in series])


@styled(STYLE)
def strips(title: str, caption: str, label: str, series: list[Series]) -> Chart | None:
    """Draw a row for each model: its scores `x` as faint points, and `y`, which is (low, mean, high), as a bar."""
    if not series:
        return None
    names = [shorten(model.name, 22) for model in series]
    axes = _axes(label, "", left=max(0.8, 0.15 + 0.09 * max(map(len, names))), height=max(2.35, 0.27 * len(series)))
    for row, model in enumerate(series):
        jitter = np.linspace(-0.2, 0.2, len(model.x) + 2)[1:-1]
        faint = {"color": model.look["color"], "alpha": 0.45, "markersize": 4, "markeredgewidth": 0}
        axes.plot(model.x, row + jitter, "o", gid=f"model-{row}", **faint)
        axes.plot(model.y, [row] * 3, markevery=[1], gid=f"model-{row}", **model.look)
    axes.set_yticks(range(len(series)), names)
    axes.set_ylim(len(series) - 0.5, -0.5)
    return Chart(title, caption, axes.figure.figure, [model.name for model in series])

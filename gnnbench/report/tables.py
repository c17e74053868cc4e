"""Builds the tables that people read: rounded and captioned, but not yet in any format."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gnnbench.metrics import metric_named
from gnnbench.report import captions
from gnnbench.report.captions import metric_label, protocol_and_budget
from gnnbench.report.markup import Column, Table, filled, numbers
from gnnbench.report.ranking import Comparison, Leaderboard, Ranking
from gnnbench.report.scores import Result
from gnnbench.spec.settings import spelling

# Papers on these tasks report several metrics side by side, so their leaderboards do too.
TASKS_WITH_ALL_METRICS = {"link"}


@dataclass(frozen=True)
class ScoreFormat:
    """How scores are written: multiplied by `factor`, and then with the format specification `spec`."""

    factor: int
    spec: str

    def __call__(self, value: float | None) -> str:
        return "" if value is None or math.isnan(value) else format(value * self.factor, self.spec)

    def spread(self, mean: float, std: float | None) -> str:
        return " ± ".join(filter(None, (self(mean), self(std))))

    def column(self, header: str, values: Iterable[float | None], sign: str = "") -> Column:
        return numbers(header, values, sign + self.spec, self.factor)

    def intervals(self, bounds: list[tuple[float, float]]) -> Column:
        cells = [self(low) and f"[{self(low)}, {self(high)}]" for low, high in bounds]
        return Column("95% CI", cells, [low for low, _ in bounds])


def score_format(board: Leaderboard, metric: str | None = None) -> ScoreFormat:
    """Percentages get one decimal, or two if a published score has two. Other scores get four digits."""
    shown = metric_named(metric or board.shared.metric)
    if shown.percent:
        published = [result.record.published.mean for result in board.results if result.record.published]
        return ScoreFormat(100, ".2f" if any(round(mean, 3) != round(mean, 4) for mean in published) else ".1f")
    if shown.higher_is_better:  # R² has no unit, so its digits do not follow the size of the errors.
        return ScoreFormat(1, ".3f")
    if board.metric.higher_is_better:  # Nor does R² tell the size of the errors beside it.
        return ScoreFormat(1, ".4g")
    smallest = min((result.mean for result in board.results if result.mean > 0), default=1.0)
    return ScoreFormat(1, f".{max(0, 3 - math.floor(math.log10(smallest)))}f")


def _heading(board: Leaderboard, metric: str) -> str:
    title = captions.metric_title(board, metric)
    return title[0].upper() + title[1:]


def _abbreviated(value: float | None) -> str:
    """Write a number with three digits and a suffix, such as 23.1k."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    power = min(3, int(math.log10(max(rounded, 1))) // 3)
    return f"{rounded / 1000**power:g}{' kMG'[power]}".strip()


def names(results: Iterable[Result]) -> Column:
    return Column("Model", [result.label for result in results], key=True)


def other_metrics(board: Leaderboard, only: str | None = None) -> list[Column]:
    means = [row.result.other_metrics for row in board.rows]
    metrics = dict.fromkeys(name for by_name in means for name in by_name if only in (None, name))
    return [
        score_format(board, name).column(_heading(board, name), [row.get(name) for row in means]) for name in metrics
    ]


def _swept(key: str, results: list[Result]) -> Column:
    values = [result.settings.get(key, "") for result in results]
    order = [value if isinstance(value, int | float) and not isinstance(value, bool) else None for value in values]
    return Column(key, list(map(spelling, values)), order if any(number is not None for number in order) else None)


def _at_limit(results: list[Result]) -> Column:
    """The column is empty unless some final run ended at the epoch limit."""
    counts = [result.convergence for result in results]
    shares = [each and each.at_limit / each.final_runs for each in counts]
    cells = [f"{captions.CUT_SHORT * c.cut_short}{c.at_limit}/{c.final_runs}" if c else "" for c in counts]
    return Column("At limit", cells if any(shares) else [], shares)


def leaderboard(board: Leaderboard) -> Table:
    score, results = score_format(board), [row.result for row in board.rows]
    ranks = [f"{row.rank or ''}{captions.MARKS.get(row.verdict, '')}" for row in board.rows]
    spreads = [score.spread(result.mean, result.std) for result in results]
    papers = [result.record.published for result in results]
    published = [score.spread(paper.mean, paper.std) if paper else "" for paper in papers]
    speeds = [result.record.speed for result in results]
    milliseconds = [speed.seconds_per_epoch * 1000 if speed else None for speed in speeds]
    edges = [speed.edges_per_second or None if speed else None for speed in speeds]
    parameters = [result.parameters for result in results]
    causes = defaultdict(list)
    for result in results[len(board.ranked) :]:
        causes[result.reason or result.status].append(result.label)
    columns = filled(
        Column("#", ranks, [row.rank for row in board.rows], marked=True),
        names(results),
        *(_swept(key, results) for key in board.sweeps),
        Column(_heading(board, board.shared.metric), spreads, [result.mean for result in results]),
        score.intervals([(row.ci_low, row.ci_high) for row in board.rows]),
        numbers("n", [len(result.scores) or None for result in results]),
        Column("Status", [result.status if causes else "" for result in results]),
        _at_limit(results),
        Column("Published", published, [paper.mean if paper else None for paper in papers]),
        # Beside a macro average over two classes stands the positive class's own figure, which many readers expect.
        *other_metrics(board, None if board.shared.task in TASKS_WITH_ALL_METRICS else f"binary_{board.shared.metric}"),
        Column("Params", list(map(_abbreviated, parameters)), parameters),
        Column(
            "ms/epoch", [f"{ms:,.0f}" if ms and ms >= 999.5 else _abbreviated(ms) for ms in milliseconds], milliseconds
        ),
        Column("Edges/s", list(map(_abbreviated, edges)), edges),
    )
    notes = [f"{', '.join(labels)}: {cause}" for cause, labels in causes.items()]
    return Table(board.title, captions.leaderboard(board), columns, range(len(board.best)), notes)


def _p_values(header: str, values: list[float]) -> Column:
    return Column(header, ["" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}" for p in values], values)


def comparison(board: Leaderboard, reference: str, rows: list[Comparison]) -> Table:
    score = score_format(board)
    columns = filled(
        names(row.result for row in rows),
        score.column("Difference", [row.difference for row in rows], "+"),
        score.intervals([(row.ci_low, row.ci_high) for row in rows]),
        _p_values("p", [row.p for row in rows]),
        _p_values("Holm p", [row.p_holm for row in rows]),
        Column("Status", ["" if row.result.status == "ok" else row.result.status for row in rows]),
    )
    return Table(f"{board.title} against {reference}", captions.comparison(board, reference), columns)


def main_tables(ranking: Ranking, reference: str | None) -> dict[Leaderboard, list[Table]]:
    """Return each leaderboard's table, followed by its comparison with the reference model if it has that model."""
    tables = {board: [leaderboard(board)] for board in ranking.boards}
    if reference is not None:
        for board, rows in ranking.comparisons(reference).items():
            tables[board].append(comparison(board, reference, rows))
    return tables


def overviews(ranking: Ranking) -> list[Table]:
    """Return the overview across benchmarks, or no table if fewer than two leaderboards rank anything."""
    if sum(bool(board.ranked) for board in ranking.boards) < 2:
        return []
    frame = ranking.overview()
    columns = [Column("Model", list(frame.index), key=True)]
    columns += [numbers("Mean rank", frame["mean rank"], ".1f"), numbers("Ranked in", frame["ranked in"])]
    columns += [score_format(board).column(board.title, frame[board.title]) for board in ranking.boards]
    caption = (
        "Mean test scores of complete results; each benchmark's table gives its metric, protocol and budget. "
        "Mean ranks are descriptive, each over the tables that ranked the model."
    )
    return [Table("Overview", caption, filled(*columns))]


def summary(ranking: Ranking, reference: str | None = None) -> list[Table]:
    """Return the tables that `report` prints by default: the leaderboards, and then the overview."""
    return [table for tables in main_tables(ranking, reference).values() for table in tables] + overviews(ranking)


def run_tables(board: Leaderboard) -> list[Table]:
    """Return a table of all runs for each result that has any."""
    return [_runs(board, result) for result in board.results if len(result.runs)]


def _runs(board: Leaderboard, result: Result) -> Table:
    runs, score = result.runs, score_format(board)
    columns = filled(
        Column("Stage", runs["stage"].tolist()),
        numbers("Fold", runs["fold"].tolist()),
        numbers("Trial", np.where(runs["stage"] == "search", runs["position"], np.nan).tolist()),
        numbers("Seed", runs["seed"].tolist()),
        Column("Status", runs["status"].tolist()),
        numbers("Epochs", runs["epochs"].tolist()),
        numbers("Best", runs["best_epoch"].tolist()),
        score.column("Val", runs["val"].tolist()),
        score.column("Test", runs["test"].tolist()),
        numbers("Seconds", runs["seconds"].tolist(), ".2f"),
    )
    unit = f"Scores are {metric_label(board)} at the best epoch. CSV adds the hyperparameters."
    return Table(f"{board.title}: runs of {result.label}", f"{protocol_and_budget(board)} {unit}", columns)

"""Tables as people read them: rounded, captioned, and not yet in any format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gnnbench.metrics import metric_named
from gnnbench.report.boards import Board, Comparison, Standing, cut_down
from gnnbench.report.result import Result, count
from gnnbench.report.results import Results

TIED = "†"
TEST_NAMES = {
    "corrected": "Nadeau and Bengio's corrected t-test over folds",
    "paired": "paired t-test over splits; it speaks of this one graph",
    "welch": "Welch's t-test over seeds; it speaks of these configurations on this split",
}
UNTESTED = (
    "No test: on one split all seeds share one search, whose noise they do not show. "
    "To test, use several folds, as the -cv and -random benchmarks do."
)


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: Sequence[str]
    order: Sequence[float | None] | None = None  # what a numeric column sorts by; None for text
    key: bool = False  # names the row, so it is repeated when a wide table is split


@dataclass(frozen=True)
class Sheet:
    title: str
    caption: str
    columns: Sequence[Column]
    bold: Sequence[int] = ()
    notes: Sequence[str] = ()
    shaded: bool = False  # its numbers are shares, by which a page shades the cells

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def filled(*columns: Column) -> list[Column]:
    return [column for column in columns if any(column.cells)]


def numbers(header: str, values: Iterable[float | None], spec: str = ".0f", scale: float = 1) -> Column:
    known = [None if value is None or math.isnan(value) else value for value in values]
    return Column(header, ["" if value is None else format(value * scale, spec) for value in known], known)


def metric_name(metric: str) -> str:
    title = metric_named(metric).title
    return title[0].upper() + title[1:]


def metric_label(board: Board) -> str:
    """As it reads within a sentence."""
    metric = board.shared.metric
    return metric_named(metric).title + " (%)" * board.percent


class Scale:
    """How a board's scores are written: percentages as fine as the published ones, or errors to four digits."""

    def __init__(self, board: Board) -> None:
        best = min((own.mean for own in board.standings if own.mean > 0), default=1.0)
        self.factor = 100 if board.percent else 1
        published = [own.mean for result in board.results if (own := result.record.published)]
        finer = any(round(mean, 3) != round(mean, 4) for mean in published)
        self.spec = f".{1 + finer if board.percent else max(0, 3 - math.floor(math.log10(best)))}f"

    def __call__(self, value: float | None, sign: str = "") -> str:
        return "" if value is None or math.isnan(value) else format(value * self.factor, sign + self.spec)

    def spread(self, mean: float, std: float | None) -> str:
        return " ± ".join(filter(None, (self(mean), self(std))))

    def interval(self, low: float, high: float) -> str:
        return self(low) and f"[{self(low)}, {self(high)}]"

    def column(self, header: str, values: Iterable[float | None], sign: str = "") -> Column:
        return numbers(header, values, sign + self.spec, self.factor)


def _short(value: float | None) -> str:
    """Three digits and a suffix, such as 23.1k."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    power = min(3, int(math.log10(max(rounded, 1))) // 3)
    return f"{rounded / 1000**power:g}{' kMG'[power]}".strip()


def setting(board: Board) -> str:
    """The protocol and the budget."""
    record, data = board.shared, board.shared.data
    if data is None:
        return f"Benchmark version {record.version}, not run."
    fewest, *_, most = sorted([result.record.seeds for result in board.results] * 2)
    seeds = count(most, "seed") if fewest == most else f"{fewest} to {most} seeds"
    each = " per fold" * (board.folds > 1)
    search = f"{count(record.trials, 'trial')} and {seeds}" if record.trials else f"recipes (0 trials), {seeds}"
    changed = [f"{key} {value}" for key, value in sorted(record.overrides.items()) if key not in ("folds", "epochs")]
    shortfall = cut_down(board.results[0])
    return (
        f"Protocol (v{record.version}): {data.protocol.removesuffix('.')}"
        + (f". Features: {data.feature_set}" if data.feature_set else "")
        + f". Budget: {', '.join([search + each, *changed])}."
        + (f" Cut down: {', '.join(shortfall)}." if shortfall else "")
    )


def _caption(board: Board) -> str:
    standings = board.standings
    sentences = [setting(board)]
    if any(len(own.result.scores) for own in standings):
        over = "folds, each the mean of its seeds" if board.folds > 1 else "seeds"
        lower = ", lower is better" * (board.sign < 0)
        sentences.append(f"Test {metric_label(board)}{lower}: mean ± sample std over n {over}.")
    if len(board.ranked) > 1 and board.design.test == "none":
        sentences.append(UNTESTED)
    elif any(own.tied is not None for own in standings):
        method = f"(Holm-corrected p ≥ 0.05; {TEST_NAMES[board.design.test]})"
        sentences.append(f"{TIED} marks a tie: not significantly worse than the best {method}.")
    if devices := sorted({result.record.speed.device for result in board.results if result.record.speed}):
        sentences.append(f"Speed: one run alone on {' or '.join(devices)}.")
    return " ".join(sentences)


def _rank(standing: Standing, place: int) -> str:
    return f"{standing.rank or ''}{TIED if standing.tied and place else ''}"


def names(results: Iterable[Result]) -> Column:
    return Column("Model", [result.label for result in results], key=True)


def other_metrics(board: Board) -> list[Column]:
    means = [own.result.other_metrics for own in board.standings]
    metrics = dict.fromkeys(name for own in means for name in own)
    return [Scale(board).column(metric_name(name), [own.get(name) for own in means]) for name in metrics]


def leaderboard(board: Board) -> Sheet:
    standings, scale = board.standings, Scale(board)
    results = [own.result for own in standings]
    published = [result.record.published for result in results]
    speeds = [result.record.speed for result in results]
    milliseconds = [speed.seconds_per_epoch * 1000 if speed else None for speed in speeds]
    edges = [speed.edges_per_second or None if speed else None for speed in speeds]
    parameters = [own.parameters for own in standings]
    means = [own.mean for own in standings]
    troubled = [result for result in results if result.status != "ok"]
    columns = filled(
        Column("#", [_rank(own, place) for place, own in enumerate(standings)], [own.rank for own in standings]),
        names(results),
        Column(metric_name(board.shared.metric), [scale.spread(own.mean, own.std) for own in standings], means),
        Column("95% CI", [scale.interval(own.low, own.high) for own in standings], [own.low for own in standings]),
        numbers("n", [len(result.scores) or None for result in results]),
        Column("Status", [result.status if troubled else "" for result in results]),
        Column(
            "Published",
            [scale.spread(own.mean, own.std) if own else "" for own in published],
            [own.mean if own else None for own in published],
        ),
        *(other_metrics(board) if board.shared.task == "link" else ()),
        Column("Params", [_short(own) for own in parameters], parameters),
        Column(
            "ms/epoch", [f"{own:,.0f}" if own and own >= 999.5 else _short(own) for own in milliseconds], milliseconds
        ),
        Column("Edges/s", [_short(own) for own in edges], edges),
    )
    causes: dict[str, list[str]] = {}
    for result in troubled:
        causes.setdefault(result.reason or result.status, []).append(result.label)
    notes = [f"{', '.join(labels)}: {cause}" for cause, labels in causes.items()]
    best = [place for place, own in enumerate(standings) if own.rank == 1 and len(board.ranked) > 1]
    return Sheet(board.title, _caption(board), columns, best, notes)


def overviews(results: Results) -> list[Sheet]:
    """The overview, if there is more than one ranking to sum up."""
    if sum(bool(board.ranked) for board in results.boards) < 2:
        return []
    frame = results.overview()
    columns = [Column("Model", list(frame.index), key=True)]
    columns += [numbers("Mean rank", frame["mean rank"], ".1f"), numbers("Ranked in", frame["ranked in"])]
    columns += [Scale(board).column(board.title, frame[board.title]) for board in results.boards]
    caption = (
        "Mean test scores of complete results; each benchmark's table gives its metric, protocol and budget. "
        "Mean ranks are descriptive, each over the tables that ranked the model."
    )
    return [Sheet("Overview", caption, filled(*columns))]


def _p(header: str, values: list[float]) -> Column:
    return Column(header, ["" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}" for p in values], values)


def comparison(board: Board, reference: str, rows: list[Comparison]) -> Sheet:
    scale, test = Scale(board), board.design.test
    columns = filled(
        names(row.result for row in rows),
        scale.column("Difference", [row.difference for row in rows], "+"),
        Column("95% CI", [scale.interval(row.low, row.high) for row in rows], [row.low for row in rows]),
        _p("p", [row.p for row in rows]),
        _p("Holm p", [row.p_holm for row in rows]),
        Column("Status", ["" if row.result.status == "ok" else row.result.status for row in rows]),
    )
    if reference not in (result.label for result in board.ranked):
        method = f"No differences: {reference} has no complete result here."
    elif test == "none":
        method = UNTESTED
    else:
        method = (
            f"Intervals and two-sided p-values: {TEST_NAMES[test]}. Holm's correction is over the rows of this table. "
            "There is no p-value without variance."
        )
    what = f"Mean test {metric_label(board)} minus that of {reference}{'; lower is better' * (board.sign < 0)}."
    return Sheet(f"{board.title} against {reference}", f"{setting(board)} {what} {method}", columns)


def runs(board: Board, result: Result) -> Sheet:
    own, scale = result.runs, Scale(board)
    columns = filled(
        Column("Stage", own["stage"].tolist()),
        numbers("Fold", own["fold"].tolist()),
        numbers("Trial", np.where(own["stage"] == "search", own["position"], np.nan).tolist()),
        numbers("Seed", own["seed"].tolist()),
        Column("Status", own["status"].tolist()),
        numbers("Epochs", own["epochs"].tolist()),
        numbers("Best", own["best_epoch"].tolist()),
        scale.column("Val", own["val"].tolist()),
        scale.column("Test", own["test"].tolist()),
        numbers("Seconds", own["seconds"].tolist(), ".2f"),
    )
    caption = f"{setting(board)} Scores are {metric_label(board)} at the best epoch. CSV adds the hyperparameters."
    return Sheet(f"{board.title}: runs of {result.label}", caption, columns)


def all_runs(results: Results) -> list[Sheet]:
    return [runs(board, result) for board in results.boards for result in board.results if len(result.runs)]

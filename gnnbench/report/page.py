"""One self-contained HTML page. What it draws is bounded; its leaderboards are always whole."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

import jinja2
import numpy as np

from gnnbench.report import charts, sheets
from gnnbench.report.boards import Board, Standing
from gnnbench.report.charts import Chart, Series
from gnnbench.report.result import Result, count
from gnnbench.report.results import Results
from gnnbench.report.sheets import Column, Scale, Sheet, filled, metric_label, names, numbers
from gnnbench.store.records import CURVES

DETAILED_BOARDS = 40
DETAILED_MODELS = 12  # per board
IMPORTANCES = 40  # per page
LISTED_FOLDS = 10
LISTED_FAILURES = 100
CURVE_POINTS = 150


@dataclass(frozen=True)
class Section:
    leaderboard: Sheet
    comparison: Sheet | None
    charts: list[Chart]
    details: list[Sheet]
    note: str


def page(results: Results, *, runs: bool = False, reference: str | None = None) -> str:
    comparisons = {} if reference is None else results.comparisons(reference)
    styles = {label: style for style, label in enumerate(dict.fromkeys(result.label for result in results.shown))}
    allowance = IMPORTANCES // max(1, sum(bool(board.shared.trials) for board in results.boards[:DETAILED_BOARDS]))
    sections = []
    for number, board in enumerate(results.boards):
        scored = [own for own in board.standings if len(own.result.scores)]
        top = scored[: DETAILED_MODELS if number < DETAILED_BOARDS else 0]
        details = [*_details(board, top, allowance), _failures(board), _provenance(board)]
        details += [sheets.runs(board, result) for result in board.results if runs]
        sections.append(
            Section(
                sheets.leaderboard(board),
                sheets.comparison(board, reference, comparisons[board]) if reference and board in comparisons else None,
                _charts(board, top, styles),
                [sheet for sheet in details if len(sheet.columns) > 1],
                f"Figures and details cover the first {len(top)} of {len(scored)} models." * (len(top) < len(scored)),
            )
        )
    seconds = sum(result.runs["seconds"].sum() for result in results.shown)
    totals = [
        count(len(results.shown), "result"),
        count(sum(len(result.runs) for result in results.shown), "run"),
        f"{_duration(seconds)} of training",
    ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gnnbench.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("page.html").render(
        totals=totals, problems=results.problems(), overviews=sheets.overviews(results), sections=sections
    )


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _charts(board: Board, top: list[Standing], styles: dict[str, int]) -> list[Chart]:
    factor, label = Scale(board).factor, metric_label(board)
    unit = "fold" if board.folds > 1 else "seed"
    timed = any(own.result.record.speed for own in top)
    lines: dict[str, list[Series]] = defaultdict(list)
    for own in top:
        result, speed = own.result, own.result.record.speed
        cost = (speed.seconds_per_epoch * 1000 if speed else np.nan) if timed else result.runs["seconds"].sum()
        values = {
            "scores": (result.scores * factor, np.array([own.low, own.mean, own.high]) * factor),
            "time": (np.array([cost]), np.array([own.mean * factor])),
        }
        if len(progress := result.progress(board.sign)):
            values["search"] = np.arange(1, len(progress) + 1), progress * factor
        if (curves := result.folder.curves(result.scored["key"][0])) is not None and len(curves) > 1:
            kept = np.unique(np.linspace(0, len(curves) - 1, CURVE_POINTS).round().astype(int))
            values["val"] = kept + 1, curves[kept, CURVES.index("val")].astype(float) * factor
            values["loss"] = kept + 1, curves[kept, CURVES.index("train_loss")].astype(float)
        for name, (x, y) in values.items():
            lines[name].append(Series(result.label, styles[result.label], x, y))
    time = "Milliseconds per epoch" if timed else "Seconds spent"
    cost_note = (
        "For the models timed on one run alone." if timed else "On all its runs: this depends on how they were packed."
    )
    first = "The first final run of each model."
    drawn = [
        charts.strips(
            f"Scores per {unit}", f"Each {unit}, the mean and its 95% interval.", f"Test {label}", lines["scores"]
        ),
        charts.plot("Score against time", cost_note, (f"{time} (log scale)", f"Test {label}"), lines["time"], log=True),
        charts.plot(
            "Search progress",
            f"The best validation score so far{', averaged over folds' * (board.folds > 1)}.",
            ("Trials spent", f"Validation {label}"),
            lines["search"],
        ),
        charts.plot("Learning curves: validation", first, ("Epoch", f"Validation {label}"), lines["val"]),
        charts.plot("Learning curves: training", first, ("Epoch", "Training loss"), lines["loss"]),
    ]
    return [chart for chart in drawn if chart]


def _details(board: Board, top: list[Standing], allowance: int) -> list[Sheet]:
    results = [own.result for own in top]
    metrics = filled(names(own.result for own in board.standings), *sheets.other_metrics(board))
    return [
        _scores(board, results),
        Sheet("Other test metrics", "Means, in the unit of the leaderboard.", metrics),
        _choices(board, results),
        _importances(board, [result for result in results if len(result.trials)], allowance),
    ]


def _scores(board: Board, results: list[Result]) -> Sheet:
    unit, field = ("Fold", "fold") if board.folds > 1 else ("Seed", "position")
    scores = [dict(zip(np.unique(own.scored[field]).tolist(), own.scores, strict=True)) for own in results]
    units = sorted(set().union(*scores))
    columns = [
        Scale(board).column(result.label, map(own.get, units)) for result, own in zip(results, scores, strict=True)
    ]
    return Sheet(f"Scores per {unit.lower()}", f"Test {metric_label(board)}.", [numbers(unit, units), *columns])


def _choices(board: Board, results: list[Result]) -> Sheet:
    rows = []
    for result in results:
        choices = list(result.choices.items())
        if len(set(result.choices.values())) == 1:
            rows.append((result, "all", json.loads(choices[0][1])))
        else:
            rows += [(result, str(fold), json.loads(params)) for fold, params in choices[:LISTED_FOLDS]]
    columns = [names(result for result, _, _ in rows), Column("Fold", [fold for _, fold, _ in rows])]
    common = []
    for name in sorted({name for _, _, params in rows for name in params}):
        values = [params.get(name, "") for _, _, params in rows]
        order = [value if type(value) in (int, float) else None for value in values]
        cells = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in values]
        if len(rows) > 1 and len(set(values)) == 1:
            common.append(f"{name}={cells[0]}")
        else:
            columns.append(Column(name, cells, order if any(own is not None for own in order) else None))
    caption = "Chosen on each fold's own validation data." if board.shared.trials else "The recipes; nothing was tuned."
    if board.shared.trials and board.folds > LISTED_FOLDS:
        caption += f" The first {LISTED_FOLDS} folds; `report --runs --format csv` has them all."
    notes = [f"In every row: {', '.join(common)}."] * bool(common)
    return Sheet("Chosen hyperparameters", caption, filled(*columns), notes=notes)


def _importances(board: Board, searched: list[Result], allowance: int) -> Sheet:
    shares = {}
    if searched:
        from gnnbench.report.importance import importance  # imports Optuna

        shares = {result: own for result in searched[:allowance] if (own := importance(result.trials, board.sign))}
    parameters = sorted({name for own in shares.values() for name in own})
    columns = [numbers(name, [own.get(name) for own in shares.values()], ".0%") for name in parameters]
    caption = (
        "Optuna's PED-ANOVA on the validation scores of the trials, pooled over folds. It is rough with few trials,"
    )
    caption += " and cannot separate settings that change together, as those of an architecture do."
    caption += f" For the first {count(allowance, 'model')}." * (allowance < len(searched))
    return Sheet("Hyperparameter importance", caption, [names(shares), *columns], shaded=True)


def _failures(board: Board) -> Sheet:
    causes = Counter(
        (result.label, *cause)
        for result in board.results
        for cause in result.runs[result.runs["status"] != "ok"][["stage", "status", "reason"]].tolist()
    )
    listed = causes.most_common(LISTED_FAILURES)
    headers = ("Model", "Stage", "Status", "Reason")
    columns = [Column(header, [cause[place] for cause, _ in listed]) for place, header in enumerate(headers)]
    caption = (
        "A trial that fails or diverges scores worst, and the search goes on. A final run leaves its row unranked."
    )
    caption += f" The {len(listed)} most common of {len(causes)} causes." * (len(listed) < len(causes))
    title = f"Failures ({count(causes.total(), 'run')})"
    return Sheet(title, caption, filled(*columns, numbers("Runs", [runs for _, runs in listed])))


def _provenance(board: Board) -> Sheet:
    results = [own.result for own in board.standings]
    sources = [result.folder.provenance(result) for result in results]
    environments = dict.fromkeys(
        ", ".join(f"{key} {value}" for key, value in environment.items() if value)
        for source in sources
        for environment in source.environments
    )
    asked = [datetime.fromtimestamp(result.requested, UTC).strftime("%Y-%m-%d %H:%M") for result in results]
    seconds = [float(result.runs["seconds"].sum()) for result in results]
    columns = filled(
        names(results),
        Column("Result", [result.record.key[:12] for result in results]),
        Column("Model digest", [result.record.model_digest[:12] for result in results]),
        numbers("Seed", [result.record.seed for result in results]),
        numbers("Runs", [len(result.runs) for result in results]),
        Column("Time spent", list(map(_duration, seconds)), seconds),
        Column("Asked for (UTC)", asked),
        Column("Execution", ["; ".join(source.execution[:3]) for source in sources]),
        Column("Published score from", [own.source if (own := result.record.published) else "" for result in results]),
    )
    caption = f"Data digest {board.shared.data.digest}." if board.shared.data else ""
    return Sheet("Provenance", caption, columns, notes=[f"Environment: {own}." for own in environments])

"""Writes one self-contained HTML page. Its charts and details are limited in number, but its leaderboards are whole."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import jinja2
import numpy as np

from gnnbench.messages import duration
from gnnbench.report import tables
from gnnbench.report.captions import metric_label
from gnnbench.report.charts import board_charts
from gnnbench.report.markup import Column, Table, count, filled, numbers, slug
from gnnbench.report.ranking import Leaderboard, Ranking
from gnnbench.report.scores import Result
from gnnbench.report.tables import names, score_format

DETAILED_BOARDS = 40
DETAILED_MODELS = 12  # per leaderboard
IMPORTANCES = 40  # per page
LISTED_FOLDS = 10
LISTED_FAILURES = 100
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gnnbench.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)

TEMPLATES.filters["slug"] = slug


def model_numbers(results: Ranking) -> dict[str, int]:
    """Number the models, so that each has one colour and one marker in all charts."""
    return {label: number for number, label in enumerate(dict.fromkeys(result.label for result in results.shown))}


def page(results: Ranking, *, runs: bool = False, reference: str | None = None) -> str:
    models = model_numbers(results)
    allowance = IMPORTANCES // max(1, sum(bool(board.shared.trials) for board in results.boards[:DETAILED_BOARDS]))
    sections = []
    for number, (board, main) in enumerate(tables.main_tables(results, reference).items()):
        scored = [row for row in board.rows if len(row.result.scores)]
        top = scored[: DETAILED_MODELS if number < DETAILED_BOARDS else 0]
        details = _details(board, [row.result for row in top], allowance) + (tables.run_tables(board) if runs else [])
        note = f"Figures and details cover the first {len(top)} of {len(scored)} models." * (len(top) < len(scored))
        # Only the SVG is kept, since the figures of a large page would take hundreds of megabytes.
        charts = [(chart.title, chart.svg(), chart.caption) for chart in board_charts(board, top, models)]
        sections.append({"tables": main, "charts": charts, "details": details, "note": note})
    return page_of(results, tables.overviews(results), sections)


def page_of(results: Ranking, overviews: Sequence[Table], sections: Sequence[object] = ()) -> str:
    totals = [
        count(len(results.shown), "result"),
        count(sum(len(result.runs) for result in results.shown), "run"),
        f"{duration(sum(result.seconds for result in results.shown))} of training",
    ]
    return TEMPLATES.get_template("page.html").render(
        totals=totals, problems=results.problems(), overviews=overviews, sections=sections
    )


def _details(board: Leaderboard, top: list[Result], allowance: int) -> list[Table]:
    """Return the tables that fold out below the charts, except those that would hold nothing but names."""
    metrics = filled(names(row.result for row in board.rows), *tables.other_metrics(board))
    details = [
        _scores(board, top),
        Table("Other test metrics", "Means, in the unit of the leaderboard.", metrics),
        _choices(board, top),
        _importances(board, [result for result in top if len(result.trials)], allowance),
        _pruning(board),
        _failures(board),
        _provenance(board),
    ]
    return [table for table in details if len(table.columns) > 1]


def _scores(board: Leaderboard, results: list[Result]) -> Table:
    unit, field = ("Fold", "fold") if board.folds > 1 else ("Seed", "position")
    units = sorted({number for result in results for number in result.scored[field].tolist()})
    columns = [numbers(unit, units)]
    for result in results:
        scores = dict(zip(np.unique(result.scored[field]).tolist(), result.scores, strict=True))
        columns.append(score_format(board).column(result.label, map(scores.get, units)))
    return Table(f"Scores per {unit.lower()}", f"Test {metric_label(board)}.", columns)


def _choices(board: Leaderboard, results: list[Result]) -> Table:
    """List the chosen hyperparameters. Those that are the same in every row move to a note."""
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
            columns.append(Column(name, cells, order if any(number is not None for number in order) else None))
    caption = (
        "Chosen on each fold's own validation data." if board.shared.searched else "The recipes; nothing was tuned."
    )
    if board.shared.searched and board.folds > LISTED_FOLDS:
        caption += f" The first {LISTED_FOLDS} folds; `report --runs --format csv` has them all."
    notes = [f"In every row: {', '.join(common)}."] * bool(common)
    return Table("Chosen hyperparameters", caption, filled(*columns), notes=notes)


def _importances(board: Leaderboard, searched: list[Result], allowance: int) -> Table:
    """`allowance` is the number of this leaderboard's results that the page has time to analyse."""
    shares = {}
    for result in searched[:allowance]:
        from gnnbench.report.importance import importance  # A page without a search need not import Optuna.

        if found := importance(result.trials, board.metric.sign):
            shares[result] = found
    parameters = sorted(set().union(*shares.values()))
    columns = [numbers(name, [found.get(name) for found in shares.values()], ".0%") for name in parameters]
    caption = (
        "Optuna's PED-ANOVA on the validation scores of the trials, pooled over folds. It is rough with few trials,"
        " and cannot separate settings that change together, as those of an architecture do."
    )
    caption += " A pruned trial counts with its score at its rung, which favours fast starters." * board.shared.pruned
    caption += f" For the first {count(allowance, 'model')}." * (allowance < len(searched))
    return Table("Hyperparameter importance", caption, [names(shares), *columns], shaded=True)


def _pruning(board: Leaderboard) -> Table:
    results = [row.result for row in board.rows]
    stops = [Counter(result.trials["epochs"][result.trials["status"] == "pruned"].tolist()) for result in results]
    rungs = sorted(set().union(*stops))
    columns = [numbers(f"Pruned after {rung} epochs", [pruned[rung] for pruned in stops]) for rung in rungs]
    columns += [numbers("All trials", [len(result.trials) for result in results])] * bool(rungs)
    return Table("Pruned trials", "Over all folds. The other trials trained to their end.", [names(results), *columns])


def _failures(board: Leaderboard) -> Table:
    causes = Counter(
        (result.label, *cause)
        for result in board.results
        for cause in result.runs[np.isin(result.runs["status"], ("diverged", "failed"))][
            ["stage", "status", "reason"]
        ].tolist()
    )
    listed = causes.most_common(LISTED_FAILURES)
    headers = ("Model", "Stage", "Status", "Reason")
    columns = [Column(header, [cause[place] for cause, _ in listed]) for place, header in enumerate(headers)]
    caption = "A diverged trial scores worst in its search. Any other run in this table leaves its row unranked."
    caption += f" The {len(listed)} most common of {len(causes)} causes." * (len(listed) < len(causes))
    title = f"Failures ({count(causes.total(), 'run')})"
    return Table(title, caption, filled(*columns, numbers("Runs", [runs for _, runs in listed])))


def _provenance(board: Leaderboard) -> Table:
    results = [row.result for row in board.rows]
    records = [result.record for result in results]
    environments = dict.fromkeys(
        ", ".join(f"{key} {value}" for key, value in environment.items() if value)
        for result in results
        for environment in result.provenance.environments
    )
    asked = [datetime.fromtimestamp(result.requested, UTC).strftime("%Y-%m-%d %H:%M") for result in results]
    columns = filled(
        names(results),
        Column("Result", [record.key[:12] for record in records]),
        Column("Model digest", [record.model_digest[:12] for record in records]),
        numbers("Seed", [record.seed for record in records]),
        numbers("Runs", [len(result.runs) for result in results]),
        numbers("Seconds spent", [result.seconds for result in results], ",.1f"),
        Column("Asked for (UTC)", asked),
        Column("Execution", ["; ".join(result.provenance.execution[:3]) for result in results]),
        Column("Published score from", [record.published.source if record.published else "" for record in records]),
    )
    caption = f"Data digest {board.shared.data.digest}." if board.shared.data else ""
    return Table("Provenance", caption, columns, notes=[f"Environment: {text}." for text in environments])

"""A paper's main table: a row for each model, and a column for each leaderboard, so unlike results never share one."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import pandas as pd

from gnnbench.errors import unknown
from gnnbench.report import captions, markup
from gnnbench.report.markup import Column, Table
from gnnbench.report.ranking import Leaderboard, Ranking, Row
from gnnbench.report.tables import score_format

LABEL = "tab:results"
BEST = "*"  # This stands for bold in plain text.
FIELDS = {
    "mean": "float64",
    "std": "float64",
    "n": "Int64",
    "verdict": object,
    "status": object,
    "cut_short": "boolean",
}


def frame(ranking: Ranking) -> pd.DataFrame:
    """Return the matrix at full precision. Its columns are pairs of a table's title and one of `FIELDS`."""
    models = pd.Index(_models(ranking), name="model")
    parts = {
        board.title: pd.DataFrame.from_dict({row.result.label: _fields(row) for row in board.rows}, orient="index")
        .reindex(models, columns=list(FIELDS))
        .astype(FIELDS)
        for board in ranking.boards
    }
    return pd.concat(parts, axis=1) if parts else pd.DataFrame(index=models)


def written(ranking: Ranking, format: str, label: str = LABEL) -> str:
    if format not in markup.FORMATS:
        raise unknown("format", format, markup.FORMATS)
    if format == "csv":
        wide = frame(ranking)
        return markup.csv(wide.set_axis([" ".join(pair) for pair in wide.columns], axis=1).reset_index())
    shown = [_table(ranking, format == "table", label)] if ranking.boards else []
    if format == "html":
        from gnnbench.report.page import page_of  # Matplotlib is slow to import, and only the page needs it.

        return page_of(ranking, shown)
    return markup.written(shown, format)


def _models(ranking: Ranking) -> list[str]:
    return list(dict.fromkeys(result.label for result in ranking.shown))


def _is_cut_short(row: Row) -> bool | None:
    return row.result.convergence.cut_short if row.rank and row.result.convergence else None


def _fields(row: Row) -> dict[str, object]:
    """A mean over some of the final runs would look like any other here, so only a complete result has one."""
    result = row.result
    scores = {"mean": result.mean, "std": result.std, "n": len(result.scores)} if row.rank else {}
    return scores | {"verdict": row.verdict, "status": result.status, "cut_short": _is_cut_short(row)}


def _table(ranking: Ranking, plain: bool, label: str) -> Table:
    boards = ranking.boards
    mixed = len(set(map(captions.metric_label, boards))) > 1
    models = [""] * mixed + _models(ranking)  # The row without a name gives the metrics.
    columns = [Column("Model", models, key=True), *(_column(board, models, plain) for board in boards)]
    metric = "scores" if mixed else captions.metric_label(boards[0])
    return Table(f"Test {metric}", _caption(boards, plain), columns, label=label, subheadings=mixed)


def _heading(board: Leaderboard) -> str:
    return board.title.removesuffix(" (cut down)")  # The caption says what was cut.


def _column(board: Leaderboard, models: list[str], plain: bool) -> Column:
    score, best = score_format(board), {result.label for result in board.best}
    cells = {"": captions.metric_label(board)} | {result.label: result.status for result in board.results}
    for row in board.rows[: len(board.ranked)]:
        marks = BEST * (plain and row.result.label in best) + captions.MARKS.get(row.verdict, "")
        marks += captions.CUT_SHORT * bool(_is_cut_short(row))
        cells[row.result.label] = score.spread(row.result.mean, row.result.std) + marks
    means = {result.label: result.mean for result in board.ranked}
    bold = [place for place, model in enumerate(models) if model in best]
    texts = [cells.get(model, "") for model in models]
    return Column(_heading(board), texts, list(map(means.get, models)), bold=bold, marked=True)


def _caption(boards: Sequence[Leaderboard], plain: bool) -> str:
    scored = [board for board in boards if board.ranked]
    compared = [board for board in boards if board.best]
    rows = [row for board in boards for row in board.rows]
    sentences = [
        _by_column("Mean ± sample std over", scored, lambda b: f"{b.folds} folds" if b.folds > 1 else "seeds"),
        _by_column("Lower is", scored, lambda board: "better" * (not board.metric.higher_is_better)),
        f"{BEST if plain else 'Bold'} marks the best mean of a column." * bool(compared),
        captions.meanings(rows),
        _by_column("Test, at a Holm-corrected p < 0.05 over the models shown:", compared, _test),
        _by_column("The test has too few scores to", compared, _weakness),
        captions.CUT_SHORT_MEANING * any(map(_is_cut_short, rows)),
        "A result that is not complete shows its status." * any(not row.rank for row in rows),
        _by_column("Budget:", scored, captions.budget),
        _by_column("Cut down:", scored, lambda board: ", ".join(board.results[0].cuts)),
    ]
    return " ".join(filter(None, sentences))


def _test(board: Leaderboard) -> str:
    return captions.TEST_NAMES.get(board.design.test, f"none (as {captions.ONE_SEARCH})").partition(";")[0]


def _weakness(board: Leaderboard) -> str:
    has_ties = any(row.verdict == "not separable" for row in board.rows)
    return "rule out even a large difference" * bool(has_ties and captions.too_few(board))


def _by_column(start: str, boards: Sequence[Leaderboard], describe: Callable[[Leaderboard], str]) -> str:
    """Write a sentence that gives each description once, with the columns that it is true of."""
    headings = defaultdict(list)
    for board in boards:
        headings[describe(board)].append(_heading(board))
    groups = sorted(headings.items(), key=lambda group: len(group[1]))
    parts = [f"{text} on {', '.join(named)}" for text, named in groups if text]
    if len(groups) == 1 or (parts and "" not in headings and len(groups[-1][1]) > 1):
        parts[-1:] = filter(None, [groups[-1][0] + " elsewhere" * (len(groups) > 1)])
    return f"{start} {'; '.join(parts)}." if parts else ""

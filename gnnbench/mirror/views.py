"""Describes how MLflow shows a benchmark: where each ranked result stands, and the experiment's two saved views."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gnnbench.digest import digest
from gnnbench.mirror.address import LEADERBOARD_VIEW, TRIALS_VIEW, VIEW_TAG
from gnnbench.report.ranking import Leaderboard
from gnnbench.report.scores import Result

STANDING = ("ranked", "place", "rank", "verdict", "table")  # the tags that change as other results come and go
UNRANKED = {"ranked": "False"}
RANKED = "tags.kind = 'model' and tags.ranked = 'True'"
CURRENT_TRIALS = "tags.kind = 'trial' and tags.earlier = 'False'"


@dataclass(frozen=True)
class Layout:
    standings: dict[str, dict[str, str]]  # the tags of each ranked result, by its key
    views: dict[str, str]  # as the experiment's tags

    @property
    def key(self) -> str:
        return digest(self.standings, self.views)


def layout(boards: Sequence[Leaderboard]) -> Layout:
    """Lay out one benchmark's leaderboards one below the other, the fullest first, so that no smoke run leads."""
    boards = sorted(boards, key=lambda board: (not board.ranked, bool(board.results[0].cuts), -board.shared.trials))
    ranked = [(board, row) for board in boards for row in board.rows if row.rank]
    standings = {
        # MLflow sorts tags as text, so the places are padded.
        row.result.record.key: dict(
            zip(STANDING, ("True", f"{place:05}", str(row.rank), row.verdict, board.title), strict=True)
        )
        for place, (board, row) in enumerate(ranked, start=1)
    }
    return Layout(standings, _views(boards))


def mlflow_key(name: str) -> str:
    """Replace the characters that MLflow does not allow in a key, since it would refuse the whole batch."""
    return re.sub(r"[^\w./-]", "_", name.replace("@", "_at_"))[:250]


def _views(boards: Sequence[Leaderboard]) -> dict[str, str]:
    validation = _columns("metrics", dict.fromkeys(f"val_{board.shared.metric}" for board in boards))
    searched = _searched(result for board in boards for result in board.results)
    trials = [*validation, *_columns("tags", ["status"]), *_columns("params", searched)]
    # `mean` always belongs with `std`, whichever metric ranks the row.
    models = [*_columns("tags", ["rank"]), *_columns("metrics", ["mean", "std", "n"])]
    models += [*_columns("tags", ["metric", "verdict", "table"]), *_columns("params", ["trials", "seeds"])]
    ascending = not boards[0].metric.higher_is_better
    # A browser keeps one choice of columns for an experiment, so each view has the other's after its own.
    return {
        VIEW_TAG + LEADERBOARD_VIEW: _view("Leaderboard", RANKED, models + trials, "tags.`place`", ascending=True),
        VIEW_TAG + TRIALS_VIEW: _view("Trials", CURRENT_TRIALS, trials + models, validation[0], ascending),
    }


def _searched(results: Iterable[Result]) -> list[str]:
    """Return the hyperparameters in which the trials of some result differ."""
    names: set[str] = set()
    for result in results:
        trials = list(map(json.loads, set(result.trials["params"])))
        names |= {name for trial in trials for name in trial if trial[name] != trials[0].get(name)}
    return sorted(names)


def _columns(kind: str, names: Iterable[str]) -> list[str]:
    return [f"{kind}.`{mlflow_key(name)}`" for name in names]


def _view(name: str, search: str, columns: list[str], order: str, ascending: bool) -> str:
    state = {
        "searchFilter": search,
        "orderByKey": order,
        "orderByAsc": ascending,
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": {"tags.`verdict`": 130, "tags.`table`": 260},
    }
    # MLflow lists a view in its menu if it has a name and a `state`. Older versions read the settings beside those.
    return json.dumps(state | {"name": name, "createdAt": 0, "state": json.dumps(state)})

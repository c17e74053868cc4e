"""The results of one or several output folders, as pandas tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnbench.errors import InputError, unknown
from gnnbench.report import folders as sources
from gnnbench.report.boards import Board, Comparison, Standing, arrange, cut_down
from gnnbench.report.result import Result

RUN_COLUMNS = [
    *("benchmark", "model", "stage", "fold", "trial", "seed", "params", "status", "epochs", "best_epoch", "val"),
    *("test", "seconds", "val_loss", "metrics", "parameters", "reason", "repeat", "result"),
]
LEADERBOARD_COLUMNS = [
    *("benchmark", "model", "metric", "mean", "std", "n", "trials", "seconds", "status", "rank", "tied", "ci_low"),
    *("ci_high", "over", "folds", "seeds", "published", "published_std", "parameters", "seconds_per_epoch"),
    *("edges_per_second", "device", "cut_down", "earlier", "reason", "table", "version", "data_digest", "result"),
]
COMPARISON_COLUMNS = [
    *("benchmark", "model", "reference", "metric", "difference", "ci_low", "ci_high", "p", "p_holm", "test", "n"),
    *("trials", "status", "table", "result"),
]
STOPPING = ("epochs", "patience", "monitor")


class Results:
    """What `run` and `load` return. Scores are fractions, or errors in the target's unit."""

    def __init__(self, shown: Sequence[Result], everything: Sequence[Result]) -> None:
        self.shown, self._everything = _mark_edited(shown), everything

    @cached_property
    def boards(self) -> list[Board]:
        return arrange(self.shown)

    @property
    def hidden(self) -> int:
        """How many results of the folders are not shown."""
        return len(self._everything) - len(self.shown)

    def only(self, result_keys: Iterable[str]) -> "Results":
        """Just these results, whatever their age."""
        keys = set(result_keys)
        return Results(_mark_earlier([own for own in self._everything if own.record.key in keys]), self._everything)

    @property
    def complete(self) -> bool:
        """Whether every result has all its final runs, or was skipped."""
        return not self.problems()

    def problems(self) -> list[str]:
        """One line for each result that lacks data, failed or is incomplete."""
        return [
            " ".join(f"{result.label} on {board.title}: {result.status}: {result.reason}".split()).removesuffix(":")
            for board in self.boards
            for result in board.results
            if result.status not in ("ok", "skipped")
        ]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per training. `trial` numbers a fold's search runs, and `repeat` its final runs."""
        results = [result for board in self.boards for result in board.results]
        counts = [len(result.runs) for result in results]
        runs = pd.DataFrame(np.concatenate([np.zeros(0, sources.RUN), *(result.runs for result in results)]))
        position, search = runs["position"].astype("Int64"), runs["stage"] == "search"
        return runs.assign(
            benchmark=np.array([result.record.benchmark for result in results], dtype=object).repeat(counts),
            model=np.array([result.record.model for result in results], dtype=object).repeat(counts),
            trial=position.where(search),
            repeat=position.mask(search),
            best_epoch=runs["best_epoch"].astype("Int64"),
        )[RUN_COLUMNS]

    def leaderboard(self) -> pd.DataFrame:
        """One row per result. Ranks and ties hold among the rows of one `table`."""
        rows = [_leaderboard_row(board, standing) for board in self.boards for standing in board.standings]
        others = sorted({name for row in rows for name in row} - set(LEADERBOARD_COLUMNS))
        return pd.DataFrame(rows, columns=LEADERBOARD_COLUMNS + others).astype(
            {"rank": "Int64", "tied": "boolean", "parameters": "Int64"}
            | dict.fromkeys(("published", "published_std", "seconds_per_epoch", "edges_per_second"), "float64")
        )

    def overview(self) -> pd.DataFrame:
        """Mean scores as models × tables, then each model's mean rank and the number of tables that ranked it."""
        scores: dict[str, dict[str, float]] = {result.label: {} for result in self.shown}
        ranks: dict[str, list[int]] = {label: [] for label in scores}
        for board in self.boards:
            for standing in board.standings:
                if standing.rank:
                    scores[standing.result.label][board.title] = standing.mean
                    ranks[standing.result.label].append(standing.rank)
        titles = [board.title for board in self.boards]
        frame = pd.DataFrame(list(scores.values()), pd.Index(list(scores), name="model"), titles, dtype=float)
        frame["mean rank"] = [np.mean(own) if own else np.nan for own in ranks.values()]
        frame["ranked in"] = [len(own) for own in ranks.values()]
        return frame.sort_values(["ranked in", "mean rank"], ascending=[False, True])

    def comparisons(self, reference: str) -> dict[Board, list[Comparison]]:
        if reference not in (labels := {result.label for result in self.shown}):
            raise unknown("reference model", reference, labels)
        return {board: rows for board in self.boards if (rows := board.compare(reference))}

    def compare(self, reference: str) -> pd.DataFrame:
        """Each model minus the reference, with a 95% interval, a p-value, and Holm's correction within each table."""
        rows = [
            _identity(board, row.result)
            | {"reference": reference, "test": board.design.test, "difference": row.difference}
            | {"ci_low": row.low, "ci_high": row.high, "p": row.p, "p_holm": row.p_holm}
            for board, own in self.comparisons(reference).items()
            for row in own
        ]
        return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)

    def __repr__(self) -> str:
        from gnnbench.report.formats import render  # which imports this module

        return render(self, "table").rstrip()


def load(*folders: str | Path, all: bool = False) -> Results:
    """Read output folders or exports: the latest result per name and budget, or with `all` the earlier ones too."""
    if not folders:
        raise InputError("Give at least one folder that `run --out` wrote.")
    found = [result for folder in folders for result in sources.read(Path(folder).expanduser())]
    found.sort(key=lambda result: result.requested)
    copies: dict[str, list[Result]] = defaultdict(list)
    for result in found:
        copies[result.record.key].append(result)
    everything = _mark_earlier([_fullest(own) for own in copies.values()])
    return Results([result for result in everything if all or not result.earlier], everything)


def _fullest(copies: list[Result]) -> Result:
    """Of one result's copies, from the earliest asked for: a stale export or an interrupted rerun hides no scores."""
    fullest = max(copies, key=lambda own: (len(own.scored), own.requested, bool(own.record.definition)))
    return replace(fullest, requested=copies[-1].requested)


def _mark_earlier(results: list[Result]) -> list[Result]:
    """A later result of the same name and budget replaces one in its own folder, or one on the same data and folds.

    A result that never saw data replaces only its like: it says nothing against a score.
    """
    names: set[object] = set()
    places: set[object] = set()
    earlier = {}
    for result in sorted(results, key=lambda result: (result.ground is not None, result.requested))[::-1]:
        name = result.record.benchmark, result.record.model, result.budget
        # An export may join several folders, so standing in one export replaces nothing.
        home = {(name, result.folder)} if isinstance(result.folder, sources.LedgerFolder) else set()
        own = {*home, (name, result.ground)}
        # Without data, nobody knows whether --folds cuts anything, so it does not count.
        loose = *name[:2], *(part for part in result.budget if part[0] != "folds")
        earlier[result] = bool(own & places) if result.ground else loose in names
        names.add(loose)
        places |= home if earlier[result] else own
    return [replace(result, earlier=earlier[result]) for result in results]


def _mark_edited(results: Sequence[Result]) -> list[Result]:
    """Where a benchmark's stopping rule was edited and its version was not, the older values count as overrides."""
    defined = sorted((own for own in results if own.record.definition), key=lambda own: own.requested)
    latest = {(own.record.benchmark, own.record.version): own.record.definition for own in defined}

    def marked(result: Result) -> Result:
        record, then = result.record, result.record.definition
        now = latest.get((record.benchmark, record.version), then)
        edited = {key: then[key] for key in STOPPING if key in then and then[key] != now.get(key)}
        if not edited:
            return result
        return replace(result, record=record.model_copy(update={"overrides": edited | record.overrides}))

    return list(map(marked, results))


def _identity(board: Board, result: Result) -> dict[str, Any]:
    return {
        **result.record.model_dump(include={"benchmark", "model", "metric", "trials"}),
        "n": len(result.scores),
        "status": result.status,
        "table": board.title,
        "result": result.record.key,
    }


def _leaderboard_row(board: Board, standing: Standing) -> dict[str, Any]:
    result, record = standing.result, standing.result.record
    return {
        **_identity(board, result),
        **(record.speed.model_dump() if record.speed else {}),
        **{f"mean_{name}": mean for name, mean in result.other_metrics.items()},
        "mean": standing.mean,
        "std": standing.std,
        "seconds": float(result.runs["seconds"].sum()),
        "rank": standing.rank,
        "tied": standing.tied,
        "ci_low": standing.low,
        "ci_high": standing.high,
        "over": ("folds" if result.folds > 1 else "seeds") if result.folds else "",
        "folds": result.folds,
        "seeds": record.seeds,
        "published": record.published and record.published.mean,
        "published_std": record.published and record.published.std,
        "parameters": standing.parameters,
        "cut_down": bool(cut_down(result)),
        "earlier": result.earlier,
        "reason": result.reason,
        "version": record.version,
        "data_digest": record.data.digest if record.data else "",
    }

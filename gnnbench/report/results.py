"""Loads the results of one or several folders, decides which are current, and gives them as pandas tables."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnbench.errors import InputError
from gnnbench.report import markup, matrix, tables
from gnnbench.report.convergence import Convergence
from gnnbench.report.folders import RUN, read
from gnnbench.report.ranking import Comparison, Leaderboard, Ranking, Row
from gnnbench.report.scores import Result
from gnnbench.report.selection import Names, selected
from gnnbench.report.suites import write_best_config
from gnnbench.spec.hyperparameters import DATA_PREFIX, is_ablation

RUN_COLUMNS = [
    *("benchmark", "model", "stage", "fold", "trial", "seed", "params", "status", "epochs", "best_epoch", "val"),
    *("test", "seconds", "val_loss", "metrics", "parameters", "reason", "repeat", "result"),
]
LEADERBOARD_COLUMNS = [
    *("benchmark", "model", "metric", "mean", "std", "n", "trials", "seconds", "status", "rank", "tied", "ci_low"),
    *("ci_high", "over", "folds", "seeds", "published", "published_std", "parameters", "seconds_per_epoch"),
    *("edges_per_second", "device", "cut_down", "earlier", "reason", "table", "version", "data_digest", "result"),
    *("verdict", "preprocessing", "ignores_weights", *Convergence._fields),
]
COMPARISON_COLUMNS = [
    *("benchmark", "model", "reference", "metric", "difference", "ci_low", "ci_high", "p", "p_holm", "test", "n"),
    *("trials", "status", "table", "result"),
]
HYPERPARAMETER_COLUMNS = ["benchmark", "model", "trials", "fold", "params", "result"]
STOPPING = ("epochs", "patience", "monitor")


class Results(Ranking):
    """What `run` and `load` return. Scores are fractions, or errors in the target's unit."""

    def __init__(self, shown: Sequence[Result], everything: Sequence[Result]) -> None:
        super().__init__(_mark_edited(shown))
        self._everything = everything

    @property
    def hidden(self) -> int:
        """How many results are not shown because later ones replaced them."""
        shown = {result.record.key for result in self.shown}
        return sum(result.earlier and result.record.key not in shown for result in self._everything)

    def only(self, result_keys: Iterable[str]) -> "Results":
        """Return just the results with these keys, even if later ones have replaced them."""
        keys = set(result_keys)
        chosen = [result for result in self._everything if result.record.key in keys]
        return Results(_mark_earlier(chosen), self._everything)

    def select(self, models: Names = None, benchmarks: Names = None) -> "Results":
        """Keep these models and benchmarks, in this order. Ranks and tests then hold among those that are kept."""
        shown, boards = selected(self, models, benchmarks)
        names = {(result.record.benchmark, result.record.model) for result in shown}
        chosen = Results([], [r for r in self._everything if (r.record.benchmark, r.record.model) in names])
        # The leaderboards are not formed again, since what set two apart may have been left out.
        chosen.shown, chosen.boards = shown, boards
        return chosen

    @property
    def complete(self) -> bool:
        """Whether every result has had all its trials and final runs, or was skipped."""
        return not self.problems()

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A table with one row per training, and a column for each hyperparameter."""
        runs = self.bare_runs()
        codes, texts = pd.factorize(runs["params"])
        values = pd.DataFrame(json.loads(f"[{','.join(texts)}]"), dtype=object)
        columns = {_free_name(key, RUN_COLUMNS): _typed(values[key]) for key in sorted(values.columns)}
        return runs.join(pd.DataFrame(columns, values.index).take(codes).set_axis(runs.index))

    def bare_runs(self) -> pd.DataFrame:
        """Return the runs with only `params`. `trial` numbers a fold's search runs, and `repeat` its final runs."""
        results = [result for board in self.boards for result in board.results]
        counts = [len(result.runs) for result in results]
        runs = pd.DataFrame(np.concatenate([np.zeros(0, RUN), *(result.runs for result in results)]))
        position, search = runs["position"].astype("Int64"), runs["stage"] == "search"
        return runs.assign(
            benchmark=np.array([result.record.benchmark for result in results], dtype=object).repeat(counts),
            model=np.array([result.record.model for result in results], dtype=object).repeat(counts),
            trial=position.where(search),
            repeat=position.mask(search),
            best_epoch=runs["best_epoch"].astype("Int64"),
        )[RUN_COLUMNS]

    def leaderboard(self) -> pd.DataFrame:
        """Return one row per result. Ranks and verdicts hold among the rows of one `table`."""
        rows = [_leaderboard_row(board, row) for board in self.boards for row in board.rows]
        others = sorted({name for row in rows for name in row} - set(LEADERBOARD_COLUMNS))
        return pd.DataFrame(rows, columns=LEADERBOARD_COLUMNS + others).astype(
            {"tied": "boolean"}
            | dict.fromkeys(("rank", "parameters", *Convergence._fields), "Int64")
            | dict.fromkeys(("published", "published_std", "seconds_per_epoch", "edges_per_second"), "float64")
        )

    def matrix(self, format: str | None = None, label: str = matrix.LABEL) -> pd.DataFrame | str:
        """Return models by benchmarks as a data frame, or as text in a format of `report`. `label` is for LaTeX."""
        return matrix.frame(self) if format is None else matrix.written(self, format, label)

    def compare(self, reference: str) -> pd.DataFrame:
        """Return each model's difference from the reference, with a 95% interval and raw and corrected p-values."""
        rows = [
            _shared_columns(board, row) | {"reference": reference, "test": board.design.test}
            for board, comparisons in self.comparisons(reference).items()
            for row in comparisons
        ]
        return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)

    def hyperparameters(self) -> pd.DataFrame:
        """Return what each fold chose. `params` is JSON, which keeps the type and every digit of each value."""
        rows = [
            (result.record.benchmark, result.record.model, result.record.trials, fold, params, result.record.key)
            for result in self.shown
            for fold, params in _choices_with_ablation(result).items()
        ]
        return pd.DataFrame(rows, columns=HYPERPARAMETER_COLUMNS)

    def write_figures(self, folder: str | Path) -> list[Path]:
        """Write every chart as SVG and PDF, and return the paths."""
        from gnnbench.report.figures import write_figures  # Matplotlib is slow to import.

        return write_figures(self, Path(folder).expanduser())

    def write_best_config(self, file: str | Path) -> list[Path]:
        """Write the suite that trains each fold again with its own choice, and return the paths."""
        return write_best_config(self, Path(file).expanduser())

    def __repr__(self) -> str:
        return markup.terminal(tables.summary(self)).rstrip()


def load(*folders: str | Path, all: bool = False) -> Results:
    """Read output folders or exports. Only the latest result of each name and budget is shown, unless `all` is set."""
    if not folders:
        raise InputError("Give at least one folder that `run --out` wrote.")
    found = [result for folder in folders for result in read(Path(folder).expanduser())]
    found.sort(key=lambda result: result.requested)
    copies: dict[str, list[Result]] = defaultdict(list)
    for result in found:
        copies[result.record.key].append(result)
    everything = _mark_earlier([_fullest(group) for group in copies.values()])
    return Results([result for result in everything if all or not result.earlier], everything)


def _free_name(key: str, taken: Sequence[str]) -> str:
    """A user's model may have a hyperparameter such as `seed` or `rank`, which must not replace our column."""
    return f"params.{key}" if key in taken else key


def _typed(values: pd.Series) -> pd.Series:
    """Whole numbers and flags stay what they are beside empty cells. A column of mixed types keeps each value's."""
    kind = pd.api.types.infer_dtype(values)
    return (
        values.convert_dtypes()
        if kind in ("integer", "boolean")
        else values.astype(float if kind == "floating" else object)
    )


def _choices_with_ablation(result: Result) -> dict[int, str]:
    """A row of hyperparameters can be trained again, and must then get the same edges and features."""
    if (ablation := result.record.ablation) is None:
        return result.choices
    keys = {DATA_PREFIX + key: value for key, value in ablation.settings.items()}
    return {fold: json.dumps(json.loads(params) | keys, sort_keys=True) for fold, params in result.choices.items()}


def _fullest(copies: list[Result]) -> Result:
    """Pick the copy of a result with the most scores, so that a stale export or an interrupted rerun hides none."""
    fullest = max(copies, key=lambda copy: (len(copy.scored), copy.status == "ok", copy.requested, bool(copy.folder)))
    return replace(fullest, requested=max(copy.requested for copy in copies))


def _mark_earlier(results: list[Result]) -> list[Result]:
    """Mark the results that a later one of the same name and budget has replaced.

    A later result replaces those in its output folder, and those anywhere that were scored on the same data and folds.
    A result that never saw data says nothing against a score, so it replaces only others that never saw data.
    """
    names: set[object] = set()
    taken: set[object] = set()
    earlier = {}
    for result in sorted(results, key=lambda result: (result.scored_on is not None, result.requested))[::-1]:
        name = result.record.benchmark, result.record.model, result.budget
        # An export may join several folders, so being in the same export is no reason to replace a result.
        in_folder = {(name, result.folder)} if result.folder else set()
        places = {*in_folder, (name, result.scored_on)}
        # Without data, nobody knows whether --folds cuts anything, so that override is ignored.
        name_without_folds = *name[:2], *(part for part in result.budget if part[0] != "folds")
        earlier[result] = bool(places & taken) if result.scored_on else name_without_folds in names
        names.add(name_without_folds)
        taken |= in_folder if earlier[result] else places
    return [replace(result, earlier=earlier[result]) for result in results]


def _mark_edited(results: Sequence[Result]) -> list[Result]:
    """Where a benchmark's stopping rule was edited and its version was not, count the older values as overrides."""
    records = [result.record for result in sorted(results, key=lambda result: result.requested)]
    latest = {(record.benchmark, record.version): record.definition for record in records if record.definition}

    def marked(result: Result) -> Result:
        record, then = result.record, result.record.definition
        now = latest.get((record.benchmark, record.version), then)
        edited = {key: then[key] for key in STOPPING if key in then and then[key] != now.get(key)}
        if not edited:
            return result
        return replace(result, record=record.model_copy(update={"overrides": edited | record.overrides}))

    return list(map(marked, results))


def _shared_columns(board: Leaderboard, row: Row | Comparison) -> dict[str, Any]:
    """Return the row's fields, with the columns that both the leaderboard and the comparison have."""
    result = row.result
    columns = row._asdict() | result.record.model_dump(include={"benchmark", "model", "metric", "trials"})
    return columns | {
        "n": len(result.scores),
        "status": result.status,
        "table": board.title,
        "result": result.record.key,
    }


def _leaderboard_row(board: Leaderboard, row: Row) -> dict[str, Any]:
    result, record = row.result, row.result.record
    return {
        **_shared_columns(board, row),
        **(record.speed.model_dump() if record.speed else {}),
        **(result.convergence._asdict() if result.convergence else {}),
        **{
            _free_name(key, LEADERBOARD_COLUMNS): value
            for key, value in result.settings.items()
            if key in board.sweeps and not is_ablation(key, [value])
        },
        **(record.ablation.settings if record.ablation else {}),
        **{f"mean_{name}": mean for name, mean in result.other_metrics.items()},
        "mean": result.mean,
        "std": result.std,
        "seconds": result.seconds,
        "over": ("folds" if result.folds > 1 else "seeds") if result.folds else "",
        "folds": result.folds,
        "seeds": record.seeds,
        "published": record.published and record.published.mean,
        "published_std": record.published and record.published.std,
        "parameters": result.parameters,
        "cut_down": bool(result.cuts),
        "earlier": result.earlier,
        "reason": result.reason,
        "version": record.version,
        "data_digest": record.data.digest if record.data else "",
        "preprocessing": "; ".join(record.data.preprocessing) if record.data else "",
        "ignores_weights": record.ignores_weights,
    }

"""What MLflow should hold for a result: a run for the model, a child per fold, and on request one per trial."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gnnbench.metrics import metric_named
from gnnbench.mirror.outcome import Outcome
from gnnbench.report.results import load
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import CURVES

Series = dict[int, float]  # by step
SUMMARY = (
    "std",
    "ci_low",
    "ci_high",
    "n",
    "seconds",
    "parameters",
    "seconds_per_epoch",
    "edges_per_second",
    "published",
)


@dataclass(frozen=True)
class Entry:
    """One MLflow run. Its name is unique within its result."""

    name: str
    ok: bool
    start: int | None  # milliseconds since 1970
    seconds: float
    params: dict[str, str]
    metrics: dict[str, Series]
    tags: dict[str, str]
    children: list["Entry"] = field(default_factory=list)


class Layout:
    def __init__(self, book: Ledger, log_trials: bool) -> None:
        self._book, self._log_trials = book, log_trials
        self._packs = book.packs().set_index("key")
        self._leaderboard = load(book.folder, all=True).leaderboard().set_index("result")

    def tree(self, outcome: Outcome) -> Entry:
        record, runs = outcome.record, outcome.runs
        row = self._leaderboard.loc[record.key]
        scores = {f"test_{record.metric}": row["mean"]}
        scores |= {f"test_{name.removeprefix('mean_')}": row[name] for name in row.index if name.startswith("mean_")}
        tables = [{"path": name, "type": "table"} for name in outcome.stages]
        tags = {"status": row["status"], "reason": row["reason"], "std_over": row["over"], "cut_down": row["cut_down"]}
        tags |= {"protocol": record.data and record.data.protocol, "mlflow.loggedArtifacts": json.dumps(tables)}
        params = record.model_dump(include={"model", "trials", "seeds", "seed"}) | record.overrides
        return self._entry(
            *(outcome, "model", record.model, runs),
            ok=row["status"] == "ok",
            params=params | {"folds": row["folds"]},
            metrics=_points(scores | {name: row[name] for name in SUMMARY}),
            tags=tags | self._environment(runs),
            children=[self._fold(outcome, fold, own) for fold, own in runs.groupby("fold")],
        )

    def _fold(self, outcome: Outcome, fold: Any, runs: pd.DataFrame) -> Entry:
        record = outcome.record
        trials, finals = runs[runs["stage"] == "search"], runs[runs["stage"] == "final"]
        scored = finals[finals["status"] == "ok"]
        means = pd.DataFrame(list(map(json.loads, scored["metrics"])), dtype=float).mean(skipna=False)
        scores = {f"test_{name}": mean for name, mean in means.items()}
        scores |= {f"test_{record.metric}": scored["test"].mean(), f"val_{record.metric}": scored["val"].mean()}
        metrics = _points(scores | {"best_epoch": scored["best_epoch"].mean(), "seconds": runs["seconds"].sum()})
        metrics[f"by_repeat/test_{record.metric}"] = _series(scored, "test")
        metrics[f"by_trial/val_{record.metric}"] = _series(trials[trials["status"] == "ok"], "val")
        # One run's curves: the mean of runs that stop at different epochs would jump wherever one of them ends.
        if len(scored) and (curves := self._book.curves(scored["key"].iloc[0])) is not None:
            for name, curve in zip(CURVES, curves.T, strict=True):
                label = f"val_{record.metric}" if name == "val" else name
                metrics[f"curves/{label}"] = dict(enumerate(curve.tolist(), start=1))
        name = f"{record.model} fold {fold}"
        logged = trials if self._log_trials else trials[:0]
        return self._entry(
            *(outcome, "fold", name, runs),
            ok=len(scored) == record.seeds,
            params=json.loads(finals["params"].iloc[0]) if len(finals) else {},
            metrics=metrics,
            tags={"fold": fold, "split_digest": record.data and record.data.split_digests[fold]},
            children=[self._trial(outcome, name, logged.loc[[index]]) for index in logged.index],
        )

    def _trial(self, outcome: Outcome, fold_name: str, runs: pd.DataFrame) -> Entry:
        run = runs.iloc[0]
        scores = {f"val_{outcome.record.metric}": run["val"], **run[["val_loss", "best_epoch", "seconds"]]}
        return self._entry(
            *(outcome, "trial", f"{fold_name} trial {run['position']}", runs),
            ok=run["status"] == "ok",
            params=json.loads(run["params"]),
            metrics=_points(scores),
            tags={"fold": run["fold"], "trial": run["position"], "status": run["status"], "reason": run["reason"]},
            children=[],
        )

    def _entry(
        self,
        outcome: Outcome,
        kind: str,
        name: str,
        runs: pd.DataFrame,
        *,
        ok: bool,
        params: Mapping[str, object],
        metrics: dict[str, Series],
        tags: Mapping[str, object],
        children: list[Entry],
    ) -> Entry:
        record = outcome.record
        shared = record.model_dump(include={"benchmark", "version", "task", "metric", "model"}) | {
            "kind": kind,
            "data_digest": record.data and record.data.digest,
            "mlflow.source.name": "gnnbench",
            "gnnbench.result": record.key,
            "gnnbench.outcome": outcome.key,
            "gnnbench.retriable": outcome.retriable,
        }
        return Entry(
            name=name,
            ok=ok,
            start=round(1000 * self._packs.loc[runs["pack"], "finished"].min()) if len(runs) else None,
            seconds=runs["seconds"].sum(),
            params={_key(key): str(value) for key, value in params.items()},
            metrics={_key(key): points for key, points in metrics.items()},
            tags={_key(key): str(value) for key, value in {**tags, **shared}.items() if value not in (None, "")},
            children=children,
        )

    def _environment(self, runs: pd.DataFrame) -> dict[str, str]:
        """Library versions, device, commit and image; all of them, if the result was resumed elsewhere."""
        environments = pd.DataFrame(map(json.loads, self._packs.loc[runs["pack"], "environment"].unique()))
        return {f"env.{name}": ", ".join(values.dropna().astype(str).unique()) for name, values in environments.items()}


def leaderboard_view(metric: str) -> str:
    """The models, best first. MLflow's table of runs shows no score unless told to."""
    metrics = [f"metrics.`{name}`" for name in (_key(f"test_{metric}"), "std", "n")]
    return json.dumps(
        {
            "searchFilter": "tags.kind = 'model'",
            "selectedColumns": [*metrics, "params.`trials`", "params.`seeds`", "tags.`status`"],
            "orderByKey": metrics[0],
            "orderByAsc": not metric_named(metric).higher_is_better,
        }
    )


def _points(values: Mapping[str, Any]) -> dict[str, Series]:
    return {key: {0: float(value)} for key, value in values.items() if pd.notna(value)}


def _series(runs: pd.DataFrame, column: str) -> Series:
    return dict(zip(runs["position"].tolist(), runs[column].tolist(), strict=True))


def _key(name: str) -> str:
    """MLflow refuses a whole batch for one character that it does not allow in a key."""
    return re.sub(r"[^\w./-]", "_", name.replace("@", "_at_"))[:250]

"""Describes the MLflow runs of a result: one for the model, a child for each fold, and on request one per trial."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gnnbench.mirror.outcome import Outcome
from gnnbench.report.results import load
from gnnbench.store.ledger import Ledger
from gnnbench.store.records import CURVES, ResultRecord

Series = dict[int, float]  # a metric's values, by step
LOGGED_COLUMNS = ("mean", "std", "ci_low", "ci_high", "n", "seconds", "parameters", "published")
SPEED_COLUMNS = ("seconds_per_epoch", "edges_per_second")


@dataclass(frozen=True)
class Entry:
    """One MLflow run. Its name is unique within its result."""

    name: str
    ok: bool
    trainings: pd.DataFrame  # the ledger's runs that it covers, which give it a start and a duration
    params: Mapping[str, object]
    metrics: Mapping[str, Series]
    tags: Mapping[str, object]
    children: Sequence["Entry"] = ()


class EntryBuilder:
    def __init__(self, book: Ledger, log_trials: bool) -> None:
        self._book, self._log_trials = book, log_trials
        self._packs = book.packs().set_index("key")[["finished", "environment"]]
        self._leaderboard = load(book.folder, all=True).leaderboard().set_index("result")

    def model(self, outcome: Outcome) -> Entry:
        """Describe the run of a result, with those of its folds as children."""
        record, runs = outcome.record, outcome.runs.join(self._packs, on="pack")
        row = self._leaderboard.loc[record.key]
        scores = {f"test_{name.removeprefix('mean_')}": row[name] for name in row.index if name.startswith("mean_")}
        # This comes last, since another benchmark can give the leaderboard a column of that name, empty in this row.
        scores[f"test_{record.metric}"] = row["mean"]
        tables = [{"path": name, "type": "table"} for name in outcome.stages]
        tags = {"status": row["status"], "reason": row["reason"], "std_over": row["over"], "cut_down": row["cut_down"]}
        tags |= {name: row[name] for name in ("preprocessing", "ignores_weights")}
        tags |= {"protocol": record.data and record.data.protocol, "mlflow.loggedArtifacts": json.dumps(tables)}
        # A result that was resumed on another machine has several environments, and the tags list them all.
        for name, values in pd.DataFrame(map(json.loads, runs["environment"].unique())).items():
            tags[f"env.{name}"] = ", ".join(values.dropna().astype(str).unique())
        params = record.model_dump(include={"model", "trials", "seeds", "seed"}) | record.overrides
        params |= record.ablation.settings if record.ablation else {}
        return Entry(
            record.model,
            ok=row["status"] == "ok",
            trainings=runs,
            params=params | {"folds": row["folds"]},
            metrics=_points(scores | {name: row[name] for name in LOGGED_COLUMNS + SPEED_COLUMNS}),
            tags=tags | {"kind": "model"},
            children=[self._fold(record, fold, fold_runs) for fold, fold_runs in runs.groupby("fold")],
        )

    def _fold(self, record: ResultRecord, fold: Any, runs: pd.DataFrame) -> Entry:
        trials, finals = runs[runs["stage"] == "search"], runs[runs["stage"] == "final"]
        scored = finals[finals["status"] == "ok"]
        means = pd.DataFrame(list(map(json.loads, scored["metrics"])), dtype=float).mean(skipna=False)
        scores = {f"test_{name}": mean for name, mean in means.items()}
        scores |= {f"test_{record.metric}": scored["test"].mean(), f"val_{record.metric}": scored["val"].mean()}
        metrics = _points(scores | {"best_epoch": scored["best_epoch"].mean(), "seconds": runs["seconds"].sum()})
        metrics[f"by_repeat/test_{record.metric}"] = _series(scored, "test")
        metrics[f"by_trial/val_{record.metric}"] = _series(trials.dropna(subset="val"), "val")
        if record.pruned:
            metrics["by_trial/pruned"] = _series(trials.assign(pruned=(trials["status"] == "pruned") * 1.0), "pruned")
        # We log one run's curves, because a mean over runs would jump at every epoch where one of them stops.
        if len(scored) and (curves := self._book.curves(scored["key"].iloc[0])) is not None:
            for name, curve in zip(CURVES, curves.T, strict=True):
                label = f"val_{record.metric}" if name == "val" else name
                metrics[f"curves/{label}"] = dict(enumerate(curve.tolist(), start=1))
        name = f"{record.model} fold {fold}"
        return Entry(
            name,
            ok=len(scored) == record.seeds and not (trials["status"] == "failed").any(),
            trainings=runs,
            params=json.loads(finals["params"].iloc[0]) if len(finals) else {},
            metrics=metrics,
            tags={"kind": "fold", "fold": fold, "split_digest": record.data and record.data.split_digests[fold]},
            children=[_trial(record, name, trials.loc[[index]]) for index in trials.index if self._log_trials],
        )


def _trial(record: ResultRecord, fold_name: str, runs: pd.DataFrame) -> Entry:
    run = runs.iloc[0]
    return Entry(
        f"{fold_name} trial {run['position']}",
        ok=run["status"] in ("ok", "pruned"),
        trainings=runs,
        params=json.loads(run["params"]),
        metrics=_points({f"val_{record.metric}": run["val"], **run[["val_loss", "best_epoch", "seconds"]]}),
        tags={"kind": "trial", "trial": run["position"], **run[["fold", "status", "reason"]]},
    )


def _points(values: Mapping[str, Any]) -> dict[str, Series]:
    return {key: {0: float(value)} for key, value in values.items() if pd.notna(value)}


def _series(runs: pd.DataFrame, column: str) -> Series:
    return dict(zip(runs["position"].tolist(), runs[column].tolist(), strict=True))

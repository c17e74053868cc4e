"""Sums up the predictions of several labels or numbers, and picks the one that the drawings show."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from gnnbench.inspection.figures import MOST_NAMED, Files, new_figure, png
from gnnbench.inspection.inputs import Inspection, Predictions
from gnnbench.inspection.predictions import listed, pooled
from gnnbench.metrics import METRICS
from gnnbench.report.markup import csv, shorten
from gnnbench.report.plotting import BLUE
from gnnbench.tasks.scoring import column_scores


def files(inspection: Inspection) -> Files:
    """A column's score is its mean over the runs on which it is defined."""
    runs, names = inspection.predictions, np.array(inspection.column_names, object)
    scores = pd.DataFrame(
        {"label": column} | found
        for run in runs
        for column, found in enumerate(column_scores(inspection.target, run.scores, run.labels))
    )
    means = scores.groupby("label").mean().reset_index(drop=True)
    known = np.isfinite(np.concatenate([run.labels for run in runs])).sum(axis=0)
    rows = pd.concat([_rows(inspection, run, names) for run in listed(inspection)], ignore_index=True)
    return {
        "labels.png": _figure(inspection, means),
        "labels.csv": csv(pd.DataFrame({"label": names, "support": known}).join(means)),
        "predictions.csv": csv(rows),
    }


def _rows(inspection: Inspection, run: Predictions, names: np.ndarray) -> pd.DataFrame:
    """Return a row for each known label of each test item."""
    rows, columns = np.nonzero(np.isfinite(run.labels))
    true, scores = run.labels[rows, columns], run.scores.reshape(run.labels.shape)[rows, columns]
    places = {"fold": run.fold, "seed": run.seed, inspection.task: inspection.names(run.items[rows])}
    values = {"true": true, "predicted": scores}
    if inspection.target == "labels":
        values = {"true": true.astype(int), "probability": expit(scores)}
    return pd.DataFrame(places | {"label": names[columns]} | values)


def _figure(inspection: Inspection, means: pd.DataFrame) -> bytes:
    figure = new_figure(inspection, pooled(inspection), (10, 2 + 0.3 * min(len(means), MOST_NAMED)))
    panels = figure.subplots(1, means.shape[1], sharey=True, squeeze=False)[0]
    for axes, (metric, scores) in zip(panels, means.items(), strict=True):
        axes.barh(means.index, scores, color=BLUE)
        axes.set(xlabel=METRICS[str(metric)].title)
    if len(means) <= MOST_NAMED:
        panels[0].set_yticks(means.index, list(map(shorten, inspection.column_names)))
    panels[0].invert_yaxis()
    return png(panels[0])


def one_column(inspection: Inspection) -> Inspection:
    """Keep only the column that is known for most test items of the first run, since a dot has one colour."""
    assert inspection.labels is not None
    run = inspection.predictions[0]
    column = int(np.isfinite(run.labels).sum(axis=0).argmax())
    rows = np.isfinite(run.labels[:, column])
    labels, true = inspection.labels[:, column], run.labels[rows, column]
    scores, classes = run.scores.reshape(run.labels.shape)[rows, column], list[str]()
    if inspection.target == "labels":
        labels, true = np.nan_to_num(labels, nan=-1).astype(int), true.astype(int)
        scores, classes = np.column_stack([-scores, scores]), ["no", "yes"]
    return replace(
        inspection,
        title=f"{inspection.title}, label {shorten(inspection.column_names[column])}",
        predictions=[replace(run, items=run.items[rows], labels=true, scores=scores)],
        labels=labels,
        class_names=classes,
    )

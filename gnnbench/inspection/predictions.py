"""Sums up the kept test predictions. Each kind of target has one function, which returns its files."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn import metrics

from gnnbench.inspection.figures import MOST_NAMED, Files, new_figure, png, sample
from gnnbench.inspection.inputs import Inspection, LinkQuery, Predictions
from gnnbench.report.markup import count, csv, shorten
from gnnbench.report.plotting import BLUE, GREY

LISTED_ROWS = 500_000
DRAWN_RUNS = 30
DRAWN_POINTS = 5000


def listed(inspection: Inspection) -> list[Predictions]:
    """Return the first run, and as many more whole runs as fit `LISTED_ROWS`."""
    rows = np.cumsum([run.labels.size for run in inspection.predictions])
    return list(inspection.predictions[: max(1, int(sum(rows <= LISTED_ROWS)))])


def _table(inspection: Inspection, columns: Callable[[Predictions, np.ndarray], dict[str, np.ndarray]]) -> str:
    """Write a CSV row for each test item of each run. `columns` gets a run and the names of its items."""
    frames = [
        pd.DataFrame({"fold": run.fold, "seed": run.seed} | columns(run, inspection.names(run.items)))
        for run in listed(inspection)
    ]
    return csv(pd.concat(frames, ignore_index=True))


def pooled(inspection: Inspection) -> str:
    return f"test predictions of {count(len(inspection.predictions), 'final run')}"


def classes(inspection: Inspection) -> Files:
    names = np.array(inspection.class_names, dtype=object)

    def columns(run: Predictions, items: np.ndarray) -> dict[str, np.ndarray]:
        guess = run.scores.argmax(axis=1)
        return {
            inspection.task: items,
            "true": names[run.labels],
            "predicted": names[guess],
            "correct": run.labels == guess,
        }

    true = np.concatenate([run.labels for run in inspection.predictions])
    predicted = np.concatenate([run.scores.argmax(axis=1) for run in inspection.predictions])
    every = np.arange(len(names))
    confusion = metrics.confusion_matrix(true, predicted, labels=every)
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        true, predicted, labels=every, zero_division=np.nan
    )
    per_class = pd.DataFrame({"class": names, "precision": precision, "recall": recall, "f1": f1, "support": support})
    cells = pd.DataFrame({"true": np.repeat(names, len(names)), "predicted": np.tile(names, len(names))})
    return {
        "confusion.png": _confusion_figure(inspection, confusion, np.stack([precision, recall, f1], axis=1)),
        "confusion.csv": csv(cells.assign(count=confusion.ravel()).query("count > 0")),
        "classes.csv": csv(per_class),
        "predictions.csv": _table(inspection, columns),
    }


def _confusion_figure(inspection: Inspection, confusion: np.ndarray, scores: np.ndarray) -> bytes:
    """Draw the [classes, classes] counts beside the [classes, 3] precision, recall and F1."""
    size = len(confusion)
    side = np.clip(0.55 * size, 3, 9)
    figure = new_figure(inspection, pooled(inspection), (side + 4.4, side + 1.8))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[side, 2.1])
    shares = confusion / confusion.sum(axis=1, keepdims=True).clip(min=1)
    for axes, shades, values, spec in ((left, shares, confusion, ",d"), (right, scores, scores, ".1%")):
        axes.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        for (row, column), value in np.ndenumerate(values if size <= MOST_NAMED else []):
            text, ink = "–" if np.isnan(value) else format(value, spec), "w" if shades[row, column] > 0.55 else "k"
            axes.text(column, row, text, color=ink, ha="center", va="center", fontsize=9 if size <= 10 else 7)
    if size <= MOST_NAMED:
        names = list(map(shorten, inspection.class_names))
        slanted = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 4 else {}
        left.set_xticks(range(size), names, **slanted)
        left.set_yticks(range(size), names)
    left.set(title="Counts, shaded by share of the row", xlabel="Predicted class", ylabel="True class")
    right.set(title="Per class", xticks=range(3), xticklabels=["Precision", "Recall", "F1"])
    return png(left)


def numbers(inspection: Inspection) -> Files:
    true = np.concatenate([run.labels for run in inspection.predictions]).astype(float)
    predicted = np.concatenate([run.scores for run in inspection.predictions]).astype(float)
    errors = predicted - true
    left, right = new_figure(inspection, pooled(inspection), (10, 4.8)).subplots(1, 2)
    drawn = sample(len(true), DRAWN_POINTS)
    left.axline((true[0], true[0]), slope=1, color=GREY, zorder=0)
    left.scatter(true[drawn], predicted[drawn], s=12, color=BLUE, alpha=0.5, linewidths=0)
    left.set(
        title=f"A sample of {len(drawn):,}" * (len(drawn) < len(true)), xlabel="True value", ylabel="Predicted value"
    )
    right.hist(errors, bins=40, color=BLUE)
    title = f"Pooled MAE {abs(errors).mean():.4g}, RMSE {np.sqrt((errors**2).mean()):.4g}"
    right.set(title=title, xlabel="Predicted minus true", ylabel="Predictions")
    table = _table(inspection, lambda run, items: {inspection.task: items, "true": run.labels, "predicted": run.scores})
    return {"errors.png": png(left), "predictions.csv": table}


def links(inspection: Inspection) -> Files:
    """Draw a curve for each run, because the scores of different runs are not on one scale."""
    runs = inspection.predictions[:DRAWN_RUNS]
    out_of = f" out of {len(inspection.predictions)}" * (len(inspection.predictions) > len(runs))
    figure = new_figure(inspection, f"test links of {count(len(runs), 'final run')}{out_of}, a curve each", (10, 5))
    left, right = figure.subplots(1, 2)
    line = {"color": BLUE, "linewidth": 1.2, "alpha": max(0.25, len(runs) ** -0.5)}
    for run in runs:
        left.plot(*metrics.roc_curve(run.labels, run.scores)[:2], **line)
        precision, recall, _ = metrics.precision_recall_curve(run.labels, run.scores, drop_intermediate=True)
        right.plot(recall, precision, drawstyle="steps-post", **line)
    auc = np.mean([metrics.roc_auc_score(run.labels, run.scores) for run in runs])
    ap = np.mean([metrics.average_precision_score(run.labels, run.scores) for run in runs])
    left.set(title=f"ROC: mean AUC {auc:.1%}", xlabel="False positive rate", ylabel="True positive rate")
    right.set(title=f"Precision-recall: mean AP {ap:.1%}", xlabel="Recall", ylabel="Precision")
    for axes, chance in ((left, [0, 1]), (right, [runs[0].labels.mean()] * 2)):
        axes.plot([0, 1], chance, "--", color=GREY, label="chance", zorder=0)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    left.legend(loc="lower right")
    return {"curves.png": png(left), "predictions.csv": _table(inspection, _link_columns)}


def _link_columns(run: Predictions, pairs: np.ndarray) -> dict[str, np.ndarray]:
    return {"source": pairs[:, 0], "target": pairs[:, 1], "true": run.labels.astype(int), "score": run.scores}


def new_links_table(inspection: Inspection, query: LinkQuery) -> str:
    targets = query.best()
    source, target = inspection.names(np.stack([np.full_like(targets, query.node), targets]))
    ranks = np.arange(1, len(targets) + 1)
    return csv(pd.DataFrame({"rank": ranks, "source": source, "target": target, "score": query.scores[targets]}))

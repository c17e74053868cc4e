"""Gradient-boosted trees on features with their neighbourhood aggregates, as in GraphLand (Bazhenov et al. 2025).

The trees are scikit-learn's. They learn from the training part, and stop growing by the validation loss.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits

from gnnbench.models import aggregates
from gnnbench.models.base import Control, Hyper
from gnnbench.models.pair_features import MOST_LINKS, pair_table, training_pairs
from gnnbench.spec.hyperparameters import number
from gnnbench.spec.space import Range
from gnnbench.tasks.base import Work, Workload
from gnnbench.tasks.problem import Problem, Shape, Split
from gnnbench.tasks.targets import Numbers, Target

MOST_COLUMNS = 256
MOST_BINS = 2**13  # of all columns together, since a split looks at each bin
MOST_OUTPUTS = 200
USUAL_ROUNDS = 50  # A fit is planned to stop after so many.
UNSEEN = -30.0  # This is the logit of a class that has no training item.


class Tables(NamedTuple):
    train: np.ndarray
    labels: np.ndarray
    val: np.ndarray
    wanted: np.ndarray


@dataclass(frozen=True)
class _Request:
    """Each job brings its own copy of a fold, so a cache must know the fold by its content."""

    key: str
    split: Split = field(compare=False)
    items: np.ndarray = field(compare=False)


@lru_cache(2)
def _tables(problem: Problem, request: _Request) -> Tables:
    """Make the rows that all trials of a fold share."""
    train, held_out = request.split.train, (request.split.val.items, request.items)
    if problem.task == "link":
        val, wanted = (pair_table(problem, train, pairs) for pairs in held_out)
        return Tables(*training_pairs(problem, train), val, wanted)
    table = aggregates.table(problem)
    columns = best_columns(table, train.items, train.labels, problem.target)
    rows, val, wanted = (table[np.ix_(items, columns)] for items in (train.items, *held_out))
    return Tables(rows, train.labels, val, wanted)


def best_columns(table: np.ndarray, items: np.ndarray, labels: np.ndarray, target: Target) -> np.ndarray:
    """List the columns that vary among these items, or if there are too many, those most correlated with the labels."""
    y = labels[:, None] == np.arange(target.outputs) if target.kind == "classes" else labels.reshape(len(items), -1)
    y = _unit_columns(np.ma.masked_invalid(y.astype(float)).anom(0).filled(0))
    scores = []
    for first in range(0, table.shape[1], 64):
        x = table[items, first : first + 64].astype(float)
        squares = np.square(_unit_columns(x - x.mean(0)).T @ y).sum(1)
        scores.append(np.where(np.ptp(x, axis=0) > 0, squares, -1))
    score = np.concatenate(scores)
    return np.sort(np.argsort(-score, kind="stable")[: np.clip(np.sum(score >= 0), 1, MOST_COLUMNS)])


def _unit_columns(values: np.ndarray) -> np.ndarray:
    return values / np.linalg.norm(values, axis=0).clip(min=1e-300)


def _options(params: Hyper, columns: int, validated: bool) -> dict[str, Any]:
    """The trees draw from NumPy's global generator, which has the run's seed."""
    return {
        "max_iter": params["rounds"],
        "learning_rate": params["shrinkage"],
        "max_leaf_nodes": params["leaves"],
        "min_samples_leaf": params["leaf_size"],
        "l2_regularization": params["leaf_l2"],
        "max_features": params["column_share"],
        "max_bins": int(np.clip(MOST_BINS // columns, 32, 255)),
        "early_stopping": validated,
    }


def _logits(tables: Tables, y: np.ndarray, y_val: np.ndarray, classes: int, params: Hyper, links: bool) -> np.ndarray:
    """Return [wanted, classes]. A label that is NaN is left out."""
    known, logits = ~np.isnan(y), np.full((len(tables.wanted), classes), UNSEEN)
    seen = np.unique(y[known]).astype(int)
    if len(seen) < 2:
        logits[:, seen] = 0
        return logits
    counted = np.isin(y_val, seen)
    val = {"X_val": tables.val[counted], "y_val": y_val[counted]} if counted.any() else {}
    if val and links:  # Links and non-links each make half of the loss, as in training.
        val["sample_weight_val"] = compute_sample_weight("balanced", val["y_val"])
    trees = HistGradientBoostingClassifier(**_options(params, tables.train.shape[1], bool(val)))
    found = trees.fit(tables.train[known], y[known], **val).decision_function(tables.wanted)
    logits[:, seen] = np.outer(found, [-0.5, 0.5]) if found.ndim == 1 else found
    return logits


def _values(tables: Tables, y: np.ndarray, y_val: np.ndarray, absolute: bool, params: Hyper) -> np.ndarray:
    known, counted = ~np.isnan(y), ~np.isnan(y_val)
    if not known.any():
        return np.zeros(len(tables.wanted))
    val = {"X_val": tables.val[counted], "y_val": y_val[counted]} if counted.any() else {}
    options = _options(params, tables.train.shape[1], bool(val))
    trees = HistGradientBoostingRegressor("absolute_error" if absolute else "squared_error", **options)
    return np.asarray(trees.fit(tables.train[known], y[known], **val).predict(tables.wanted))


class BoostedTrees(Control):
    # No key has the name of a network's, so that `--set lr=0.01` leaves the trees alone.
    declared = {
        "rounds": number(200, ge=1, le=100_000),
        "shrinkage": number(0.15, Range(low=0.08, high=0.4, log=True), gt=0, le=1),
        "leaves": number(16, Range(low=4, high=32, log=True), ge=2, le=4096),
        "leaf_size": number(5, Range(low=2, high=50, log=True), ge=1),
        "leaf_l2": number(1.0, Range(low=0.1, high=30.0, log=True), ge=0, le=1e30),
        "column_share": number(0.3, Range(low=0.05, high=1.0, log=True), gt=0, le=1),
    }

    def unfit(self, shape: Shape) -> str | None:
        if shape.outputs > MOST_OUTPUTS:
            return f"it grows trees for each class or target, and takes at most {MOST_OUTPUTS} of them"
        return super().unfit(shape)

    def uses_weights(self, shape: Shape) -> bool:
        return shape.task != "link"

    def used_inputs(self, shape: Shape) -> set[str] | None:
        return {"node_type"} if shape.task == "link" else {"node_type", "pos", "edge_attr"}

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        width, rows, held = min(shape.features, aggregates.WIDEST), len(split.train.items), len(split.val.items)
        if shape.task == "graph":
            columns = 12 * shape.features + 3 * shape.edge_features
            floats = shape.graphs * columns + 12.0 * aggregates.BLOCK * shape.features
        elif shape.task == "node":
            columns = 5 * width + shape.features
            floats = load.nodes * (20 * width + 5 * shape.features) + 3 * load.edges * shape.edge_features
        else:
            columns, rows = 2 * width + 12, 2 * min(rows, MOST_LINKS)
            floats = load.nodes * (12 * width + 2 * shape.features)
        columns, rounds = min(columns, MOST_COLUMNS), min(params["rounds"], USUAL_ROUNDS)
        trees = rounds * (1 if shape.target == "classes" and shape.outputs == 2 else shape.outputs)
        floats += columns * (6 * rows + 12 * held)
        per_tree = 3 * rows * columns + 100 * held + 2e5 * params["leaves"]
        return Work(floats, trees * per_tree + 150 * columns * (rows + held))

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        with threadpool_limits(1):  # Sums over several threads would not repeat exactly.
            key = joblib.hash((split.train, split.val.items, items))
            tables, target = _tables(problem, _Request(key, split, items)), problem.target
            y, y_val = tables.labels, split.val.labels
            if target.kind == "classes":
                return _logits(tables, y, y_val, target.outputs, params, links=False)
            y, y_val = (labels.reshape(-1, target.outputs) for labels in (y, y_val))
            if isinstance(target, Numbers):
                mean, std = target.fit_scaler(tables.labels)
                columns = zip(((y - mean) / std).T, ((y_val - mean) / std).T, strict=True)
                return np.stack([_values(tables, *each, target.absolute, params) for each in columns], 1)
            links, columns = target.kind == "links", zip(y.T, y_val.T, strict=True)
            found = np.hstack([np.diff(_logits(tables, *each, 2, params, links)) for each in columns])
            return found[:, 0] if links else found

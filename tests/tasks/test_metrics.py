"""Losses and metrics on the device, held to scikit-learn and to their definitions."""

import numpy as np
import pytest
import torch
import toys
from scipy.special import expit, softmax
from sklearn import metrics
from torch_geometric.data import Data

import gnnbench
from gnnbench.errors import InputError
from gnnbench.metrics import METRICS, Metric
from gnnbench.tasks.scoring import score
from gnnbench.tasks.targets import Classes, Labels, Links, Numbers

TARGETS = [Classes(2), Classes(5), Labels(1), Labels(4), Numbers(1), Numbers(4)]


def example(target, items, random):
    """Return outputs with many ties, and labels. With several columns, one has no label and all have gaps."""
    outputs = random.integers(3, size=(60, target.outputs)).astype("f")
    if target.kind == "classes":
        return outputs, random.integers(4, size=items) % target.outputs
    labels = random.normal(5, 3, (items, target.outputs))
    labels = (labels > 5 if target.kind == "labels" else labels).astype("f")
    if target.outputs > 1:
        labels[random.random(labels.shape) < 0.3] = labels[:, 1] = np.nan
    return outputs, labels[:, 0] if target == Numbers(1) else labels


def truth_of(target, labels):
    scalers = np.stack([target.fit_scaler(row) for row in labels])
    return target.truth(labels, scalers, toys.CPU), scalers


def fits(name, target):
    return target.kind in METRICS[name].targets and (target.outputs == 2 or not name.startswith("binary_"))


@pytest.mark.parametrize(("metric", "target"), [(n, t) for n in METRICS for t in TARGETS if fits(n, t)], ids=str)
def test_validation_and_test_scores_agree(metric, target):
    """The runs have unequal numbers of items, as in a pack of several folds."""
    outputs, labels = zip(*(example(target, n, np.random.default_rng(n)) for n in (60, 45)), strict=True)
    truth, scalers = truth_of(target, labels)
    expected = [
        score(target, metric, target.predictions(out[: len(y)], scaler), y)[metric]
        for out, y, scaler in zip(outputs, labels, scalers, strict=True)
    ]
    assert truth.metric(metric, torch.tensor(np.stack(outputs))).tolist() == pytest.approx(expected, abs=1e-6)


def test_class_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    scores, labels = random.normal(size=(90, 3)), random.integers(3, size=90)
    chances, predicted = softmax(scores, 1), scores.argmax(1)
    assert score(Classes(3), "ap", scores, labels) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "precision": metrics.precision_score(labels, predicted, average="macro"),
            "recall": metrics.recall_score(labels, predicted, average="macro"),
            "f1": metrics.f1_score(labels, predicted, average="macro"),
            "roc_auc": metrics.roc_auc_score(labels, chances, multi_class="ovr"),
            "ap": metrics.average_precision_score(labels, chances),
        }
    )


def test_two_classes_also_get_the_figures_of_the_positive_one():
    labels, predicted = np.repeat([0, 0, 1, 1], [80, 5, 9, 6]), np.repeat([0, 1, 0, 1], [80, 5, 9, 6])
    found = score(Classes(2), "f1", np.eye(2)[predicted], labels)
    assert [found[f"binary_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx([6 / 11, 0.4, 12 / 26])
    assert found["f1"] == pytest.approx((12 / 26 + 160 / 174) / 2)


def test_three_classes_have_no_positive_one():
    data = Data(torch.randn(90, 3), torch.arange(90).view(2, -1), y=torch.arange(90) % 3)
    with pytest.raises(InputError, match="binary_f1 needs two classes, and there are 3"):
        gnnbench.plan(gnnbench.from_pyg(data, metric="binary_f1"))


def test_several_labels_are_scored_by_column_without_their_gaps():
    """The last column has one class only, and so no AUC."""
    labels = np.array([[1, 0, 1], [0, np.nan, 1], [np.nan, 1, 1], [0, 1, np.nan]], "f")
    scores = np.array([[2, 0, 0], [1, 9, 0], [-9, 1, 0], [0, -1, 0]], "f")
    truth, known = truth_of(Labels(3), [labels])[0], np.isfinite(labels)
    assert score(Labels(3), "roc_auc", scores, labels)["roc_auc"] == (1 + 0.5) / 2
    assert truth.metric("roc_auc", torch.tensor(scores)[None]).item() == (1 + 0.5) / 2
    expected = metrics.log_loss(labels[known], expit(scores[known]))
    assert truth.loss(torch.tensor(scores)[None]).item() == pytest.approx(expected)


@pytest.mark.parametrize("absolute", [False, True])
def test_several_numbers_are_standardised_by_column_without_their_gaps(absolute):
    labels, target = np.array([[1, 100], [3, np.nan], [np.nan, 500]], "f"), Numbers(2, absolute)
    truth, (scaler,) = truth_of(target, [labels])
    assert scaler.tolist() == [[2, 300], [1, 200]]
    assert truth.loss(torch.ones(1, 3, 2)).item() == ((2 + 2) / 4 if absolute else (4 + 4) / 4)
    assert score(target, "mae", target.predictions(np.ones((3, 2)), scaler), labels)["mae"] == (1 + 200) / 2


@pytest.mark.parametrize("task", ["node", "graph"])
@pytest.mark.parametrize("metric", ["roc_auc", "rmse"])
def test_a_pack_with_several_columns_trains_as_its_runs_do_alone(task, metric):
    plan = toys.plan("gcn", task, epochs=8, metric=metric, columns=3, norm="none")
    for run, packed in zip(plan.runs, toys.finish(toys.trainer(plan, torch.float64)), strict=True):
        (alone,) = toys.finish(toys.trainer(plan.of([run]), torch.float64))
        assert packed.predictions.shape == (len(run.split.test_items), 3)
        assert packed.curves[-1, 0] < packed.curves[0, 0]
        np.testing.assert_allclose(packed.predictions, alone.predictions, atol=1e-5)


@pytest.mark.parametrize("own_negatives", [False, True])
@pytest.mark.parametrize("metric", ["roc_auc", "ap", "mrr", "hits@10", "hits@3"])
def test_link_scores_follow_their_definitions(metric, own_negatives):
    random, target = np.random.default_rng(0), Links(own_negatives=own_negatives)
    true, false = random.integers(2, 12, 6), random.integers(10, size=(6, 30))
    rivals = false if own_negatives else false.reshape(1, -1)
    rank = 1 + (rivals > true[:, None]).sum(1) + (rivals == true[:, None]).sum(1) / 2
    scores, labels = np.append(true, false).astype("f"), np.repeat([1, 0], [6, 180])
    expected = {
        "roc_auc": metrics.roc_auc_score(labels, scores),
        "ap": metrics.average_precision_score(labels, scores),
        "mrr": np.mean(1 / rank),
        "hits@10": np.mean(rank <= 10),
        "hits@3": np.mean(rank <= 3),
    }[metric]
    assert truth_of(target, [labels])[0].metric(metric, torch.tensor(scores)[None]).item() == pytest.approx(expected)
    assert score(target, metric, scores, labels)[metric] == pytest.approx(expected)


@pytest.mark.parametrize("own_negatives", [False, True])
def test_tied_links_get_the_middle_rank(own_negatives):
    scored = score(Links(own_negatives=own_negatives), "mrr", np.zeros(100, "f"), np.repeat([1, 0], [1, 99]))
    assert scored == pytest.approx({"mrr": 1 / 50.5, "hits@10": 0, "roc_auc": 0.5, "ap": 0.01})


def test_an_unknown_metric_is_an_error():
    with pytest.raises(InputError, match="Unknown metric 'mape'"):
        truth_of(Numbers(1), [np.ones(3)])[0].metric("mape", torch.ones(1, 3, 1))


def test_a_new_metric_is_one_entry(monkeypatch):
    """This is the example of docs/architecture.md."""
    mse = Metric("MSE", ("numbers",), lambda c: c.macro(c.mean(c.errors.square())), higher_is_better=False)
    monkeypatch.setitem(METRICS, "mse", mse)
    values, labels = np.random.default_rng(0).normal(5, 3, (2, 30))
    assert score(Numbers(1), "mae", values, labels)["mse"] == pytest.approx(metrics.mean_squared_error(labels, values))


@pytest.mark.parametrize("metric", ["roc_auc", "ap", "rmse", "r2"])
def test_several_columns_follow_ogbs_evaluator(metric):
    """It scores each column on its known rows, skips one that lacks either class, and takes the plain mean."""
    random = np.random.default_rng(0)
    labels, outputs = random.integers(2, size=(80, 4)).astype("f"), random.normal(size=(80, 4)).round(1).astype("f")
    labels[:, 3] = 1
    labels[random.random(labels.shape) < [0, 0.3, 0.8, 0.3]] = np.nan
    target = Labels(4) if metric in ("roc_auc", "ap") else Numbers(4)
    scorer = {
        "roc_auc": metrics.roc_auc_score,
        "ap": metrics.average_precision_score,
        "rmse": lambda true, found: np.sqrt(np.mean((true - found) ** 2)),
        "r2": lambda true, found: 1 - np.mean((true - found) ** 2) / true.var(),
    }[metric]
    truth, (scaler,) = truth_of(target, [labels])
    predictions, known = target.predictions(outputs, scaler), np.isfinite(labels)
    columns = range(4 if metric == "rmse" else 3)
    expected = np.mean([scorer(labels[known[:, c], c], predictions[known[:, c], c]) for c in columns])
    assert score(target, metric, predictions, labels)[metric] == pytest.approx(expected, rel=1e-5)
    assert truth.metric(metric, torch.tensor(outputs)[None]).item() == pytest.approx(expected, rel=1e-5)


def test_r2_must_gain_as_much_as_rmse_to_count_as_better():
    """With labels of variance 1, a standard error of R² is worth one of the RMSE."""
    rmse, items = 1.5, 10_000
    better = rmse - np.sqrt(METRICS["rmse"].variance(rmse) / items)
    assert np.sqrt(METRICS["r2"].variance(1 - rmse**2) / items) == pytest.approx(rmse**2 - better**2, rel=0.01)
    assert [METRICS[name].bounds for name in ("r2", "rmse", "ap")] == [(-np.inf, 1), (0, np.inf), (0, 1)]

from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
from scipy.special import softmax
from sklearn import metrics

from gnnbench.metrics import METRICS
from gnnbench.tasks.metrics import link_metric
from gnnbench.tasks.problem import Part, Split
from gnnbench.tasks.scoring import score
from gnnbench.tasks.targets import Labeller

RANDOM = np.random.default_rng(0)


def on_device(problem, outputs, labels):
    """Runs with unequal numbers of items, as in a pack of several folds."""
    splits = [Split(i, Part(own, own), Part(own, own), None) for i, own in enumerate(labels)]
    labeller = Labeller(problem, splits, toys.CPU)
    found = labeller.of(labels).metric(problem.metric, torch.tensor(outputs))
    return found.tolist(), labeller.predictions(torch.tensor(outputs)).numpy()


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("metric", [name for name in METRICS if METRICS[name].targets != ("links",)])
def test_validation_and_test_scores_agree(metric, classes):
    regression = "numbers" in METRICS[metric].targets
    problem = replace(toys.toy("node", metric)[0], classes=0 if regression else classes)
    outputs = RANDOM.integers(3, size=(2, 60, 1 if regression else classes)).astype("f")  # with many ties
    labels = [
        RANDOM.normal(5, 3, n).astype("f") if regression else RANDOM.integers(4, size=n) % classes for n in (60, 45)
    ]
    found, predictions = on_device(problem, outputs, labels)
    expected = [score(problem, own[: len(y)], y)[metric] for own, y in zip(predictions, labels, strict=True)]
    assert found == pytest.approx(expected, abs=1e-9)


def test_class_scores_are_scikit_learns():
    scores, labels = RANDOM.normal(size=(90, 3)), RANDOM.integers(3, size=90)
    chances, predicted = softmax(scores, 1), scores.argmax(1)
    assert score(toys.toy("node", "ap")[0], scores, labels) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "precision": metrics.precision_score(labels, predicted, average="macro"),
            "recall": metrics.recall_score(labels, predicted, average="macro"),
            "f1": metrics.f1_score(labels, predicted, average="macro"),
            "roc_auc": metrics.roc_auc_score(labels, chances, multi_class="ovr"),
            "ap": metrics.average_precision_score(labels, chances),
        }
    )


@pytest.mark.parametrize("own_negatives", [False, True])
@pytest.mark.parametrize("metric", [name for name in METRICS if "links" in METRICS[name].targets])
def test_link_scores_follow_their_definitions(metric, own_negatives):
    true, false = RANDOM.integers(2, 12, 6), RANDOM.integers(10, size=(6, 30))
    rivals = false if own_negatives else false.reshape(1, -1)
    rank = 1 + (rivals > true[:, None]).sum(1) + (rivals == true[:, None]).sum(1) / 2
    scores, labels = np.append(true, false).astype("f"), np.repeat([1, 0], [6, 180])
    expected = {
        "roc_auc": metrics.roc_auc_score(labels, scores),
        "ap": metrics.average_precision_score(labels, scores),
        "mrr": np.mean(1 / rank),
        "hits@10": np.mean(rank <= 10),
    }
    assert link_metric(metric, torch.tensor(scores)[None], 6, own_negatives).item() == pytest.approx(expected[metric])


@pytest.mark.parametrize("own_negatives", [False, True])
def test_tied_links_get_the_middle_rank(own_negatives):
    problem = replace(toys.toy("link")[0], own_negatives=own_negatives)
    scored = score(problem, np.zeros(100, "f"), np.repeat([1, 0], [1, 99]))
    assert scored == pytest.approx({"mrr": 1 / 50.5, "hits@10": 0, "roc_auc": 0.5, "ap": 0.01})

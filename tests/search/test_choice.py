"""Which trial a fold chooses, on made-up curves."""

from dataclasses import replace

import numpy as np
import pytest

from gnnbench.metrics import metric_named
from gnnbench.search.choice import STANDARD_ERRORS, chosen
from gnnbench.store.records import RunRecord


def trial(scores, status="ok", loss=1.0):
    scores = np.resize(scores, 20)
    curves = np.stack([0 * scores, 0 * scores, scores], 1).astype("f")
    return RunRecord("", 0, {}, status, val=float(scores.max()), val_loss=loss, curves=curves)


def choice(*trials, metric="accuracy", validated=400, task="node"):
    best = chosen(trials, metric_named(metric), validated, STANDARD_ERRORS[task])
    return [each is best for each in trials].index(True)


@pytest.mark.parametrize(("rival", "validated", "wins"), [(0.819, 400, 0), (0.821, 400, 1), (0.83, 100, 0)])
def test_the_recipe_stays_unless_it_is_beaten_by_a_standard_error(rival, validated, wins):
    """An accuracy of 0.8 on 400 items has a standard error of 0.02."""
    assert choice(trial(0.8), trial(rival), validated=validated) == wins


def test_an_auc_must_rise_by_half_as_much():
    assert [choice(trial(0.8), trial(rival), metric="roc_auc") for rival in (0.809, 0.811)] == [0, 1]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_an_error_must_fall_by_a_share_whatever_its_unit(unit):
    assert choice(trial(unit), trial(0.96 * unit), trial(2 * unit), metric="mae") == 0
    assert choice(trial(unit), trial(0.94 * unit), trial(2 * unit), metric="mae") == 1


def test_one_lucky_epoch_does_not_win():
    assert choice(trial(0.5), trial([0.7] * 19 + [0.95]), trial(0.8)) == 2


def test_a_tie_goes_to_the_lower_loss_and_then_to_the_earlier_trial():
    assert choice(trial(0.5), trial(0.8), trial(0.8, loss=0.5), trial(0.8, loss=0.5)) == 2


def test_a_pruned_trial_is_chosen_only_if_none_has_ended():
    diverged = RunRecord("", 0, {}, "diverged")
    assert choice(diverged, trial(0.9, "pruned"), trial(0.6)) == 2
    assert choice(diverged, trial(0.9, "pruned")) == 1
    assert choice(diverged, RunRecord("", 0, {}, "diverged")) == 0


def test_a_control_is_judged_by_its_one_score():
    assert choice(*(RunRecord("", 0, {}, "ok", val=val, val_loss=0) for val in (0.8, 0.81, 0.9))) == 2


def test_on_a_link_task_any_gain_replaces_the_recipe():
    trials = trial(0.95), trial(0.951)
    assert [choice(*trials, metric="roc_auc", task=task) for task in ("node", "link")] == [0, 1]


def test_a_trial_that_keeps_its_last_epoch_is_judged_by_its_last_ones():
    overfitted, steady = (replace(trial(scores), best_epoch=20) for scores in ([0.8] * 10 + [0.6] * 10, 0.79))
    assert choice(overfitted, steady) == 1

"""Which trials pass a rung, on made-up curves."""

import numpy as np
import pytest

from gnnbench.search.halving import HALVING
from gnnbench.store.records import RunRecord

EPOCHS = np.arange(10)


def trial(val, losses=None, status="pruned", **params):
    """By default its loss has fallen early, and now stands still."""
    losses = np.maximum(2 - EPOCHS, 0.5) if losses is None else losses
    curves = np.stack([losses, losses, np.full(10, val)], 1).astype("f")
    return RunRecord("", 0, params, status, epochs=10, val=np.max(val), val_loss=float(losses[-1]), curves=curves)


def survivors(changed=None, rung=0, sign=1):
    """Of twelve trials, a later one scores higher."""
    return HALVING.survivors({at: trial(at / 12) for at in range(12)} | (changed or {}), 12, rung, sign)


@pytest.mark.parametrize(
    ("epochs", "rungs"), [(19, ()), (20, (10,)), (200, (10, 30, 60)), (300, (15, 45, 90)), (1500, (75, 225, 450))]
)
def test_the_rungs_follow_the_limit_on_epochs(epochs, rungs):
    assert HALVING.rungs(epochs) == rungs


def test_the_recipe_the_best_quarter_and_one_more_go_on():
    assert survivors() == [0, 8, 9, 10, 11]
    assert survivors(rung=1) == [0, 10, 11]
    assert survivors(sign=-1) == [0, 1, 2, 3]


def test_the_one_more_is_the_trial_that_is_on_course_for_the_best_score():
    assert survivors({3: trial(0.05 * EPOCHS)}) == [0, 3, 9, 10, 11]
    assert survivors({3: trial(0.02 * EPOCHS)}) == [0, 8, 9, 10, 11]


@pytest.mark.parametrize(
    "slow",
    [trial(0, 2 - 0.01 * EPOCHS), trial(0, np.full(10, 2.0)), trial(0, warmup=5)],
    ids=["rate", "plateau", "warm"],
)
def test_any_number_of_slow_starters_go_on(slow):
    assert survivors(dict.fromkeys(range(1, 8), slow)) == list(range(12))


def test_deep_stacks_that_begin_at_a_lower_loss_are_slow_starters_even_if_they_are_half_of_the_trials():
    deep, brisk = trial(0, 1.1 - 0.002 * EPOCHS), trial(0.5, np.maximum(1.2 - 0.1 * EPOCHS, 1.1))
    assert {*range(6, 12)} <= {*survivors(dict.fromkeys(range(6), brisk) | dict.fromkeys(range(6, 12), deep))}


@pytest.mark.parametrize("poor", [trial(0, np.maximum(2 - 0.1 * EPOCHS, 1.9)), trial(0, warmup=4)])
def test_a_trial_that_has_stalled_or_is_long_past_its_warm_up_is_judged(poor):
    assert 2 not in survivors({2: poor})


def test_trials_that_have_ended_take_no_place():
    ended = {11: trial(1, status="ok"), 10: RunRecord("", 0, {}, "diverged"), 0: RunRecord("", 0, {}, "failed")}
    assert survivors(ended) == [6, 7, 8, 9]


def test_one_lucky_epoch_does_not_save_a_trial():
    lucky = trial(0)
    lucky.curves[8, 2] = 1
    assert 2 not in survivors({2: lucky, 3: trial(0.15 * np.maximum(EPOCHS - 4, 0))})

"""The two ways of choosing an epoch that papers use besides the best validation metric or loss."""

from dataclasses import replace

import numpy as np
import pytest
import toys

from gnnbench.engine.plans import Stopping


@pytest.mark.parametrize("runs", [1, 3])
def test_the_last_epoch_is_kept_whatever_its_score(runs):
    plan = toys.plan("mlp", "node", [{}] * runs, lr=0.1)
    for outcome in toys.finish(toys.trainer(replace(plan, stopping=Stopping(12, 2, "last")))):
        assert outcome.curves[:, 1].argmin() < 11
        assert (outcome.best_epoch, outcome.val_loss) == (12, pytest.approx(outcome.curves[-1, 1]))


@pytest.mark.parametrize("runs", [1, 3])
def test_the_penalised_loss_adds_half_the_decay_times_the_squared_weights(runs):
    plan = toys.plan("mlp", "node", [{}] * runs, lr=0.02, weight_decay=0.1, decay_on="first")
    trainer = toys.trainer(replace(plan, stopping=Stopping(30, 0, "penalised")))
    first = sum(size for name, size in trainer.pack.sizes.items() if "blocks.0" in name)
    penalties = np.array([0.05 * trainer.pack.weights[:, :first].square().sum(1).numpy() for _ in trainer.train()])
    for run, penalty in zip(plan.runs, penalties.T, strict=True):
        outcome = trainer.outcomes[run.key]
        losses = outcome.curves[:, 1]
        assert outcome.best_epoch - 1 == (losses + penalty).argmin()
        assert outcome.val_loss == pytest.approx(losses[outcome.best_epoch - 1])
    assert trainer.outcomes["run 0"].best_epoch - 1 != trainer.outcomes["run 0"].curves[:, 1].argmin()

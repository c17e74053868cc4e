"""Successive halving: the epochs at which a fold's trials are compared, and which of them go on.

Optuna's pruners judge each trial against those that happened to report before it, so they would follow the hardware.
`verify` judges recorded rungs by `HALVING`. A change to it must keep the old rule for the results that it made.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from gnnbench.store.records import CURVES, RunRecord

RECENT_SHARE = 0.25  # A loss is still falling if so much of its fall came in the second half of its epochs.
FLAT = 0.01  # A loss that has fallen by less than this share of itself has not begun to fall.


@dataclass(frozen=True)
class Halving:
    """Optuna's pruners judge a trial by those that happen to have finished, which depends on the workers."""

    multiples: tuple[int, ...] = (1, 3, 6)  # of a twentieth of the epochs, or of ten epochs if that is more
    one_in: int = 4  # One in so many trials passes a rung for its score.
    climbers: int = 1  # So many more pass because they are on course for the best scores.
    slow: float = 0.25  # A slow starter's training loss has fallen less than this share of the upper quartile's.

    def rungs(self, epochs: int) -> tuple[int, ...]:
        rungs = (multiple * max(10, epochs // 20) for multiple in self.multiples)
        return tuple(rung for rung in rungs if 2 * rung <= epochs)

    def places(self, trials: int, rung: int) -> int:
        """Count the trials that pass for their scores at the rung of this number."""
        return math.ceil(trials / self.one_in ** (rung + 1))

    def survivors(self, reached: Mapping[int, RunRecord], trials: int, rung: int, sign: int) -> list[int]:
        """Return the numbers of the trials that go on, given a fold's records at a rung. Trial 0 is the recipe."""
        paused = {trial: reached[trial] for trial in sorted(reached) if reached[trial].status == "pruned"}
        if not paused:
            return []
        ranked = sorted(paused, key=lambda trial: _recent_merit(paused[trial], sign), reverse=True)
        passed = {0, *ranked[: self.places(trials, rung)], *self._slow_starters(paused, rung == 0)}
        others = sorted((trial for trial in ranked if trial not in passed), key=lambda t: -_outlook(paused[t], sign))
        return sorted(paused.keys() & {*passed, *others[: self.climbers]})

    def _slow_starters(self, paused: Mapping[int, RunRecord], is_first: bool) -> Iterator[int]:
        """Yield the trials that it is too early to judge."""
        losses = {trial: _curve(record, "train_loss") for trial, record in paused.items()}
        # A deep stack may begin far above the usual loss, and has learnt nothing by coming down to it.
        usual = np.quantile([curve[0] for curve in losses.values()], 0.75)
        gains = {trial: min(curve[0], usual) - min(curve) for trial, curve in losses.items()}
        brisk = np.quantile(list(gains.values()), 0.75)
        for trial, record in paused.items():
            warmup, (whole, recent) = record.params.get("warmup"), _falls(record)
            may_gain = recent >= RECENT_SHARE * whole or (is_first and whole < FLAT * abs(usual))
            is_warming = isinstance(warmup, int) and record.epochs <= 2 * warmup
            if (gains[trial] < self.slow * brisk and may_gain) or is_warming:
                yield trial


def _curve(record: RunRecord, name: str) -> list[float]:
    assert record.curves is not None
    return record.curves[:, CURVES.index(name)].tolist()


def _recent_merit(record: RunRecord, sign: int) -> tuple[float, float]:
    """Rank a trial by its mean score in the last third of its epochs, since its best score is partly luck."""
    return sign * fmean(_curve(record, "val")[-(record.epochs // 3) :]), -min(_curve(record, "val_loss"))


def _outlook(record: RunRecord, sign: int) -> float:
    """Return the score that a trial would reach in as many epochs again, if it went on rising as in its last third."""
    scores, third = _curve(record, "val"), record.epochs // 3
    before, recent = fmean(scores[-2 * third : -third]), fmean(scores[-third:])
    return sign * (recent + 3 * (recent - before))


def _falls(record: RunRecord) -> tuple[float, float]:
    """Return how far the validation loss has fallen in all, and how far in the second half of the epochs."""
    losses = _curve(record, "val_loss")
    return losses[0] - min(losses), min(losses[: len(losses) // 2]) - min(losses)


HALVING = Halving()

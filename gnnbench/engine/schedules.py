"""Each run's learning rates: those that are known beforehand, and the cuts that follow its validation loss."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnbench.models.base import Hyper

# These are the defaults of torch's ReduceLROnPlateau: the share by which a loss must fall, and the smallest cut.
THRESHOLD, SMALLEST_CUT = 1e-4, 1e-8


def _constant(options: Hyper, epoch: np.ndarray) -> np.ndarray:
    return np.full(len(epoch), options["lr"])


# Each gives the learning rates from the training options and the array of all epochs, which count from 0.
SCHEDULES: dict[str, Callable[[Hyper, np.ndarray], np.ndarray]] = {
    "constant": _constant,
    "step": lambda options, epoch: options["lr"] * options["lr_decay"] ** (epoch // options["lr_step"]),
    "exponential": lambda options, epoch: options["lr"] * options["lr_decay"] ** epoch,
    "cosine": lambda options, epoch: options["lr"] * (1 + np.cos(np.pi * epoch / len(epoch))) / 2,
    "plateau": _constant,
}


def planned_rates(options: Hyper, epochs: int) -> np.ndarray:
    """Return a run's learning rate in each epoch, with its warm-up and before any cut on a plateau."""
    epoch = np.arange(epochs)
    return SCHEDULES[options["schedule"]](options, epoch) * np.minimum((epoch + 1) / (options["warmup"] + 1), 1)


class Plateau(NamedTuple):
    """torch's ReduceLROnPlateau, on the device. It is a tuple of [runs] tensors, so a `PerRun` can hold it."""

    lr: Tensor
    factor: Tensor  # This is 1 for a run with another schedule.
    patience: Tensor
    scale: Tensor  # the product of the cuts so far
    best: Tensor
    bad_epochs: Tensor

    @classmethod
    def of(cls, runs: Sequence[Hyper], device: torch.device) -> "Plateau | None":
        factors = [options["lr_decay"] if options["schedule"] == "plateau" else 1 for options in runs]
        if set(factors) == {1}:
            return None
        rows = [
            (run["lr"], factor, run["lr_patience"], 1, np.inf, 0) for run, factor in zip(runs, factors, strict=True)
        ]
        return cls(*(torch.tensor(column, dtype=torch.float64, device=device) for column in zip(*rows, strict=True)))

    def add_epoch(self, loss: Tensor) -> None:
        improved = loss < self.best * (1 - THRESHOLD)
        torch.where(improved, loss.double(), self.best, out=self.best)
        self.bad_epochs.add_(1).masked_fill_(improved, 0)
        due = self.bad_epochs > self.patience
        self.bad_epochs.masked_fill_(due, 0)
        cut = self.scale * self.factor
        torch.where(due & (self.lr * (self.scale - cut) > SMALLEST_CUT), cut, self.scale, out=self.scale)

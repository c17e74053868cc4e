"""What a worker is asked to do, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from gnnbench.digest import seed_for
from gnnbench.models.base import Hyper, Model, Trained
from gnnbench.spec.benchmark import Monitor
from gnnbench.tasks.problem import Problem, Split


@dataclass(frozen=True)
class Stopping:
    epochs: int
    patience: int  # With 0, a run never stops early.
    monitor: Monitor


@dataclass(frozen=True, eq=False)
class Run:
    key: str
    seed: int
    params: Hyper
    split: Split


@dataclass(frozen=True, eq=False)
class Plan:
    """A pack that is to be trained. Either all of its runs are trials of the search, or all are final."""

    problem: Problem
    model: Model
    stopping: Stopping
    runs: Sequence[Run]
    eager: bool = False  # whether it must do without CUDA graphs

    @property
    def seed(self) -> int:
        """The seed of the pack's dropout and negative sampling."""
        return seed_for("pack", *(run.seed for run in self.runs))

    @property
    def is_user_code(self) -> bool:
        return isinstance(self.model, Trained) and self.model.is_user_code

    def of(self, runs: Sequence[Run]) -> Self:
        return replace(self, runs=runs)


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "diverged", "failed"]
    reason: str = ""
    epochs: int = 0
    best_epoch: int | None = None
    val: float | None = None
    val_loss: float | None = None
    parameters: int = 0
    curves: np.ndarray | None = None
    predictions: np.ndarray | None = None


@dataclass(frozen=True)
class Finished:
    """Runs that were trained together: a whole plan, or a piece of one that had to be split."""

    outcomes: dict[str, Outcome]  # by run key, in the pack's order
    path: str  # how they were executed: packed, alone, fitted or failed
    note: str = ""  # why, if that was not as planned
    seconds: float = 0.0

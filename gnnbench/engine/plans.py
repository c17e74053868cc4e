"""What a worker is asked to do, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from gnnbench.digest import seed_for
from gnnbench.models.base import Hyper, Model, Trained
from gnnbench.spec.benchmark import Monitor
from gnnbench.tasks.problem import Problem, Split

JOB_STATE_BYTES = 2**29  # A job carries about this much of saved states at most, to its worker and back.


@dataclass(frozen=True)
class Stopping:
    epochs: int
    patience: int  # With 0, a run never stops early.
    monitor: Monitor


@dataclass(frozen=True, eq=False)
class Origin:
    """The run that a surviving trial was up to the last rung."""

    run: str
    pack: str  # the key of the pack that trained it
    plan: "Plan"  # That pack is trained again if the state is lost.
    state: bytes = b""


@dataclass(frozen=True, eq=False)
class Run:
    key: str
    seed: int
    params: Hyper
    split: Split
    until: int | None = None  # the rung: the epoch after which a trial pauses
    origin: Origin | None = None

    def with_state(self, state: bytes) -> Self:
        assert self.origin is not None
        return replace(self, origin=replace(self.origin, state=state))


@dataclass(frozen=True, eq=False)
class Plan:
    """A pack that is to be trained. Its runs are all final, or all trials between the same two rungs."""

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

    @property
    def start(self) -> int:
        """The number of epochs that its runs have behind them."""
        origin = self.runs[0].origin
        return 0 if origin is None else origin.plan.end

    @property
    def end(self) -> int:
        return self.runs[0].until or self.stopping.epochs

    def of(self, runs: Sequence[Run]) -> Self:
        return replace(self, runs=runs)


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "pruned", "diverged", "failed"]  # A trial that pauses is pruned, unless it is continued.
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
    states: dict[str, bytes] = field(default_factory=dict)  # of the runs that have paused, by key

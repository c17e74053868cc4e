"""What the search and the engine ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from torch import nn

from gnnbench.digest import digest
from gnnbench.models.sources import builtin_digest
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.hyperparameters import OPTIMISER, RATES, validated
from gnnbench.spec.space import Range, Space
from gnnbench.tasks.problem import Problem, Shape, Split

Hyper = dict[str, Any]  # validated Params

TRAINING: Params = {"lr": 0.01, "weight_decay": 0.0, "schedule": "constant", "lr_decay": 0.5, "lr_step": 50}
TASK_TRAINING: dict[Task, Params] = {
    "node": {"weight_decay": 5e-4},
    "graph": {"lr": 0.003, "batch_size": 32},
    "link": {},
}
TRAINING_RANGES: dict[Task, dict[str, Range]] = {
    "node": {"lr": Range(low=2e-3, high=5e-2, log=True), "weight_decay": Range(low=1e-5, high=2e-3, log=True)},
    "graph": {"lr": Range(low=5e-4, high=1e-2, log=True), "weight_decay": Range(low=1e-6, high=1e-3, log=True)},
    "link": {"lr": Range(low=1e-3, high=2e-2, log=True), "weight_decay": Range(low=1e-7, high=1e-3, log=True)},
}


class Model(ABC):
    name: str
    tasks: tuple[Task, ...] = ("node", "graph", "link")

    @property
    def digest(self) -> str:
        """Of its class and that one's source, with the other model files that it imports."""
        return digest(type(self).__qualname__, builtin_digest(type(self).__module__))

    @abstractmethod
    def defaults(self, task: Task) -> Params:
        """Every hyperparameter that it has on this task."""

    @abstractmethod
    def space(self, task: Task) -> Space: ...

    def loaded(self) -> AbstractContextManager[None]:
        """The context in which its code can run."""
        return nullcontext()

    def unfit(self, shape: Shape) -> str | None:
        """Why it cannot run on such data."""
        return None if shape.task in self.tasks else f"it is for {' and '.join(self.tasks)} tasks"

    def keys(self, task: Task) -> set[str]:
        return set(self.defaults(task))

    def accepts(self, key: str, task: Task, named: bool) -> bool:
        """`named`: the key was meant for this very model."""
        return key in self.defaults(task)

    def validated(self, params: Params, task: Task) -> Params:
        return validated(params, self.name)

    def inert(self, params: Hyper) -> dict[str, str]:
        """The keys that change nothing beside the other values, each with what it needs."""
        return {}


class Control(Model):
    """Fitted in one go, with no gradient descent."""

    @abstractmethod
    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        """Class or link scores for `items`, from the training part alone."""


class Trained(Model):
    is_user_code = False  # has code that the engine must check before it packs it, and never captures
    per_run: tuple[str, ...] = OPTIMISER + RATES  # the hyperparameters that may differ within a pack

    @abstractmethod
    def build(self, shape: Shape, params: Hyper) -> nn.Module: ...

    @abstractmethod
    def initial(self, shape: Shape, runs: Iterable[tuple[Hyper, int]]) -> Iterator[nn.Module]:
        """The untrained module of each (hyperparameters, seed) of a pack. Each is valid until the next is drawn."""

    @abstractmethod
    def inputs(self, shape: Shape) -> tuple[str, ...]:
        """The attributes of a `Batch` that its `forward` takes."""

    def unpackable(self, shape: Shape) -> str | None:
        """What would go wrong in a pack, where that is known beforehand."""
        return None

    def edge_width(self, params: Hyper) -> int:
        """About how many numbers a layer keeps per edge, for estimates of time and memory."""
        return 1

    def decay(self, name: str, params: Hyper) -> float:
        """The L2 weight of the parameter `name`."""
        return params["weight_decay"]

    def inert(self, params: Hyper) -> dict[str, str]:
        needs = {}
        if params["schedule"] != "step":
            needs["lr_step"] = "schedule=step"
            if params["schedule"] != "exponential":
                needs["lr_decay"] = "schedule=step or exponential"
        return needs

"""What the search and the engine ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from torch import nn

from gnnbench.digest import digest
from gnnbench.models.defaults import OPTIONS
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import DECAYS, PER_RUN, RATES, Hyperparameters
from gnnbench.spec.space import Space
from gnnbench.tasks.base import Needs, Task, Work, Workload
from gnnbench.tasks.problem import Part, Problem, Shape, Split

if TYPE_CHECKING:
    from gnnbench.usercode.transforms import Transform

Hyper = dict[str, Any]  # These are hyperparameter values that `Model.validated` has checked.


class Model:
    # Raise a model's version with any change that moves its numbers, or results of the old code would be reused.
    version = 1
    declared: Hyperparameters = {}  # These are the hyperparameters that this model brings, on every task.
    # A run has these keys only if they are set, so that results from before they existed keep their identity.
    optional: tuple[str, ...] = ()
    needs_classes = False
    depends_on_fold = False  # whether it is built from its fold's training part
    transform: "Transform | None" = None  # A user's entry may give any model one.

    def __init__(self, name: str, tasks: tuple[TaskName, ...]) -> None:
        self.name, self.tasks = name, tasks

    @property
    def digest(self) -> str:
        """Identify the model within the key of each of its runs."""
        return digest(self.name, self.version)

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        """Return all that can be set on this task. Their order decides which trials a seeded search proposes."""
        return self.declared

    def architectures(self, task: TaskName) -> tuple[Params, ...]:
        """Return the changes to the recipe among which the search chooses."""
        return ()

    def defaults(self, task: TaskName) -> Params:
        return {key: each.default for key, each in self.hyperparameters(task).items() if key not in self.optional}

    def space(self, task: TaskName) -> Space:
        dimensions = {key: each.search for key, each in self.hyperparameters(task).items() if each.search}
        return Space(architectures=self.architectures(task), dimensions=dimensions)

    def keys(self, task: TaskName) -> set[str]:
        """Name what can be set. On a task for which the model is skipped, its usual keys are no mistake."""
        return set(self.hyperparameters(task if task in self.tasks else self.tasks[0]))

    def accepts(self, key: str, task: TaskName, named: bool) -> bool:
        """Tell whether `key` applies to this model. It is `named` if the user wrote it for this model alone."""
        return key in self.keys(task)

    def validated(self, params: Params, task: TaskName) -> Params:
        """Convert each value to its hyperparameter's type. A value that is not allowed raises an `InputError`."""
        declared = self.hyperparameters(task)
        return {key: declared[key].validated(value, f"{self.name}: {key}") for key, value in params.items()}

    def inert(self, params: Hyper) -> dict[str, str]:
        """Map each key that has no effect, given the other values, to the setting that would give it one."""
        return {}

    def unfit(self, shape: Shape) -> str | None:
        """Return the reason why the model cannot run on such data, or None if it can."""
        if shape.task not in self.tasks:
            return f"it is for {' and '.join(self.tasks)} tasks"
        return "it predicts one class for each item" if self.needs_classes and shape.target != "classes" else None

    def uses_weights(self, shape: Shape) -> bool:
        """Tell whether the edges that the model sees count by their weights. Captions name those where they do not."""
        return False

    def used_inputs(self, shape: Shape) -> set[str] | None:
        """Name what the model uses of the data beyond `x` and the edges, or return None if it may use anything."""
        return set()

    def optional_inputs(self, params: Hyper) -> set[str]:
        """Name what it uses besides, with these hyperparameters."""
        return set()

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        """Estimate what an epoch needs beyond a stack of plain layers, or what the whole fit of a control needs."""
        return Work()

    def bound(self, task: Task, train: Part) -> Self:
        """Return the model as it is built for this data. Only a user's constructor can ask for more than its shape."""
        return self

    def loaded(self) -> AbstractContextManager[None]:
        """Return the context in which the model can be built and run. Only a user's model needs one."""
        return nullcontext()


class Control(Model, ABC):
    """A baseline that is fitted in one go, with no gradient descent."""

    @abstractmethod
    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        """Score `items` from the training part alone, in the form of a network's outputs."""


class Trained(Model, ABC):
    """A network that the engine trains with Adam."""

    is_user_code = False  # The engine vets users' code before it packs it, or captures it as a CUDA graph.
    term_replaces_loss = False  # Otherwise, a term that the module returns in training is added to the task's loss.
    per_run: tuple[str, ...] = PER_RUN + RATES  # The runs of one pack may differ in these hyperparameters.

    @abstractmethod
    def build(self, shape: Shape, params: Hyper) -> nn.Module: ...

    @abstractmethod
    def initial(self, shape: Shape, runs: Iterable[tuple[Hyper, int]]) -> Iterator[nn.Module]:
        """Yield the untrained module of each (hyperparameters, seed). The next one may overwrite its weights."""

    @abstractmethod
    def inputs(self, shape: Shape) -> tuple[str, ...]:
        """Name the attributes of a `Batch` that the module's `forward` takes."""

    def needs(self, shape: Shape) -> Needs:
        return Needs()

    def edge_width(self, params: Hyper) -> int:
        """Estimate how many numbers a layer keeps for each edge, from which time and memory are planned."""
        return 1

    def training_options(self, params: Hyper) -> Hyper:
        """Return the values by which the engine trains a run. An option that `params` lacks is at its default."""
        return {key: each.default for key, each in OPTIONS.items()} | params

    def decay(self, name: str, params: Hyper) -> float:
        """Return the weight decay of the parameter `name`."""
        return params["weight_decay"]

    def inert(self, params: Hyper) -> dict[str, str]:
        schedules = {"lr_step": ["step"], "lr_decay": ["step", "exponential", "plateau"], "lr_patience": ["plateau"]}
        needs = {
            key: f"schedule={' or '.join(names)}" for key, names in schedules.items() if params["schedule"] not in names
        }
        if not any(params[key] for key in DECAYS if key in self.per_run):
            needs["optimizer"] = "weight_decay > 0"
        return needs

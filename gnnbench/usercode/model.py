"""What all models have in common that are made from a user's code: their identity, and how they are built."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.models.base import Hyper, Model
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.models import ALL_TASKS
from gnnbench.tasks.base import Task
from gnnbench.tasks.problem import Part, Problem, Shape
from gnnbench.usercode.code import Code
from gnnbench.usercode.files import Files, reading_only
from gnnbench.usercode.interface import Interface, construct
from gnnbench.usercode.outputs import Ending
from gnnbench.usercode.sizes import Sizes
from gnnbench.usercode.sources import text_digest

# Release 0.1.0 had no versions. In their place stood this digest of its source for wrapping users' code.
_FIRST_WRAPPER = "f3111a5fb1c1c67f979c793052ddd266"


class UserCode(Model):
    version = 3  # Raise this with any change to this package that moves the numbers of a user's model.
    # `survey` finds these two, which may depend on the constructor's arguments.
    files: Files = {}
    ending: Ending = ""
    # `bound` sets these three.
    problem: Problem | None = None
    degrees: np.ndarray | None = None
    device = "cpu"

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        super().__init__(name, ALL_TASKS)
        self.code, self.interface, self.constructor = code, interface, interface.constructor
        self.depends_on_fold = "deg" in self.constructor.sizes.values()
        self._target: list[Callable[..., Any]] = []  # Copies share this, so that loading one loads all.

    def __getstate__(self) -> dict[str, Any]:
        # A worker binds the model to its own data, and must not get another fold's.
        return vars(self) | {"problem": None, "_target": []}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def digest(self) -> str:
        return self._digest(self.version)

    def _digest(self, version: int) -> str:
        return digest(self.code.digest, version, *((Path(path).name, held) for path, held in self.files.items()))

    def had_digest(self, recorded: str) -> bool:
        """Tell whether this gnnbench or an earlier one gave the same code of the user the digest `recorded`."""
        code = self.code
        # Release 0.1.0 did not know which files a model reads.
        first = digest(digest(code.name, code.fingerprint, text_digest(code.sources)), _FIRST_WRAPPER)
        return recorded in {first, *map(self._digest, range(1, self.version + 1))}

    @contextmanager
    def loaded(self) -> Iterator[None]:
        with reading_only(self.files), self.imported():
            yield

    @contextmanager
    def imported(self) -> Iterator[None]:
        """Import the user's code afresh, whichever files it reads."""
        with self.code.loaded() as target:
            self._target.append(target)
            try:
                yield
            finally:
                self._target.pop()

    def bound(self, task: Task, train: Part) -> Self:
        bound = copy(self)
        bound.problem, bound.device = task.problem, str(task.device)
        bound.degrees = np.bincount(task.degrees(train)) if self.depends_on_fold else None
        return bound

    def argument(self, key: str, task: TaskName) -> str | None:
        """Name the constructor argument that a key stands for, or return None if the key is gnnbench's."""
        return None if key in self.hyperparameters(task) and key not in self.constructor.required else key

    def keys(self, task: TaskName) -> set[str]:
        return {*self.hyperparameters(task), *self.constructor.required, *self.constructor.optional}

    def accepts(self, key: str, task: TaskName, named: bool) -> bool:
        argument, constructor = self.argument(key, task), self.constructor
        if argument is None:
            return key in self.hyperparameters(task)
        if constructor.names(argument) or (constructor.namespace and self.code.mentions(argument)):
            return True
        return named and constructor.open_ended and argument not in (constructor.inputs, constructor.outputs)

    def validated(self, params: Params, task: TaskName) -> Params:
        given = {self.argument(key, task) for key in params}
        if missing := [key for key in self.constructor.required if key not in given and key != "edge_dim"]:
            key = missing[0] if self.argument(missing[0], task) else f"layer_{missing[0]}"
            raise InputError(
                f"{self.name} needs the argument '{missing[0]}'. Give it as --set {self.name}.{key}=VALUE."
            )
        ours = {key: params[key] for key in self.hyperparameters(task) if key in params}
        return params | super().validated(ours, task)

    def used_inputs(self, shape: Shape) -> set[str] | None:
        return None

    def uses_weights(self, shape: Shape) -> bool:
        weighted = {"edge_weight", "adj", *shape.extras, *["edge_attr"] * shape.weights_in_features}
        return (used := self.used_inputs(shape)) is None or not weighted.isdisjoint(used)

    def edge_dim(self, shape: Shape) -> int | None:
        """Return the width of the edge features that the model gets, or None if it gets none."""
        return shape.edge_code_columns or shape.edge_features or None

    def constructed(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> Any:
        assert self._target, "call it inside `loaded()`"
        width, degrees = self.edge_dim(shape), None if self.degrees is None else torch.tensor(self.degrees)
        sizes = Sizes(inputs, outputs, width or 0, shape.nodes, shape.graphs, degrees, self.device)
        settings = {name: value for key, value in params.items() if (name := self.argument(key, shape.task))}
        if "edge_dim" in self.constructor.required or (width and self.constructor.names("edge_dim")):
            settings = {"edge_dim": width or 2} | settings
        return construct(self._target[-1], **self.constructor.arguments(sizes, settings))

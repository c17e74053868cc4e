"""A model's own transform of the data, such as a positional encoding. It sees no label and no held-out link."""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from torch_geometric.data import Data
from torch_geometric.transforms import Compose, ToDense

from gnnbench.data.cache import cached
from gnnbench.digest import digest
from gnnbench.errors import InputError, ModelError
from gnnbench.messages import say
from gnnbench.tasks.excerpt import excerpt
from gnnbench.tasks.problem import Part, Problem
from gnnbench.usercode import pulse
from gnnbench.usercode.code import Code, from_object, from_reference
from gnnbench.usercode.conversion import pyg_graphs, stored_form, with_stored_form
from gnnbench.usercode.files import Files, files_read, reading_only
from gnnbench.usercode.isolation import building, keeping_seeds, separate_randomness
from gnnbench.usercode.objects import describe

VERSION = 1  # Raise this with any change that alters what a transform is given, or what is made of its result.
Function = Callable[[Data], Data]


@dataclass(frozen=True)
class Transform:
    steps: tuple[tuple[Code, dict[str, Any]], ...]  # Each is a class or a function, with its arguments.
    files: Files  # those that it reads

    @classmethod
    def of(cls, given: Any, folder: Path) -> Self:
        """Read an entry's `transform`: a callable, a reference, {name: reference, ...arguments}, or a list of these."""
        steps = []
        for step in given if isinstance(given, list | tuple) else [given]:
            arguments = dict(step) if isinstance(step, dict) else {"name": step}
            name = arguments.pop("name", None)
            if not (callable(name) or (isinstance(name, str) and ":" in name)):
                raise InputError(
                    f"A transform is a callable, or is named as in {{name: pyg:AddRandomWalkPE, walk_length: 20}} or "
                    f"./my.py:my_transform, and not as {step!r}."
                )
            code = from_object(name) if callable(name) else from_reference(name, folder, "transforms")
            steps.append((code, arguments))
        return cls(tuple(steps), {})

    @property
    def name(self) -> str:
        return "+".join(code.name for code, _ in self.steps)

    @property
    def digest(self) -> str:
        steps = [(code.digest, describe(arguments)) for code, arguments in self.steps]
        return digest(VERSION, steps, [(Path(path).name, held) for path, held in self.files.items()])

    @property
    def record(self) -> dict[str, Any]:
        """What a ledger keeps of it. `Transform.of` takes the `steps`, which are empty if one lived only in memory."""
        steps = [{"name": code.reference, **arguments} for code, arguments in self.steps]
        is_plain = all(step["name"] for step in steps) and _is_json(steps)
        return {"name": self.name, "digest": self.digest, "steps": steps if is_plain else []}

    def surveyed(self, problem: Problem) -> Self:
        """Return a copy that knows its modules and files, which it shows by transforming one small graph."""
        complete = replace(self, steps=tuple((code.completed(), arguments) for code, arguments in self.steps))

        def use() -> None:
            with complete._functions() as functions, suppress(Exception):
                _transformed(next(pyg_graphs(*excerpt(problem))), functions)

        return replace(complete, files=files_read(use))

    def applied(self, problem: Problem, train: Part | None, fold: int | None, quiet: bool = False) -> Problem:
        """Transform a problem. On a link task the result is for one `fold`, and is made from its `train` links."""

        def build() -> dict[str, Any]:
            if not (fold or quiet):
                say(f"Applying {self.name}. The result is cached.")
            with reading_only(self.files), self._functions() as functions:
                # Dense matrices are made batch by batch, since all of them at once can fill the memory.
                dense = functions.pop() if problem.task == "graph" and isinstance(functions[-1], ToDense) else None
                results = [_transformed(graph, functions) for graph in pyg_graphs(problem, train)]
            return stored_form(problem, train, results, None if dense is None else dense.num_nodes or 0)

        key = digest(problem.key, self.digest, fold)
        return with_stored_form(problem, key, cached(key, build))

    @contextmanager
    def _functions(self) -> Iterator[list[Any]]:
        with ExitStack() as stack:
            stack.enter_context(separate_randomness())
            functions = []
            for code, arguments in self.steps:
                target = stack.enter_context(code.loaded())
                try:
                    inspect.signature(target).bind(*[None] * (not inspect.isclass(target)), **arguments)
                except TypeError as error:
                    raise InputError(f"The transform {code.name} cannot take its arguments: {error}.") from None
                with building():
                    made: Any = target(**arguments) if inspect.isclass(target) else target
                functions += _flattened(
                    made if inspect.isclass(target) or not arguments else partial(made, **arguments)
                )
            stack.enter_context(keeping_seeds())
            yield functions


def _flattened(function: Function) -> list[Function]:
    if isinstance(function, Compose):
        return [step for part in function.transforms for step in _flattened(part)]
    return [function]


def _transformed(graph: Data, functions: list[Function]) -> Data:
    pulse.beat()
    for function in functions:
        if not isinstance(graph := function(graph), Data):
            raise ModelError(f"its transform must return a Data, and returns a {type(graph).__name__}.")
    return graph


def _is_json(value: object) -> bool:
    with suppress(TypeError, ValueError):
        return json.loads(json.dumps(value, allow_nan=False)) == value
    return False

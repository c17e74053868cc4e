"""How a call travels to a worker: its data sets go once, and later calls name them by key."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any


def dump_call(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[bytes, dict[str, Any]]:
    """The call, and the problems that it leaves out."""
    from gnnbench.tasks.problem import Problem

    problems = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            if not isinstance(value, Problem):
                return None
            problems[value.key] = value
            return value.key

    Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump((function, args))
    return buffer.getvalue(), problems


def make_call(call: bytes, problems: Mapping[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> Any:
            return problems[key]

    function, args = Unpickler(io.BytesIO(call)).load()
    return function(*args)


class WorkerDiedError(Exception):
    """A worker was lost with a call in flight. The executor takes further calls."""


class ClusterLostError(Exception):
    def __str__(self) -> str:
        return "Lost the connection to the cluster. Finished runs are kept: run the same command again to resume."

"""How a call travels to a worker: each data set is sent once, and later calls name it by its key."""

import io
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from typing import Any

from gnnbench.errors import InputError
from gnnbench.usercode import pulse


class WatchedExecutor(Executor, ABC):
    """An executor that can tell which calls hang, and end them."""

    @abstractmethod
    def silences(self) -> dict[Future[Any], float]:
        """Return, for each call that a worker has begun, the seconds since it last made progress."""

    @abstractmethod
    def abandon(self, call: Future[Any]) -> None:
        """End the worker that is in the middle of this call. Another takes its place."""


def dump_call(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[bytes, dict[str, Any]]:
    """Return the pickled call, and the problems that it leaves out."""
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
    with pulse.beating():
        return function(*args)


def first_line(error: BaseException) -> str:
    """CUDA's errors go on with several lines of advice on debugging."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


class WorkerDiedError(Exception):
    """A worker was lost with a call in flight. The executor takes further calls."""


class GpuError(InputError):
    """A GPU does not work at all. Its arguments are the cause and the GPU's number."""

    def __str__(self) -> str:
        return "GPU {1} cannot compute: {0}. Run `gnnbench doctor`, or choose others with --device.".format(*self.args)


class ClusterLostError(Exception):
    def __str__(self) -> str:
        return "Lost the connection to the cluster. Finished runs are kept: run the same command again to resume."

"""The base classes of the sources that users' data comes from."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import PrivateAttr

from gnnbench.data.dataset import Dataset
from gnnbench.spec.base import TaskName
from gnnbench.spec.sources import Rules
from gnnbench.spec.user_sources import Memory, UserSource


class FileSource(Rules, UserSource):
    """A subclass declares its paths and options as fields. Its data is never cached, since the user may edit it."""

    @abstractmethod
    def default_task(self) -> TaskName:
        """Return the task that `gnnbench new` chooses if it is given none."""

    @abstractmethod
    def read(self, task: TaskName, regression: bool | None) -> "Reading":
        """Read the files. If `regression` is None, the labels decide whether they are classes or numbers."""


@dataclass(frozen=True, eq=False)
class Reading:
    dataset: Dataset
    settled: dict[str, Any]  # These options spell out whatever the reader had to guess, and the YAML file gets them.
    notes: tuple[str, ...] = ()  # These lines tell the user how the input was understood.
    times: Any = None  # This Arrow array shows the times that the split key "time" numbers from 1.


class PythonSource(Rules, Memory):
    """It keeps a way to read its objects again, because an older result was scored under other rules."""

    _read: Callable[[dict[str, Any], TaskName, bool | None], Reading] = PrivateAttr()

    def read_with(self, options: dict[str, Any], task: TaskName, regression: bool | None) -> Reading:
        return self._read(options, task, regression)

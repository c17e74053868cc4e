"""The base class of the file formats that users' data comes in."""

from abc import abstractmethod
from dataclasses import dataclass

from gnnbench.data.dataset import Dataset
from gnnbench.spec.base import TaskName
from gnnbench.spec.user_sources import UserSource


class FileSource(UserSource):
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
    source: FileSource  # This copy spells out whatever the reader had to guess, and `gnnbench new` saves it.
    notes: tuple[str, ...] = ()  # These lines tell the user how the input was understood.

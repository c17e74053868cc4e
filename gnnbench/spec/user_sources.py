"""What all sources of a user's data have in common."""

from pathlib import Path
from typing import Self

from gnnbench.spec.sources import Source


class UserSource(Source):
    directed: bool = False  # Unless this is set, the reverse of every edge is added.

    def anchored(self, folder: Path) -> Self:
        """Return a copy whose relative paths start at `folder`, the place of the benchmark file."""
        paths = {key: folder / value.expanduser() for key, value in self if isinstance(value, Path)}
        return self.model_copy(update=paths)


class Memory(UserSource):
    """Data that was handed over in Python, and so has no file to be read from."""

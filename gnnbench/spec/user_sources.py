"""Where a user's own data comes from."""

from pathlib import Path
from typing import Literal, Self

from gnnbench.spec.base import Frozen


class TuFolder(Frozen):
    source: Literal["tu-folder"]
    path: Path

    def anchored(self, folder: Path) -> Self:
        """With paths made absolute; they are written relative to the benchmark file's folder."""
        return self.model_copy(update={"path": folder / self.path})


UserSource = TuFolder

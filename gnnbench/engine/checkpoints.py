"""A trainer's saved state, and how the states of single runs are put together for the pack that they join."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from gnnbench.engine.adam import Adam
from gnnbench.engine.pack import Weights
from gnnbench.engine.plans import Outcome
from gnnbench.engine.stopping import Progress


@dataclass(frozen=True)
class Checkpoint:
    """A trainer between two epochs. It can be pickled, and all its tensors are on the host.

    Of a user's module it holds the parameters and buffers, and no plain attribute.
    """

    epoch: int
    outcomes: dict[str, Outcome]  # of the runs that have left the pack; the tensors have a row for each of the others
    weights: Weights
    adam: Adam
    progress: Progress
    random_state: tuple[Any, ...]
    is_whole: bool = True  # It is not if training has changed anything else in a user's module.

    def of_run(self, row: int) -> Self:
        rows = torch.tensor([row])
        weights, adam, progress = self.weights.select(rows), self.adam.select(rows), self.progress.select(rows)
        return replace(self, outcomes={}, weights=weights, adam=adam, progress=progress)

    def filled_from(self, runs: Sequence["Checkpoint"]) -> Self:
        """Overwrite each row of an untrained pack with a run's own state. The pack draws on from its first run's."""
        adam = self.adam
        adam.powers = adam.powers.repeat(1, max(run.adam.powers.shape[1] for run in runs), 1)
        own = self._trained()
        for row, run in enumerate(runs):
            # Some tensors exist only for a packmate's sake, such as a dropout rate or a plateau. They may stay fresh.
            for name in own.keys() & (saved := run._trained()).keys():
                own[name][row] = saved[name][0]
        return replace(self, epoch=runs[0].epoch, random_state=runs[0].random_state)

    def _trained(self) -> dict[tuple[str, str], Tensor]:
        """Name the tensors that training changes. The rest follows from the hyperparameters of the whole pack."""
        adam = self.adam
        groups: dict[str, Mapping[str, object]] = {
            "weights": vars(self.weights),
            "buffers": self.weights.buffers,
            "adam": {"mean": adam.mean, "square": adam.square, "powers": adam.powers},
            "plateau": adam.plateau._asdict() if adam.plateau else {},
            "progress": vars(self.progress),
            "best buffers": self.progress.buffers,
        }
        return {
            (group, name): value
            for group, values in groups.items()
            for name, value in values.items()
            if isinstance(value, Tensor)
        }

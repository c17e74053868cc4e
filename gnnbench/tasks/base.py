"""What the three tasks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gnnbench.spec.base import Params
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.problem import Problem, Split
from gnnbench.tasks.targets import Labeller, Targets


@dataclass(frozen=True)
class LoaderConfig:
    """How a pack's runs are fed."""

    splits: Sequence[Split]  # one per run
    seeds: Sequence[int]
    params: Params  # the first run's; the feed reads only those that a pack agrees in
    padded: bool  # to fixed sizes
    sparse: bool = True  # mostly-zero features may travel as a sparse matrix

    @property
    def distinct(self) -> Sequence[Split]:
        """The splits, or just one if all runs share it."""
        return self.splits[:1] if len({split.fold for split in self.splits}) == 1 else self.splits


class DeviceData(ABC):
    """A problem's data on a device, kept from pack to pack."""

    def __init__(self, problem: Problem, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.problem, self.device, self.dtype = problem, device, dtype

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=self.dtype if array.dtype.kind == "f" else None, device=self.device)

    @abstractmethod
    def loader(self, config: LoaderConfig) -> "Loader": ...


class Loader(ABC):
    """One pack's batches."""

    def __init__(self, device_data: DeviceData, config: LoaderConfig) -> None:
        self.config, self.labeller = config, Labeller(device_data.problem, config.distinct, device_data.device)

    def steps(self, epoch: int) -> Iterator[Hashable]:
        """Get each step of an epoch ready, and yield its size. Steps of one size can replay one CUDA graph."""
        yield None

    @abstractmethod
    def step(self, size: Hashable) -> tuple[Batch, Targets]:
        """The step that `steps` last got ready."""

    @abstractmethod
    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        """Batches whose outputs, joined, are those of `items`: one array for each distinct split."""

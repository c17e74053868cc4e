"""Trained runs that predict without any label: their weights, and what their folds' training parts decided."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gnnbench.engine.pack import Pack
from gnnbench.models.base import Trained
from gnnbench.tasks.base import LoaderConfig, Task
from gnnbench.tasks.batch import Batch


@dataclass(frozen=True)
class Predictor:
    model: Trained
    pack: Pack
    config: LoaderConfig

    def forward(self, task: Task, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Return the outputs [runs, items, ...] that are scored, and each run's addition to its loss, if any."""
        outputs, penalty = self.pack(batch.inputs(self.model.inputs(task.shape)))
        if self.model.is_user_code:
            self.pack.reclaim()
        return batch.scored(outputs), penalty

    @torch.no_grad()
    def outputs(self, task: Task, batches: Iterable[Batch]) -> Tensor:
        self.pack.set_training(False)
        return torch.cat([self.forward(task, batch)[0] for batch in batches], 1)

    def predict(self, task: Task, items: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Predict an array of items for each run. The task may hold other graphs than those of the training."""
        loader = task.loader(self.config)
        same = all(np.array_equal(items[0], other) for other in items)
        outputs = self.outputs(task, loader.held_out(loader.distinct(items) if same else items)).cpu().numpy()
        return [
            task.problem.target.predictions(row[: len(wanted)], fitted.target_scaler)
            for row, wanted, fitted in zip(outputs, items, self.config.preprocessing, strict=True)
        ]

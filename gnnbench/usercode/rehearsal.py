"""Runs a model for one step on an excerpt of its data, without the engine."""

from typing import Any

from torch import Tensor, nn

from gnnbench.models.base import Hyper, Trained
from gnnbench.tasks.base import LoaderConfig
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.excerpt import excerpt
from gnnbench.tasks.problem import Problem
from gnnbench.tasks.registry import TASKS


def of_one_run(batch: Batch, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value[0] if isinstance(value, Tensor) else value for name, value in batch.inputs(names).items()}


class Rehearsal:
    def __init__(self, problem: Problem) -> None:
        small, self.train = excerpt(problem)
        self.task = TASKS[problem.task](small)
        self.preprocessing = self.task.fit(self.train)

    def step(self, model: Trained, module: nn.Module, params: Hyper) -> Tensor:
        """Return the step's loss. The module may cache the graph, so it must not be trained afterwards."""
        shape, options = self.task.shape, model.training_options(params)
        config = LoaderConfig([self.preprocessing], options, False, [self.train], [0], needs=model.needs(shape))
        loader = self.task.loader(config)
        batch, truth = loader.step(next(loader.steps(0)))
        result = module(**of_one_run(batch, model.inputs(shape)))
        outputs, term = result if isinstance(result, tuple) else (result, None)
        if term is not None and config.needs.scored_labels:
            return term
        return truth.loss(batch.scored(outputs[None]))[0] + (0 if term is None else term)

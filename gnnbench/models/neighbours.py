"""Link heuristics: a pair scores the sum of a weight over its common neighbours. They have nothing to tune."""

import numpy as np

from gnnbench.data.edges import adjacency
from gnnbench.models.base import Control, Hyper
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.space import Space
from gnnbench.tasks.problem import Problem, Split


class CommonNeighbours(Control):
    name = "cn"
    tasks = ("link",)

    def weight(self, degree: np.ndarray) -> np.ndarray:
        return np.ones(len(degree))

    def defaults(self, task: Task) -> Params:
        return {}

    def space(self, task: Task) -> Space:
        return Space()

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        linked = adjacency(split.train.items, len(problem.graphs.x))
        weights = self.weight(linked.sum(1).clip(min=2))  # a common neighbour has at least two links
        chunks = np.array_split(items, len(items) // 20_000 + 1)  # hubs' rows are copied for each of their pairs
        return np.concatenate([(linked[chunk[:, 0]] * linked[chunk[:, 1]]) @ weights for chunk in chunks])


class AdamicAdar(CommonNeighbours):
    name = "aa"

    def weight(self, degree: np.ndarray) -> np.ndarray:
        return 1 / np.log(degree)


class ResourceAllocation(CommonNeighbours):
    name = "ra"

    def weight(self, degree: np.ndarray) -> np.ndarray:
        return 1 / degree

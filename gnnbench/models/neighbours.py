"""Link heuristics, which score a pair by summing a weight over its common neighbours. They have nothing to tune."""

import numpy as np

from gnnbench.data.edges import adjacency
from gnnbench.models.base import Control, Hyper
from gnnbench.tasks.problem import Problem, Split


class CommonNeighbours(Control):
    def weight(self, degree: np.ndarray) -> np.ndarray:
        return np.ones(len(degree))

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        linked = adjacency(split.train.items, len(problem.graphs.x))
        weights = self.weight(linked.sum(1).clip(min=2))  # A common neighbour has at least two links.
        # A hub's row is copied for each of its pairs, so chunks are needed to bound the memory.
        chunks = np.array_split(items, len(items) // 20_000 + 1)
        return np.concatenate([(linked[chunk[:, 0]] * linked[chunk[:, 1]]) @ weights for chunk in chunks])


class AdamicAdar(CommonNeighbours):
    def weight(self, degree: np.ndarray) -> np.ndarray:
        return 1 / np.log(degree)


class ResourceAllocation(CommonNeighbours):
    def weight(self, degree: np.ndarray) -> np.ndarray:
        return 1 / degree

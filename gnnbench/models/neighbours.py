"""Link heuristics, which score a pair by summing a weight over its common neighbours. They have nothing to tune."""

import numpy as np
from scipy.sparse import csr_array

from gnnbench.data.edges import adjacency
from gnnbench.models.base import Control, Hyper
from gnnbench.tasks.link import message_pairs
from gnnbench.tasks.problem import Problem, Split

BLOCK = 100_000  # neighbours that are looked up at once


class CommonNeighbours(Control):
    def weight(self, degree: np.ndarray) -> np.ndarray:
        return np.ones(len(degree))

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        return self.scores(adjacency(message_pairs(problem, split.train), len(problem.graphs.x)), items)

    def scores(self, linked: csr_array, items: np.ndarray) -> np.ndarray:
        nodes, degree = linked.shape[0], linked.sum(1)
        weights = self.weight(degree.clip(min=2))  # A common neighbour has at least two links.
        # Each link is one number. The last is no link, and only gives every search a place to end.
        links = np.append(np.sort(np.ravel_multi_index(linked.nonzero(), linked.shape)), nodes**2)

        def score(pairs: np.ndarray) -> np.ndarray:
            pair, neighbour = linked[pairs[:, 0]].nonzero()
            wanted = np.ravel_multi_index((pairs[pair, 1], neighbour), linked.shape)
            common = links[links.searchsorted(wanted)] == wanted
            return np.bincount(pair, weights[neighbour] * common, len(pairs))

        # Only the neighbours of a pair's smaller end are listed, so that a hub's row is not copied for each pair.
        pairs = np.take_along_axis(items, degree[items].argsort(1), 1)
        block = degree[pairs[:, 0]].cumsum() // BLOCK
        return np.concatenate(list(map(score, np.split(pairs, np.flatnonzero(np.diff(block)) + 1))))


class AdamicAdar(CommonNeighbours):
    def weight(self, degree: np.ndarray) -> np.ndarray:
        return 1 / np.log(degree)


class ResourceAllocation(CommonNeighbours):
    def weight(self, degree: np.ndarray) -> np.ndarray:
        return 1 / degree

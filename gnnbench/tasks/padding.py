"""The sizes to which batches of graphs are padded. Each size costs a CUDA graph, so there are few."""

from typing import NamedTuple

import numpy as np

LOOPS = 16  # Padding edges are loops on padding nodes, of which there are enough to keep each one's loops this few.


class PaddedSize(NamedTuple):
    graphs: int
    nodes: int
    edges: int


def size_for_all(graphs: int, needs: np.ndarray) -> PaddedSize:
    """Return the least size that holds every run's batch, given their nodes and edges as [runs, 2]."""
    nodes, edges = needs.T
    return PaddedSize(graphs, int((nodes + 1 + (edges.max() - edges) // LOOPS).max()), int(edges.max()))


class SizeLadder:
    """The sizes are half a mean batch, a mean batch, and that plus 3, 6, 12, ... standard deviations.

    So nearly all steps of a pack have one size, and graphs that are all alike get one padding node and no more.
    """

    def __init__(self, sizes: np.ndarray, graphs: int) -> None:
        """`sizes` [graphs, 2] holds the nodes and edges of the whole data set, and a batch has so many `graphs`."""
        mean, std, largest = graphs * sizes.mean(0), graphs**0.5 * sizes.std(0), graphs * sizes.max(0)
        rungs = [mean / 2, mean]
        while (rungs[-1] < largest).any():
            rungs.append(np.minimum(mean + 3 * 2 ** (len(rungs) - 2) * std, largest))
        self.limits = np.ceil(rungs).astype(int).clip(min=1)
        self.sizes = [
            PaddedSize(graphs, nodes + 1 + int(max(edges - mean[1], 0)) // LOOPS, edges)
            for nodes, edges in self.limits.tolist()
        ]

    def fitting(self, needs: np.ndarray) -> list[PaddedSize]:
        """Return the least size for each step, given the nodes and edges of its batches as [steps, runs, 2]."""
        fits = (needs.max(1)[:, None] <= self.limits).all(2)
        return [self.sizes[rung] for rung in fits.argmax(1)]

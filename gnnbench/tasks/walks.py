"""Random-walk encodings (Dwivedi et al. 2022): the chance that a walk is back at its node after each of its steps."""

from itertools import accumulate, repeat

import numpy as np
from scipy.sparse import csr_array

from gnnbench.data.dataset import Graphs
from gnnbench.data.edges import global_edges

WALK_LENGTH = 16
BLOCK = 2**20  # So many entries of dense adjacency matrices are multiplied at once.


def walk_encodings(graphs: Graphs) -> np.ndarray:
    """Return [nodes, WALK_LENGTH]. A walk leaves a node by each edge in proportion to its weight."""
    node_ptr = graphs.node_ptr[: len(graphs.edge_ptr)]  # Graphs that share their edges share their encodings too.
    sizes, nodes, sources = np.diff(node_ptr), node_ptr[-1], global_edges(graphs)[0]
    weights = np.ones(len(sources)) if graphs.edge_weight is None else graphs.edge_weight.astype(float)
    chances = weights / np.bincount(sources, weights)[sources].clip(min=1e-300)
    # The columns count within a graph, so that the rows of equally large graphs stack into square matrices.
    steps = csr_array((chances, (sources, graphs.edges[1])), shape=(nodes, sizes.max()))
    encodings = np.zeros((nodes, WALK_LENGTH))
    for size in np.unique(sizes[sizes > 0]):
        firsts, at_once = node_ptr[:-1][sizes == size], max(BLOCK // size**2, 1)
        for block in np.split(firsts, range(at_once, len(firsts), at_once)):
            rows = (block[:, None] + np.arange(size)).ravel()
            encodings[rows] = _returns(steps[rows][:, :size].toarray().reshape(-1, size, size))
    return np.tile(encodings, (len(graphs) // len(sizes), 1))


def _returns(step: np.ndarray) -> np.ndarray:
    """Return the diagonals of the powers of `step` [graphs, size, size], as [graphs × size, WALK_LENGTH]."""
    powers = accumulate(repeat(step, WALK_LENGTH), np.matmul)
    return np.stack([power.diagonal(0, 1, 2).flatten() for power in powers], 1)

"""Recognises encodings that were computed from a graph's own edges, by their names or by their values."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gnnbench.data.dataset import Graphs
from gnnbench.data.edges import adjacency, global_edges
from gnnbench.digest import seed_for

if TYPE_CHECKING:
    from scipy.sparse import csr_array

PYG_ENCODINGS = ("random_walk_pe", "laplacian_eigenvector_pe", "pestat_GPSE")
_USUAL_NAMES = re.compile(r"(.+_)?((lap|rw)?(pe|se)|pos_enc|eig_?vecs?|eigenvectors?)(_.+)?", re.IGNORECASE)
SAMPLE = 2_000
FEWEST_VALUES = 5  # A column with fewer may agree with an encoding by marking kinds of node.
TOLERANCE = 1e-3


def is_named_like_encoding(name: str) -> bool:
    return name in PYG_ENCODINGS or bool(_USUAL_NAMES.fullmatch(name))


def is_named_like_sign(name: str) -> bool:
    """PyG's `SIGN` stores the features after each hop as x1, x2 and so on."""
    return bool(re.fullmatch(r"x[1-9]\d?", name))


class Encodings:
    """Recomputes the usual encodings of an unweighted graph for a sample of its nodes, and accepts only exact fits."""

    def __init__(self, edge_index: np.ndarray, nodes: int) -> None:
        self.edge_index, self.nodes = edge_index, nodes
        self.sample = np.random.RandomState(seed_for("encodings")).permutation(nodes)[:SAMPLE]

    @cached_property
    def _graph(self) -> tuple["csr_array", np.ndarray]:
        """The sample's rows of the adjacency matrix, and every node's degree."""
        matrix = adjacency(self.edge_index.T, self.nodes)
        return matrix[self.sample], np.diff(matrix.indptr).clip(min=1)

    def name_of(self, values: np.ndarray) -> str | None:
        """Return which encoding a column with a value for each node is, if any."""
        own = values[self.sample].astype(np.float64)
        if len(np.unique(own)) < FEWEST_VALUES:
            return None
        rows, degrees = self._graph
        known = {"a random-walk encoding": 1 / degrees, "a degree profile": degrees}
        for name, of_neighbours in known.items():
            means = rows @ of_neighbours / degrees[self.sample]
            if means.std() > TOLERANCE * means.mean() and _is_multiple(own - own.mean(), means - means.mean()):
                return name
        # A value that is shared by all members of a clique is an eigenvector too, but was not computed from the links.
        varies = (values[rows.indices] != values[self.sample].repeat(np.diff(rows.indptr))).any()
        spread = rows @ (values / np.sqrt(degrees)) / np.sqrt(degrees[self.sample])
        return "an eigenvector of the Laplacian" if varies and _is_multiple(spread, own) else None

    def hold_adjacency(self, matrix: np.ndarray) -> bool:
        """Return whether the first or the last columns are zero just where the adjacency matrix is, but for loops."""
        if matrix.shape[1] < self.nodes:
            return False
        others = np.arange(self.nodes) != self.sample[:, None]
        linked = self._graph[0].astype(bool).toarray() & others
        for block in (matrix[:, : self.nodes], matrix[:, -self.nodes :]):
            # A link that is listed in one direction may be marked in either.
            marked = ((block[self.sample] != 0) | (block[:, self.sample].T != 0)) & others
            if linked.any() and not linked[others].all() and np.array_equal(marked, linked):
                return True
        return False

    def are_normalised(self, weights: np.ndarray) -> bool:
        """Return whether the edges' weights are those of `GCNNorm`, which tell the degrees of their ends."""
        degrees = np.bincount(self.edge_index[1].astype(np.int64), minlength=self.nodes).clip(min=1)
        expected = degrees[self.edge_index].prod(axis=0) ** -0.5
        return len(np.unique(expected[:SAMPLE])) >= FEWEST_VALUES and _is_multiple(weights.astype(np.float64), expected)


def encodings_in(graphs: Graphs) -> list[str]:
    """Name the nodes' arrays that hold an encoding of the edges, as far as their names or values show it."""
    nodes = graphs.node_ptr[len(graphs.edge_ptr) - 1]  # Of graphs that share their edges, the first stands for all.
    encodings = Encodings(global_edges(graphs), nodes)

    def is_encoding(name: str, values: np.ndarray) -> bool:
        columns = values[:nodes].reshape(nodes, -1).T if values.dtype.kind == "f" else ()
        return is_named_like_encoding(name) or is_named_like_sign(name) or any(map(encodings.name_of, columns))

    return [name for name, values in graphs.per_node.items() if is_encoding(name, values)]


def _is_multiple(first: np.ndarray, second: np.ndarray) -> bool:
    rest = first - second * (first @ second) / (second @ second)
    return bool(np.linalg.norm(rest) < TOLERANCE * np.linalg.norm(first))

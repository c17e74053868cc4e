"""Describes each node or graph by one row of a table, for a model that knows no graphs. No label is used."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from gnnbench.data.edges import owners
from gnnbench.tasks.columns import Columns
from gnnbench.tasks.problem import SPARSE_BELOW, Problem

WIDEST, COMPONENTS = 64, 32  # On a single graph, more features than the first are condensed to the second.
MOST_EDGE_TYPES = 8  # Up to so many types each get a mean of their own.
BLOCK = 20_000  # The graphs of a graph task are described in blocks of about so many nodes.


class Neighbours:
    """Aggregates [sources, columns] for each of `size` targets, which must ascend. A target with no source gets 0."""

    def __init__(self, sources: np.ndarray, targets: np.ndarray, size: int, weights: np.ndarray | None = None) -> None:
        self.sources, self.ptr = torch.tensor(sources).long(), torch.tensor(targets.searchsorted(np.arange(size + 1)))
        self.weights = torch.tensor(np.ones(len(targets)) if weights is None else weights).double()
        self.degree = torch.tensor(np.bincount(targets, self.weights.numpy(), size)).double()[:, None]

    def sum(self, x: Tensor) -> Tensor:
        return self._reduce(x, self.weights, "sum")

    def mean(self, x: Tensor) -> Tensor:
        return self.sum(x) / self.degree.clamp(min=1e-300)

    def max(self, x: Tensor) -> Tensor:
        return self._reduce(x, torch.ones_like(self.weights), "amax")

    def min(self, x: Tensor) -> Tensor:
        return self._reduce(x, torch.ones_like(self.weights), "amin")

    def _reduce(self, x: Tensor, values: Tensor, how: str) -> Tensor:
        shape = len(self.degree), len(x)
        matrix = torch.sparse_csr_tensor(self.ptr, self.sources, values, shape, check_invariants=False)
        return torch.sparse.mm(matrix, x, how)


def joined(*parts: Tensor) -> np.ndarray:
    """Sums are taken in float64 and rounded here, so that the order of their terms makes no threshold for a tree."""
    return torch.cat([part.float() for part in parts], 1).numpy()


def _one_hot(values: np.ndarray, columns: Columns) -> Tensor:
    return columns.one_hot(torch.from_numpy(values)[None])[0]


@lru_cache(2)
def condensed(problem: Problem) -> Tensor:
    """Return a single graph's features, standardised. If they are many, their leading singular vectors stand for them.

    A few continuous columns among many others stay apart, since a tree may need their exact thresholds.
    """
    x, continuous = _one_hot(problem.graphs.x, problem.columns).clone(), problem.continuous[problem.columns.source]
    values = x.numpy()[:, continuous].astype(float)
    x.numpy()[:, continuous] = (values - values.mean(0)) / np.where(np.ptp(values, axis=0) > 0, values.std(0), 1)
    if x.shape[1] <= WIDEST:
        return x.double()
    kept = continuous & (continuous.sum() <= WIDEST - COMPONENTS)
    rest = x.numpy()[:, ~kept]
    matrix = sparse.csr_array(rest) if np.count_nonzero(rest) < SPARSE_BELOW * rest.size else rest
    axes = randomized_svd(matrix, COMPONENTS, random_state=0, transpose=False)[2]
    return torch.cat([x[:, kept], torch.tensor(matrix @ axes.T)], 1).double()


def _neighbourhoods(
    problem: Problem, x: Tensor, sources: np.ndarray, targets: np.ndarray, rows: np.ndarray | slice
) -> Iterator[Tensor]:
    """Yield what the nodes learn from these edges, whose values are in these `rows` of the problem's arrays."""
    graphs = problem.graphs
    weights = np.ones(len(targets)) if graphs.edge_weight is None else graphs.edge_weight[rows]
    around = Neighbours(sources, targets, len(x), weights)
    yield from (around.degree, mean := around.mean(x), around.max(x), around.min(x))
    if problem.task == "node":
        yield around.mean(mean)
    if graphs.edge_attr is not None:
        values = _one_hot(graphs.edge_attr[rows], problem.edge_columns).double()
        yield Neighbours(np.arange(len(targets)), targets, len(x), weights).mean(values)
    if graphs.edge_type is not None and (types := graphs.edge_type.max(initial=0) + 1) <= MOST_EDGE_TYPES:
        for chosen in graphs.edge_type[rows] == np.arange(types)[:, None]:
            of_type = Neighbours(sources[chosen], targets[chosen], len(x), weights[chosen])
            yield from (of_type.degree, of_type.mean(x))


def with_types(problem: Problem, x: Tensor, nodes: slice = slice(None)) -> Tensor:
    """Append these nodes' one-hot types and their positions, if they have any."""
    graphs, parts = problem.graphs, [x]
    if graphs.node_type is not None:
        parts.append(torch.tensor(graphs.node_type[nodes, None] == np.arange(graphs.node_type.max() + 1)))
    if (pos := graphs.pos) is not None:
        parts.append(torch.tensor(np.resize(pos, (len(x), pos.shape[1])) if graphs.shares_topology else pos[nodes]))
    return torch.cat(parts, 1).double()


def _nodes(problem: Problem) -> np.ndarray:
    graphs, x = problem.graphs, with_types(problem, condensed(problem))
    # Condensed features also stand in the row as they are, since a single one may tell the label.
    originals = [_one_hot(graphs.x, problem.columns)] if problem.shape.features > WIDEST else []
    sources, targets = graphs.edges
    return joined(x, *map(Tensor.float, _neighbourhoods(problem, x, sources, targets, slice(None))), *originals)


def _graphs(problem: Problem, used: np.ndarray, first: int, end: int) -> np.ndarray:
    graphs, ptr = problem.graphs, problem.graphs.node_ptr[first : end + 1]
    nodes, counts = slice(ptr[0], ptr[-1]), graphs.edge_counts[first:end]
    rows = np.arange(counts.sum())
    rows = rows % max(counts[0], 1) if graphs.shares_topology else rows + graphs.edge_ptr[first]
    sources, targets = graphs.edges[:, rows] + (ptr[:-1] - ptr[0]).repeat(counts)
    x = with_types(problem, _one_hot(graphs.x[nodes], problem.columns)[:, used], nodes)
    members = Neighbours(np.arange(len(x)), owners(ptr), end - first)
    parts = x, *_neighbourhoods(problem, x, sources, targets, rows)
    return joined(members.degree, *(pool(part) for part in parts for pool in (members.sum, members.mean, members.max)))


@lru_cache(2)
def table(problem: Problem) -> np.ndarray:
    """Return [nodes or graphs, columns]. A graph's row depends on that graph alone."""
    if problem.task == "node":
        return _nodes(problem)
    # Most levels of a code, such as an atom's element, never occur.
    columns, is_code = problem.columns, problem.columns.levels > 0
    used = ~is_code[columns.source]
    used[columns.first[is_code] + problem.graphs.x[:, is_code].astype(int)] = True
    firsts = np.unique(problem.graphs.node_ptr[:-1] // BLOCK, return_index=True)[1]
    return np.concatenate([_graphs(problem, used, *ends) for ends in pairwise([*firsts, len(problem.graphs)])])

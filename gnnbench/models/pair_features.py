"""Describes pairs of nodes by the rows of a table, from the nodes' features and the training links alone."""

from itertools import combinations_with_replacement

import numpy as np
import torch
import torch.nn.functional as F

from gnnbench.data.edges import adjacency, pair_keys
from gnnbench.data.splits.sampling import stream
from gnnbench.models.aggregates import Neighbours, condensed, joined, with_types
from gnnbench.models.neighbours import AdamicAdar, CommonNeighbours, ResourceAllocation
from gnnbench.tasks.link import message_pairs
from gnnbench.tasks.problem import Part, Problem

HEURISTICS = [kind(kind.__name__, ("link",)) for kind in (CommonNeighbours, AdamicAdar, ResourceAllocation)]
ROUNDS, MOST_LINKS = 10, 50_000  # The training links become examples in so many rounds, until there are so many.
BLOCK = 10_000  # pairs that are described at once


def pair_table(problem: Problem, train: Part, pairs: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
    """Describe [pairs, 2] in the graph of the training links, without the `hidden` ones. Either end may come first."""
    links, x = message_pairs(problem, train), with_types(problem, condensed(problem))
    hidden_keys = pair_keys(train.items[slice(0) if hidden is None else hidden], len(x))
    linked = adjacency(links[~np.isin(pair_keys(links, len(x)), hidden_keys)], len(x))
    targets, sources = linked.nonzero()
    around = Neighbours(sources, targets, len(x))
    hops = list(map(F.normalize, (x, mean := around.mean(x), around.mean(mean))))

    def described(ends: torch.Tensor) -> np.ndarray:
        (u, v), at_ends = ends.T, [hop[ends] for hop in hops]
        cosines = [(a * b.flip(1)).sum((1, 2)) for a, b in combinations_with_replacement(at_ends, 2)]
        degrees = around.degree[ends, 0].sort().values
        return joined(degrees, degrees.prod(1, True), torch.stack(cosines, 1), x[u] + x[v], (x[u] - x[v]).abs())

    heuristics = np.stack([heuristic.scores(linked, pairs) for heuristic in HEURISTICS], 1)
    rest = np.concatenate(list(map(described, torch.tensor(pairs).long().split(BLOCK))))
    return np.hstack([heuristics, rest], dtype=np.float32)


def training_pairs(problem: Problem, train: Part) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the labels of training links and of as many random pairs.

    A held-out link is not in the graph that describes it, so a training link must not be either. Each round therefore
    hides its own links, and describes them and its non-links by the others.
    """
    random, rows, labels = stream("gbt"), [], []
    rounds = np.array_split(random.permutation(len(train.items)), min(ROUNDS, len(train.items)))
    for hidden in rounds[: -(-MOST_LINKS // len(rounds[0]))]:
        links = train.items[hidden[:MOST_LINKS]]
        pairs = np.concatenate([links, non_links(problem, train, links, random)])
        rows.append(pair_table(problem, train, pairs, hidden))
        labels.append(np.arange(len(pairs)) < len(links))
    return np.concatenate(rows), np.concatenate(labels).astype(np.int8)


def non_links(problem: Problem, train: Part, links: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Draw a pair of the same types of node for each link, and keep those that are no training link."""
    nodes = problem.transformed.nodes if problem.transformed else len(problem.graphs.x)
    types = np.zeros(nodes, int) if problem.graphs.node_type is None else problem.graphs.node_type[:nodes]
    counts, ends = np.bincount(types), types[links]
    pairs = types.argsort(kind="stable")[(counts.cumsum() - counts)[ends] + random.randint(counts[ends])]
    return pairs[(pairs[:, 0] != pairs[:, 1]) & ~np.isin(pair_keys(pairs, nodes), pair_keys(train.items, nodes))]

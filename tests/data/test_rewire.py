from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.stats import chisquare

from gnnbench.data.edges import build_graphs, global_edges, owners
from gnnbench.data.transforms.features import without_degrees
from gnnbench.data.transforms.rewire import LinkedPairs, shuffled_within
from gnnbench.spec.benchmark import Features


def random_graphs(undirected, typed):
    """Three graphs and one of a single node. Directed ones have some edges in both directions."""
    random, ptr = np.random.default_rng(0), np.array([0, 60, 61, 140, 200])
    edges = np.hstack([random.integers(first, end, size=(2, 250)) for first, end in pairwise(ptr)])
    edges = np.hstack([edges, edges[::-1, ::4]])
    types = {"node_type": random.integers(2, size=200), "edge_type": random.integers(2, size=edges.shape[1])}
    return build_graphs(np.zeros((200, 1)), edges, ptr, undirected=undirected, **types if typed else {})[0]


def kinds_and_types(graphs):
    if graphs.node_type is None:
        return np.zeros(len(graphs.x), int), np.zeros(graphs.edges.shape[1], int)
    return graphs.node_type, graphs.edge_type


def rewired(graphs, seed=0):
    linked = LinkedPairs.of(global_edges(graphs), *kinds_and_types(graphs))
    return linked.rewired(owners(graphs.node_ptr), np.random.RandomState(seed))


def reverses(edges, types):
    """The row of each edge's reverse, or None."""
    rows = {edge: row for row, edge in enumerate(zip(*edges, types, strict=True))}
    return [rows.get((target, source, kind)) for source, target, kind in rows]


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("undirected", [False, True])
def test_rewiring_keeps_degrees_kinds_and_graphs(undirected, typed):
    graphs = random_graphs(undirected, typed)
    (kinds, types), before, after = kinds_and_types(graphs), global_edges(graphs), rewired(graphs)
    for end in (0, 1):
        degrees = [Counter(zip(e[end], kinds[e[1 - end]], types, strict=True)) for e in (before, after)]
        assert degrees[0] == degrees[1]
    assert np.array_equal(owners(graphs.node_ptr)[after], owners(graphs.node_ptr)[before])
    assert (after[0] != after[1]).all()
    assert reverses(after, types) == reverses(before, types)  # A repeat would shorten the list.
    assert len({*zip(*before, strict=True)} & {*zip(*after, strict=True)}) < 0.35 * len(types)
    assert np.array_equal(after, rewired(graphs)) and not np.array_equal(after, rewired(graphs, 1))


@pytest.mark.parametrize(
    ("edges", "undirected", "count"),
    [
        ([(n, (n + 1) % 6) for n in range(6)], True, 70),  # 60 hexagons, and 10 pairs of triangles
        ([(0, 1), (0, 2), (0, 3), (1, 2), (3, 4)], True, 6),
        ([(0, 1), (2, 3)], True, 3),
        ([(0, 1), (2, 3)], False, 2),
    ],
)
def test_all_graphs_with_the_same_degrees_are_equally_likely(edges, undirected, count):
    copies, nodes = 3000, np.max(edges) + 1
    ptr = np.arange(copies + 1) * nodes
    edges = np.hstack([np.transpose(edges) + first for first in ptr[:-1]])
    graphs = build_graphs(np.zeros((ptr[-1], 1)), edges, ptr, undirected=undirected)[0]
    seen = Counter(map(frozenset, ([nodes, 1] @ (rewired(graphs) % nodes)).reshape(copies, -1)))
    assert len(seen) == count and chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize("edges", [[], [(0, 1)], [(0, n) for n in range(1, 5)], list(combinations(range(5), 2))])
def test_a_graph_that_its_degrees_determine_stays(edges):
    graphs = build_graphs(np.zeros((5, 1)), np.array(edges, int).reshape(-1, 2).T, undirected=True)[0]
    assert sorted(rewired(graphs).T.tolist()) == sorted(graphs.edges.T.tolist())


@pytest.mark.parametrize("undirected", [False, True])
def test_shuffling_keeps_kinds_and_both_directions_together(undirected):
    graphs, rng = random_graphs(undirected, typed=True), np.random.RandomState(0)
    edges, kinds, types = global_edges(graphs), graphs.node_type, graphs.edge_type
    for rows, kept in (
        (LinkedPairs.of(edges, kinds, types).shuffled(rng), types),
        (shuffled_within(kinds, rng), kinds),
    ):
        assert sorted(rows) == list(range(len(kept))) and np.array_equal(kept[rows], kept)
        assert np.mean(rows == np.arange(len(rows))) < 0.1
    rows, reverse = LinkedPairs.of(edges, kinds, types).shuffled(rng), reverses(edges, types)
    assert np.array_equal(kinds[edges[:, rows]], kinds[edges])
    assert [reverse[row] for row in rows] == [None if row is None else rows[row] for row in reverse]


def test_degrees_are_taken_out_of_the_features_wherever_they_stand():
    degrees, other = np.array([3, 2, 2, 1]), np.array([[1, 5], [1, 0], [0, 1], [1, 1]])

    def features(degrees):
        return np.c_[np.eye(3)[degrees.clip(max=2)], other, degrees, np.eye(6)[degrees]]

    graphs = build_graphs(features(degrees), np.array([[0, 0, 0, 1], [1, 2, 3, 2]]), undirected=True)[0]
    assert np.array_equal(without_degrees(graphs, Features(max_degree=2)).x, features(0 * degrees))
    assert np.array_equal(graphs.x, features(degrees))

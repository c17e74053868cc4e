from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from data_cases import graph, path, prepared, unordered
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gnnbench.data.dataset import Dataset, LinkFold, Links
from gnnbench.data.edges import build_graphs
from gnnbench.data.splits.hard_negatives import MAX_NODES, hard_negatives
from gnnbench.data.splits.links import NonLinks
from gnnbench.errors import InputError


def split(graphs, **protocol):
    return prepared(Dataset(graphs, None), "link", {"kind": "links", "splits": 3} | protocol).folds


def assert_sound(fold, graphs):
    links = unordered(graphs.edges.T)
    positives = np.vstack([fold.train, fold.val.positive, fold.test.positive])
    negatives = np.vstack([fold.val.negative, fold.test.negative])
    assert unordered(positives) == links
    assert len(positives) == len(links)
    assert len(unordered(negatives)) == len(negatives)
    assert unordered(negatives) <= set(map(frozenset, combinations(range(len(graphs.x)), 2))) - links
    assert [len(part.negative) for part in (fold.val, fold.test)] == [len(fold.val.positive), len(fold.test.positive)]


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(5, 25), st.floats(0.05, 0.45), st.booleans(), st.integers(0, 99))
def test_parts_and_negatives_are_disjoint_as_unordered_pairs(nodes, density, undirected, seed):
    edges = np.stack(np.nonzero(np.random.default_rng(seed).random((nodes, nodes)) < density))
    graphs, _ = build_graphs(np.ones((nodes, 1)), edges, undirected=undirected)
    assume(3 <= len(unordered(graphs.edges.T)) <= 0.8 * nodes * (nodes - 1) / 2)
    for fold in split(graphs, seed=seed):
        assert_sound(fold, graphs)


def test_negatives_of_a_path_in_thirds_do_not_overlap_when_reversed():
    for fold in split(path(10), validation=1 / 3, test=1 / 3, splits=50):
        assert_sound(fold, path(10))
        assert len(fold.train) == len(fold.val.positive) == len(fold.test.positive) == 3


def test_a_dense_graph_gives_up_its_last_non_links():
    missing = {(0, 5), (2, 3)}
    (fold,) = split(graph(6, set(combinations(range(6), 2)) - missing), splits=1)
    assert {tuple(fold.val.negative[0]), tuple(fold.test.negative[0])} == missing


def test_non_links_are_drawn_evenly():
    non_links, rng = NonLinks(np.array([[0, 1], [1, 4], [3, 4]]), 5), np.random.RandomState(0)
    firsts = np.array([non_links.sample(3, rng)[0] for _ in range(2100)])
    _, counts = np.unique(firsts, axis=0, return_counts=True)
    assert len(counts) == 7
    assert np.abs(counts - 300).max() < 60


def test_ids_past_32_bit_products_survive():
    nodes = 200_000
    graphs = graph(nodes, ((node, node + 1) for node in range(nodes - 101, nodes - 1)), np.ones((nodes, 1)))
    (fold,) = split(graphs, splits=1)
    assert unordered(np.vstack([fold.train, fold.val.positive, fold.test.positive])) == unordered(graphs.edges.T)
    assert fold.test.negative.min() >= 0
    assert 2**16 < fold.test.negative.max() < nodes


@pytest.mark.parametrize(
    ("graphs", "protocol", "message"),
    [
        (graph(5, combinations(range(5), 2)), {}, "too dense"),
        (path(3), {}, "2 links are too few"),
        (path(30), {"hard_negatives": 100}, "Lower `hard_negatives`"),
        (path(MAX_NODES + 1), {"hard_negatives": 2}, "limited to 20,000 nodes"),
    ],
)
def test_a_graph_that_cannot_be_split_is_refused(graphs, protocol, message):
    with pytest.raises(InputError, match=message):
        split(graphs, **protocol)


def test_a_given_split_that_leaks_a_reverse_is_refused():
    negative = np.array([[0, 3]])
    fold = LinkFold(np.array([[0, 1]]), Links(np.array([[1, 2]]), negative), Links(np.array([[1, 0]]), negative))
    with pytest.raises(InputError, match="nodes 0 and 1 is in two parts"):
        prepared(Dataset(path(4), None, given_folds=(fold,)), "link", {"kind": "given"})


def test_hard_negatives_keep_one_end_and_avoid_every_link():
    graphs = graph(60, nx.gnm_random_graph(60, 200, seed=0).edges)
    (fold,) = split(graphs, splits=1, hard_negatives=20)
    for part in (fold.val, fold.test):
        assert part.negative.shape == (len(part.positive), 20, 2)
        assert (part.negative[:, :10, 0] == part.positive[:, :1]).all()
        assert (part.negative[:, 10:, 1] == part.positive[:, 1:]).all()
        assert (part.negative[..., 0] != part.negative[..., 1]).all()
        assert all(len(unordered(row)) == 20 for row in part.negative)
        assert not unordered(part.negative) & unordered(graphs.edges.T)


def test_hard_negatives_are_the_winners_of_each_heuristic_on_the_training_graph():
    x = np.eye(30)
    x[20, 0] = 1
    train, held_out = np.array([[0, 1], [1, 2], [2, 3], [10, 11], [11, 12], [12, 13]]), np.array([[0, 10]])
    (negatives,) = hard_negatives(x, train, held_out, 4, np.random.RandomState(0))
    assert set(negatives[:2, 1]) == {2, 20}
    assert negatives[2:, 0].tolist() == [12, 13]

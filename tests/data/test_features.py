from dataclasses import replace

import numpy as np
import pytest
from data_cases import graph, many, path, prepared

from gnnbench.data.dataset import Dataset, Fold
from gnnbench.data.transforms.features import with_features
from gnnbench.data.transforms.subset import take_subset
from gnnbench.errors import InputError
from gnnbench.spec.benchmark import Features, Subset


def featured(graphs, kinds=(), **features):
    return with_features(Dataset(graphs, None, x_kinds=kinds, tabular=bool(kinds)), Features(**features), links=False)


def test_degrees_past_the_cap_share_the_last_column():
    dataset = featured(graph(7, [(0, leaf) for leaf in range(1, 6)]), max_degree=3)
    assert np.array_equal(dataset.graphs.x, np.eye(4)[[3, 1, 1, 1, 1, 1, 0]])
    assert dataset.feature_set == "one-hot degree up to 3"


def test_the_constant_fallback_is_recorded():
    dataset = featured(path(3), fallback="constant")
    assert (dataset.graphs.x.tolist(), dataset.feature_set) == ([[1], [1], [1]], "constant")


def test_features_of_a_link_task_say_nothing_about_its_links():
    star = graph(30, [(0, leaf) for leaf in range(1, 30)])
    first, second = (prepared(Dataset(graphs, None), "link", {"kind": "links"}).dataset for graphs in (star, path(30)))
    assert np.array_equal(first.graphs.x, second.graphs.x)
    assert len(np.unique(first.graphs.x, axis=0)) == 30
    assert first.feature_set == "64 fixed random features"


def test_row_scaling_survives_empty_and_cancelling_rows():
    x = featured(path(3, np.array([[1, 3], [0, 0], [2, -2]])), scaling="rows").graphs.x
    assert x.dtype == np.float32
    assert x.tolist() == [[0.25, 0.75], [0, 0], [0.5, -0.5]]


def test_standard_scaling_is_left_to_the_folds():
    x = np.array([[-213, 1], [762, 0]])
    dataset = featured(path(2, x), scaling="standard")
    assert np.array_equal(dataset.graphs.x, x)
    assert dataset.continuous.tolist() == [True, False]


def test_positions_are_appended_after_row_scaling_unless_turned_off():
    graphs = replace(path(2, np.array([[2], [4]])), pos=np.float32([[0, 0.5], [1, 1]]))
    dataset = featured(graphs, ("unscaled",), scaling="rows")
    assert dataset.graphs.x.tolist() == [[1, 0, 0.5], [1, 1, 1]]
    assert dataset.continuous.tolist() == [False, True, True]
    assert featured(graphs, positions=False).graphs.x.shape == (2, 1)


def numbered_stars():
    """Graph i has i + 2 nodes, and i in every value that it holds."""
    sizes = np.arange(40) + 2
    number = np.arange(40).repeat(sizes)[:, None]
    shapes = [(size, [(0, leaf) for leaf in range(1, size)]) for size in sizes]
    graphs = many(shapes, number, pos=np.tile(number, 2) / 64, edge_weight=np.arange(40).repeat(sizes - 1))
    fold = Fold(*np.split(np.arange(40), [20, 30]))
    return Dataset(graphs, (np.arange(40) % 4 == 0).astype(np.int64), given_folds=(fold,))


@pytest.mark.parametrize("size", [20, 0.5])
def test_a_subset_keeps_each_graph_with_its_label_and_part(size):
    subset = take_subset(numbered_stars(), Subset(size=size))
    graphs, (fold,) = subset.graphs, subset.given_folds
    numbers = graphs.x[graphs.node_ptr[:-1], 0].astype(int)
    assert np.array_equal(subset.graph_names, numbers)
    assert np.bincount(subset.y).tolist() == [15, 5]
    assert np.array_equal(subset.y, numbers % 4 == 0)
    assert np.array_equal(graphs.node_counts, numbers + 2)
    assert np.array_equal(np.maximum.reduceat(graphs.edges[0], graphs.edge_ptr[:-1]), numbers + 1)
    assert np.array_equal(graphs.edge_weight, numbers.repeat(graphs.edge_counts))
    assert np.array_equal(graphs.pos[:, :1] * 64, graphs.x)
    assert [*fold.train, *fold.val, *fold.test] == list(range(20))
    assert numbers[fold.train].max() < 20 <= numbers[fold.val].min() <= numbers[fold.val].max() < 30
    assert not np.array_equal(take_subset(numbered_stars(), Subset(size=size, seed=1)).graphs.node_ptr, graphs.node_ptr)


@pytest.mark.parametrize("size", [41, 0.01])
def test_a_subset_of_impossible_size_is_refused(size):
    with pytest.raises(InputError, match="from 3 to 40 graphs"):
        take_subset(numbered_stars(), Subset(size=size))


def test_a_subset_of_grids_with_a_hold_out():
    result = prepared(None, "graph", {"kind": "holdout", "test": 0.2}, subset={"size": 500})
    assert result.dataset.graphs.shares_topology
    assert result.dataset.graphs.x.shape == (500 * 64, 3)
    assert [len(part) for part in vars(result.folds[0]).values()] == [360, 40, 100]
    assert result.protocol == "one stratified split of 72/8/20 on a subset of 500 graphs"

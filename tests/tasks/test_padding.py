"""Batches are padded to few sizes, waste little, and have no long row of padding."""

import numpy as np
import toys

from gnnbench.tasks.padding import PaddedSize, SizeLadder, size_for_all


def test_graphs_of_equal_size_get_one_padding_node():
    ladder = SizeLadder(np.tile([784, 5940], (100, 1)), 32)
    assert ladder.fitting(np.array([[[32 * 784, 32 * 5940]]])) == [PaddedSize(32, 32 * 784 + 1, 32 * 5940)]


def test_graphs_that_differ_only_in_their_edges_get_little_padding_and_short_rows():
    random = np.random.default_rng(0)
    sizes = np.stack([np.full(1000, 75), random.normal(1400, 50, 1000).astype(int)], 1)
    needs = sizes[random.integers(1000, size=(50, 16, 32))].sum(2)
    for size, (nodes, edges) in zip(SizeLadder(sizes, 32).fitting(needs), needs.mT, strict=True):
        assert size.nodes < 1.05 * nodes.min() and edges.max() <= size.edges < 1.1 * edges.min()
        assert ((size.edges - edges) / (size.nodes - nodes)).max() < 40


def test_every_batch_fits_even_with_a_giant_graph():
    sizes = np.array([[30, 60]] * 599 + [[3000, 90_000]])
    needs = np.array([[[0, 0]], [[960, 1920]], [[3930, 91_860]], [[96_000, 2_880_000]]])
    for size, ((nodes, edges),) in zip(SizeLadder(sizes, 32).fitting(needs), needs, strict=True):
        assert size.nodes > nodes and size.edges >= edges


def test_a_held_out_batch_has_enough_padding_nodes_for_its_padding_edges():
    size = size_for_all(4, np.array([[100, 200], [90, 5000]]))
    assert size.edges == 5000 and (5000 - 200) / (size.nodes - 100) <= 16


def test_a_pack_meets_few_sizes():
    loader = toys.trainer(toys.plan("gin", "graph", [{}] * 10)).loader
    assert len({size for epoch in range(300) for size in loader.steps(epoch)}) <= 4

"""Planned memory against the measured peak, and the controls that had to be rewritten to fit their plans."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from memory_cases import hub, large_graphs, many_classes, many_graphs, many_links, many_relations, measure
from scipy import sparse

from gnnbench.data.edges import adjacency
from gnnbench.models import neighbours, wl
from gnnbench.models.registry import MODELS

SLACK = 2**24  # A process's memory moves by about this many bytes whatever it does.


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux's record of peak memory")
@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("gcn", many_classes),
        ("labelprop", many_classes),
        ("wl", many_graphs),
        ("cn", hub),
        ("gbt", hub),
        ("gine", large_graphs),
        ("rgcn", many_relations),
        ("ncn", many_links),
    ],
)
def test_memory_is_within_a_factor_of_two_of_the_plan(name, case):
    # In a used process, memory that was freed earlier would hide the peak.
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        planned, peak = fresh.submit(measure, name, case).result()
    assert planned / 2 - SLACK < peak < planned * 2


@pytest.mark.parametrize("name", ["cn", "aa", "ra"])
@pytest.mark.parametrize("block", [7, 10**6])
def test_link_heuristics_have_the_bits_of_a_product_of_rows(monkeypatch, name, block):
    monkeypatch.setattr(neighbours, "BLOCK", block)
    (problem, split), model = hub(np.random.default_rng(0), 25), MODELS[name]
    linked, pairs = adjacency(split.train.items, 26), np.argwhere(np.ones((26, 26)))
    expected = (linked[pairs[:, 0]] * linked[pairs[:, 1]]) @ model.weight(linked.sum(1).clip(min=2))
    assert np.array_equal(model.predict(problem, split, {}, pairs), expected)


def test_the_kernel_has_the_bits_of_one_product():
    counts = sparse.csr_array(np.random.default_rng(0).random((2 * wl.BLOCK + 3, 40)).round(1))
    assert np.array_equal(wl.kernel(counts, counts[:50]), (counts @ counts[:50].T).toarray())

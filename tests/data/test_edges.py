import numpy as np
import pytest
from data_cases import graph
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnbench.data.edges import build_graphs, global_edges, link_pairs
from gnnbench.errors import InputError


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=4),
    st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=150),
    st.booleans(),
)
def test_agrees_with_a_plain_dictionary(sizes, pairs, undirected):
    owner = np.repeat(np.arange(len(sizes)), sizes)
    pairs = [(a % len(owner), b % len(owner)) for a, b in pairs if len(owner)]
    pairs = [(a, b) for a, b in pairs if owner[a] == owner[b]]
    first_row = {}
    for row, (a, b) in enumerate(pairs):
        if a != b:
            first_row.setdefault((a, b), row)
    distinct, loops = len(first_row), sum(a == b for a, b in pairs)
    if undirected:
        first_row = {(b, a): row for (a, b), row in first_row.items()} | first_row
    expected = sorted(first_row, key=lambda pair: pair[::-1])
    given_ = np.zeros((len(owner), 1)), np.array(pairs).reshape(-1, 2).T, np.cumsum([0, *sizes])
    rows = np.arange(len(pairs))

    graphs, cleaned = build_graphs(*given_, undirected=undirected, edge_weight=rows, edge_attr=-rows[:, None])

    assert list(map(tuple, global_edges(graphs).T)) == expected
    assert graphs.edge_weight.tolist() == (-graphs.edge_attr[:, 0]).tolist() == [first_row[pair] for pair in expected]
    assert graphs.edge_counts.tolist() == [sum(owner[a] == g for a, _ in expected) for g in range(len(sizes))]
    assert np.array_equal(build_graphs(*given_, undirected=undirected)[0].edges, graphs.edges)
    assert cleaned.get("self-loops dropped", 0) == loops
    assert cleaned.get("repeated edges dropped", 0) == len(pairs) - loops - distinct
    assert cleaned.get("reverse edges added", 0) == len(expected) - distinct


@pytest.mark.parametrize(
    ("nodes", "dtype"), [(256, np.uint8), (257, np.int16), (2**15, np.int16), (2**15 + 1, np.int32), (10**5, np.int32)]
)
def test_the_last_id_fits_the_smallest_type(nodes, dtype):
    graphs = graph(nodes, [(nodes - 1, nodes - 2)])
    assert graphs.edges.dtype == dtype
    assert link_pairs(graphs).tolist() == [[nodes - 2, nodes - 1]]


@pytest.mark.parametrize(
    ("edge", "problem"), [((0, 4), "not exist"), ((-1, 0), "not exist"), ((1, 2), "two different")]
)
def test_a_bad_edge_is_named(edge, problem):
    with pytest.raises(InputError, match=f"Edge 1 .*{problem}"):
        build_graphs(np.zeros((4, 1)), np.array([(0, 1), edge]).T, np.array([0, 2, 4]), undirected=True)


def test_positions_keep_their_proportions():
    graphs, _ = build_graphs(np.zeros((2, 1)), np.zeros((2, 0)), undirected=True, pos=np.array([[-2, 5], [2, 7]]))
    assert graphs.pos.tolist() == [[0, 0], [1, 0.5]]

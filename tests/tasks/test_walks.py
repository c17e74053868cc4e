"""Random-walk encodings against PyG's transform."""

import numpy as np
import pytest
import torch
import toys
from torch_geometric.data import Data
from torch_geometric.transforms import AddRandomWalkPE

from gnnbench.data.dataset import Graphs
from gnnbench.data.edges import global_edges
from gnnbench.tasks import walks


@pytest.mark.parametrize("block", [1, walks.BLOCK])
def test_the_encodings_are_those_of_pyg(block, monkeypatch):
    monkeypatch.setattr(walks, "BLOCK", block)
    graphs = toys.toy("graph")[0].graphs
    data = AddRandomWalkPE(walks.WALK_LENGTH)(Data(torch.tensor(graphs.x), torch.tensor(global_edges(graphs))))
    np.testing.assert_allclose(walks.walk_encodings(graphs), data.random_walk_pe, atol=1e-6)


def test_graphs_that_share_their_edges_each_get_the_encodings():
    path = np.array([[1, 0, 2, 1], [0, 1, 1, 2]], np.uint8)
    graphs = Graphs(np.ones((6, 1), "f"), np.array([0, 3, 6]), path, np.array([0, 4]))
    assert walks.walk_encodings(graphs)[:, :2].tolist() == [[0, 0.5], [0, 1], [0, 0.5]] * 2

"""Codes and weights reach a user's model as the data has them."""

import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, GINEConv, MessagePassing, global_add_pool

import gnnbench

QUICK = {"trials": 0, "seeds": 2, "epochs": 25, "mlflow": False, "workers": 1, "pack": 2}


class Molecular(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.atoms, self.bonds = nn.ModuleList(nn.Embedding(6, 16) for _ in range(in_channels)), nn.Embedding(3, 16)
        self.conv, self.head = GINEConv(nn.Linear(16, 16)), nn.Linear(16, out_channels)

    def forward(self, x, edge_index, edge_attr, batch):
        x = sum(embed(x[:, column]) for column, embed in enumerate(self.atoms))
        x = self.conv(x, edge_index, self.bonds(edge_attr[:, 0])).relu()
        return self.head(global_add_pool(x, batch)).softmax(1)


class BondConv(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear, self.bonds = nn.Linear(in_channels, out_channels), nn.Embedding(3, out_channels)

    def forward(self, x, edge_index, edge_attr):
        return self.propagate(edge_index, x=self.linear(x), bonds=self.bonds(edge_attr[:, 0]))

    def message(self, x_j, bonds):
        return x_j + bonds


class Weighted(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = GCNConv(in_channels, out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        if len(x) == 40:  # The survey before training has a smaller graph.
            low = edge_index.min(0).values % 2 == 0
            assert edge_weight[~low].min() > 2.9 * edge_weight[low].max() and abs(edge_weight.mean() - 1) < 0.2
        return self.conv(x, edge_index, edge_weight)


def test_models_with_embeddings_get_integer_codes(tmp_path):
    torch.manual_seed(0)
    ring = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    graphs = [
        Data(torch.randint(6, (4, 2)), ring, torch.full((4, 1), number % 3), y=torch.tensor([int(number % 3 == 1)]))
        for number in range(120)
    ]
    models = [Molecular, BondConv, "pyg:GATv2Conv", "gatedgcn"]
    results = gnnbench.run(
        gnnbench.from_pyg(graphs, folds=2, edge_features="edge_attr"), models=models, out=tmp_path, **QUICK
    )
    assert results.complete, results.problems()
    assert (results.leaderboard().set_index("model")["mean"].drop("GATv2Conv") > 0.85).all()


@pytest.mark.parametrize("task", ["node", "link"])
def test_weights_reach_a_users_model_and_the_caption_names_those_that_take_none(task, tmp_path):
    torch.manual_seed(0)
    edges = torch.combinations(torch.arange(40))[::5].T
    data = Data(torch.randn(40, 3), edges, y=torch.randint(2, (40,)), edge_weight=1000 + 2000.0 * (edges[0] % 2))
    benchmark, models = gnnbench.from_pyg(data, task=task, folds=2), [Weighted, "pyg:SAGEConv", "gcn"]
    results = gnnbench.run(benchmark, models=models, out=tmp_path, **QUICK | {"epochs": 2})
    assert results.complete, results.problems()
    assert results.leaderboard().query("ignores_weights")["model"].tolist() == ["SAGEConv"]


class Floating(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = GCNConv(in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


def test_a_model_that_fails_on_codes_is_told_how_to_get_floats(tmp_path):
    nodes = torch.arange(40)
    data = gnnbench.from_pyg(Data(nodes[:, None] % 5, nodes.view(2, -1), y=nodes % 2), codes=True, folds=2)
    results = gnnbench.run(data, models=[Floating, "mlp"], out=tmp_path, **QUICK | {"epochs": 1})
    assert "`codes=False` gives floats" in " ".join(results.problems())


class Zinc(nn.Module):
    def __init__(self, in_channels, out_channels, atom_rank=2):
        super().__init__()
        self.atoms, self.bonds, self.atom_rank = nn.Embedding(28, 16), nn.Embedding(4, 16), atom_rank
        self.conv, self.head = GINEConv(nn.Linear(16, 16)), nn.Linear(16, out_channels)

    def forward(self, x, edge_index, edge_attr, batch):
        assert (x.ndim, edge_attr.ndim) == (self.atom_rank, 1)
        x = self.conv(self.atoms(x.squeeze()), edge_index, self.bonds(edge_attr)).relu()
        return self.head(global_add_pool(x, batch)).softmax(1)


class FlatBondConv(BondConv):
    def forward(self, x, edge_index, edge_attr):
        return self.propagate(edge_index, x=self.linear(x), bonds=self.bonds(edge_attr))


@pytest.mark.parametrize("atoms", [(4, 1), (4,)])
def test_codes_keep_their_rank_also_when_saved(atoms, tmp_path):
    torch.manual_seed(0)
    ring = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    graphs = [Data(torch.randint(28, atoms), ring, torch.randint(3, (4,)), y=ring[0, [n % 2]]) for n in range(40)]
    data, budget = gnnbench.from_pyg(graphs, folds=2), QUICK | {"epochs": 1, "set": {"Zinc.atom_rank": len(atoms)}}
    for number, benchmark in enumerate([data, data.save(tmp_path / "mine.yaml")]):
        results = gnnbench.run(benchmark, models=[Zinc, FlatBondConv], out=tmp_path / str(number), **budget)
        assert results.complete, results.problems()

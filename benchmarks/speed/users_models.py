"""Models as their users would write them, with nothing of gnnbench in them."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, GINConv, GraphConv, TopKPooling, global_add_pool, global_mean_pool


class UsersGCN(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(in_channels, 16, cached=True), GCNConv(16, out_channels, cached=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.first(F.dropout(x, 0.5, self.training), edge_index).relu()
        return self.second(F.dropout(x, 0.5, self.training), edge_index)


class UsersGIN(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, width: int = 64, dropout: float = 0.5) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            GINConv(nn.Sequential(nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width)))
            for inputs in (in_channels, width, width)
        )
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, out_channels)
        )

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.head(global_add_pool(x, batch))


class UsersTopK(nn.Module):
    """It chooses nodes by their scores, so each run has another graph, and must train alone."""

    def __init__(self, in_channels: int, out_channels: int, width: int = 64) -> None:
        super().__init__()
        self.first, self.pool, self.second = GraphConv(in_channels, width), TopKPooling(width), GraphConv(width, width)
        self.head = nn.Linear(width, out_channels)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        x, edge_index, _, batch, _, _ = self.pool(self.first(x, edge_index).relu(), edge_index, batch=batch)
        return self.head(global_mean_pool(self.second(x, edge_index).relu(), batch))

"""A GCN as its user would write it, with nothing of gnnbench in it."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GCNConv


class UsersGCN(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(in_channels, 16, cached=True), GCNConv(16, out_channels, cached=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.first(F.dropout(x, 0.5, self.training), edge_index).relu()
        return self.second(F.dropout(x, 0.5, self.training), edge_index)

"""The usual first models for citation graphs."""

from torch import nn
from torch_geometric.nn import GCNConv


class SmallGcn(nn.Module):
    """Two GCN layers of width 16, and a linear output."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first, self.second, self.out = GCNConv(in_channels, 16), GCNConv(16, 16), nn.Linear(16, out_channels)

    def forward(self, x, edge_index):
        return self.out(self.second(self.first(x, edge_index).relu(), edge_index).relu())


class AutoEncoder(nn.Module):
    """A graph auto-encoder's encoder. The link task decodes its embeddings by their inner products."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first = GCNConv(in_channels, 2 * out_channels, cached=True)
        self.second = GCNConv(2 * out_channels, out_channels, cached=True)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)

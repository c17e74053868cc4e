"""Three convolutions with ReLU and dropout, then a two-layer head: GCN for nodes, GIN with mean pooling for graphs."""

import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GCNConv, GINConv, global_mean_pool


class GcnStack(nn.Module):
    search_space = {"hidden": [32, 64]}

    def __init__(self, in_channels, out_channels, hidden=32, dropout=0.25):
        super().__init__()
        self.dropout = dropout
        self.convs = nn.ModuleList(self.convolution(width, hidden) for width in (in_channels, hidden, hidden))
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.Dropout(dropout), nn.Linear(hidden, out_channels))

    def convolution(self, inputs, outputs):
        return GCNConv(inputs, outputs)

    def embed(self, x, edge_index):
        for conv in self.convs:
            x = F.dropout(conv(x, edge_index).relu(), self.dropout, self.training)
        return x

    def forward(self, x, edge_index):
        return self.head(self.embed(x, edge_index))


class GinStack(GcnStack):
    def convolution(self, inputs, outputs):
        return GINConv(nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Linear(outputs, outputs)))

    def forward(self, x, edge_index, batch):
        return self.head(global_mean_pool(self.embed(x, edge_index), batch))

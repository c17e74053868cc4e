"""A user's layer and whole model, whose training curves are kept."""

import torch
from torch import nn
from torch_geometric.nn import GCNConv, MessagePassing, global_mean_pool


class Layer(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__(aggr="sum")
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        x = self.linear(x)
        return x + self.propagate(edge_index, x=x) / 4


class Whole(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv, self.out = GCNConv(in_channels, 8), nn.Linear(8, out_channels)

    def forward(self, x, edge_index, batch=None):
        x = self.conv(x, edge_index).tanh()
        if self.training:  # F.dropout would draw other masks where torch is built without MKL.
            x = x * (torch.rand_like(x) > 0.3) / 0.7
        return self.out(x if batch is None else global_mean_pool(x, batch))

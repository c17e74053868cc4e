"""Hand-written message-passing layers, which gnnbench puts in its skeleton."""

import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import degree, scatter


class NormalisedConv(MessagePassing):
    """h_i' = unit(W_self h_i + sum_j W h_j / sqrt(d_i d_j))"""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.neighbours, self.own = nn.Linear(in_channels, out_channels), nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        scale = degree(edge_index[1], len(x)).clamp(min=1).rsqrt()[:, None]
        return self.propagate(edge_index, h=self.neighbours(x), scale=scale, own=self.own(x))

    def message(self, h_j, scale_i, scale_j):
        return scale_i * scale_j * h_j

    def aggregate(self, messages, index, dim_size):
        return scatter(messages, index, dim_size=dim_size, reduce="sum")

    def update(self, summed, own):
        return F.normalize(summed + own)


class SumConv(MessagePassing):
    """h_i' = W sum_j h_j + b"""

    def __init__(self, in_channels, out_channels):
        super().__init__(aggr="sum")
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.linear(self.propagate(edge_index, x=x))

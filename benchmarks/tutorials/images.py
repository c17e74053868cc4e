"""Digits as superpixel graphs, and as images."""

import torch
from torch import nn
from torch_geometric.nn import GCNConv, global_max_pool, global_mean_pool


class TanhGcn(nn.Module):
    """Four GCN layers of width 64 with tanh, mean and max pooling, and a linear output."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.convs = nn.ModuleList(GCNConv(width, 64) for width in (in_channels, 64, 64, 64))
        self.out = nn.Linear(2 * 64, out_channels)

    def forward(self, x, edge_index, batch):
        for conv in self.convs:
            x = conv(x, edge_index).tanh()
        return self.out(torch.cat([global_mean_pool(x, batch), global_max_pool(x, batch)], 1))


class Cnn(nn.Module):
    """One 3×3 convolution of 32 channels and a hidden layer of 128. A grid's nodes are its pixels, row by row."""

    def __init__(self, in_channels, out_channels, side=28):
        super().__init__()
        self.side = side
        self.features = nn.Sequential(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Flatten())
        self.head = nn.Sequential(nn.Linear(32 * (side - 2) ** 2, 128), nn.ReLU(), nn.Linear(128, out_channels))

    def forward(self, x, edge_index, batch):
        return self.head(self.features(x[:, 0].reshape(-1, 1, self.side, self.side)))

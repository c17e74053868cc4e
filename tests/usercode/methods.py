"""Methods in the forms in which papers' code has them. Most are one small network, written in another way."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LinearRegression, LogisticRegression
from torch import nn
from torch_geometric.nn import GAE, VGAE, DenseGraphConv, GCNConv, GraphConv, PNAConv, global_add_pool
from torch_geometric.utils import to_torch_coo_tensor


class Plain(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv, self.head = GraphConv(in_channels, 8), nn.Linear(8, out_channels)

    def run(self, x, edge_index, batch=None):
        h = self.conv(x, edge_index).tanh()
        return self.head(h if batch is None else global_add_pool(h, batch))

    def forward(self, x, edge_index, batch=None):
        return self.run(x, edge_index, batch)


class TakesDataset(Plain):
    def __init__(self, dataset):
        assert dataset[0].x.shape == (dataset[0].num_nodes, dataset.num_node_features)
        super().__init__(dataset.num_features, dataset.num_classes)

    def forward(self, data):
        return self.run(data.x, data.edge_index, data.batch)


class TakesArguments(Plain):
    def __init__(self, args):
        super().__init__(args.nfeat, args["num_classes"])
        self.scale = getattr(args, "scale", 1)

    def forward(self, batch):
        return self.scale * self.run(batch["x"], batch.edge_index, batch.batch)


class TakesGraphCount(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.norms = nn.ModuleList([nn.BatchNorm1d(8), nn.BatchNorm1d(8)])

    def forward(self, data):
        h = self.norms[0](self.conv(data.x, data.edge_index))
        return self.head(self.norms[1](global_add_pool(h, data.batch, data.num_graphs)))


class OtherOrder(Plain):
    def forward(self, edge_index, x, *, batch=None):
        return self.run(x, edge_index, batch)


class ReturnsMore(Plain):
    def forward(self, x, edge_index, batch=None):
        return self.run(x, edge_index, batch), x, None, [1]


class RestatesLoss(Plain):
    def loss(self, pred, target):
        if pred.ndim == 1 and self.head.out_features > 1:
            return F.binary_cross_entropy_with_logits(pred, target)
        return F.mse_loss(pred, target) if target.is_floating_point() else F.cross_entropy(pred, target)


class Penalised(Plain):
    def forward(self, x, edge_index, batch=None):
        return self.run(x, edge_index, batch), self.head.weight.square().sum()


class OwnLoss(Penalised):
    def loss(self, out, y, edge_index):
        assert len(edge_index) == 2
        return F.multi_margin_loss(out[0], y) + 0.5 * out[1]


class FlatRegression(RestatesLoss):
    def forward(self, x, edge_index, batch=None):
        return self.run(x, edge_index, batch).squeeze(1)


class Embeds(Plain):
    def __init__(self, in_channels, out_channels, num_nodes):
        super().__init__(in_channels, out_channels)
        self.free, self.mix = nn.Parameter(torch.randn(num_nodes, in_channels)), nn.LazyLinear(in_channels)

    def forward(self, x, edge_index):
        return self.run(self.mix(x + self.free), edge_index)


class Pna(nn.Module):
    def __init__(self, in_channels, out_channels, deg):
        super().__init__()
        self.conv = PNAConv(in_channels, out_channels, ["mean"], ["amplification"], deg)
        self.register_buffer("deg", deg)

    def forward(self, x, edge_index, batch=None):
        out = self.conv(x, edge_index)
        return out if batch is None else global_add_pool(out, batch)


class DotDecoder(Plain):
    def decode(self, z, pairs):
        return (z[pairs[0]] * z[pairs[1]]).sum(1)


class SquashingDecoder(Plain):
    def decode(self, z, edge_index):
        return (z[edge_index[0]] * z[edge_index[1]]).sum(1, keepdim=True).sigmoid()


class OnlyEncodes(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.plain = Plain(in_channels, out_channels)

    def encode(self, x, edge_index):
        return self.plain(x, edge_index)

    decode = DotDecoder.decode


class ScoresPairs(DotDecoder):
    def forward(self, x, edge_index, edge_label_index):
        return self.decode(self.run(x, edge_index), edge_label_index)


class ScoresPairsOfData(DotDecoder):
    def forward(self, data):
        return self.decode(self.run(data.x, data.edge_index), data.edge_label_index)


class ScoresAllPairs(Plain):
    def forward(self, x, edge_index):
        return (z := self.run(x, edge_index)) @ z.T, z


class Variational(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.mu, self.logstd = GCNConv(in_channels, out_channels), GCNConv(in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.mu(x, edge_index), self.logstd(x, edge_index)


def autoencoder(in_channels, out_channels):
    return GAE(GCNConv(in_channels, out_channels))


def variational(in_channels, out_channels):
    return VGAE(Variational(in_channels, out_channels))


class Encoded(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels + 3, out_channels)

    def forward(self, x, edge_index, pe, batch=None):
        return self.run(torch.cat([x, pe], 1), edge_index, batch)


class Dense(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.dense = DenseGraphConv(in_channels, 8)
        self.dense.lin_rel, self.dense.lin_root = self.conv.lin_rel, self.conv.lin_root

    def forward(self, x, adj, mask):
        return self.head((self.dense(x, adj.mT, mask).tanh() * mask[..., None]).sum(1))


class TakesMatrix(Plain):
    def forward(self, x, adj):
        mapped = torch.spmm(adj, F.linear(x, self.conv.lin_rel.weight))
        return self.head((mapped + self.conv.lin_rel.bias + self.conv.lin_root(x)).tanh())


def with_matrix(data):
    data.adj = to_torch_coo_tensor(data.edge_index.flip(0), size=len(data.x))
    return data


class TakesSecondEdges(Plain):
    def forward(self, data):
        return self.run(data.x, data.copied_index, data.batch)


def with_second_edges(data):
    data.copied_index = data.edge_index.clone()
    return data


class Linear:
    search_space = {"c": [0.1, 10.0]}

    def __init__(self, c=1.0):
        self.c = c

    def features(self, data):
        return (data.x if data.batch is None else global_add_pool(data.x, data.batch, data.num_graphs)).numpy()

    def fit(self, data):
        self.model = LinearRegression() if data.y.is_floating_point() else LogisticRegression(C=self.c)
        self.model.fit(self.features(data)[data.train_mask], data.y[data.train_mask])

    def predict(self, data):
        return getattr(self.model, "predict_proba", self.model.predict)(self.features(data))


class GivesClasses(Linear):
    def predict(self, data):
        return self.model.predict(self.features(data))


class Neighbours:
    def fit(self, data):
        self.adj = np.zeros((data.num_nodes, data.num_nodes))
        self.adj[tuple(data.edge_index)] = 1

    def predict(self, data, pairs):
        return 2 + (self.adj[pairs[0]] * self.adj[pairs[1]]).sum(1)


class Guesses:
    def __init__(self, out_channels):
        self.classes = out_channels

    def fit(self, data):
        torch.manual_seed(0)

    def predict(self, data):
        return torch.randn(data.num_nodes, self.classes)


class MasksItsLoss(Plain):
    def forward(self, x, edge_index, batch=None):
        return (out := self.run(x, edge_index, batch)), out

    def loss(self, out, y, train_mask):
        return (F.cross_entropy(out[0], y) + F.cross_entropy(out[1][train_mask], y)) / 2


class ListsLosses(Plain):
    def forward(self, x, edge_index):
        return (out := self.run(x, edge_index)), [out.square().mean(), out.abs().mean()]


class NamesLosses(Plain):
    def forward(self, x, edge_index):
        return (out := self.run(x, edge_index)), {"size": out.square().mean()}


class Regularised(Plain):
    def regularizer(self):
        return self.head.weight.abs().sum()


class HasSecondLoss(Plain):
    def loss_smooth(self, out):
        return out.var()


class HasOptimiser(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.sgd = torch.optim.SGD(self.parameters(), 0.1)


class CutsGradients(Plain):
    def loss(self, out, y):
        return torch.tensor(F.cross_entropy(out, y).item(), requires_grad=True)


class DecodesApart(Plain):
    def decode(self, z, pos_edge_index, neg_edge_index):
        return DotDecoder.decode(self, z, torch.cat([pos_edge_index, neg_edge_index], 1))


class DecodesUnnamed(Plain):
    def decode(self, z, e):
        return DotDecoder.decode(self, z, e)


class LossUnnamed(Plain):
    def loss(self, a, b):
        return F.mse_loss(a, b)


class ListsLayers(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.more, self.again = [nn.Linear(in_channels, in_channels)], [self.head]

    def forward(self, x, edge_index):
        return self.run(self.more[0](x), edge_index)


class AlwaysDrops(Plain):
    def forward(self, x, edge_index):
        return self.run(F.dropout(x), edge_index)


class RescoresPairs(Plain):
    def loss(self, out, y, z, pairs):
        return F.binary_cross_entropy_with_logits(DotDecoder.decode(self, z, pairs), y)


class RescoresDecoded(RescoresPairs):
    decode = DotDecoder.decode


class RescoresLabelIndex(RescoresPairs):
    def loss(self, out, y, z, edge_label_index):
        return super().loss(out, y, z, edge_label_index)


class LacksEmbeddings(RescoresPairs):
    forward = ScoresAllPairs.forward

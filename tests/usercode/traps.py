"""Users' code that a careless pack would get wrong. Each class changes one step of a plain layer or model."""

import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import manual_seed, nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import GCNConv, MessagePassing, SAGEConv, global_mean_pool
from torch_geometric.utils import degree, dropout_edge, to_dense_batch

STEPS, GRAPHS, GENERATOR = [0], {}, np.random.default_rng(0)


class Net(nn.Module):
    def __init__(self, in_channels, out_channels, dropout=0.0):
        super().__init__()
        self.dropout = dropout
        self.first, self.second = GCNConv(in_channels, 8), GCNConv(8, out_channels)
        self.prepare(in_channels, out_channels)

    def prepare(self, inputs, outputs):
        pass

    def before(self, x):
        return x

    def between(self, h):
        return h

    def forward(self, x, edge_index, batch=None):
        h = F.dropout(self.between(self.first(self.before(x), edge_index).tanh()), self.dropout, self.training)
        out = self.second(h, edge_index)
        return out if batch is None else global_mean_pool(out, batch)


class Normed(Net):
    def prepare(self, inputs, outputs):
        self.norm = nn.BatchNorm1d(8)

    def between(self, h):
        return self.norm(h)


class Cached(Net):
    def prepare(self, inputs, outputs):
        self.first = GCNConv(inputs, 8, cached=True)


class Lazy(Net):
    def prepare(self, inputs, outputs):
        self.first, self.mix = GCNConv(-1, 8, cached=True), nn.LazyLinear(8)

    def between(self, h):
        return self.mix(h)


class EditsInput(Net):
    def before(self, x):
        x[:, :10] += 1
        x.mul_(2)
        return x


class EditsEdges(Net):
    def forward(self, x, edge_index):
        edge_index[0] = edge_index[0] // 2
        return super().forward(x, edge_index)


class Transposes(Net):
    def before(self, x):
        return x @ (x.T @ x.data) + x.unsqueeze_(0).size(0)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x)
        return x * scale

    @staticmethod
    def backward(ctx, grad):
        return grad, 2 * (grad * ctx.saved_tensors[0]).sum(0)


class CustomFunction(Net):
    def prepare(self, inputs, outputs):
        self.scale = nn.Parameter(torch.ones(inputs))

    def before(self, x):
        return Doubled.apply(x, self.scale)


class Scripted(Net):
    def before(self, x):
        return torch.jit.CompilationUnit("def signs(x):\n  return (x > 0).float()\n").signs(x)


class Strict(Net):
    def before(self, x):
        assert type(x) is torch.Tensor
        return x


class DropsInput(Net):
    def before(self, x):
        return F.dropout(x, 0.5, self.training)


class DropsInPlace(Net):
    def before(self, x):
        return F.dropout(x, 0.5, self.training, inplace=True)


class DropsForScript(Scripted):
    def before(self, x):
        return super().before(F.dropout(x, 0.5, self.training))


class EditsProduct(Net):
    def prepare(self, inputs, outputs):
        self.wide = nn.Linear(inputs, inputs, bias=False)

    def before(self, x):
        return self.wide(x).add_(0.1).relu_()


class Checkpointed(Net):
    def forward(self, x, edge_index):
        return checkpoint(super().forward, x, edge_index, use_reentrant=False)


class Branches(Net):
    def between(self, h):
        return h if h.sum() > 0 else -2 * h


class PythonDraws(Net):
    def between(self, h):
        return 2 * h if self.training and random.random() < 0.05 else h


class NumpyDraws(Net):
    def between(self, h):
        return h * np.random.uniform(0.5, 1.5) if self.training else h


class LateDraws(Net):
    """Keeps a counter in a place that vetting's comparison of state cannot see."""

    def prepare(self, inputs, outputs):
        self.calls = memoryview(bytearray(8)).cast("q")

    def between(self, h):
        self.calls[0] += 1
        return h * random.random() if self.calls[0] > 6 else h


class OwnGenerator(Net):
    def between(self, h):
        return 2 * h if GENERATOR.random() < 1e-3 else h


class TorchDraws(Net):
    def forward(self, x, edge_index):
        return super().forward(x, dropout_edge(edge_index, 0.3, training=self.training)[0])


class SeedsForward(Net):
    def between(self, h):
        torch.manual_seed(0)
        return h


class SeedsConstructor(Net):
    def __init__(self, in_channels, out_channels):
        manual_seed(12345)
        random.seed(1)
        np.random.seed(1)
        super().__init__(in_channels, out_channels)


class PlainTensor(Net):
    def prepare(self, inputs, outputs):
        self.kept = {"projection": torch.randn(8, 8)}

    def between(self, h):
        return h @ self.kept["projection"]


class ChoosesParts(Net):
    def prepare(self, inputs, outputs):
        # Only the run with seed 11 gets tanh.
        self.squash = nn.Tanh() if random.getstate() == random.Random(11).getstate() else nn.Sigmoid()

    def between(self, h):
        return self.squash(h)


class Unregistered(Net):
    def prepare(self, inputs, outputs):
        self.steps = [nn.Linear(8, 8)]

    def between(self, h):
        return self.steps[0](h)


class Frozen(Net):
    def prepare(self, inputs, outputs):
        self.projection = nn.Linear(8, 8).requires_grad_(False)

    def between(self, h):
        return self.projection(h)


class Tied(Net):
    def prepare(self, inputs, outputs):
        self.one, self.other = nn.Linear(8, 8), nn.Linear(8, 8)
        self.other.weight = self.one.weight

    def between(self, h):
        return self.other(self.one(h).tanh())


class ReplacesBuffer(Net):
    def prepare(self, inputs, outputs):
        self.register_buffer("large", torch.full((8,), 1e6))
        self.register_buffer("mean", torch.zeros(8))

    def between(self, h):
        if self.training:
            self.mean = 0.5 * self.mean + 0.5 * h.detach().mean(0)
        return h - self.mean


class AssignsData(Net):
    def between(self, h):
        self.second.lin.weight.data = self.second.lin.weight.data.clamp(-0.3, 0.3)
        return h


class ClampsWeights(Net):
    def between(self, h):
        with torch.no_grad():
            self.second.lin.weight.clamp_(-0.3, 0.3)
        return h


class CountsSteps(Net):
    steps = 0

    def between(self, h):
        self.steps += self.training
        return h * (1 + (self.steps > 2))


class CountsGlobally(Net):
    def between(self, h):
        STEPS[0] += self.training
        return h * (1 + (STEPS[0] > 2))


class KeepsStates(Net):
    first_states = None

    def between(self, h):
        if self.first_states is None:
            self.first_states = h.detach()
        return h + self.first_states


class CacheBuffer(Net):
    def prepare(self, inputs, outputs):
        self.register_buffer("sums", None, persistent=False)

    def before(self, x):
        if self.sums is None:
            self.sums = x.sum(0) + 1
        return x / self.sums


class GrowsParameters(Net):
    def between(self, h):
        if not hasattr(self, "late"):
            self.late = nn.Linear(8, 8)
        return self.late(h)


class ShowsDropout(Net):
    def prepare(self, inputs, outputs):
        self.register_buffer("dropped", torch.zeros(()))

    def between(self, h):
        self.dropped.copy_((F.dropout(h.new_ones(20_000), self.dropout, self.training) == 0).float().mean())
        return h


class ReadsNumber(Net):
    def between(self, h):
        return h / (1 + h.abs().max().item())


class DrawsOnCpu(Net):
    def between(self, h):
        return h if torch.rand(()) < 0.99 else 2 * h


class ScalesByRate(Net):
    def between(self, h):
        return h * (1 - self.dropout)


class DenseNet(Net):
    def forward(self, x, edge_index, batch=None):
        states, mask = to_dense_batch(self.second(self.first(x, edge_index).tanh(), edge_index), batch)
        return states.sum(1) / mask.shape[1]


class ListsItsParts(Net):
    def prepare(self, inputs, outputs):
        self.groups = [list(self.first.parameters()), self.second]


class UsesListedWeight(ListsItsParts):
    def between(self, h):
        return h + self.groups[0][0]


class Layer(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__(aggr="add")
        self.lin = nn.Linear(in_channels, out_channels)
        self.prepare(in_channels, out_channels)

    def prepare(self, inputs, outputs):
        pass

    def after(self, h, edge_index):
        return h

    def forward(self, x, edge_index):
        h = self.lin(x)
        return self.after(h + 0.2 * self.propagate(edge_index, x=h), edge_index).tanh()


class NormedLayer(Layer):
    def prepare(self, inputs, outputs):
        self.norm = nn.BatchNorm1d(outputs)

    def after(self, h, edge_index):
        return self.norm(h)


class PoolingLayer(Layer):
    def forward(self, x, edge_index, batch=None):
        return super().forward(x + global_mean_pool(x, batch)[0 if batch is None else batch], edge_index)


class MaximumLayer(Layer):
    """Zero padding would change nothing, unless a column is negative throughout."""

    def forward(self, x, edge_index):
        return super().forward(x - x.amax(0), edge_index)


class CountingLayer(Layer):
    def after(self, h, edge_index):
        return h * len(h) / 50


class HubLayer(Layer):
    def after(self, h, edge_index):
        return h / (1 + torch.zeros_like(h[:, 0]).index_add(0, edge_index[1], h.new_ones(edge_index.shape[1])).max())


class DividingLayer(Layer):
    def forward(self, x, edge_index):
        h = F.linear(x, self.lin.weight)
        return super().forward(x, edge_index) + h / h.abs().sum(1, keepdim=True)


class CachingLayer(Layer):
    edges = None

    def forward(self, x, edge_index):
        if self.edges is None:
            self.edges = edge_index
        return super().forward(x, self.edges)


class ClassCachingLayer(Layer):
    def forward(self, x, edge_index):
        return super().forward(x, GRAPHS.setdefault("edges", edge_index))


class SizeCachingLayer(Layer):
    scale = ()

    def after(self, h, edge_index):
        if len(self.scale) != len(h):
            self.scale = 1 + degree(edge_index[1], len(h))[:, None]
        return h / self.scale


class LazyLayer(SAGEConv):
    def __init__(self, in_channels, out_channels):
        super().__init__(-1, out_channels)


class EdgeLayer(Layer):
    def forward(self, x, edge_index, edge_attr):
        return self.propagate(edge_index, x=self.lin(x), weight=edge_attr.sum(1, keepdim=True))

    def message(self, x_j, weight):
        return x_j * weight

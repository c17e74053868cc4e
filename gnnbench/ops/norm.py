"""The skeleton's norms. Each takes the graph, so that padding nodes can be kept out of the statistics."""

from functools import partial

import torch
from torch import Tensor, nn

from gnnbench.ops.backend import kernels_for
from gnnbench.ops.graph import Graph
from gnnbench.ops.runs import across_runs, in_pack

MOMENTUM = 0.1


def batch_norm(
    real: Tensor | None, training: bool, momentum: float, eps: float, x: Tensor, *per_channel: Tensor
) -> Tensor:
    """Normalise x [runs, nodes, channels] over the nodes where `real` [runs, nodes, 1] is 1."""
    weight, bias, running_mean, running_var = (tensor[:, None] for tensor in per_channel)
    real = x.new_ones(1, x.shape[1], 1) if real is None else real
    if not training:
        return torch.addcmul(bias, x - running_mean, weight * (running_var + eps).rsqrt()) * real
    # The kernel is parallel over runs and channels only, so it suits batches and small graphs.
    if x.shape[1] <= 2**15 and (kernels := kernels_for(x)):
        return kernels.BatchNorm.apply(x, real, momentum, eps, *per_channel)
    count = real.sum(1, keepdim=True)
    share = (real / count.clamp(min=1)).mT
    mean = share @ x
    centred = (x - mean) * real
    var = share @ centred.square()
    with torch.no_grad():
        step = (count > 1).to(x.dtype) * momentum  # One node has no variance to learn from.
        running_mean.lerp_(mean, step)
        running_var.lerp_(var * count / (count - 1).clamp(min=1), step)
    return torch.addcmul(bias, centred, weight * (var + eps).rsqrt())


class BatchNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor, graph: Graph) -> Tensor:  # type: ignore[override]
        assert self.running_mean is not None and self.running_var is not None
        if graph.real is None and not in_pack() and x.shape[0] > 1:
            statistics = self.running_mean, self.running_var
            return torch.batch_norm(x, self.weight, self.bias, *statistics, self.training, MOMENTUM, self.eps, False)
        tensors = (x, self.weight, self.bias, self.running_mean, self.running_var)
        return across_runs(partial(batch_norm, graph.real, self.training, MOMENTUM, self.eps), *tensors)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor, graph: Graph) -> Tensor:  # type: ignore[override]
        return super().forward(x)


class NoNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return x


NORMS: dict[str, type[nn.Module]] = {"none": NoNorm, "batch": BatchNorm, "layer": LayerNorm}


class WithNorms(nn.Sequential):
    """A sequence of modules that hands the graph to the norms among them."""

    def forward(self, x: Tensor, graph: Graph) -> Tensor:  # type: ignore[override]
        for module in self:
            x = module(x, graph) if type(module) in NORMS.values() else module(x)
        return x

"""Normalisation over nodes, which padding does not reach."""

from functools import partial

import torch
from torch import Tensor, nn

from gnnbench.ops.backend import kernels_for
from gnnbench.ops.graph import Graph
from gnnbench.ops.runs import across_runs, in_pack

MOMENTUM = 0.1


class BatchNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor, graph: Graph) -> Tensor:  # type: ignore[override]
        assert self.running_mean is not None and self.running_var is not None
        if graph.real is None and not in_pack() and x.shape[0] > 1:
            statistics = self.running_mean, self.running_var
            return torch.batch_norm(x, self.weight, self.bias, *statistics, self.training, MOMENTUM, self.eps, False)
        tensors = (x, self.weight, self.bias, self.running_mean, self.running_var)
        return across_runs(partial(self._normalize, graph.real), *tensors)

    def _normalize(self, real: Tensor | None, x: Tensor, *per_channel: Tensor) -> Tensor:
        weight, bias, mean, var = (tensor[:, None] for tensor in per_channel)
        real = x.new_ones(1, x.shape[1], 1) if real is None else real
        if not self.training:
            return torch.addcmul(bias, x - mean, weight * (var + self.eps).rsqrt()) * real
        count = real.sum(1, keepdim=True)
        # The kernel's parallelism is over runs and channels, so it suits batches and small graphs.
        kernels = kernels_for(x) if x.shape[1] <= 2**15 else None
        standardize = kernels.Standardize.apply if kernels else _standardize
        out, batch_mean, batch_var = standardize(x, real, count.clamp(min=1), weight, bias, self.eps)
        with torch.no_grad():
            momentum = (count > 1).to(x.dtype) * MOMENTUM  # one node has no variance to learn from
            mean.lerp_(batch_mean, momentum)
            var.lerp_(batch_var * count / (count - 1).clamp(min=1), momentum)
        return out


def _standardize(
    x: Tensor, real: Tensor, count: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, ...]:
    share = (real / count).mT
    mean = share @ x
    centred = (x - mean) * real
    variance = share @ centred.square()
    return torch.addcmul(bias, centred, weight * (variance + eps).rsqrt()), mean, variance


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor, graph: Graph) -> Tensor:  # type: ignore[override]
        return super().forward(x)


class NoNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return x


NORMS: dict[str, type[nn.Module]] = {"none": NoNorm, "batch": BatchNorm, "layer": LayerNorm}

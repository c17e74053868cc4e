"""Dropout whose rate is a tensor, so that each run of a pack has its own."""

import math

import torch
from torch import Tensor, nn

from gnnbench.ops.backend import kernels_for
from gnnbench.ops.features import SparseFeatures
from gnnbench.ops.runs import across_runs


class Dropout(nn.Module):
    """`key` names the hyperparameter that sets the rate. The rates of a pack are all zero or all positive."""

    rate: Tensor

    def __init__(self, key: str, rate: float) -> None:
        super().__init__()
        self.key, self.active = key, rate > 0
        self.register_buffer("rate", torch.tensor(float(rate)))

    def forward(self, x: Tensor) -> Tensor:
        return self.drop(x) if self.training else x

    def drop(self, x: Tensor) -> Tensor:
        if not self.active:
            return x
        if isinstance(x, SparseFeatures) and x.dense is None:
            return SparseFeatures.of(x.pattern, self.drop(x.nonzeros))
        return across_runs(_drop, x.densified() if isinstance(x, SparseFeatures) else x, self.rate)


def _drop(x: Tensor, rate: Tensor) -> Tensor:
    # Each 64-bit draw serves four numbers, which on a CPU is ten times as fast as F.dropout.
    shape = (len(rate), *x.shape[1:])
    count = math.prod(shape)
    bits = torch.empty(-(-count // 4), dtype=torch.int64, device=x.device).random_(-(2**63), None)
    draws = bits.view(torch.int16)[:count].view(shape)
    if kernels := kernels_for(x):
        return kernels.Drop.apply(x.expand(shape), draws, rate)
    rate = rate.view(-1, *[1] * (x.ndim - 1))
    return x * draws.to(x.dtype).ge_(rate * 2**16 - 2**15).div_(1 - rate)

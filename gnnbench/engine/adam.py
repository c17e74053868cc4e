"""torch.optim's Adam with L2 decay, where each run has its own learning rate, schedule and decay."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gnnbench.engine.pack import Pack, PerRun
from gnnbench.models.base import Hyper, Trained

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def learning_rates(params: Hyper, epochs: int) -> np.ndarray:
    epoch = np.arange(epochs)
    match params["schedule"]:
        case "step":
            return params["lr"] * params["lr_decay"] ** (epoch // params["lr_step"])
        case "exponential":
            return params["lr"] * params["lr_decay"] ** epoch
        case "cosine":
            return params["lr"] * (1 + np.cos(np.pi * epoch / epochs)) / 2
    return np.full(epochs, params["lr"])


class Adam(PerRun):
    def __init__(self, pack: Pack, model: Trained, runs: Sequence[Hyper], epochs: int) -> None:
        weights = pack.weights
        decay = weights.new_tensor([[model.decay(name, params) for name in pack.sizes] for params in runs])
        uniform = bool((decay == decay[:, :1]).all())
        sizes = torch.tensor(list(pack.sizes.values()), device=weights.device)
        self.decay = decay[:, :1] if uniform else decay.repeat_interleave(sizes, 1)
        self.schedule = torch.tensor(np.stack([learning_rates(params, epochs) for params in runs])).to(weights.device)
        self.lr = self.schedule[:, :1].clone()
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        self.betas = self.lr.new_tensor([BETA1, BETA2]).repeat(pack.runs, 1, 1)
        self.powers = torch.ones_like(self.betas)

    def begin(self, epoch: int) -> None:
        self.lr.copy_(self.schedule[:, epoch, None])

    def step(self, weights: Tensor, grads: Tensor, unused: Sequence[slice]) -> None:
        """Edits `weights`, and uses `grads` up. The `unused` columns stand still, as they do in torch.optim."""
        if unused:  # from now on each parameter counts its own steps
            self.powers = self.powers.expand(-1, weights.shape[1], -1).contiguous()
        still = [state[:, columns] for state in (weights, self.mean, self.square, self.powers) for columns in unused]
        before = [part.clone() for part in still]
        self._update(weights, grads)
        for part, kept in zip(still, before, strict=True):
            part.copy_(kept)

    def _update(self, weights: Tensor, grads: Tensor) -> None:
        grads.addcmul_(weights, self.decay)
        self.mean.lerp_(grads, 1 - BETA1)
        self.square.mul_(BETA2).addcmul_(grads, grads, value=1 - BETA2)
        first, second = (1 - self.powers.mul_(self.betas)).unbind(2)
        root = second.sqrt()
        size, floor = (self.lr * root / first).to(weights.dtype), (root * EPSILON).to(weights.dtype)
        # The tiny term is far below EPSILON, and keeps a CPU's square root off its slow path for zero.
        spread = torch.add(self.square, 1e-36, out=grads).sqrt_().add_(floor)
        weights.addcmul_(torch.div(self.mean, spread, out=grads), size, value=-1)

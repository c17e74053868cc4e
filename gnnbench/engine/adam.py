"""torch.optim's Adam and AdamW, in which each run has its own learning rate, schedule, decay and clipping."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gnnbench.engine.pack import Pack, PerRun
from gnnbench.engine.schedules import Plateau, planned_rates
from gnnbench.models.base import Hyper, Trained
from gnnbench.ops.backend import kernels_for

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
CLIP_EPSILON = 1e-6  # torch's clip_grad_norm_ adds this to the norm.


class Adam(PerRun):
    def __init__(self, pack: Pack, model: Trained, runs: Sequence[Hyper], epochs: int) -> None:
        weights, options = pack.weights, [model.training_options(params) for params in runs]
        decay = np.array([[model.decay(name, params) for name in pack.sizes] for params in runs])
        is_uniform = (decay == decay[:, :1]).all()
        decay = decay[:, :1] if is_uniform else decay.repeat(list(pack.sizes.values()), 1)
        decoupled = np.array([[run["optimizer"] == "adamw"] for run in options])
        self.decay = weights.new_tensor(decay * ~decoupled)
        # An option that no run uses is None, and costs no kernel.
        self.decoupled_decay = weights.new_tensor(decay * decoupled) if decoupled.any() else None
        clips = np.array([[run["clip"]] for run in options])
        self.clip = weights.new_tensor(clips) if clips.any() else None
        self.plateau = Plateau.of(options, weights.device)
        rates = [planned_rates(run, epochs) for run in options]
        self.schedule = weights.new_tensor(np.stack(rates), dtype=torch.float64)
        self.lr = self.schedule[:, :1].clone(memory_format=torch.contiguous_format)
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        self.betas = self.lr.new_tensor([BETA1, BETA2]).repeat(pack.runs, 1, 1)
        self.powers = torch.ones_like(self.betas)  # both betas to the power of the number of steps

    def begin(self, epoch: int) -> None:
        self.lr.copy_(self.schedule[:, epoch, None])
        if self.plateau:
            self.lr.mul_(self.plateau.scale[:, None])

    def add_epoch(self, val_loss: Tensor) -> None:
        if self.plateau:
            self.plateau.add_epoch(val_loss)

    def step(self, weights: Tensor, grads: Tensor, unused: Sequence[slice]) -> None:
        """Update `weights` in place, and overwrite `grads`. The `unused` columns stand still, as in torch.optim."""
        if unused:  # From now on, each parameter counts its own steps.
            self.powers = self.powers.expand(-1, weights.shape[1], -1).contiguous()
        still = [state[:, columns] for state in (weights, self.mean, self.square, self.powers) for columns in unused]
        before = [part.clone() for part in still]
        self._update(weights, grads)
        for part, kept in zip(still, before, strict=True):
            part.copy_(kept)

    def _update(self, weights: Tensor, grads: Tensor) -> None:
        if self.clip is not None:
            scale = (self.clip / (torch.linalg.vector_norm(grads, dim=1, keepdim=True) + CLIP_EPSILON)).clamp_(max=1)
            grads.mul_(scale.masked_fill_(self.clip == 0, 1))
        if self.decoupled_decay is not None:
            weights.mul_(1 - self.lr.to(weights.dtype) * self.decoupled_decay)
        self.powers.mul_(self.betas)
        if self.powers.shape[1] == 1 and (kernels := kernels_for(weights)):
            state = weights, grads, self.mean, self.square
            kernels.adam_update(state, self.decay, self.lr, self.powers, (BETA1, BETA2, EPSILON))
            return
        grads.addcmul_(weights, self.decay)
        self.mean.lerp_(grads, 1 - BETA1)
        self.square.mul_(BETA2).addcmul_(grads, grads, value=1 - BETA2)
        first, second = (1 - self.powers).unbind(2)
        root = second.sqrt()
        size, floor = (self.lr * root / first).to(weights.dtype), (root * EPSILON).to(weights.dtype)
        # The tiny term is far below EPSILON, and keeps a CPU's square root off its slow path for zero.
        spread = torch.add(self.square, 1e-36, out=grads).sqrt_().add_(floor)
        weights.addcmul_(torch.div(self.mean, spread, out=grads), size, value=-1)

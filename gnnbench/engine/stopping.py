"""Each run's best epoch, patience and curves, kept on the device."""

import torch
from torch import Tensor

from gnnbench.engine.pack import Pack, PerRun, Weights
from gnnbench.engine.plans import Stopping


class Progress(PerRun):
    """A stopped run may go on training beside its packmates, but nothing here changes for it any more."""

    def __init__(self, pack: Pack, stopping: Stopping, higher_is_better: bool) -> None:
        self.stopping, self.sign = stopping, 1 if higher_is_better else -1
        zeros = pack.weights.new_zeros(pack.runs, dtype=torch.float64)
        self.train_loss, self.steps = zeros.clone(), zeros.clone()
        self.epochs, self.best_epoch = zeros.long(), zeros.long()
        self.active, self.diverged = zeros == 0, zeros != 0
        self.latest = zeros.new_zeros(pack.runs, 3)  # training loss, validation loss, validation metric
        self.best = zeros.new_tensor([0, torch.inf, -self.sign * torch.inf]).repeat(pack.runs, 1)
        self.curves = zeros.new_zeros(pack.runs, stopping.epochs, 3, dtype=torch.float32)
        self.weights = pack.weights.clone()
        self.buffers = {name: buffer.clone() for name, buffer in pack.buffers.items()}

    def best_weights(self) -> Weights:
        return Weights(self.weights, self.buffers)

    def add_step(self, losses: Tensor) -> None:
        self.train_loss += losses.detach()
        self.steps += 1

    def add_epoch(self, pack: Pack, loss: Tensor, metric: Tensor, checksum: Tensor, decay: Tensor) -> None:
        """Record a validation. A run has diverged if its losses, its metric or its `checksum` are not finite."""
        torch.stack([self.train_loss / self.steps, loss.double(), metric.double()], 1, out=self.latest)
        self.train_loss.zero_()
        self.steps.zero_()
        self.epochs += self.active
        self.diverged |= self.active & ~(self.latest.sum(1) + checksum).isfinite()
        self.active &= ~self.diverged
        improved = loss < self.best[:, 1]
        if self.stopping.monitor == "metric":
            gain = (metric - self.best[:, 2]) * self.sign
            improved = (gain > 0) | ((gain == 0) & improved)
        elif self.stopping.monitor == "penalised":  # Both losses include the L2 penalty of their weights.
            improved = loss + (decay * (pack.weights.square() - self.weights.square())).sum(1) / 2 < self.best[:, 1]
        elif self.stopping.monitor == "last":
            improved = self.active
        self._keep(improved & self.active, pack)
        if self.stopping.patience:
            self.active &= self.epochs - self.best_epoch < self.stopping.patience

    def _keep(self, improved: Tensor, pack: Pack) -> None:
        on_host = improved.is_cpu and pack.runs == 1  # There a branch is free, and `where` is slow.
        if on_host and not improved:
            return
        pairs = [(self.best, self.latest), (self.best_epoch, self.epochs), (self.weights, pack.weights)]
        for kept, current in pairs + [(self.buffers[name], buffer) for name, buffer in pack.buffers.items()]:
            if on_host:
                kept.copy_(current)
            else:
                torch.where(improved.view(-1, *[1] * (kept.ndim - 1)), current, kept, out=kept)

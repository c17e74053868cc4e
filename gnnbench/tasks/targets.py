"""What a pack's outputs should be, with the loss and the metric that compare them. Both give one value per run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnbench.tasks.metrics import class_metric, link_metric, masked_mean, regression_metric
from gnnbench.tasks.problem import Problem, Split


class Targets(Protocol):
    def loss(self, outputs: Tensor) -> Tensor: ...

    def metric(self, name: str, outputs: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Classes:
    labels: Tensor  # [runs, items]
    mask: Tensor

    def loss(self, outputs: Tensor) -> Tensor:
        labels = self.labels.expand(len(outputs), -1)
        return masked_mean(F.cross_entropy(outputs.mT, labels, reduction="none"), self.mask)

    def metric(self, name: str, outputs: Tensor) -> Tensor:
        return class_metric(name, outputs, self.labels, self.mask)


@dataclass(frozen=True)
class Values:
    """Models predict standardised targets."""

    standardised: Tensor  # [runs, items]
    mask: Tensor
    std: Tensor  # [runs, 1]
    absolute: bool

    def loss(self, outputs: Tensor) -> Tensor:
        errors = outputs[..., 0] - self.standardised
        return masked_mean(errors.abs() if self.absolute else errors.square(), self.mask)

    def metric(self, name: str, outputs: Tensor) -> Tensor:
        return regression_metric(name, (outputs[..., 0] - self.standardised) * self.std, self.mask)


@dataclass(frozen=True)
class Pairs:
    """True links, then non-links; each kind makes half of the loss."""

    positive: Tensor  # [runs, links] weights
    negative: Tensor  # [runs, non-links]
    own_negatives: bool = False

    def loss(self, outputs: Tensor) -> Tensor:
        links, others = outputs.split([self.positive.shape[1], self.negative.shape[1]], 1)
        return (masked_mean(F.softplus(-links), self.positive) + masked_mean(F.softplus(others), self.negative)) / 2

    def metric(self, name: str, outputs: Tensor) -> Tensor:
        return link_metric(name, outputs, self.positive.shape[1], self.own_negatives)


def padded(rows: Sequence[np.ndarray], fill: int = 0) -> np.ndarray:
    table = np.full((len(rows), max(map(len, rows))), fill, rows[0].dtype)
    for row, values in zip(table, rows, strict=True):
        row[: len(values)] = values
    return table


class Labeller:
    """Makes a pack's targets from raw labels, and predictions from its outputs."""

    def __init__(self, problem: Problem, splits: Sequence[Split], device: torch.device) -> None:
        self.problem, self.splits, self.device = problem, splits, device
        self.regression = problem.task != "link" and not problem.classes
        if self.regression:
            train = [split.train.labels.astype(np.float64) for split in splits]
            self.mean = torch.tensor([[labels.mean()] for labels in train], device=device)
            self.std = torch.tensor([[labels.std() or np.float64(1)] for labels in train], device=device)

    def targets(self, labels: Tensor, mask: Tensor) -> Targets:
        if self.regression:
            return Values((labels - self.mean) / self.std, mask, self.std, self.problem.metric == "mae")
        return Classes(labels, mask)

    def of(self, labels: Sequence[np.ndarray]) -> Targets:
        """From each run's labels."""
        if self.problem.task == "link":
            ones, links = torch.ones(1, len(labels[0]), device=self.device), int(labels[0].sum())
            return Pairs(ones[:, :links], ones[:, links:], self.problem.own_negatives)
        mask = padded([np.ones(len(row)) for row in labels])
        return self.targets(*(torch.as_tensor(table, device=self.device) for table in (padded(labels), mask)))

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs[..., 0] * self.std + self.mean if self.regression else outputs

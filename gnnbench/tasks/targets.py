"""What a model predicts. Each kind of target owns its loss, and the comparison from which metrics are computed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnbench.metrics import TargetKind, metric_named
from gnnbench.tasks.comparisons import ClassComparison, LinkComparison, NumberComparison, Ranking, masked_mean


def padded(rows: Sequence[np.ndarray], fill: int = 0) -> np.ndarray:
    """Stack arrays of unequal length, and fill up the short ones."""
    table = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), fill, rows[0].dtype)
    for row, values in zip(table, rows, strict=True):
        row[: len(values)] = values
    return table


@dataclass(frozen=True)
class LossOptions:
    """What sets each run's training loss apart from its validation loss."""

    smoothing: Tensor  # [runs, 1, 1]
    class_weights: Tensor  # [runs, 1, outputs]: of each class, or of each label's positives


@dataclass(frozen=True)
class Truth:
    """The labels of a pack's items, on the device. Its loss and its metrics give one value for each run."""

    target: "Target"
    labels: Tensor  # [runs, items] for classes, [runs, items, columns] for labels and numbers, and empty for links
    weights: Tensor  # how much each label or pair counts; 0 for gaps and for padding
    std: Tensor | None = None  # [runs, 1, columns], by which numbers were divided
    links: int = 0  # On a link task, so many true links come first, and the non-links follow.

    def loss(self, outputs: Tensor) -> Tensor:
        return self.target.loss(outputs, self)

    def training_loss(self, outputs: Tensor, options: LossOptions | None) -> Tensor:
        """Return the loss with label smoothing and class weights. The `options` come from `Target.loss_options`."""
        if options is None:
            return self.loss(outputs)
        assert isinstance(self.target, Categorical)
        return self.target.adjusted_loss(outputs, self, options)

    def metric(self, name: str, outputs: Tensor) -> Tensor:
        return metric_named(name).formula(self.target.compare(outputs, self))

    def with_blank_item(self) -> Self:
        """Append an item that counts for nothing, with which short batches can be filled."""
        widths = (0, 0) * (self.labels.ndim - 2) + (0, 1)
        return replace(self, labels=F.pad(self.labels, widths), weights=F.pad(self.weights, widths))

    def at(self, places: Tensor) -> Self:
        """Return the truth about some of the items, given as places [runs, items]."""
        index = places if self.labels.ndim == 2 else places[..., None].expand(-1, -1, self.labels.shape[2])
        labels, weights = (t.expand(len(index), *t.shape[1:]).gather(1, index) for t in (self.labels, self.weights))
        return replace(self, labels=labels, weights=weights)


@dataclass(frozen=True)
class Target(ABC):
    """It describes the labels and holds none, so a worker can be given it."""

    kind: ClassVar[TargetKind]
    outputs: int  # the width of a model's output

    @abstractmethod
    def loss(self, outputs: Tensor, truth: Truth) -> Tensor: ...

    @abstractmethod
    def compare(self, outputs: Tensor, truth: Truth) -> object: ...

    def loss_options(
        self, runs: Sequence[dict[str, Any]], labels: Sequence[np.ndarray], tensor: Callable[[np.ndarray], Tensor]
    ) -> LossOptions | None:
        """Gather them from each run's training options and training labels, or return None if no run has any."""
        return None

    def fit_scaler(self, labels: np.ndarray) -> np.ndarray:
        """Return the mean and the standard deviation [2, outputs] by which a model's outputs are scaled."""
        return np.repeat([[0.0], [1.0]], self.outputs, 1)

    def truth(self, labels: Sequence[np.ndarray], scalers: np.ndarray, device: torch.device) -> Truth:
        """Move each run's labels to the device. `scalers` [runs, 2, outputs] come from `fit_scaler`."""
        weights = padded([np.isfinite(row).astype(float) for row in labels])
        table = np.nan_to_num(padded(labels))
        return Truth(self, torch.as_tensor(table, device=device), torch.as_tensor(weights, device=device))

    def predictions(self, outputs: np.ndarray, scaler: np.ndarray) -> np.ndarray:
        """Turn one run's outputs into what the ledger keeps."""
        return outputs.astype(np.float32)


class Categorical(Target):
    """A target whose labels can be smoothed, and whose classes can be weighted."""

    @abstractmethod
    def balancing_weights(self, labels: np.ndarray) -> np.ndarray:
        """Return the weights [outputs] with which each class of these labels counts the same."""

    @abstractmethod
    def adjusted_loss(self, outputs: Tensor, truth: Truth, options: LossOptions) -> Tensor: ...

    def loss_options(
        self, runs: Sequence[dict[str, Any]], labels: Sequence[np.ndarray], tensor: Callable[[np.ndarray], Tensor]
    ) -> LossOptions | None:
        smoothing = np.array([run["label_smoothing"] for run in runs], float)
        balanced = [run["class_weight"] == "balanced" for run in runs]
        if not (smoothing.any() or any(balanced)):
            return None
        wanted = zip(labels, balanced, strict=True)
        weights = np.stack([self.balancing_weights(row) if on else np.ones(self.outputs) for row, on in wanted])
        return LossOptions(tensor(smoothing[:, None, None]), tensor(weights[:, None]))


class Classes(Categorical):
    """Each item has one of `outputs` classes."""

    kind = "classes"

    def loss(self, outputs: Tensor, truth: Truth) -> Tensor:
        labels = truth.labels.expand(len(outputs), -1)
        return masked_mean(F.cross_entropy(outputs.mT, labels, reduction="none"), truth.weights)

    def balancing_weights(self, labels: np.ndarray) -> np.ndarray:
        # A class with no training item gets no weight, or label smoothing would pull every item towards it.
        counts = np.bincount(labels, minlength=self.outputs)
        return np.divide(len(labels) / np.count_nonzero(counts), counts, out=np.zeros(self.outputs), where=counts > 0)

    def adjusted_loss(self, outputs: Tensor, truth: Truth, options: LossOptions) -> Tensor:
        """This is torch's cross_entropy with `weight` and `label_smoothing`, which divides by the labels' weights."""
        labels, smoothing = truth.labels.expand(len(outputs), -1), options.smoothing[:, 0]
        weights, log_probs = options.class_weights[:, 0].gather(1, labels), outputs.log_softmax(2)
        own = weights * F.nll_loss(log_probs.mT, labels, reduction="none")
        losses = (1 - smoothing) * own - smoothing * (log_probs * options.class_weights).mean(2)
        total = (weights * truth.weights).sum(1)
        return (losses * truth.weights).sum(1) / total.masked_fill(total == 0, 1)

    def compare(self, outputs: Tensor, truth: Truth) -> ClassComparison:
        return ClassComparison(outputs, truth.labels, truth.weights)


class Labels(Categorical):
    """Each item has `outputs` labels that are 0, 1, or NaN where unknown."""

    kind = "labels"

    def loss(self, outputs: Tensor, truth: Truth) -> Tensor:
        losses = F.softplus(outputs * (1 - 2 * truth.labels))  # This is the binary cross-entropy of logits.
        return masked_mean(losses.flatten(1), truth.weights.flatten(1))

    def balancing_weights(self, labels: np.ndarray) -> np.ndarray:
        positives, negatives = (labels == 1).sum(0), (labels == 0).sum(0)
        return np.divide(negatives, positives, out=np.ones(self.outputs), where=(positives > 0) & (negatives > 0))

    def adjusted_loss(self, outputs: Tensor, truth: Truth, options: LossOptions) -> Tensor:
        """This is torch's binary cross-entropy with `pos_weight`, on labels that are moved towards one half."""
        labels = truth.labels * (1 - options.smoothing) + options.smoothing / 2
        losses = options.class_weights * labels * F.softplus(-outputs) + (1 - labels) * F.softplus(outputs)
        return masked_mean(losses.flatten(1), truth.weights.flatten(1))

    def compare(self, outputs: Tensor, truth: Truth) -> Ranking:
        positive = truth.labels * truth.weights
        return Ranking(outputs.mT, positive.mT, (truth.weights - positive).mT)


@dataclass(frozen=True)
class Numbers(Target):
    """Each item has `outputs` numbers, or NaN where unknown. A model predicts them standardised."""

    kind = "numbers"
    absolute: bool = False  # whether the loss is the absolute error instead of the squared one
    dtype: type = np.float32  # of the labels and predictions; float64 for such numbers as timestamps

    def loss(self, outputs: Tensor, truth: Truth) -> Tensor:
        errors = (outputs - truth.labels).flatten(1)
        return masked_mean(errors.abs() if self.absolute else errors.square(), truth.weights.flatten(1))

    def compare(self, outputs: Tensor, truth: Truth) -> NumberComparison:
        assert truth.std is not None
        errors = (outputs - truth.labels) * truth.std
        return NumberComparison(errors.mT, truth.weights.mT, truth.labels.mT, truth.std.mT)

    def fit_scaler(self, labels: np.ndarray) -> np.ndarray:
        columns = (column[np.isfinite(column)] for column in labels.reshape(-1, self.outputs).T.astype(np.float64))
        return np.array([(known.mean(), known.std() or 1) if len(known) else (0, 1) for known in columns], float).T

    def truth(self, labels: Sequence[np.ndarray], scalers: np.ndarray, device: torch.device) -> Truth:
        scaled = [
            (row.reshape(-1, self.outputs) - mean) / std for row, (mean, std) in zip(labels, scalers, strict=True)
        ]
        return replace(super().truth(scaled, scalers, device), std=torch.as_tensor(scalers[:, 1:], device=device))

    def predictions(self, outputs: np.ndarray, scaler: np.ndarray) -> np.ndarray:
        values: np.ndarray = (outputs * scaler[1] + scaler[0]).astype(self.dtype)
        return values[:, 0] if self.outputs == 1 else values


@dataclass(frozen=True)
class Links(Target):
    """Each pair of nodes gets one score. True links and non-links each make half of the loss."""

    kind = "links"
    outputs: int = 1
    own_negatives: bool = False  # whether each held-out link is ranked against candidates of its own

    def loss(self, outputs: Tensor, truth: Truth) -> Tensor:
        sizes = [truth.links, outputs.shape[1] - truth.links]
        (true, false), (true_weights, false_weights) = outputs.split(sizes, 1), truth.weights.split(sizes, 1)
        return (masked_mean(F.softplus(-true), true_weights) + masked_mean(F.softplus(false), false_weights)) / 2

    def compare(self, outputs: Tensor, truth: Truth) -> LinkComparison:
        positive = (torch.arange(outputs.shape[1], device=outputs.device) < truth.links).double()[None, None]
        return LinkComparison(outputs[:, None], positive, 1 - positive, truth.links, self.own_negatives)

    def truth(self, labels: Sequence[np.ndarray], scalers: np.ndarray, device: torch.device) -> Truth:
        # The runs of a pack have equally many links and non-links, so the first run's labels serve all.
        return self.weighted(torch.ones(1, len(labels[0]), device=device), int(labels[0].sum()))

    def weighted(self, weights: Tensor, links: int) -> Truth:
        return Truth(self, weights[:, :0], weights, links=links)

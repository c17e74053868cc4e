"""A pack's outputs beside the truth, in the terms that the formulas of `gnnbench.metrics` use.

Everything stays on the device and has a leading run axis. Masks are float64, and are 0 where a label is missing or a
run has fewer items than the others of its pack.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


def class_odds(scores: Tensor) -> Tensor:
    """Return scores that rank items as each class's probability does, but do not round confident ones to a tie."""
    scores = scores.double()
    return scores - scores.flip(-1) if scores.shape[-1] == 2 else scores.log_softmax(-1)


def outscoring(scores: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """Count, for each item of the last axis, the `members` that score higher and those that score at least as high."""
    scores = scores.contiguous()
    ranked, order = scores.sort()
    below = F.pad(members.expand_as(scores).gather(-1, order).cumsum(-1), (1, 0))
    above, reaching = (
        below[..., -1:] - below.gather(-1, torch.searchsorted(ranked, scores, right=right)) for right in (True, False)
    )
    return above, reaching


@dataclass(frozen=True)
class Ranking:
    """Scores [runs, columns, items] that should put each column's positive items above its negative ones."""

    scores: Tensor
    positive: Tensor
    negative: Tensor

    def roc_auc(self) -> Tensor:
        above, reaching = outscoring(self.scores, self.negative)
        return self._macro(1 - masked_mean((above + reaching) / 2, self.positive) / self.negative.sum(-1).clamp(min=1))

    def average_precision(self) -> Tensor:
        hits, misses = (outscoring(self.scores, members)[1] for members in (self.positive, self.negative))
        return self._macro(masked_mean(hits / (hits + misses).clamp(min=1), self.positive))

    def _macro(self, per_column: Tensor) -> Tensor:
        """Average over the columns that have both kinds of item, as OGB's evaluator does."""
        if per_column.shape[1] == 1:
            return per_column[:, 0]
        return masked_mean(per_column, self.positive.sum(-1) * self.negative.sum(-1) > 0)


@dataclass(frozen=True)
class LinkComparison(Ranking):
    """A ranking with one column, in which the first `links` items are the true links."""

    links: int
    own_negatives: bool

    @property
    def ranks(self) -> Tensor:
        """The rank [runs, links] of each true link among its negatives. Tied scores share the middle rank."""
        scores, links = self.scores[:, 0], self.links
        if self.own_negatives:
            true, rivals = scores[:, :links, None], scores[:, links:].unflatten(1, (links, -1))
            above, reaching = (rivals > true).sum(2), (rivals >= true).sum(2)
        else:
            above, reaching = (count[:, :links] for count in outscoring(scores, self.negative[:, 0]))
        return 1 + (above + reaching).double() / 2


@dataclass(frozen=True)
class ClassComparison:
    """`hits`, `actual` and `predicted` are the counts [runs, classes] of the confusion matrix's diagonal and sides."""

    scores: Tensor  # [runs, items, classes]
    labels: Tensor  # [runs, items]
    mask: Tensor  # [runs, items]

    @cached_property
    def correct(self) -> Tensor:
        return self.scores.argmax(2) == self.labels

    @cached_property
    def hits(self) -> Tensor:
        return (self._one_hot(self.labels) * self.correct[:, None]).sum(2)

    @cached_property
    def actual(self) -> Tensor:
        return self._one_hot(self.labels).sum(2)

    @cached_property
    def predicted(self) -> Tensor:
        return self._one_hot(self.scores.argmax(2)).sum(2)

    @property
    def precision(self) -> Tensor:
        return self.hits / self.predicted.clamp(min=1)

    @property
    def recall(self) -> Tensor:
        return self.hits / self.actual.clamp(min=1)

    @property
    def f1(self) -> Tensor:
        return 2 * self.hits / (self.actual + self.predicted).clamp(min=1)

    def mean(self, per_item: Tensor) -> Tensor:
        return masked_mean(per_item, self.mask)

    def macro(self, per_class: Tensor) -> Tensor:
        """Average over the classes that occur or are predicted, as scikit-learn does."""
        return masked_mean(per_class, self.actual + self.predicted > 0)

    def positive(self, per_class: Tensor) -> Tensor:
        """Pick the second of two classes."""
        return per_class[:, 1]

    def roc_auc(self) -> Tensor:
        return self._against_the_rest().roc_auc()

    def average_precision(self) -> Tensor:
        return self._against_the_rest().average_precision()

    def _against_the_rest(self) -> Ranking:
        classes = slice(1, 2) if self.scores.shape[2] == 2 else slice(None)
        positive = self._one_hot(self.labels)[:, classes]
        return Ranking(class_odds(self.scores).mT[:, classes], positive, self.mask[:, None] - positive)

    def _one_hot(self, classes: Tensor) -> Tensor:
        """Turn [runs, items] into [runs, classes, items]."""
        every = torch.arange(self.scores.shape[2], device=classes.device)[:, None]
        return (classes[:, None] == every) * self.mask[:, None]


@dataclass(frozen=True)
class NumberComparison:
    errors: Tensor  # [runs, columns, items], in the units of the data
    mask: Tensor
    labels: Tensor  # [runs, columns, items], standardised
    std: Tensor  # [runs, columns, 1]

    def mean(self, per_item: Tensor) -> Tensor:
        return masked_mean(per_item, self.mask)

    def macro(self, per_column: Tensor) -> Tensor:
        """Average over the columns that have any label."""
        return masked_mean(per_column, self.mask.sum(2) > 0)

    def r2(self) -> Tensor:
        """Average over the columns whose labels differ, since R² is undefined on the others."""
        low, high = (self.labels.masked_fill(self.mask == 0, far) for far in (torch.inf, -torch.inf))
        varied = low.amin(2) < high.amax(2)
        variance = self.mean(((self.labels - self.mean(self.labels)[..., None]) * self.std).square())
        return masked_mean(1 - self.mean(self.errors.square()) / variance.masked_fill(~varied, 1), varied)

"""Validation metrics for a whole pack, on the device. Tests hold them to scikit-learn's.

Scores have a leading run axis. Masks are float64 and 0 where a run has fewer items than its packmates.
"""

import torch
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


def class_metric(name: str, scores: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    if name == "accuracy":
        return masked_mean(scores.argmax(2) == labels, mask)
    classes = torch.arange(scores.shape[2], device=scores.device)[:, None]
    actual = (labels[:, None] == classes) * mask[:, None]  # [runs, classes, items]
    if name in ("roc_auc", "ap"):
        kept = slice(1, 2) if len(classes) == 2 else slice(None)
        positive, negative = actual[:, kept], mask[:, None] - actual[:, kept]
        per_class = _curve_area(name, class_odds(scores).mT[:, kept], positive, negative)
        return masked_mean(per_class, positive.sum(2) * negative.sum(2) > 0)
    predicted = (scores.argmax(2)[:, None] == classes) * mask[:, None]
    hits, actuals, predictions = (actual * predicted).sum(2), actual.sum(2), predicted.sum(2)
    chances = {"precision": predictions, "recall": actuals, "f1": (actuals + predictions) / 2}[name]
    return masked_mean(hits / chances.clamp(min=0.5), actuals + predictions > 0)


def class_odds(scores: Tensor) -> Tensor:
    """Ranks items as each class's probability does, without rounding confident ones to a tie where it can."""
    scores = scores.double()
    return scores - scores.flip(-1) if scores.shape[-1] == 2 else scores.log_softmax(-1)


def regression_metric(name: str, errors: Tensor, mask: Tensor) -> Tensor:
    return masked_mean(errors.abs(), mask) if name == "mae" else masked_mean(errors.square(), mask).sqrt()


def link_metric(name: str, scores: Tensor, links: int, own_negatives: bool) -> Tensor:
    """The first `links` scores are those of true links. Tied scores share the middle rank."""
    positive = (torch.arange(scores.shape[1], device=scores.device) < links).double()
    if name in ("roc_auc", "ap"):
        return _curve_area(name, scores, positive, 1 - positive)
    if own_negatives:
        own, rivals = scores[:, :links, None], scores[:, links:].unflatten(1, (links, -1))
        above, reaching = (rivals > own).sum(2), (rivals >= own).sum(2)
    else:
        above, reaching = (count[:, :links] for count in _outscoring(scores, 1 - positive))
    rank = 1 + (above + reaching).double() / 2
    return (1 / rank if name == "mrr" else (rank <= int(name.removeprefix("hits@"))).double()).mean(1)


def _outscoring(scores: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """For each item, how many of `members` score higher, and how many at least as high."""
    scores = scores.contiguous()
    ranked, order = scores.sort()
    below = torch.nn.functional.pad(members.expand_as(scores).gather(-1, order).cumsum(-1), (1, 0))
    above, reaching = (
        below[..., -1:] - below.gather(-1, torch.searchsorted(ranked, scores, right=right)) for right in (True, False)
    )
    return above, reaching


def _curve_area(name: str, scores: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    above, reaching = _outscoring(scores, negative)
    if name == "roc_auc":
        return 1 - masked_mean((above + reaching) / 2, positive) / negative.sum(-1).clamp(min=1)
    hits = _outscoring(scores, positive)[1]
    return masked_mean(hits / (hits + reaching).clamp(min=1), positive)

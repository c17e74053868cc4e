"""Labels as a user's code gets them, with -1 for a hidden class and NaN for any other hidden value."""

import torch
from torch import Tensor

from gnnbench.tasks.targets import Target, Truth


def hidden_label(target: Target) -> float:
    return -1 if target.kind == "classes" else torch.nan


def label_type(target: Target, dtype: torch.dtype) -> torch.dtype:
    return torch.long if target.kind == "classes" else dtype


def with_gaps(truth: Truth) -> Tensor:
    return truth.labels.masked_fill(truth.weights == 0, hidden_label(truth.target))


def is_given(y: Tensor) -> Tensor:
    """Tell which rows of one run's labels [items, ...] hold any."""
    return ~y.isnan().reshape(len(y), -1).all(1) if y.is_floating_point() else y >= 0

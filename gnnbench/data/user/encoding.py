"""Turns any reader's columns into features, labels and folds. No statistic of the values is fitted here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gnnbench.data.dataset import ColumnKind, Dataset, Fold, Graphs, column_kinds, labelled
from gnnbench.data.user.limits import check_size
from gnnbench.errors import InputError

# Such a function names a row for a message, as in "nodes.csv, line 7".
Locate = Callable[[int], str]

REGRESSION_FIX = "If the label is a quantity, choose the metric mae or rmse."


@dataclass(frozen=True, eq=False)
class Encoded:
    x: np.ndarray  # float32 [rows, features]
    kinds: tuple[ColumnKind, ...]
    cleaned: dict[str, int]

    def dataset(self, graphs: Graphs, cleaned: dict[str, int], **fields: Any) -> Dataset:
        """Return a data set that has these node features, given what `build_graphs` made from them."""
        kinds: dict[str, Any] = {"x_kinds": self.kinds, "edge_attr_kinds": column_kinds(graphs.edge_attr)}
        return Dataset(graphs, **kinds, tabular=True, cleaned=cleaned | self.cleaned, **fields)


def as_float32(values: np.ndarray, locate: Locate) -> np.ndarray:
    """Convert to float32, and refuse a value that would become infinite. NaN passes, since it marks a gap."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
    if len(huge := np.argwhere(np.isinf(narrow))):
        value = values[tuple(huge[0])]
        raise InputError(f"{locate(int(huge[0, 0]))}: {value} is not a finite 32-bit number. Correct or rescale it.")
    return narrow


def encode_features(numbers: np.ndarray, categories: Sequence[np.ndarray], where: object) -> Encoded:
    """Join the numbers, a 0/1 flag for each of their columns that has gaps, and the one-hot categories.

    `numbers` is float32 [rows, columns], in which NaN becomes 0 and sets the flag. Each category array holds codes
    from 0, or -1 for a missing value, which sets none of its columns.
    """
    gaps = np.isnan(numbers)
    flags = gaps[:, gaps.any(axis=0)]
    rows, width = numbers.shape
    starts = np.cumsum([width + flags.shape[1], *(codes.max(initial=-1) + 1 for codes in categories)])
    check_size(where, rows * int(starts[-1]), "feature values")

    x = np.zeros((rows, starts[-1]), np.float32)
    np.copyto(x[:, :width], numbers, where=~gaps)
    x[:, width : starts[0]] = flags
    for start, codes in zip(starts, categories, strict=False):
        known = np.flatnonzero(codes >= 0)
        x[known, start + codes[known]] = 1

    # Centring would fill the zeros of a bag of words, which would lose both its meaning and its speed.
    bag_of_words = width >= 100 and np.count_nonzero(x) < x.size / 4 and x.min() >= 0
    kinds = column_kinds(x, "unscaled" if bag_of_words else "continuous")
    missing = int(flags.sum()) + sum(int((codes < 0).sum()) for codes in categories)
    return Encoded(x, kinds, {"missing feature values": missing} if missing else {})


def category_codes(values: np.ndarray) -> np.ndarray:
    """Return the rank of each number among the distinct ones, and -1 for NaN."""
    return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])


def encode_labels(values: np.ndarray, regression: bool | None, locate: Locate) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return `y` and the class names. NaN is unlabelled. If `regression` is None, any fraction makes it one."""
    values = values.astype(np.float64)
    targets = as_float32(values, locate)
    fractions = np.flatnonzero(values % 1 > 0)
    if regression or (regression is None and len(fractions)):
        return targets, ()
    if len(fractions):
        row = int(fractions[0])
        raise InputError(f"{locate(row)}: the label {values[row]:g} is not a class. {REGRESSION_FIX}")
    classes = np.unique(values[~np.isnan(values)])
    return category_codes(values), tuple(str(int(value)) for value in classes)


def folds_from_masks(masks: Sequence[np.ndarray], y: np.ndarray) -> tuple[Fold, ...]:
    """Turn training, validation and test masks, each [splits, rows], into folds. Unlabelled rows are left out."""
    known = labelled(y)
    return tuple(Fold(*(known[mask[known]] for mask in parts)) for parts in zip(*masks, strict=True))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_features(counts: dict[str, int]) -> str:
    """Return a description such as "18 attributes + 3 node labels"."""
    return " + ".join(count(number, noun) for noun, number in counts.items() if number)

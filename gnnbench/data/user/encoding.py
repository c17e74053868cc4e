"""Turns any reader's columns into features and folds. Nothing here looks at a label's value."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gnnbench.data.dataset import ColumnKind, Dataset, Fold, Graphs, column_kinds, labelled
from gnnbench.data.user.limits import check_size
from gnnbench.errors import InputError

# Such a function names a row for a message, as in "nodes.csv, line 7".
Locate = Callable[[int], str]

BAG_WIDTH = 100
FAR = 1_000  # A column that lies so many times its range from 0 would lose its differences in float32.


@dataclass(frozen=True, eq=False)
class Encoded:
    x: np.ndarray  # float32 [rows, features]
    kinds: tuple[ColumnKind, ...]
    cleaned: dict[str, int]

    def beside(self, other: "Encoded", rows: np.ndarray) -> "Encoded":
        """Append these rows of other features."""
        check_size("The data", len(rows) * (len(self.kinds) + len(other.kinds)), "feature values")
        cleaned = Counter(self.cleaned) + Counter(other.cleaned)
        return Encoded(np.hstack([self.x, other.x[rows]]), self.kinds + other.kinds, dict(cleaned))

    def with_unknown_rows(self, rows: int) -> "Encoded":
        """Append rows that hold each column's median, and a 0/1 column that marks them."""
        if not rows:
            return self
        if not self.kinds:
            return Encoded(np.zeros((len(self.x) + rows, 0), np.float32), (), self.cleaned)
        check_size("The data", (len(self.x) + rows) * (len(self.kinds) + 1), "feature values")
        unknown = np.append(np.quantile(self.x, 0.5, axis=0, method="lower"), np.float32(1))
        x = np.vstack([np.pad(self.x, [(0, 0), (0, 1)]), np.tile(unknown, (rows, 1))])
        return Encoded(x, (*self.kinds, "binary"), self.cleaned | {"nodes of a kind with no features": rows})

    def dataset(self, graphs: Graphs, cleaned: dict[str, int], edges: "Encoded", **fields: Any) -> Dataset:
        """Return a data set that has these features of nodes and edges, given what `build_graphs` made from them."""
        kinds: dict[str, Any] = {"x_kinds": self.kinds, "edge_attr_kinds": edges.kinds}
        changes = Counter(cleaned) + Counter(self.cleaned) + Counter(edges.cleaned)
        return Dataset(graphs, **kinds, tabular=True, cleaned=dict(changes), **fields)


def as_float32(values: np.ndarray, locate: Locate) -> np.ndarray:
    """Convert to float32, and refuse a value that would become infinite. NaN passes, since it marks a gap."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, copy=False)
    if len(huge := np.argwhere(np.isinf(narrow))):
        value = values[tuple(huge[0])]
        raise InputError(f"{locate(int(huge[0, 0]))}: {value} is not a finite 32-bit number. Correct or rescale it.")
    return narrow


def encode_features(
    numbers: np.ndarray,
    categories: Sequence[np.ndarray],
    where: object,
    legacy: bool = False,
    codes: Sequence[int] = (),
) -> Encoded:
    """Join the numbers, a 0/1 flag for each of their columns that has gaps, and the one-hot categories.

    `numbers` is [rows, columns] with NaN for gaps, and `codes` are those of its columns that name categories. Each
    category array holds codes from 0, or -1 for a missing value, which sets none of its columns.
    """
    gaps = np.isnan(numbers)
    flags = gaps[:, gaps.any(axis=0)]
    rows, width = numbers.shape
    starts = np.cumsum([width + flags.shape[1], *(column.max(initial=-1) + 1 for column in categories)])
    check_size(where, rows * int(starts[-1]), "feature values")

    x = np.zeros((rows, starts[-1]), np.float32)
    np.copyto(x[:, :width], numbers, where=~gaps)
    x[:, width : starts[0]] = flags
    for start, column in zip(starts, categories, strict=False):
        known = np.flatnonzero(column >= 0)
        x[known, start + column[known]] = 1

    cleaned = {"missing feature values": int(flags.sum()) + sum(int((column < 0).sum()) for column in categories)}
    if legacy or not numbers.size:
        bag_of_words = width >= BAG_WIDTH and np.count_nonzero(x) < x.size / 4 and x.min() >= 0
        return Encoded(x, column_kinds(x, "unscaled" if bag_of_words else "continuous"), cleaned)

    low, high = np.fmin.reduce(numbers).astype(np.float64), np.fmax.reduce(numbers).astype(np.float64)
    far = (np.abs(low) > FAR * (high - low)) & (high > low) & ~np.isin(np.arange(width), codes)
    for number in np.flatnonzero(far | (gaps.any(axis=0) & ~np.isnan(low))):
        values = numbers[:, number] - low[number] * far[number]
        # Unlike 0, the median moves with the column's origin, so a gap never becomes an outlier.
        x[:, number] = np.where(gaps[:, number], np.nanquantile(values, 0.5, method="lower"), values)
    kinds = list(column_kinds(x))
    for number in np.flatnonzero(word_columns(x[:, :width])):
        kinds[number] = "unscaled" if kinds[number] == "continuous" else "binary"
    for code in codes:
        kinds[code] = "code"
    return Encoded(x, tuple(kinds), cleaned | {"columns shifted to start at 0": int(far.sum())})


def word_columns(numbers: np.ndarray) -> np.ndarray:
    """Return which columns form a bag of words. Centring would fill their zeros, and lose both meaning and speed.

    A column counts by how often it has its lowest value, which depends on neither its unit nor its origin.
    """
    if numbers.shape[1] < BAG_WIDTH or not len(numbers):
        return np.zeros(numbers.shape[1], bool)
    absent = (numbers == numbers.min(axis=0)).mean(axis=0)
    return (absent > 0.25) & ((absent >= 0.75).sum() >= BAG_WIDTH)


def category_codes(values: np.ndarray) -> np.ndarray:
    """Return the rank of each number among the distinct ones, and -1 for NaN."""
    return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])


def folds_from_masks(masks: Sequence[np.ndarray], y: np.ndarray) -> tuple[Fold, ...]:
    """Turn training, validation and test masks, each [splits, rows], into folds. Unlabelled rows are left out."""
    known = labelled(y)
    return tuple(Fold(*(known[mask[known]] for mask in parts)) for parts in zip(*masks, strict=True))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_features(counts: dict[str, int]) -> str:
    """Return a description such as "18 attributes + 3 node labels"."""
    return " + ".join(count(number, noun) for noun, number in counts.items() if number)

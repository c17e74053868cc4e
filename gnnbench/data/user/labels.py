"""Turns any reader's labels into classes or numbers, and asks about those that may mean "no label"."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.user.encoding import Locate, as_float32, category_codes
from gnnbench.data.user.options import Options, flag
from gnnbench.data.user.table import MISSING
from gnnbench.errors import InputError, unknown

Labels = tuple[np.ndarray, tuple[str, ...]]  # `y` and the class names

REGRESSION_FIX = "If the label is a quantity, choose the metric mae or rmse."
ZERO_AS_GAP = f"If -1 means no and 0 means no label, pass {flag('unlabelled', 0)} instead."
NO_LABEL = (
    *MISSING,
    "unknown",
    "unk",
    "unlabeled",
    "unlabelled",
    "missing",
    "undefined",
    "n.a.",
    "not available",
    "\\n",
)


def encode_labels(values: np.ndarray, regression: bool | None, locate: Locate, legacy: bool = False) -> Labels:
    """NaN is unlabelled. If `regression` is None, any fraction makes it one."""
    values = values.astype(np.float64)
    narrow = as_float32(values, locate)
    fractions = np.flatnonzero(values % 1 > 0)
    if regression or (regression is None and len(fractions)):
        # float32 would round 1.7e9 ± 10 to one value.
        return narrow if legacy or np.array_equal(narrow, values, equal_nan=True) else values, ()
    if len(fractions):
        row = int(fractions[0])
        raise InputError(f"{locate(row)}: the label {values[row]:g} is not a class. {REGRESSION_FIX}")
    classes = np.unique(values[~np.isnan(values)])
    return category_codes(values), tuple(str(int(value)) for value in classes)


def settle_unlabelled(labels: Labels, masks: Sequence[np.ndarray], options: Options, locate: Locate) -> Labels:
    """Take out the labels that `unlabelled` names. Unless it is empty, stop at any other that may be one."""
    y, names = labels
    if y.ndim == 2 and names:
        return labels  # Yes-or-no labels were settled before they became 0 and 1.
    if options.unlabelled:
        named, spellings = list(map(str, options.unlabelled)), {name.casefold(): name for name in names}
        for label in sorted(set(named) - set(names)):
            if near := spellings.get(label.casefold().removesuffix(".0")):
                raise InputError(f"No label is '{label}', but one is '{near}'. Spell it so in --unlabelled.")
        labels = y, names = without(labels, named)
    if options.unlabelled == () or options.legacy:
        return labels
    if names:
        doubtful = [name for name in names if name.lower() in NO_LABEL or _is_marker(name, names)]
    else:
        doubtful = sorted({marker for column in np.atleast_2d(y.T) for marker in _markers_among_numbers(column)})
    found = np.isin(y, [names.index(name) if names else float(name) for name in doubtful])
    rows = found.reshape(len(y), -1).any(axis=1)
    # A label that the data's own split never trains or scores on cannot be one of its classes.
    if not rows.any() or (masks and not any(mask[:, rows].any() for mask in masks)):
        return without(labels, doubtful)
    value, noun = y[found][0], "class" if names else "value"
    raise InputError(
        f"{locate(int(rows.argmax()))}: the label '{names[value] if names else int(value)}' could be a {noun}, or mean "
        f"that there is no label. Pass {flag('unlabelled', *(options.unlabelled or ()), *doubtful)} for no label, "
        f"or {flag('unlabelled')} to score it as a {noun}." + f" {ZERO_AS_GAP}" * (set(names) == {"-1", "0", "1"})
    )


def without(labels: Labels, dropped: Sequence[str]) -> Labels:
    """Make the items with these labels unlabelled, and number the remaining classes anew."""
    y, names = labels
    if y.dtype.kind == "f":
        numbers = [float(label) for label in dropped if label.lstrip("-").replace(".", "", 1).isdecimal()]
        return np.where(np.isin(y, numbers), np.nan, y), names
    kept = np.array([name not in dropped for name in names], bool)
    renumbered = np.r_[np.where(kept, kept.cumsum() - 1, -1), -1]
    return renumbered[y], tuple(name for name in names if name not in dropped)


def with_positive(dataset: Dataset, positive: str | int | bool | None) -> Dataset:
    """Make this class the second of the two, which the metrics take for the positive one."""
    if positive is None:
        return dataset
    y, names = dataset.y, dataset.class_names
    if dataset.target_kind == "labels":
        raise InputError("These labels are 1 for yes and 0 for no, so --positive has no effect. Remove it.")
    if y is None or len(names) != 2:
        raise InputError(f"The option --positive chooses one of two classes, and the data has {len(names)}. Remove it.")
    if (name := spelt(positive, names)) not in names:
        raise unknown("class", name, names)
    return dataset if name == names[1] else replace(dataset, y=np.where(y < 0, y, 1 - y), class_names=names[::-1])


def spelt(label: str | int | bool, names: Sequence[str]) -> str:
    """Return the name of a class that may be given as a number or a boolean, or in another letter case."""
    return str(label) if str(label) in names else str(label).lower()


def _markers_among_numbers(values: np.ndarray) -> list[str]:
    """Return those of -1, ±99, ±999 and so on that repeat, and lie apart from the rest or are alone below 0."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = {*distinct[counts > 1][:2], *distinct[counts > 1][-2:]}
    usual = [value for value in ends if re.fullmatch(r"(-1|-?99+)\.0", str(float(value)))]
    if len(rest := np.setdiff1d(distinct, usual)) < 3:
        return []
    low, high, spread = rest[0], rest[-1], rest.std(dtype=np.float64)
    return [str(int(value)) for value in usual if value < 0 <= low or not low - spread <= value <= high + spread]


def _is_marker(name: str, names: Sequence[str]) -> bool:
    """A negative number often marks a gap, but not in the pair -1 and 1, nor on a scale that runs on through -2."""
    return name[:1] == "-" and name[1:].isdecimal() and set(names) != {"-1", "1"} and not {"-1", "-2"} <= set(names)

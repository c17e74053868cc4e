"""Turns any reader's labels into classes or numbers, and asks about those that may mean "no label"."""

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
    if options.unlabelled:
        named, spellings = list(map(str, options.unlabelled)), {name.casefold(): name for name in names}
        for label in sorted(set(named) - set(names)):
            if near := spellings.get(label.casefold().removesuffix(".0")):
                raise InputError(f"No label is '{label}', but one is '{near}'. Spell it so in --unlabelled.")
        labels = y, names = without(labels, named)
    if options.unlabelled == () or options.legacy or y.dtype.kind == "f":
        return labels
    doubtful = [name for name in names if name.lower() in NO_LABEL or _is_marker(name, names)]
    rows = np.isin(y, [names.index(name) for name in doubtful])
    # A label that the data's own split never trains or scores on cannot be one of its classes.
    if not rows.any() or (masks and not any(mask[:, rows].any() for mask in masks)):
        return without(labels, doubtful)
    row = int(rows.argmax())
    raise InputError(
        f"{locate(row)}: the label '{names[y[row]]}' could be a class, or mean that there is no label. "
        f"Pass {flag('unlabelled', *(options.unlabelled or ()), *doubtful)} for no label, "
        f"or {flag('unlabelled')} to score it as a class."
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
    if (name := spelt(positive)) not in names:
        raise unknown("class", name, names)
    return dataset if name == names[1] else replace(dataset, y=np.where(y < 0, y, 1 - y), class_names=names[::-1])


def spelt(label: str | int | bool) -> str:
    """Return the name of a class that Python or YAML gives as a number or a boolean."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def _is_marker(name: str, names: Sequence[str]) -> bool:
    """A negative number often marks a gap, but not in the pair -1 and 1, nor on a scale that runs on through -2."""
    return name[:1] == "-" and name[1:].isdecimal() and set(names) != {"-1", "1"} and not {"-1", "-2"} <= set(names)

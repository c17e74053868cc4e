"""Reads labels that have several columns: one-hot classes, several yes-or-no labels, or several quantities."""

import numpy as np

from gnnbench.data.user.encoding import Locate
from gnnbench.data.user.labels import REGRESSION_FIX, ZERO_AS_GAP, Labels, encode_labels, without
from gnnbench.data.user.options import Options, flag
from gnnbench.errors import InputError


def encode_matrix(values: np.ndarray, regression: bool | None, options: Options, locate: Locate) -> Labels:
    """`values` is [items, columns], with NaN for gaps."""
    width = values.shape[1]
    if not regression and np.isin(values, (0, 1)).all() and values.sum(axis=1).max() == 1:
        # One-hot rows are classes, and a row with no 1 has the label "none".
        classes, y = np.unique(np.where(values.any(axis=1), values.argmax(axis=1), width), return_inverse=True)
        names = tuple("none" if label == width else str(label) for label in classes)
        return without((y, names), ["none"] * options.legacy)
    if options.legacy or values.dtype.kind == "U":
        raise InputError(f"{locate(0)} has {width} labels. Keep the one to predict, or give each as 0 or 1.")
    if options.positive is not None:
        raise InputError(f"The option --positive chooses one of two classes, and there are {width} labels. Remove it.")
    y, _ = without(encode_labels(values, True, locate), list(map(str, options.unlabelled or ())))
    if len(blank := np.flatnonzero(np.isnan(y).all(axis=0))):
        raise InputError(f"{locate(0)}: column {blank[0]}, counted from 0, has no label in any row. Remove the column.")
    if not regression and np.isin(y[~np.isnan(y)], (-1, 1)).all():
        y = y.clip(0)
    others = ~np.isin(y, (0, 1)) & ~np.isnan(y)
    if not regression and not others.any():
        return y.astype(np.float32), tuple(map(str, range(width)))
    # Whole numbers may as well be several columns of classes, or yes-or-no labels with a mark for their gaps.
    only_marks = len(np.unique(y[others])) == 1
    if regression or (regression is None and values.dtype.kind == "f" and not only_marks):
        return y, ()
    row, value = int(others.any(axis=1).argmax()), f"{y[others][0]:g}"
    gap = f"If it means no label, pass {flag('unlabelled', *(options.unlabelled or ()), value)}. " * only_marks
    gap += f"{ZERO_AS_GAP} " * (only_marks and value == "-1")
    raise InputError(f"{locate(row)}: each of {width} labels should be 0, 1 or NaN, not {value}. {gap}{REGRESSION_FIX}")

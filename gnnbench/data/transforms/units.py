"""Frees the columns that are not standardised from their units, so that `scaling: standard` leaves none with one."""

from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import ColumnKind, Dataset, column_kinds

UNLIKE = 100  # A column whose range is so many times the usual one in a bag of words is not in the words' unit.


def without_units(dataset: Dataset) -> Dataset:
    graphs = dataset.graphs
    x, x_kinds = _in_unit_range(graphs.x, dataset.x_kinds or column_kinds(graphs.x))
    dataset = replace(dataset, graphs=replace(graphs, x=x), x_kinds=x_kinds)
    # A lone unscaled column is no bag of words. It holds the weights, which have no unit and must stay positive.
    if graphs.edge_attr is None or dataset.edge_attr_kinds == ("unscaled",):
        return dataset
    edge_attr, kinds = _in_unit_range(graphs.edge_attr, dataset.edge_attr_kinds or column_kinds(graphs.edge_attr))
    return replace(dataset, graphs=replace(dataset.graphs, edge_attr=edge_attr), edge_attr_kinds=kinds)


def _in_unit_range(values: np.ndarray, kinds: tuple[ColumnKind, ...]) -> tuple[np.ndarray, tuple[ColumnKind, ...]]:
    """Make a column with two values 0 and 1, and a constant one 1. Put words in [0, 1] if they stand beside others."""
    kind = np.array(kinds, object)
    words, continuous = kind == "unscaled", kind == "continuous"
    if not len(values) or not (words | continuous).any():
        return values, kinds
    low, high = values.min(axis=0), values.max(axis=0)
    span, two_valued = high - low, ((values == low) | (values == high)).all(axis=0)
    if span[words].any() and not (continuous & ~two_valued).any() and not low[words].any():
        # A plain bag of words has one unit, which its maker chose, as with TF-IDF or normalised rows.
        usual = np.median(span[(span > 0) & (kind != "code")])
        words &= span[words].max() > UNLIKE * usual or np.mean(kind == "binary") > 0.5
    moved = words | (continuous & two_valued)
    if not moved.any():
        return values, kinds
    values = values.copy()
    values[:, moved] = np.where(span[moved] > 0, (values[:, moved] - low[moved]) / np.where(span, span, 1)[moved], 1)
    kind[moved & two_valued] = "binary"
    return values, tuple(kind)

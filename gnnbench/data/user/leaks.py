"""Finds a feature that gives away what is to be predicted: the label, or on a link task the links."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gnnbench.data.dataset import Dataset, labelled
from gnnbench.data.edges import in_degrees
from gnnbench.data.splits.sampling import stream
from gnnbench.data.structural import Encodings

SAMPLE = 2_000
FEWEST = 20  # Among fewer items, a column may well agree with the labels by chance.
FEW_VALUES = 10
FOLLOWS_DEGREE = "follows the nodes' degree, so it may count the held-out links"


class Leaks:
    """`edge_index` holds the edges as they were given. `y` has a label for each row of the columns to be tested."""

    def __init__(self, dataset: Dataset, edge_index: np.ndarray, y: np.ndarray | None) -> None:
        nodes = len(dataset.graphs.x)
        self.y, self.classes = y, len(dataset.class_names)
        # With several labels, a feature must give none of them away.
        self.of_columns = [
            Leaks(_with_one_label(dataset, column), edge_index, values)
            for column, values in enumerate(y.T if y is not None and y.ndim == 2 else ())
        ]
        self.rows = np.arange(nodes) if y is None else labelled(y)
        self.items = nodes if dataset.y is None else len(labelled(dataset.y))
        self.sample = stream("leaks").permutation(self.rows)[:SAMPLE]
        if y is None:
            leaving, entering = (np.bincount(ends, minlength=nodes) for ends in edge_index.astype(np.int64, copy=False))
            self.degrees = [in_degrees(dataset.graphs), leaving + entering, leaving, entering]
            self.encodings = Encodings(edge_index, nodes)

    def given_away(self, values: np.ndarray, is_category: bool = False) -> str | None:
        """Return what a column gives away, as the end of a sentence, or None if it is harmless."""
        if self.items < FEWEST:
            return None
        if self.of_columns:
            return next(filter(None, (leaks.given_away(values, is_category) for leaks in self.of_columns)), None)
        if self.y is not None:
            found = self._holds(lambda rows: self._tells_label(values[rows], rows, is_category), values)
            return "alone tells the label, so it may be made from it" if found else None
        if not is_category and (encoding := self.encodings.name_of(values)):
            return f"is {encoding} of the whole graph, so it gives away the held-out links"
        test = self._names_degree if is_category else self._follows_degree
        return FOLLOWS_DEGREE if self._holds(lambda rows: test(values[rows], rows), values) else None

    def hold_one_hot_degree(self, matrix: np.ndarray) -> bool:
        """Return whether, on a link task, most nodes have a column that marks just the nodes of their degree."""
        if self.y is not None or self.items < FEWEST:
            return False
        rows = matrix[self.sample]
        for degrees in (each[self.sample] for each in self.degrees):
            marked = degrees[rows.argmax(axis=0)]
            found = np.unique(marked[(rows == (degrees[:, None] == marked)).all(axis=0)])
            if len(found) > 2 and np.isin(degrees, found).mean() > 0.5:
                return True
        return False

    def _holds(self, test: Callable[[np.ndarray], bool], values: np.ndarray) -> bool:
        """Try the sample first, which clears nearly every column quickly."""
        known = (rows[~np.isnan(values[rows])] for rows in (self.sample, self.rows))
        return all(len(rows) >= FEWEST and test(rows) for rows in known)

    def _tells_label(self, values: np.ndarray, rows: np.ndarray, is_category: bool) -> bool:
        assert self.y is not None
        y = self.y[rows]
        levels, first, codes = np.unique(values, return_index=True, return_inverse=True)
        if len(levels) < 2 or y.min() == y.max():
            return False
        # A quantity with many values may decide the label honestly, as the year decides the decade.
        most = min(self.items / 10, np.inf if is_category else max(FEW_VALUES, self.classes))
        if len(levels) <= most and (y == y[first][codes]).all():
            return True
        return not is_category and len(levels) >= self.classes and _rank_agreement(values, y) > 0.999

    def _follows_degree(self, values: np.ndarray, rows: np.ndarray) -> bool:
        # Two values may just be two kinds of node.
        return len(np.unique(values)) > 2 and any(_rank_agreement(values, each[rows]) > 0.98 for each in self.degrees)

    def _names_degree(self, codes: np.ndarray, rows: np.ndarray) -> bool:
        """Categories have no order, so they must stand for the degrees one to one."""
        levels, first, codes = np.unique(codes, return_index=True, return_inverse=True)
        degrees = (each[rows] for each in self.degrees)
        return any(2 < len(levels) == len(np.unique(each)) and (each == each[first][codes]).all() for each in degrees)


def _with_one_label(dataset: Dataset, column: int) -> Dataset:
    assert dataset.y is not None
    return replace(dataset, y=dataset.y[:, column], class_names=("no", "yes") if dataset.class_names else ())


def _rank_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the size of Spearman's correlation, which neither a unit nor a logarithm can hide."""
    ranks = []
    for values in (first, second):
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return 0.0
        ranks.append((counts.cumsum() - counts / 2)[codes])
    return abs(float(np.corrcoef(*ranks)[0, 1]))

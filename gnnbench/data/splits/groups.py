"""Decides which nodes or graphs must stay in one part of a split."""

from typing import NamedTuple

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.splits.twins import twin_groups, with_values_on_nodes
from gnnbench.spec.benchmark import Benchmark
from gnnbench.spec.protocols import Drawn
from gnnbench.spec.user_sources import UserSource


class Groups(NamedTuple):
    of_item: np.ndarray  # int64 [items]
    kept_together: str  # for captions, such as "isomorphic graphs"
    units: str  # what a message counts, such as "distinct graphs"
    fix: str = ""  # how a user gets more of them


def groups_for(benchmark: Benchmark, dataset: Dataset) -> Groups | None:
    """A user's groups always hold. `grouped` decides about those that gnnbench finds: twins, and related molecules."""
    found, column = _found(benchmark, dataset), dataset.split_keys.get("group")
    if column is None:
        return found
    if found is None:
        return Groups(column, "groups", "groups")
    joined = _joined(column, found.of_item)
    return Groups(joined, f"groups and {found.kept_together}", f"groups that share no {found.kept_together}", found.fix)


def _found(benchmark: Benchmark, dataset: Dataset) -> Groups | None:
    protocol, keys = benchmark.protocol, dataset.split_keys
    grouped = protocol.grouped if isinstance(protocol, Drawn) else None
    if benchmark.task != "graph" or grouped is False:
        return None
    if "parent" in keys and ("group" in keys or not isinstance(protocol, Drawn)):
        return Groups(keys["parent"], "forms of a molecule", "distinct molecules", "pass --no-grouped")
    if "parent" in keys:
        fix = "keep only the forms of one molecule together, by naming the SMILES column in --group"
        return Groups(keys["parent scaffold"], "scaffolds", "scaffolds", fix)
    if not isinstance(protocol, Drawn) or not (grouped or isinstance(benchmark.data, UserSource)):
        return None
    twins = twin_groups(dataset.graphs if grouped else with_values_on_nodes(dataset.graphs))
    if not grouped and (twins == np.arange(len(twins))).all():
        return None
    return Groups(twins, "isomorphic graphs", "distinct graphs", "let twins lie in different parts with --no-grouped")


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the smallest groups that divide none of the first groups and none of the second."""
    from scipy.sparse import coo_array  # SciPy is slow to import, and most benchmarks do not need it.
    from scipy.sparse.csgraph import connected_components

    second = second + first.max() + 1
    shared = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return connected_components(shared, directed=False)[1][first].astype(np.int64)

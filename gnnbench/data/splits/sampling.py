"""Seeded random choices that keep the classes in proportion."""

import numpy as np

from gnnbench.data.dataset import is_labelled
from gnnbench.digest import seed_for


def stream(*purpose: object) -> np.random.RandomState:
    # NumPy promises that this generator's draws never change, so folds outlive upgrades.
    return np.random.RandomState(seed_for(*purpose))


def strata(y: np.ndarray) -> np.ndarray:
    """Number each item's stratum. Unlabelled items form one, and so does each class. Other targets all share one."""
    return is_labelled(y).astype(np.int64) if y.dtype.kind == "f" else y + 1


def shuffled_by_stratum(ids: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    ids = rng.permutation(ids)
    return ids[np.argsort(strata(y[ids]), kind="stable")]


def stratified_pick(
    ids: np.ndarray, y: np.ndarray, count: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` ids with the classes in proportion, and the rest, which keeps one of each class if it can."""
    ids = shuffled_by_stratum(ids, y, rng)
    stratum = strata(y[ids])
    rank = np.arange(len(ids)) - np.searchsorted(stratum, stratum)
    size = np.bincount(stratum)[stratum]
    # The members of each class are spread evenly over [0, 1), and its last member is picked after all others.
    turn = (rank + 0.5) / size + (rank == size - 1)
    ids = ids[np.lexsort((rng.permutation(len(ids)), turn))]
    return np.sort(ids[:count]), np.sort(ids[count:])

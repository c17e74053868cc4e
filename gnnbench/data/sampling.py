"""Seeded choices among labelled items."""

import numpy as np

from gnnbench.digest import seed_for


def stream(*purpose: object) -> np.random.RandomState:
    # NumPy promises that this generator's draws never change, so folds outlive upgrades.
    return np.random.RandomState(seed_for(*purpose))


def labelled(y: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~np.isnan(y) if y.dtype.kind == "f" else y >= 0)


def strata(y: np.ndarray) -> np.ndarray:
    """A number from 0 for each item: one per class, one for the unlabelled, and one for all continuous targets."""
    return np.isfinite(y).astype(np.int64) if y.dtype.kind == "f" else y + 1


def shuffled_by_stratum(ids: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    ids = rng.permutation(ids)
    return ids[np.argsort(strata(y[ids]), kind="stable")]


def stratified_pick(
    ids: np.ndarray, y: np.ndarray, count: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """`count` of the ids with the classes in proportion, and the rest, which keeps one of each class if it can."""
    ids = shuffled_by_stratum(ids, y, rng)
    stratum = strata(y[ids])
    rank = np.arange(len(ids)) - np.searchsorted(stratum, stratum)
    size = np.bincount(stratum)[stratum]
    turn = (rank + 0.5) / size + (rank == size - 1)
    ids = ids[np.lexsort((rng.permutation(len(ids)), turn))]
    return np.sort(ids[:count]), np.sort(ids[count:])

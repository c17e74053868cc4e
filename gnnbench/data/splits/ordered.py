"""Splits that follow an order instead of a random draw: by time, and by scaffold."""

import numpy as np

from gnnbench.data.dataset import Fold
from gnnbench.errors import InputError
from gnnbench.spec.protocols import ByTime, Scaffold


def time_split(ids: np.ndarray, times: np.ndarray, protocol: ByTime) -> Fold:
    """Cut between two different times, as near to the shares as possible, so that no moment is in two parts."""
    _, moment, sizes = np.unique(times[ids], return_inverse=True, return_counts=True)
    if len(sizes) < 3:
        raise InputError(f"a split by time needs three different times, and there are {len(sizes)}. Check --time.")
    later = 1 - sizes.cumsum()[:-1] / len(ids)  # the share of the items that come after each moment
    last_val = 1 + np.abs(later[1:] - protocol.test).argmin()
    last_train = np.abs(later[:last_val] - later[last_val] - protocol.validation).argmin()
    return Fold(ids[moment <= last_train], ids[(last_train < moment) & (moment <= last_val)], ids[moment > last_val])


def scaffold_split(ids: np.ndarray, scaffolds: np.ndarray, protocol: Scaffold) -> Fold:
    """As in OGB, a scaffold goes to the first part with room: the largest first, and of equal ones the latest."""
    _, first, scaffold, sizes = np.unique(scaffolds[ids], return_index=True, return_inverse=True, return_counts=True)
    # The small term keeps a share that is a whole number of molecules from being rounded down.
    most_seen = (1 - protocol.test) * len(ids) + 1e-6
    most_trained = most_seen - protocol.validation * len(ids)
    held, part_of = [0, 0, 0], np.empty(len(sizes), np.int64)
    for group in np.lexsort((first, sizes))[::-1]:
        size = sizes[group]
        part_of[group] = part = 0 if held[0] + size <= most_trained else 1 if sum(held[:2]) + size <= most_seen else 2
        held[part] += size
    return Fold(*(ids[part_of[scaffold] == part] for part in range(3)))

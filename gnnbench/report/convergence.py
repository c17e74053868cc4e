"""Tells whether a result's final runs were ended by the epoch limit, and whether they were still improving then."""

from typing import Any, NamedTuple

import numpy as np

LATE = 0.9  # A run that was best after this share of its epochs counts as still improving.


class Convergence(NamedTuple):
    """Counts of the scored final runs of one result."""

    epoch_limit: int
    final_runs: int
    at_limit: int
    still_improving: int | None  # This is None if the last epoch is tested, since no best one is then known.

    @property
    def cut_short(self) -> bool:
        """On a plateau any epoch may be the best by chance, so a few late ones among many say nothing."""
        return 2 * (self.still_improving or 0) >= self.final_runs


def convergence(runs: np.ndarray, stopping: dict[str, Any]) -> Convergence | None:
    """Count among all of a result's runs. It is None for a model with no epochs, or if the limit is unknown."""
    trained = runs[(runs["status"] == "ok") & (runs["best_epoch"] > 0)]
    finals = trained[trained["stage"] == "final"]
    if not (len(finals) and (limit := stopping.get("epochs") or _limit_shown_by(trained))):
        return None
    best = finals["best_epoch"][finals["epochs"] == limit]
    improving = None if stopping.get("monitor") == "last" else int((best > LATE * limit).sum())
    return Convergence(limit, len(finals), len(best), improving)


def _limit_shown_by(runs: np.ndarray) -> int:
    """Recover the limit, which the first release's exports lack, or return 0.

    Early stopping ends every run equally long after its best epoch. A run that waited less was ended by the limit.
    """
    waited = runs["epochs"] - runs["best_epoch"]
    return int(runs["epochs"][waited < max(waited.max(), 1)].max(initial=0))

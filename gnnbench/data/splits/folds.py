"""Splits labelled nodes or graphs into folds."""

from collections.abc import Callable

import numpy as np

from gnnbench.data.dataset import Fold, labelled
from gnnbench.data.splits.sampling import shuffled_by_stratum, strata, stratified_pick, stream
from gnnbench.errors import InputError
from gnnbench.spec.protocols import CrossValidation, HoldOut, PerClass


def cross_validation(
    y: np.ndarray, protocol: CrossValidation, groups: np.ndarray | None = None, uneven: bool = False
) -> tuple[Fold, ...]:
    """Each labelled item is tested once. A class with fewer members than folds is absent from some test parts.

    `uneven` groups, unlike twins, may be so large that training cannot spare one for validation.
    """
    ids, rng = labelled(y), stream(protocol.seed, "cv")
    return tuple(
        _validating(np.setdiff1d(ids, test, assume_unique=True), test, y, protocol.validation, rng, groups, uneven)
        for test in _partition(ids, y, protocol.folds, rng, groups)
    )


def _validating(
    rest: np.ndarray,
    test: np.ndarray,
    y: np.ndarray,
    share: float,
    rng: np.random.RandomState,
    groups: np.ndarray | None,
    uneven: bool,
) -> Fold:
    """Divide the items that are not tested, so that about this share of them validates."""
    if groups is None:
        val, train = stratified_pick(rest, y, _share(rest, share), rng)
        return Fold(train, val, test)
    parts = [part for part in _partition(rest, y, round(1 / share), rng, groups) if len(part)]
    if uneven:
        parts = [part for part in parts if len(part) <= 2 * share * len(rest)] or [min(parts, key=len)]
    val = parts[rng.randint(len(parts))]
    return Fold(np.setdiff1d(rest, val, assume_unique=True), val, test)


def by_group(
    draw: Callable[[np.ndarray], tuple[Fold, ...]], y: np.ndarray, groups: np.ndarray | None
) -> tuple[Fold, ...]:
    """Draw among the first labelled member of each group, and let the other members follow it into its part."""
    if groups is None:
        return draw(y)
    ids = labelled(y)
    leaders = ids[np.unique(groups[ids], return_index=True)[1]]
    return tuple(
        Fold(*(ids[np.isin(groups[ids], groups[leaders[part]])] for part in vars(fold).values()))
        for fold in draw(y[leaders])
    )


def with_validation(fold: Fold, y: np.ndarray, groups: np.ndarray | None = None) -> Fold:
    """Give a split that has only training and test items a tenth of the training items to validate on."""
    if len(fold.val) or len(fold.train) < 2:
        return fold
    return _validating(fold.train, fold.test, y, 0.1, stream("validation"), groups, uneven=True)


def hold_outs(y: np.ndarray, protocol: HoldOut) -> tuple[Fold, ...]:
    ids, rng = labelled(y), stream(protocol.seed, "holdout")
    folds = []
    for _ in range(protocol.splits):
        test, rest = stratified_pick(ids, y, _share(ids, protocol.test), rng)
        val, train = stratified_pick(rest, y, _share(rest, protocol.validation), rng)
        folds.append(Fold(train, val, test))
    return tuple(folds)


def grouped_hold_outs(y: np.ndarray, protocol: HoldOut, groups: np.ndarray) -> tuple[Fold, ...]:
    """The shares are those of the items, since a user's groups and scaffolds differ widely in size."""
    ids, rng = labelled(y), stream(protocol.seed, "holdout")
    folds = []
    for _ in range(protocol.splits):
        test, rest = _pick_groups(ids, y, protocol.test, rng, groups)
        val, train = _pick_groups(rest, y, protocol.validation, rng, groups) if len(rest) else (rest, rest)
        folds.append(Fold(train, val, test))
    return tuple(folds)


def per_class_splits(y: np.ndarray, protocol: PerClass, class_names: tuple[str, ...] = ()) -> tuple[Fold, ...]:
    cuts = [protocol.train, protocol.train + protocol.validation]
    members = {label: np.flatnonzero(y == label) for label in np.unique(y[labelled(y)])}
    for label, ids in members.items():
        if len(ids) <= cuts[1]:
            raise InputError(
                f"class '{class_names[label] if class_names else label}' has {len(ids)} members, which leaves none to "
                f"test after {protocol.train} + {protocol.validation}. Lower `train` or `validation`, or use `cv`."
            )
    rng = stream(protocol.seed, "per-class")
    folds = []
    for _ in range(protocol.splits):
        by_class = [np.split(rng.permutation(ids), cuts) for ids in members.values()]
        folds.append(Fold(*(np.sort(np.concatenate(part)) for part in zip(*by_class, strict=True))))
    return tuple(folds)


def _share(ids: np.ndarray, fraction: float) -> int:
    return max(1, round(len(ids) * fraction))


def _members(ids: np.ndarray, y: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's group, numbered from 0, and the counts [groups, strata] of their members."""
    group_of, stratum = np.unique(groups[ids], return_inverse=True)[1], strata(y[ids])
    members = np.zeros((group_of.max() + 1, stratum.max() + 1), np.int64)
    np.add.at(members, (group_of, stratum), 1)
    return group_of, members


def _pick_groups(
    ids: np.ndarray, y: np.ndarray, share: float, rng: np.random.RandomState, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return whole groups that hold about this share of each class, and the rest."""
    group_of, members = _members(ids, y, groups)
    lacking, excess, picked = share * members.sum(axis=0), 0.1 * share * len(ids), []
    order = rng.permutation(len(members))
    # A group is taken if it brings the classes nearer to their shares, and makes the part at most a tenth too large.
    for group in order:
        after = lacking - members[group]
        if after @ after < lacking @ lacking and after.sum() >= -excess:
            lacking = after
            picked.append(group)
    chosen = np.isin(group_of, picked or order[members.sum(axis=1)[order].argmin()])
    return ids[chosen], ids[~chosen]


def _partition(
    ids: np.ndarray, y: np.ndarray, parts: int, rng: np.random.RandomState, groups: np.ndarray | None
) -> list[np.ndarray]:
    """Divide `ids` as equally as possible in size and in classes, without dividing any group."""
    if groups is None:
        ids = shuffled_by_stratum(ids, y, rng)
        return [np.sort(ids[part::parts]) for part in range(parts)]
    group_of, members = _members(ids, y, groups)
    held = np.zeros((parts, members.shape[1]), np.int64)
    part_of = np.empty(len(members), np.int64)
    # The largest groups are placed first, each in the part that so far has the fewest items of its classes.
    for group in np.lexsort((rng.permutation(len(members)), -members.sum(axis=1))):
        part_of[group] = np.lexsort((held.sum(axis=1), held @ members[group]))[0]
        held[part_of[group]] += members[group]
    return [ids[part_of[group_of] == part] for part in range(parts)]

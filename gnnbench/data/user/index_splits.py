"""Turns splits that list their items' numbers, as OGB's do, into masks."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping
from typing import Any

import numpy as np

from gnnbench.errors import InputError

MASKS = ("train_mask", "val_mask", "test_mask")
_KEY = re.compile(r"(?:fold(?P<fold>\d+)_|idx_)?(?P<part>train|val|test)(?:id|idation)?(?P<end>_idx|_index|_indices)?")
SPLIT_NAMES = (
    "If it is part of a split, give just one split: either as train_mask, val_mask and test_mask, "
    "or as the lists of numbers train_idx, val_idx and test_idx."
)


def index_names(names: Iterable[str], ignored: Collection[object]) -> list[str]:
    """Return those names that are like `train_idx`, `idx_train` or `fold0_train`."""
    return [name for name in names if "_" in name and _KEY.fullmatch(name) and name not in ignored]


def is_named_like_split(name: object) -> bool:
    return bool(re.search(r"(?i)(^|_)(train(ing)?|val(id|idation)?|test(ing)?|splits?)(_|$)", str(name)))


def holds_split(value: Any) -> bool:
    """Return whether an attribute is a dictionary that lists a training or test part, or holds such dictionaries."""
    if isinstance(value, list | tuple):
        return bool(value) and holds_split(value[0])
    return isinstance(value, Mapping) and any(
        (is_named_like_split(key) and not np.isscalar(part)) or holds_split(part) for key, part in value.items()
    )


def pop_split(store: MutableMapping[str, Any], ignored: Collection[object] = ()) -> Any:
    """Remove and return the parts that a PyG object lists, one by one or else in a dictionary. None means no split."""
    if listed := index_names(store, ignored):
        return {name: store.pop(name) for name in listed}
    return next((store.pop(name) for name in tuple(store) if name not in ignored and holds_split(store[name])), None)


def as_masks(split: Any, items: int, where: str, to_numpy: Callable[[Any], np.ndarray] = np.asarray) -> dict:
    """Return the parts of a split as bool [items, folds] masks, under PyG's names.

    `split` is a dictionary of parts, or a list with one for each fold. A part lists numbers of items, or has such a
    list for each fold.
    """
    if isinstance(split, list | tuple) and all(isinstance(fold, Mapping) for fold in split):
        split = {
            f"fold{n}_{str(key).removeprefix('idx_')}": ids for n, fold in enumerate(split) for key, ids in fold.items()
        }
    if not isinstance(split, Mapping) or not split:
        raise InputError(
            f"{where} should be a dictionary with train, valid and test, or a list with one for each fold."
        )
    parts: dict[str, dict[int, np.ndarray]] = {}
    numbered = set()
    for key, given in split.items():
        if not (match := _KEY.fullmatch(str(key))):
            raise InputError(f"{where} has '{key}', and the parts of a split are train, valid and test.")
        several = isinstance(given, list | tuple) and len(given) and to_numpy(given[0]).ndim
        rows = list(map(to_numpy, given)) if several else _rows(to_numpy(given))
        folds = parts.setdefault(f"{match['part']}_mask", {})
        for fold, ids in enumerate(rows, int(match["fold"] or 0)):
            if fold in folds:
                raise InputError(f"{where}: '{key}' gives a part that another entry gives too. Keep one of them.")
            folds[fold] = _mask(ids, items, f"{where}: '{key}'")
            numbered |= {f"{match['part']}_mask"} if match["fold"] or len(rows) > 1 else set()
    if len({frozenset(parts[name]) for name in numbered}) > 1:
        raise InputError(f"{where}: the parts are not given for the same folds. Give each part a row for each fold.")
    return {name: np.column_stack([folds[fold] for fold in sorted(folds)]) for name, folds in parts.items()}


def _rows(ids: np.ndarray) -> list[np.ndarray]:
    """A single column, as `nonzero` returns it, is one list and not many folds of one item."""
    return list(ids) if ids.ndim == 2 and ids.shape[1] != 1 else [ids.ravel() if ids.ndim < 3 else ids]


def _mask(ids: np.ndarray, items: int, subject: str) -> np.ndarray:
    if ids.dtype == bool and ids.shape == (items,):
        return ids
    if ids.ndim != 1 or ids.dtype.kind not in "iuf":
        raise InputError(f"{subject} should list numbers of nodes or graphs, not {ids.dtype} {list(ids.shape)}.")
    if len(strays := ids[~np.isin(ids, np.arange(items))]):
        raise InputError(f"{subject} lists {strays[0]}, but the {items:,} items are numbered from 0 to {items - 1:,}.")
    counts = np.bincount(ids.astype(np.int64), minlength=items)
    if (counts > 1).any():
        raise InputError(f"{subject} lists {(counts > 1).argmax()} twice. List each item once.")
    return counts > 0

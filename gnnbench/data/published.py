"""Splits that papers published beside their results, used as they are."""

import json
from pathlib import Path

import numpy as np

from gnnbench.data.dataset import Fold, LinkFold, Links
from gnnbench.spec.sources import BuiltinSource, TuCollection


def published_folds(source: BuiltinSource, folder: Path) -> tuple[Fold, ...] | tuple[LinkFold, ...]:
    if isinstance(source, TuCollection):
        return _errica_folds(folder / f"{source.name}_splits.json")
    return (_heart_fold(folder),)


def _errica_folds(file: Path) -> tuple[Fold, ...]:
    folds = []
    for outer in json.loads(file.read_bytes()):
        (inner,) = outer["model_selection"]
        folds.append(Fold(*map(np.sort, (inner["train"], inner["validation"], outer["test"]))))
    return tuple(folds)


def _heart_fold(folder: Path) -> LinkFold:
    train, val, test = (np.loadtxt(folder / f"{part}_pos.txt", np.int64) for part in ("train", "valid", "test"))
    return LinkFold(
        train=train[train[:, 0] != train[:, 1]],  # HeaRT's own loader drops these self-loops too
        val=Links(val, np.load(folder / "heart_valid_samples.npy")),
        test=Links(test, np.load(folder / "heart_test_samples.npy")),
    )

"""Runs gnnbench on inner hold-outs, so that its defaults can be chosen without a look at any test part.

    python benchmarks/inner.py run cora-cv --models gcn --out DIR

It takes the usual arguments, and also works with release 0.1.0 on the path. A "test" score is then a hold-out's.
"""

from dataclasses import replace
from typing import Any

import numpy as np

import gnnbench.data.prepare
from gnnbench.data.dataset import Fold, LinkFold, Links, Prepared

FEWEST_SPARE = 500
outer_prepare = gnnbench.data.prepare.prepare


def inner_fold(fold: Fold | LinkFold, prepared: Prepared, random: np.random.Generator) -> Fold | LinkFold:
    """Hold out the labelled items that are in no part, if they are many, and otherwise some of the training part."""
    train = fold.train
    if isinstance(fold, LinkFold):
        held = random.permutation(len(train)) < len(train) // 10
        pairs = random.integers(len(prepared.dataset.graphs.x), size=train[held].shape)
        return replace(fold, train=train[~held], test=Links(train[held], pairs))
    assert prepared.dataset.y is not None
    spare = np.setdiff1d(np.flatnonzero(prepared.dataset.y >= 0), np.concatenate([train, fold.val, fold.test]))
    if len(spare) >= FEWEST_SPARE:
        return replace(fold, test=spare)
    held = random.permutation(len(train)) < len(train) // 5
    return replace(fold, train=train[~held], test=train[held])


def held_out(outer: Prepared) -> Prepared:
    folds: Any = tuple(inner_fold(fold, outer, np.random.default_rng(at)) for at, fold in enumerate(outer.folds))
    # Other digests keep these results apart from real ones.
    digests = tuple(digest[::-1] for digest in outer.split_digests)
    return replace(outer, folds=folds, split_digests=digests, protocol=f"inner hold-outs of {outer.protocol}")


def prepare(*arguments: Any) -> Prepared:
    return held_out(outer_prepare(*arguments))


if __name__ == "__main__":
    gnnbench.data.prepare.prepare = prepare
    from gnnbench.cli import main

    main()

"""Finds non-links that resemble links, by the method of HeaRT (Li et al. 2023)."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from gnnbench.data.edges import adjacency
from gnnbench.errors import InputError

# The size is limited because every end of a held-out link is compared with every node.
MAX_NODES, MAX_LINKS = 20_000, 200_000
_RESTART, _WALK_STEPS, _CHUNK = 0.15, 30, 256


def hard_negatives(
    x: np.ndarray,
    train: np.ndarray,
    held_out: np.ndarray,
    per_link: int,
    rng: np.random.RandomState,
    kinds: np.ndarray | None = None,
) -> np.ndarray:
    """Return [held-out links, per_link, 2]. A link (a, b) gets a's likeliest false partners, and then b's.

    A candidate counts by its best rank under resource allocation, personalised PageRank and feature cosine, all on
    the training graph. Unlike in HeaRT's files, no true link of any part is ever a negative. A false partner
    is of the same kind as the true one.
    """
    nodes, links, half = len(x), len(train) + len(held_out), per_link // 2
    if nodes > MAX_NODES or links > MAX_LINKS:
        raise InputError(
            f"hard negatives are limited to {MAX_NODES:,} nodes and {MAX_LINKS:,} links, and the graph has "
            f"{nodes:,} and {links:,}. Remove `hard_negatives`."
        )
    kinds = np.zeros(nodes, np.int64) if kinds is None else kinds
    keys, end_of = np.unique(held_out * nodes + kinds[held_out[:, ::-1]], return_inverse=True)
    ends, wanted = np.divmod(keys, nodes)
    known, truth = adjacency(train, nodes), adjacency(np.concatenate([train, held_out]), nodes)
    directions = x / np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True).clip(1e-30)
    partners = np.empty((len(ends), half), np.int64)
    for start in range(0, len(ends), _CHUNK):
        chunk = ends[start : start + _CHUNK]
        barred = (truth[chunk].toarray() > 0) | (kinds != wanted[start : start + _CHUNK, None])
        barred[np.arange(len(chunk)), chunk] = True
        if (fewest := int((~barred).sum(axis=1).min())) < half:
            raise InputError(
                f"{per_link} hard negatives need {half} non-neighbours at each end of a link, and one node has "
                f"{fewest}. Lower `hard_negatives`."
            )
        scores = [*_structural_scores(known, chunk), directions[chunk] @ directions.T]
        rank = np.where(barred, nodes + 1, np.min([_ranks(np.where(barred, 0, score)) for score in scores], axis=0))
        with_ties_broken = rank + rng.random_sample(rank.shape)
        partners[start : start + _CHUNK] = np.argsort(with_ties_broken, axis=1, kind="stable")[:, :half]
    negatives = np.repeat(held_out[:, None], per_link, axis=1)
    first, second = end_of.reshape(held_out.shape).T
    negatives[:, :half, 1], negatives[:, half:, 0] = partners[first], partners[second]
    return negatives


def _structural_scores(known: csr_array, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of resource allocation and of personalised PageRank, each [ends, nodes]."""
    step = known @ diags_array(1 / known.sum(axis=0).clip(1))
    restart = np.zeros((known.shape[0], len(ends)))
    restart[ends, np.arange(len(ends))] = _RESTART
    visits = restart
    for _ in range(_WALK_STEPS):
        visits = restart + (1 - _RESTART) * (step @ visits)
    return (step[ends] @ known).toarray(), visits.T


def _ranks(scores: np.ndarray) -> np.ndarray:
    """Count, for each score, the higher ones in its row. A score of 0 or less gets the last place."""
    # float32 hides the rounding noise between machines, which would otherwise break ties.
    costs = -scores.astype(np.float32)
    ahead = [np.searchsorted(np.sort(row), row) for row in costs]
    return np.where(costs < 0, ahead, scores.shape[1])

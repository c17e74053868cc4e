"""The Weisfeiler-Lehman subtree kernel (Shervashidze et al. 2011), cosine-normalised, with scikit-learn's SVM.

A node's first colour is its categorical features; continuous ones are not used.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from gnnbench.data.edges import owners
from gnnbench.models.base import Control, Hyper
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.space import Range, Space
from gnnbench.tasks.problem import Problem, Shape, Split

MOST_GRAPHS = 20_000  # the kernel matrix grows with their square


@lru_cache(8)
def colour_counts(problem: Problem, hops: int) -> sparse.csr_array:
    """[graphs, colours of all rounds], with rows of length 1. A row depends on its own graph alone."""
    graphs, random = problem.graphs, np.random.default_rng(0)
    categorical = graphs.x if problem.continuous is None else graphs.x[:, ~problem.continuous]
    colours = np.unique(categorical, axis=0, return_inverse=True)[1].ravel()
    owner = owners(graphs.node_ptr)
    edges = np.tile(graphs.edges, len(graphs)) if graphs.shares_topology else graphs.edges
    sources, targets = edges + graphs.node_ptr[:-1].repeat(graphs.edge_counts)
    rounds = []
    for _ in range(hops + 1):
        rounds.append(sparse.csr_array((np.ones(len(owner)), (owner, colours)), (len(graphs), colours.max() + 1)))
        # A sum of random 64-bit numbers identifies a multiset of colours.
        own, sent = random.integers(2**64, size=(2, colours.max() + 1), dtype=np.uint64)
        hashes = own[colours]
        np.add.at(hashes, targets, sent[colours[sources]])
        colours = np.unique(hashes, return_inverse=True)[1]
    return normalize(sparse.hstack(rounds, format="csr"))


class WeisfeilerLehman(Control):
    name = "wl"
    tasks = ("graph",)

    def defaults(self, task: Task) -> Params:
        return {"hops": 3, "svm_c": 10.0}

    def space(self, task: Task) -> Space:
        return Space(dimensions={"hops": (1, 2, 3, 4, 5), "svm_c": Range(low=1e-2, high=1e3, log=True)})

    def unfit(self, shape: Shape) -> str | None:
        if shape.graphs > MOST_GRAPHS:
            return f"its kernel takes at most {MOST_GRAPHS:,} graphs"
        return super().unfit(shape) or (None if shape.classes else "it predicts classes, not values")

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        counts = colour_counts(problem, params["hops"])
        train = counts[split.train.items]
        svm = SVC(C=params["svm_c"], kernel="precomputed").fit((train @ train.T).toarray(), split.train.labels)
        margins = svm.decision_function((counts[items] @ train.T).toarray())
        margins = np.stack([-margins, margins], 1) if margins.ndim == 1 else margins
        scores = np.full((len(items), problem.classes), -30.0)  # for classes that training lacks
        scores[:, svm.classes_] = margins
        return scores

"""The Weisfeiler-Lehman subtree kernel (Shervashidze et al. 2011), cosine-normalised, with scikit-learn's SVM.

A node's first colour comes from its categorical features. Continuous features are not used.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from gnnbench.data.edges import owners
from gnnbench.models.base import Control, Hyper
from gnnbench.spec.hyperparameters import number
from gnnbench.spec.space import Range
from gnnbench.tasks.problem import Problem, Shape, Split

MOST_GRAPHS = 20_000  # The kernel matrix grows with the square of this number.
BLOCK = 256  # rows of the kernel that are computed at once


@lru_cache(8)
def colour_counts(problem: Problem, hops: int) -> sparse.csr_array:
    """Count each graph's colours as [graphs, colours of all rounds], and scale each row to length 1.

    The product of two rows depends on those two graphs alone, so counting all graphs at once leaks nothing.
    """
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
        kept, sent = random.integers(2**64, size=(2, colours.max() + 1), dtype=np.uint64)
        hashes = kept[colours]
        np.add.at(hashes, targets, sent[colours[sources]])
        colours = np.unique(hashes, return_inverse=True)[1]
    return normalize(sparse.hstack(rounds, format="csr"))


def kernel(rows: sparse.csr_array, columns: sparse.csr_array) -> np.ndarray:
    """Return the products [rows, columns]. Computed at once, they would first fill a still larger sparse matrix."""
    products, transposed = np.empty((rows.shape[0], columns.shape[0])), columns.T.tocsr()
    for first in range(0, len(products), BLOCK):
        products[first : first + BLOCK] = (rows[first : first + BLOCK] @ transposed).toarray()
    return products


class WeisfeilerLehman(Control):
    declared = {
        "hops": number(3, search=(1, 2, 3, 4, 5), ge=1, le=1000),
        "svm_c": number(10.0, search=Range(low=1e-2, high=1e3, log=True), gt=0, le=1e6),
    }
    needs_classes = True

    def unfit(self, shape: Shape) -> str | None:
        if shape.graphs > MOST_GRAPHS:
            return f"its kernel takes at most {MOST_GRAPHS:,} graphs"
        return super().unfit(shape)

    def memory(self, split: Split) -> float:
        """Count the bytes of the kernel, and those of the float32 copy that the SVM caches up to 200 MB."""
        entries = len(split.train.items) ** 2
        return 8 * entries + min(4 * entries, 200 * 2**20)

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        counts = colour_counts(problem, params["hops"])
        train = counts[split.train.items]
        svm = SVC(C=params["svm_c"], kernel="precomputed").fit(kernel(train, train), split.train.labels)
        margins = svm.decision_function(kernel(counts[items], train))
        margins = np.stack([-margins, margins], 1) if margins.ndim == 1 else margins
        scores = np.full((len(items), problem.target.outputs), -30.0)  # Classes with no training graph keep this score.
        scores[:, svm.classes_] = margins
        return scores

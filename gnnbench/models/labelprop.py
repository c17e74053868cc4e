"""Label propagation (Zhou et al. 2004) is the control that sees no features.

It repeats Y = α D^-1/2 A D^-1/2 Y + (1 − α) Y0 `hops` times, where Y0 [nodes, classes] holds the training labels.
"""

import numpy as np
from scipy import sparse

from gnnbench.models.base import Control, Hyper
from gnnbench.spec.hyperparameters import number
from gnnbench.spec.space import Range
from gnnbench.tasks.problem import Problem, Shape, Split


class LabelPropagation(Control):
    declared = {
        "alpha": number(0.9, search=Range(low=0.1, high=0.99), gt=0, lt=1),
        "hops": number(50, search=(5, 10, 20, 50), ge=1, le=1000),
    }
    needs_classes = True

    def uses_weights(self, shape: Shape) -> bool:
        return True

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        (sources, targets), nodes = problem.graphs.edges.astype(np.int32), len(problem.graphs.x)
        given = problem.graphs.edge_weight
        weights = np.ones(len(targets)) if given is None else given * problem.unit_of(given)
        degree = np.bincount(targets, weights, minlength=nodes)
        scale = np.where(degree > 0, degree, 1.0) ** -0.5
        adjacency = sparse.csr_array((scale[sources] * scale[targets] * weights, (targets, sources)), (nodes, nodes))
        known = np.zeros((nodes, problem.target.outputs))
        known[split.train.items, split.train.labels] = 1
        spread = known
        for _ in range(params["hops"]):
            spread = params["alpha"] * (adjacency @ spread) + (1 - params["alpha"]) * known
        return np.log(spread[items] + 1e-30)

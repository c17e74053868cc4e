"""Label propagation (Zhou et al. 2004), the control that sees no features: Y = α D^-1/2 A D^-1/2 Y + (1 − α) Y0."""

import numpy as np
from scipy import sparse

from gnnbench.models.base import Control, Hyper
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.space import Range, Space
from gnnbench.tasks.problem import Problem, Shape, Split


class LabelPropagation(Control):
    name = "labelprop"
    tasks = ("node",)

    def defaults(self, task: Task) -> Params:
        return {"alpha": 0.9, "hops": 50}

    def space(self, task: Task) -> Space:
        return Space(dimensions={"alpha": Range(low=0.1, high=0.99), "hops": (5, 10, 20, 50)})

    def unfit(self, shape: Shape) -> str | None:
        return super().unfit(shape) or (None if shape.classes else "it predicts classes, not values")

    def predict(self, problem: Problem, split: Split, params: Hyper, items: np.ndarray) -> np.ndarray:
        (sources, targets), nodes = problem.graphs.edges.astype(np.int32), len(problem.graphs.x)
        scale = np.bincount(targets, minlength=nodes).clip(min=1) ** -0.5
        adjacency = sparse.csr_array((scale[sources] * scale[targets], (targets, sources)), (nodes, nodes))
        known = np.zeros((nodes, problem.classes))
        known[split.train.items, split.train.labels] = 1
        spread = known
        for _ in range(params["hops"]):
            spread = params["alpha"] * (adjacency @ spread) + (1 - params["alpha"]) * known
        return np.log(spread[items] + 1e-30)

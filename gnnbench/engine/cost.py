"""Rough estimates of a run's memory and time. They size packs and jobs, so they depend on settings alone.

On a GPU they also decide when a pack shrinks, which moves its random draws. So raise `engine.VERSION` with them.
"""

from dataclasses import dataclass

from gnnbench.engine.plans import Plan
from gnnbench.models.base import Trained
from gnnbench.tasks.base import whole_or
from gnnbench.tasks.registry import TASKS

GPU_GAIN = 80  # A full GPU does about this many times the arithmetic of one core.
CUBLAS_WORKSPACE = 64 * 2**20  # Each pack's stream has 32 MiB for its forward passes and 32 for its backward ones.


@dataclass(frozen=True)
class Cost:
    memory: float  # bytes for each run
    arithmetic: float  # seconds for each run and epoch, on one core
    overhead: float  # seconds for each epoch, whatever the size of the pack
    edges: float  # that an epoch trains on

    def seconds(self, runs: int, epochs: int, cuda: bool) -> float:
        if cuda:
            return epochs * (self.overhead / 3 + runs * self.arithmetic / GPU_GAIN)
        return epochs * (self.overhead + runs * self.arithmetic)

    def bytes(self, runs: int, cuda: bool) -> float:
        return runs * self.memory + CUBLAS_WORKSPACE * cuda


def cost_of(plan: Plan) -> Cost:
    """Estimate the memory and time of one run of this pack."""
    problem, model, params = plan.problem, plan.model, plan.runs[0].params
    load = TASKS[problem.task](problem).workload(plan.runs[0].split, params)
    if not isinstance(model, Trained):
        return Cost(0, 0, 0, load.edges)
    width, layers = whole_or(params, "hidden", 64), whole_or(params, "layers", 2)
    features, per_edge = problem.graphs.x.shape[1], model.edge_width(params)
    inputs, weights = problem.nonzeros or load.nodes * features, (features + 2 * layers * width) * width
    paired = load.pairs * whole_or(params, "embedding", width)
    floats = layers * (load.peak_nodes * width * 12 + load.peak_edges * (per_edge + 12)) + 8 * (weights + paired)
    floats += 4 * inputs * load.peak_nodes / max(load.nodes, 1) + 30 * load.held_edges
    nanoseconds = layers * (load.nodes * width * (width / 10 + 3) + load.edges * (width / 8 + 2 * per_edge))
    nanoseconds += inputs * (width / 10 + 2) + 3 * (load.steps * weights + paired)
    return Cost(4 * floats, nanoseconds / 1e9, (load.steps + 0.5) * (layers + 1) * 3e-4, load.edges)

"""Rough estimates of a run's memory and time. They size packs and jobs, so they depend on settings alone.

On a GPU they also decide when a pack shrinks, which moves its random draws. So raise `engine.VERSION` with them.
"""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from gnnbench.engine.plans import Plan
from gnnbench.metrics import metric_named
from gnnbench.models.base import Trained
from gnnbench.tasks.base import Workload, whole_or
from gnnbench.tasks.problem import Split
from gnnbench.tasks.registry import TASKS

GPU_GAIN = 80  # A full GPU does about this many times the arithmetic of one core.
CUBLAS_WORKSPACE = 64 * 2**20  # Each pack's stream has 32 MiB for its forward passes and 32 for its backward ones.


@dataclass(frozen=True)
class Cost:
    memory: float  # bytes for each run
    arithmetic: float  # seconds for each run and epoch, on one core
    overhead: float  # seconds for each epoch, whatever the size of the pack
    edges: float  # that an epoch trains on
    fitting: float = 0  # seconds for each run of a control, which has no epochs and no use for a GPU

    def seconds(self, runs: int, epochs: int, cuda: bool) -> float:
        if self.fitting:
            return runs * self.fitting
        if cuda:
            return epochs * (self.overhead / 5 + runs * self.arithmetic / GPU_GAIN)
        return epochs * (self.overhead + runs * self.arithmetic)

    def bytes(self, runs: int, cuda: bool) -> float:
        return runs * self.memory + CUBLAS_WORKSPACE * cuda


@runtime_checkable
class Quadratic(Protocol):
    """A control whose memory grows faster than its data, and which therefore estimates its own bytes."""

    def memory(self, split: Split) -> float: ...


def cost_of(plan: Plan) -> Cost:
    """Estimate the memory and time of one run of this pack."""
    problem, model, params = plan.problem, plan.model, plan.runs[0].params
    load = TASKS[problem.task](problem).workload(plan.runs[0].split, params)
    further = model.further_work(problem.shape, plan.runs[0].split, load, params)
    if not isinstance(model, Trained):
        return Cost(_control_bytes(plan, load) + 4 * further.floats, 0, 0, load.edges, further.nanoseconds / 1e9)
    width, layers = whole_or(params, "hidden", 64), whole_or(params, "layers", 2)
    features, per_edge = problem.shape.features, model.edge_width(params)
    inputs, weights = problem.nonzeros or load.nodes * features, (features + 2 * layers * width) * width
    paired = load.pairs * whole_or(params, "embedding", width)
    floats = layers * (load.peak_nodes * width * 12 + load.peak_edges * (per_edge + 12)) + 8 * (weights + paired)
    floats += 4 * inputs * load.peak_nodes / max(load.nodes, 1) + 30 * load.held_edges + _output_floats(plan, load)
    # The times are fitted to the five default networks on nine benchmarks, and most are within a quarter of the truth.
    messages = load.edges * (width / 3 + 2 * per_edge) if per_edge else 0
    nanoseconds = layers * (3 * load.nodes * width + messages) + (layers - 1) * load.nodes * width**2 / 20
    nanoseconds += inputs * (width / (10 if problem.nonzeros else 60) + 1) + 3 * load.steps * weights + 1.5 * paired
    floats, nanoseconds = floats + further.floats, nanoseconds + further.nanoseconds
    return Cost(4 * floats, nanoseconds / 1e9, (load.steps + 0.5) * (layers + 3) * 3e-4, load.edges)


def _output_floats(plan: Plan, load: Workload) -> float:
    """Count the copies of the outputs that the last layer, the loss and the metric make. They grow with the classes."""
    problem, split = plan.problem, plan.runs[0].split
    validated = 24 if metric_named(problem.metric).needs_two_classes else 6  # A ranking is sorted in float64.
    rows = 6 * len(split.train.items) / load.steps + validated * len(split.val.items)
    return problem.target.outputs * (rows + 2 * load.peak_nodes * (problem.task == "node"))


def _control_bytes(plan: Plan, load: Workload) -> float:
    """A control keeps a few float64 copies of each node's outputs and of the edges."""
    beyond = plan.model.memory(plan.runs[0].split) if isinstance(plan.model, Quadratic) else 0
    return beyond + 32 * load.nodes * plan.problem.target.outputs + 100 * load.edges

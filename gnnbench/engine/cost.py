"""Rough estimates of a run's memory and time. They size packs and jobs, so they depend on settings alone."""

from dataclasses import dataclass

from gnnbench.engine.plans import Plan
from gnnbench.models.base import Hyper, Trained
from gnnbench.tasks.graph import HELD_OUT_BATCHES

GPU_GAIN = 80  # a full GPU's arithmetic over one core's


@dataclass(frozen=True)
class Cost:
    memory: float  # bytes
    arithmetic: float  # seconds per epoch on one core
    overhead: float  # seconds per epoch, whatever the size of the pack
    steps: int  # per epoch
    edges: float  # that an epoch trains on

    def seconds(self, runs: int, epochs: int, cuda: bool) -> float:
        if cuda:
            return epochs * (self.overhead / 3 + runs * self.arithmetic / GPU_GAIN)
        return epochs * (self.overhead + runs * self.arithmetic)


def cost_of(plan: Plan) -> Cost:
    """Of each of its runs."""
    problem, model, params, split = plan.problem, plan.model, plan.runs[0].params, plan.runs[0].split
    graphs, trained, held = problem.graphs, len(split.train.items), len(split.val.items)
    width, layers = (_whole(params, key, default) for key, default in (("hidden", 64), ("layers", 2)))
    features, steps, pairs = graphs.x.shape[1], 1, 0.0
    nodes = peak_nodes = float(len(graphs.x))
    edges = peak_edges = float(graphs.edges.shape[1])
    if problem.task == "link":
        edges = peak_edges = 2.0 * trained
        pairs = 2 * trained + held / 3
    elif problem.task == "graph":
        batch = min(_whole(params, "batch_size", 32), trained)
        steps, at_once = -(-trained // batch), max(batch, min(held, HELD_OUT_BATCHES * 32) / HELD_OUT_BATCHES)
        (nodes, peak_nodes), (edges, peak_edges) = (
            (counts.mean() * trained, counts.mean() * at_once * 1.3 + counts.max())
            for counts in (graphs.node_counts, graphs.edge_counts)
        )
    if not isinstance(model, Trained):
        return Cost(0, 0, 0, steps, edges)
    per_edge, inputs = model.edge_width(params), problem.nonzeros or nodes * features
    weights, pair_width = (features + 2 * layers * width) * width, _whole(params, "embedding", width)
    floats = layers * (peak_nodes * width * 12 + peak_edges * (per_edge + 12)) + 8 * (weights + pairs * pair_width)
    floats += 4 * inputs * peak_nodes / max(nodes, 1) + (30 * edges * held / trained if problem.task == "graph" else 0)
    nanoseconds = layers * (nodes * width * (width / 10 + 3) + edges * (width / 8 + 2 * per_edge))
    nanoseconds += inputs * (width / 10 + 2) + 3 * (steps * weights + pairs * pair_width)
    return Cost(4 * floats, nanoseconds / 1e9, (steps + 0.5) * (layers + 1) * 3e-4, steps, edges)


def _whole(params: Hyper, key: str, default: int) -> int:
    """A user's model may lack the key, or mean something else by it."""
    return params[key] if isinstance(params.get(key), int) and params[key] > 0 else default

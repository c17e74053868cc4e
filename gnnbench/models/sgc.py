"""SGC (Wu et al. 2019): one linear map of the features after `hops` steps of GCN's propagation."""

from torch import Tensor, nn
from torch_geometric.nn import SGConv

from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import SKELETON, Stack
from gnnbench.ops.graph import Edges
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.space import Range, Space


class Layer(SGConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        # Mapping first gives the same, and propagates a few columns instead of all features.
        mapped = nn.functional.linear(x, self.lin.weight, None)
        return self.propagate(context.graph.normalized, mapped) + self.lin.bias

    def propagate(self, edges: Edges, x: Tensor) -> Tensor:
        for _ in range(self.K):
            x = edges.spread(x)
        return x


class Sgc(Stack):
    name = "sgc"
    tasks = ("node", "link")
    own = {"hops": 2, "dropout": 0.0}
    locked = {key: value for key, value in SKELETON.items() if key != "dropout"} | {"layers": 1}

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs, K=slot.params["hops"])

    def architectures(self, task: Task) -> tuple[Params, ...]:
        return tuple({"hops": hops} for hops in (1, 2, 3, 4, 8))

    def space(self, task: Task) -> Space:
        space = super().space(task)
        linear = {"lr": Range(low=5e-3, high=0.5, log=True), "weight_decay": Range(low=1e-7, high=5e-3, log=True)}
        return space.model_copy(update={"dimensions": space.dimensions | linear})

"""SGC (Wu et al. 2019): Y = Â^K X W + b, where Â is GCN's normalised adjacency matrix and K is `hops`."""

from dataclasses import replace

from torch import Tensor, nn
from torch_geometric.nn import SGConv

from gnnbench.models.defaults import SKELETON
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import Hyperparameters, number
from gnnbench.spec.space import Range


class Layer(SGConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        # Applying W first gives the same result, and propagates a few columns instead of all the features.
        mapped = nn.functional.linear(x, self.lin.weight, None)
        return self.propagate(context.graph.normalized, mapped) + self.lin.bias

    def propagate(self, edges: Edges, x: Tensor) -> Tensor:
        for _ in range(self.K):
            x = edges.spread(x)
        return x


class Sgc(Stack):
    declared = {"hops": number(2, ge=1, le=1000)}
    changed_defaults = {"dropout": 0.0}
    locked = {key: each.default for key, each in SKELETON.items()} | {"layers": 1}
    searched = tuple({"hops": hops} for hops in (1, 2, 3, 4, 8))

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs, K=slot.params["hops"])

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        # A linear model's best learning rate and decay can lie far outside the usual ranges.
        wider = {"lr": Range(low=5e-3, high=0.5, log=True), "weight_decay": Range(low=1e-7, high=5e-3, log=True)}
        shared = super().hyperparameters(task)
        return shared | {key: replace(shared[key], search=search) for key, search in wider.items()}

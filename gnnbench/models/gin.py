"""GIN-0 (Xu et al. 2019): h_i' = MLP(h_i + Σ_j h_j). The skeleton's norm sits inside the two-layer MLP."""

from torch import Tensor, nn
from torch_geometric.nn import GINConv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import ACTIVATIONS, Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges
from gnnbench.ops.norm import NORMS


class Layer(GINConv):
    has_norm = True

    def forward(self, x: Tensor, context: Context) -> Tensor:
        first, norm, activation, second = self.nn
        if context.graph.edges.spreads_first(x, first.weight):
            summed = first(self.propagate(context.graph.edges, x) + x)
        else:
            mapped = nn.functional.linear(x, first.weight, None)
            summed = (self.propagate(context.graph.edges, mapped) + mapped).add_(first.bias)
        return second(activation(norm(summed, context.graph)))

    def propagate(self, edges: Edges, x: Tensor) -> Tensor:
        return edges.spread(x)


class Gin(Stack):
    maps = 2

    def layer(self, slot: Slot) -> nn.Module:
        hidden, norm, activation = (slot.params[key] for key in ("hidden", "norm", "activation"))
        steps = nn.Linear(slot.inputs, hidden), NORMS[norm](hidden), ACTIVATIONS[activation]()
        return Layer(nn.Sequential(*steps, nn.Linear(hidden, slot.outputs)))

    def inert(self, params: Hyper) -> dict[str, str]:
        # Even a single output layer uses these three inside its MLP.
        return {key: need for key, need in super().inert(params).items() if key not in ("hidden", "norm", "activation")}

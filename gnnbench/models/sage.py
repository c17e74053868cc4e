"""GraphSAGE (Hamilton et al. 2017) over all neighbours, with no sampling: h_i' = W1 h_i + W2 mean_j h_j + b."""

from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges


class Layer(SAGEConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        if context.graph.averaging.spreads_first(x, self.lin_l.weight):
            return self.lin_l(self.propagate(context.graph.averaging, x)) + self.lin_r(x)
        mapped = nn.functional.linear(x, self.lin_l.weight, None)
        return self.propagate(context.graph.averaging, mapped) + self.lin_l.bias + self.lin_r(x)

    def propagate(self, edges: Edges, x: Tensor) -> Tensor:
        return edges.spread(x)


class Sage(Stack):
    maps = 2

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs)

"""GCN (Kipf and Welling 2017): H' = D^-1/2 (A + I) D^-1/2 H W + b."""

from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges


class Layer(GCNConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        if context.graph.normalized.spreads_first(x, self.lin.weight):
            out = self.lin(self.propagate(context.graph.normalized, x, None))
            return out if self.bias is None else out + self.bias
        return super().forward(x, context.graph.normalized)

    def propagate(self, edges: Edges, x: Tensor, edge_weight: None) -> Tensor:
        return edges.spread(x)


class Gcn(Stack):
    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs, normalize=False)

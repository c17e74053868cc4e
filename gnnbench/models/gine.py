"""GINE (Hu et al. 2020), which is OGB's GIN: h_i' = MLP((1 + ε) h_i + Σ_j ReLU(h_j + W e_ij + b)).

The edge features e are [edges, edge features]. ε is learned, and the MLP is twice as wide inside, where it has a norm.
"""

from torch import Tensor, nn
from torch_geometric.nn import GINEConv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot, embedding, perceptron
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges, take


class Layer(GINEConv):
    def __init__(self, slot: Slot) -> None:
        super().__init__(perceptron(slot.inputs, slot.outputs, slot.params), train_eps=True)
        self.lin = embedding(slot.shape.edge_features or 2, slot.inputs)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        summed = self.propagate(context.graph.edges, x, context.tensors["edge_features"])
        return self.nn(summed + (1 + self.eps) * x, context.graph)

    def propagate(self, edges: Edges, x: Tensor, edge_features: Tensor) -> Tensor:
        return edges.collect(self.lin(edge_features).add_(take(edges.sources, x)).relu_())


class Gine(Stack):
    locked = {"stem": True}  # The edges' embeddings are added to the nodes' states, and so need their full width.
    uses_edge_features = True
    maps = 4

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot)

    def edge_width(self, params: Hyper) -> int:
        return 2 * params["hidden"]

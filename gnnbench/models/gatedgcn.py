"""GatedGCN (Bresson and Laurent 2017), in the form that PyG has.

    h_i' = W h_i + Σ_j sigmoid(K [h_i, e_ij] + Q [h_j, e_ij]) ⊙ V [h_j, e_ij]

The edge features e are [edges, edge features], and stay the same from layer to layer.
"""

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import ResGatedGraphConv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges, take


class Layer(ResGatedGraphConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        return self.propagate(context.graph.edges, x, context.tensors["edge_features"]) + self.lin_skip(x) + self.bias

    def propagate(self, edges: Edges, x: Tensor, edge_features: Tensor) -> Tensor:
        # Each map of [h, e] is split in two, so that the wide half is applied per node, not per edge.
        linears, width = (self.lin_key, self.lin_query, self.lin_value), self.in_channels
        key, query, value = (F.linear(x, linear.weight[:, :width], linear.bias) for linear in linears)
        edge_key, edge_query, edge_value = (linear.weight[:, width:] for linear in linears)
        gate = F.linear(edge_features, edge_key + edge_query) + take(edges.targets, key)
        gate = gate.add_(take(edges.sources, query)).sigmoid_()
        return edges.collect(gate * F.linear(edge_features, edge_value).add_(take(edges.sources, value)))


class GatedGcn(Stack):
    uses_edge_features = True

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs, edge_dim=slot.shape.edge_features or 2)

    def edge_width(self, params: Hyper) -> int:
        return 5 * params["hidden"]

"""MoNet (Monti et al. 2017): h_i' = W h_i + mean_j Σ_k w_k(e_ij) G_k h_j.

Each of the `kernels` weights w_k is a learned Gaussian of the edge features e, which are [edges, edge features].
"""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GMMConv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges
from gnnbench.spec.hyperparameters import number


class Layer(GMMConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        return super().forward(x, context.graph.averaging, context.tensors["edge_features"])

    def propagate(self, edges: Edges, x: tuple[Tensor, Tensor], edge_attr: Tensor, size: None) -> Tensor:
        # The kernels are the heads of one sparse product, so no [edges, kernels, width] tensor is ever made.
        precision = -0.5 / (1e-15 + self.sigma.square())
        terms = ((edge_attr[:, d, None] - self.mu[:, d]).square() * precision[:, d] for d in range(self.dim))
        # The clamp changes nothing that matters, and a CPU is slow with numbers far below e^-60.
        gaussians = torch.stack(list(terms)).sum(0).clamp(min=-60).exp()
        return edges.spread_heads(x[0].unflatten(1, (self.kernel_size, -1)), gaussians).sum(1)


class MoNet(Stack):
    declared = {"kernels": number(3, ge=1, le=256)}
    uses_edge_features = True

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs, slot.shape.edge_features or 2, slot.params["kernels"])

    def edge_width(self, params: Hyper) -> int:
        return 16 * params["kernels"]

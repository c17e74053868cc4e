"""GAT (Veličković et al. 2018) and GATv2 (Brody et al. 2022): h_i' = Σ_j softmax_j(e_ij) W h_j.

The sum runs over i's neighbours and i itself. GAT has e_ij = LeakyReLU(a·[W h_i, W h_j]), and GATv2 has
e_ij = a·LeakyReLU(W1 h_i + W2 h_j). `hidden` is the width of all heads together, and an output layer has one head.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GATv2Conv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack, check_heads
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.graph import Edges, take
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import Hyperparameters, number
from gnnbench.tasks.base import Work, Workload
from gnnbench.tasks.problem import Shape, Split


def attend(layer: GATConv | GATv2Conv, edges: Edges, values: Tensor, logits: Tensor) -> Tensor:
    """Weight `values` [nodes, heads, channels] by the softmax of `logits` [edges, heads], and join the heads."""
    shares = layer.thinning(edges.softmax(logits))  # These already hold the edges' weights.
    return edges.unweighted.spread_heads(values, shares).flatten(1) + layer.bias


class Layer(GATConv):
    propagate = attend

    def forward(self, x: Tensor, context: Context) -> Tensor:
        edges, values = context.graph.looped, self.lin(x).unflatten(1, (self.heads, -1))
        # One block-diagonal product gives every head's a·Wh, and is faster than a sum over each head's few channels.
        eye = torch.eye(self.heads, dtype=values.dtype, device=values.device)[:, None]
        sent, received = (
            values.flatten(1) @ (a[0, :, :, None] * eye).flatten(0, 1) for a in (self.att_src, self.att_dst)
        )
        logits = F.leaky_relu(take(edges.sources, sent) + take(edges.targets, received), self.negative_slope)
        return self.propagate(edges, values, logits)


class LayerV2(GATv2Conv):
    propagate = attend

    def forward(self, x: Tensor, context: Context) -> Tensor:
        edges = context.graph.looped
        values, queries = (linear(x).unflatten(1, (self.heads, -1)) for linear in (self.lin_l, self.lin_r))
        joint = F.leaky_relu(take(edges.sources, values) + take(edges.targets, queries), self.negative_slope)
        return self.propagate(edges, values, (joint * self.att).sum(2))


class Gat(Stack):
    declared = {"heads": number(8, ge=1, le=64)}
    changed_defaults = {"activation": "elu"}
    kind: type[Layer | LayerV2] = Layer

    def layer(self, slot: Slot) -> nn.Module:
        heads = 1 if slot.is_output else slot.params["heads"]
        layer = self.kind(slot.inputs, slot.outputs // heads, heads)
        layer.thinning = Dropout("attention_dropout", slot.params["attention_dropout"])
        return layer

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        shared = super().hyperparameters(task)
        return shared | {"attention_dropout": replace(shared["dropout"], default=0.5 if task == "node" else 0.1)}

    def validated(self, params: Params, task: TaskName) -> Params:
        return check_heads(self.name, super().validated(params, task))

    def inert(self, params: Hyper) -> dict[str, str]:
        needs = super().inert(params)
        # The norm has no effect where the only layer is the output layer, which also has only one head.
        return needs | {"heads": needs["norm"]} if "norm" in needs else needs

    def edge_width(self, params: Hyper) -> int:
        return 6 * params["heads"]

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        softmax = Work(nanoseconds=20 * params["layers"] * params["heads"] * (load.edges + load.nodes))
        return super().further_work(shape, split, load, params) + softmax


class GatV2(Gat):
    kind = LayerV2

    def edge_width(self, params: Hyper) -> int:
        return super().edge_width(params) + 4 * params["hidden"]

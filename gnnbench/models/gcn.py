"""GCN (Kipf and Welling 2017): H' = D^-1/2 (A + I) D^-1/2 H W + b.

With `edge_features` it is OGB's GCN. Each message is then ReLU(W h_j + b + V e_ij + c), and a learned vector takes the
place of V e + c on the self-loop.
"""

from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot, embedding
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges, take
from gnnbench.ops.runs import across_runs
from gnnbench.spec.hyperparameters import flag
from gnnbench.tasks.problem import Shape


class Layer(GCNConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        if context.graph.normalized.spreads_first(x, self.lin.weight):
            out = self.lin(self.propagate(context.graph.normalized, x, None))
            return out if self.bias is None else out + self.bias
        return super().forward(x, context.graph.normalized)

    def propagate(self, edges: Edges, x: Tensor, edge_weight: None) -> Tensor:
        return edges.spread(x)


class EdgeLayer(nn.Module):
    def __init__(self, slot: Slot) -> None:
        super().__init__()
        self.lin, self.root = nn.Linear(slot.inputs, slot.outputs), nn.Embedding(1, slot.outputs)
        self.lin_edge = embedding(slot.shape.edge_features or 2, slot.outputs)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        graph, fetch, mapped = context.graph, context.tensors["fetch_edge_features"], self.lin(x)
        sent = take(graph.edges.sources, mapped + self.lin_edge.bias)
        messages = across_runs(lambda weight: fetch() @ weight.mT, self.lin_edge.weight) + sent
        looped = across_runs(lambda message: message / (graph.degree + 1), (mapped + self.root.weight).relu_())
        return graph.normalized_without_loops.collect(messages.relu_()) + looped


class Gcn(Stack):
    declared = {"edge_features": flag(False)}
    optional = (*Stack.optional, "edge_features")

    def layer(self, slot: Slot) -> nn.Module:
        if slot.params.get("edge_features"):
            return EdgeLayer(slot)
        return Layer(slot.inputs, slot.outputs, normalize=False)

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return (*super().inputs(shape), "fetch_edge_features")

    def optional_inputs(self, params: Hyper) -> set[str]:
        return {"edge_attr", "pos"} if params.get("edge_features") else set()

    def edge_width(self, params: Hyper) -> int:
        return 2 * params["hidden"] if params.get("edge_features") else 1

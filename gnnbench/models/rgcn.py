"""R-GCN (Schlichtkrull et al. 2018): h_i' = W h_i + Σ_r mean_j W_r h_j + b, over i's neighbours j of each relation r.

An edge's relation is its type, or if only the nodes have types, the pair of its ends' types. Each has a full matrix.
"""

from dataclasses import replace

from torch import Tensor, nn
from torch_geometric.nn import RGCNConv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges
from gnnbench.tasks.base import Work, Workload
from gnnbench.tasks.problem import Shape, Split

MOST_RELATIONS = 256  # Every node is mapped once for each relation.


class Layer(RGCNConv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        mapped = (x @ self.weight.transpose(0, 1).flatten(1)).reshape(-1, self.out_channels)
        return self.propagate(context.tensors["by_relation"], mapped) + x @ self.root + self.bias

    def propagate(self, edges: Edges, x: Tensor) -> Tensor:
        return edges.spread(x)


class Rgcn(Stack):
    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs, slot.shape.relations)

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return (*super().inputs(shape), "by_relation")

    def used_inputs(self, shape: Shape) -> set[str] | None:
        return {"edge_type", "node_type"}

    def unfit(self, shape: Shape) -> str | None:
        if not shape.relations:
            return "it needs types of edges or of nodes"
        if shape.relations > MOST_RELATIONS:
            return f"it takes at most {MOST_RELATIONS} relations, and there are {shape.relations:,}"
        return super().unfit(shape)

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        width, relations = params["hidden"], shape.relations
        weights = Work.of_weights(relations * (shape.features + params["layers"] * width) * width, load.steps)
        # The nodes' rows for all relations, and their gradient, exist for one layer at a time.
        rows = replace(load.dense(relations * params["layers"], width), floats=2 * relations * load.peak_nodes * width)
        return super().further_work(shape, split, load, params) + weights + rows

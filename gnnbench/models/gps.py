"""GPS (Rampášek et al. 2022), in the form that PyG has, with GINE as its local layer.

    m = norm(h + GINE(h)) + norm(h + attention(h))        h' = norm(m + MLP(m))

A node attends to all nodes of its own graph. Its random-walk encoding is normalised and joins its features.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from gnnbench.models import gine
from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import ACTIVATIONS, Context, Slot
from gnnbench.models.stack import check_heads
from gnnbench.ops.attention import attend
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.graph import Graph
from gnnbench.ops.norm import NORMS, BatchNorm
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import number
from gnnbench.tasks.base import Work, Workload
from gnnbench.tasks.problem import Shape, Split
from gnnbench.tasks.walks import WALK_LENGTH

MOST_NODES = 1000  # Attention and the encodings both need a dense matrix for each graph.


class Attention(nn.MultiheadAttention):
    def reset_parameters(self) -> None:
        self.out_proj.reset_parameters()
        self._reset_parameters()

    def forward(self, x: Tensor, context: Context) -> Tensor:  # type: ignore[override]
        mapped = nn.functional.linear(x, self.in_proj_weight, self.in_proj_bias).unflatten(1, (3, self.num_heads, -1))
        return self.out_proj(attend(context.tensors["seats"], mapped))


class Layer(nn.Module):
    is_whole_block = True

    def __init__(self, slot: Slot) -> None:
        super().__init__()
        params, width = slot.params, slot.outputs
        self.conv, self.attn = gine.Layer(slot), Attention(width, params["heads"])
        self.norm1, self.norm2, self.norm3 = (NORMS[params["norm"]](width) for _ in range(3))
        self.dropout, activation = Dropout("dropout", params["dropout"]), ACTIVATIONS[params["activation"]]()
        inner = Dropout("dropout", params["dropout"])
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), activation, inner, nn.Linear(2 * width, width))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        local = self.norm1(x + self.dropout(self.conv(x, context)), context.graph)
        mixed = local + self.norm2(x + self.dropout(self.attn(x, context)), context.graph)
        return self.norm3(mixed + self.dropout(self.mlp(mixed)), context.graph)


class WithWalks(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.walk_norm, self.encoder = BatchNorm(WALK_LENGTH), encoder

    def forward(self, x: Tensor, graph: Graph, walks: Tensor, **tensors: Any) -> Tensor:
        return self.encoder(torch.cat([x, self.walk_norm(walks, graph)], 1), graph, **tensors)


class Gps(gine.Gine):
    declared = {"heads": number(4, ge=1, le=64)}
    changed_defaults = {"lr": 0.001}
    maps = 12
    locked = {"stem": True, "residual": False, "ffn": False, "layout": "usual"}
    searched = (
        {"layers": 2},
        {"layers": 2, "hidden": 32, "batch_size": 64},
        {"layers": 2, "pooling": "sum"},
        {"layers": 4, "hidden": 32, "pooling": "mean"},
        {"pooling": "mean", "optimizer": "adamw", "schedule": "cosine", "warmup": 5, "clip": 1.0},  # as in the paper
    )

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot)

    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return WithWalks(super().encoder(replace(shape, features=shape.features + WALK_LENGTH), outputs, params))

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return (*super().inputs(shape), "walks", "seats")

    def validated(self, params: Params, task: TaskName) -> Params:
        return check_heads(self.name, super().validated(params, task))

    def unfit(self, shape: Shape) -> str | None:
        if shape.task in self.tasks and shape.nodes > MOST_NODES:
            return f"its attention takes graphs of at most {MOST_NODES:,} nodes, and the largest has {shape.nodes:,}"
        return super().unfit(shape)

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        layers, width, heads = params["layers"], params["hidden"], params["heads"]
        # A GPU gives every graph as many seats as the largest has nodes, and keeps all the attention scores.
        kept = shape.nodes * (shape.nodes * heads + 6 * width)
        trained, held = min(params["batch_size"], len(split.train.items)), load.held_graphs
        floats = kept * max((layers + 3) * trained, 3 * held)
        attention = Work(floats, layers * len(split.train.items) * shape.nodes**2 * (width / 10 + heads))
        return super().further_work(shape, split, load, params) + attention

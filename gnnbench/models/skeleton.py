"""The network around every model's layer, for all three tasks.

    [stem] -> layers × (dropout -> layer -> norm -> activation [+ residual] [+ feed-forward]) -> [pooling] -> [head]

With `head: none` the last layer gives the output itself, as in the GCN and GAT papers. On a link task the output is an
embedding of each node, from which `LinkPredictor` scores pairs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gnnbench.models.base import Hyper
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.graph import Graph, inner_products, take
from gnnbench.ops.norm import NORMS
from gnnbench.ops.pattern import Index
from gnnbench.tasks.problem import Shape

ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "gelu": nn.GELU, "tanh": nn.Tanh}


@dataclass(frozen=True)
class Slot:
    """A layer's place in the skeleton, with the widths of its input and output."""

    inputs: int
    outputs: int
    depth: int  # The first layer has depth 1.
    is_output: bool
    params: Hyper
    shape: Shape


@dataclass(frozen=True)
class Context:
    """What a layer gets besides the node states."""

    graph: Graph
    initial: Tensor  # These are the node states that entered the first layer.
    tensors: dict[str, Any]  # These are the model's further inputs, such as `edge_features`.


class Block(nn.Module):
    """One layer with all that follows it. The output layer has no norm, activation or residual."""

    def __init__(self, layer: nn.Module, slot: Slot) -> None:
        super().__init__()
        params, width = slot.params, slot.outputs
        self.conv, self.is_output = layer, slot.is_output
        if slot.is_output:
            return
        self.norm = NORMS["none" if getattr(layer, "has_norm", False) else params["norm"]](width)
        self.activation = ACTIVATIONS[params["activation"]]()
        self.skip: nn.Module | None = None
        self.ffn: nn.Module | None = None
        if params["residual"]:
            self.skip = nn.Identity() if slot.inputs == width else nn.Linear(slot.inputs, width)
        if params["ffn"]:
            self.ffn = nn.Sequential(nn.Linear(width, 2 * width), self.activation, nn.Linear(2 * width, width))
            self.ffn_norm = NORMS[params["norm"]](width)

    def forward(self, x: Tensor, dropped: Tensor, context: Context) -> Tensor:
        out = self.conv(dropped, context)
        if self.is_output:
            return out
        out = self.activation(self.norm(out, context.graph))
        if self.skip is not None:
            # A projection takes the dropped input, or it would carry the features past their dropout.
            out = out + self.skip(x if isinstance(self.skip, nn.Identity) else dropped)
        return out if self.ffn is None else self.ffn_norm(out + self.ffn(out), context.graph)


class Skeleton(nn.Module):
    def __init__(self, layer: Callable[[Slot], nn.Module], shape: Shape, outputs: int, params: Hyper) -> None:
        super().__init__()
        hidden, layers, head = params["hidden"], params["layers"], params["head"]
        self.drop_input, self.jumping, self.pooling = params["drop_input"], head == "jumping", params.get("pooling")
        self.dropout = Dropout("dropout", params["dropout"])
        self.stem = None
        if params["stem"]:
            self.stem = nn.Sequential(nn.Linear(shape.features, hidden), ACTIVATIONS[params["activation"]]())
        widths = [hidden if params["stem"] else shape.features, *[hidden] * (layers - 1)]
        widths.append(outputs if head == "none" else hidden)
        slots = [
            Slot(widths[depth - 1], widths[depth], depth, head == "none" and depth == layers, params, shape)
            for depth in range(1, layers + 1)
        ]
        self.blocks = nn.ModuleList(Block(layer(slot), slot) for slot in slots)
        width = hidden * (layers if self.jumping else 1) * (2 if self.pooling == "mean+max" else 1)
        self.head = None if head == "none" else nn.Linear(width, outputs)

    def forward(self, x: Tensor, graph: Graph, **tensors: Any) -> Tensor:
        """Map the features [nodes, features] to [nodes, outputs], or with pooling to [graphs, outputs]."""
        x = dropped = self.dropout(x) if self.drop_input else x
        if self.stem is not None:
            x = self.stem(x)
            dropped = self.dropout(x)
        context = Context(graph, x, tensors)
        states: list[Tensor] = []
        for block in self.blocks:
            x = block(x, self.dropout(x) if states else dropped, context)
            states.append(x)
        if self.head is None:
            return x
        x = torch.cat(states, 1) if self.jumping else x
        return self.head(self.dropout(graph.pool(x, self.pooling) if self.pooling else x))


class LinkPredictor(nn.Module):
    """Scores a pair of nodes from the elementwise product of their embeddings.

    An MLP of width `mlp_width` decodes that product. With no width it is summed, which gives the inner product.
    """

    def __init__(self, encoder: nn.Module, mlp_width: int | None = None) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, None
        if mlp_width:
            self.decoder = nn.Sequential(
                nn.Linear(mlp_width, mlp_width), nn.ReLU(inplace=True), nn.Linear(mlp_width, 1)
            )

    def forward(self, pairs: Index, **inputs: Any) -> Tensor | tuple[Tensor, Tensor]:
        """Return the [pairs] scores. If the encoder also returns a term of the loss, as VGAE does, pass that on."""
        encoded = self.encoder(**inputs)
        if isinstance(encoded, tuple):
            return self.decode(encoded[0], pairs), encoded[1]
        return self.decode(encoded, pairs)

    def decode(self, embeddings: Tensor, pairs: Index) -> Tensor:
        if self.decoder is None:
            return inner_products(pairs, embeddings)
        sources, targets = take(pairs, embeddings).chunk(2)  # `pairs` lists all sources, and then all targets.
        return self.decoder(sources * targets).squeeze(1)

"""The network around every model's layer, for all three tasks.

    [stem] -> layers × (dropout -> layer -> norm -> activation [+ residual] [+ feed-forward]) -> [pooling] -> [head]

With `head: none` the last layer gives the output itself, as in the GCN and GAT papers. On a link task the output is an
embedding of each node, from which `LinkPredictor` scores pairs.

With `layout: ogb` it is the network of OGB's molecule baselines. No activation or dropout follows the stem, no
activation follows the last layer, and the last dropout comes before the pooling. With `layout: luo`, the residual is
that of Luo et al. (2024): a learned map of the layer's input, which is added before the norm.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import Linear

from gnnbench.models.base import Hyper
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.graph import Graph, inner_products, take
from gnnbench.ops.norm import NORMS, WithNorms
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


def embedding(inputs: int, outputs: int) -> Linear:
    """Build a linear map whose weights start as those of OGB's atom and bond embeddings do."""
    return Linear(inputs, outputs, weight_initializer="glorot", bias_initializer="zeros")


def perceptron(inputs: int, outputs: int, params: Hyper) -> WithNorms:
    """Build OGB's two-layer MLP, which is twice as wide inside and has a norm there."""
    norm, activation = NORMS[params["norm"]](2 * outputs), ACTIVATIONS[params["activation"]]()
    return WithNorms(nn.Linear(inputs, 2 * outputs), norm, activation, nn.Linear(2 * outputs, outputs))


class Block(nn.Module):
    """One layer with all that follows it. Nothing follows the output layer, or a layer that `is_whole_block`."""

    def __init__(self, layer: nn.Module, slot: Slot, layout: str) -> None:
        super().__init__()
        params, width = slot.params, slot.outputs
        self.conv, self.is_bare = layer, slot.is_output or getattr(layer, "is_whole_block", False)
        if self.is_bare:
            return
        self.norm = NORMS["none" if getattr(layer, "has_norm", False) else params["norm"]](width)
        activation = ACTIVATIONS[params["activation"]]()
        self.activation = nn.Identity() if layout == "ogb" and slot.depth == params["layers"] else activation
        self.skips_before_norm = layout == "luo"
        self.skip: nn.Module | None = None
        self.ffn: nn.Module | None = None
        if params["residual"]:
            self.skip = nn.Identity() if slot.inputs == width and layout != "luo" else nn.Linear(slot.inputs, width)
        if params["ffn"]:
            self.ffn = nn.Sequential(nn.Linear(width, 2 * width), activation, nn.Linear(2 * width, width))
            self.ffn_norm = NORMS[params["norm"]](width)

    def forward(self, x: Tensor, dropped: Tensor, context: Context) -> Tensor:
        out = self.conv(dropped, context)
        if self.is_bare:
            return out
        # A projection takes the dropped input, or it would carry the features past their dropout.
        skipped = x if isinstance(self.skip, nn.Identity) else dropped
        if self.skip is not None and self.skips_before_norm:
            out = out + self.skip(skipped)
        out = self.activation(self.norm(out, context.graph))
        if self.skip is not None and not self.skips_before_norm:
            out = out + self.skip(skipped)
        return out if self.ffn is None else self.ffn_norm(out + self.ffn(out), context.graph)


class ZeroEmbedding(nn.Embedding):
    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)


class VirtualNode(nn.Module):
    """OGB's virtual node. Its state is added to each layer's input, and is updated from the sum of that input."""

    def __init__(self, widths: list[int], params: Hyper) -> None:
        """`widths` are those of the layers' inputs."""
        super().__init__()
        self.first, self.updates = ZeroEmbedding(1, widths[0]), nn.ModuleList()
        for inputs, outputs in pairwise(widths):
            ending = NORMS[params["norm"]](outputs), ACTIVATIONS[params["activation"]]()
            dropout = Dropout("dropout", params["dropout"])
            self.updates.append(WithNorms(*perceptron(inputs, outputs, params), *ending, dropout))

    def forward(self, depth: int, state: Tensor | None, last_input: Tensor, graph: Graph) -> Tensor:
        """Return the state [graphs, width] for the layer at `depth`, from the state and the input of the one before."""
        if state is None:
            return self.first.weight.expand(graph.pooled.edges.targets.size, -1)
        return self.updates[depth - 2](graph.pool(last_input, "sum") + state, graph.pooled)


class Skeleton(nn.Module):
    def __init__(
        self,
        layer: Callable[[Slot], nn.Module],
        shape: Shape,
        outputs: int,
        params: Hyper,
        virtual_node: bool = False,
        layout: str = "usual",
    ) -> None:
        super().__init__()
        hidden, layers, head = params["hidden"], params["layers"], params["head"]
        self.drop_input, self.jumping, self.pooling = params["drop_input"], head == "jumping", params.get("pooling")
        self.dropout = Dropout("dropout", params["dropout"])
        self.is_ogb = layout == "ogb"
        self.stem: nn.Module | None = None
        if params["stem"] and self.is_ogb:
            self.stem = embedding(shape.features, hidden)
        elif params["stem"]:
            self.stem = nn.Sequential(nn.Linear(shape.features, hidden), ACTIVATIONS[params["activation"]]())
        widths = [hidden if params["stem"] else shape.features, *[hidden] * (layers - 1)]
        widths.append(outputs if head == "none" else hidden)
        slots = [
            Slot(widths[depth - 1], widths[depth], depth, head == "none" and depth == layers, params, shape)
            for depth in range(1, layers + 1)
        ]
        self.blocks = nn.ModuleList(Block(layer(slot), slot, layout) for slot in slots)
        self.drops_between = not getattr(self.blocks[0].conv, "is_whole_block", False)
        self.virtual = VirtualNode(widths[:-1], params) if virtual_node else None
        width = hidden * (layers if self.jumping else 1) * (2 if self.pooling == "mean+max" else 1)
        self.head = None if head == "none" else nn.Linear(width, outputs)

    def forward(self, x: Tensor, graph: Graph, **tensors: Any) -> Tensor:
        """Map the features [nodes, features] to [nodes, outputs], or with pooling to [graphs, outputs]."""
        x = dropped = self.dropout(x) if self.drop_input else x
        if self.stem is not None:
            x = self.stem(x)
            dropped = self.dropout(x) if self.drops_between and not self.is_ogb else x
        context, virtual = Context(graph, x, tensors), None
        states: list[Tensor] = []
        for depth, block in enumerate(self.blocks, 1):
            last_input = dropped
            if states:
                dropped = self.dropout(x) if self.drops_between else x
            if self.virtual is not None:
                virtual = self.virtual(depth, virtual, last_input, graph)
                shared = graph.unpool(virtual)
                x, dropped = x + shared, dropped + shared
            x = block(x, dropped, context)
            states.append(x)
        if self.head is None:
            return x
        x = torch.cat(states, 1) if self.jumping else x
        if self.is_ogb and self.pooling:
            return self.head(graph.pool(self.dropout(x), self.pooling))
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

"""GRAND (Feng et al. 2020): an MLP on (I + Â + … + Â^K) X / (K + 1), where Â is GCN's matrix and K is `hops`.

A training step draws several `samples`, each of which zeroes the features of other nodes (DropNode). Its loss is the
samples' mean loss, plus `consistency` times their squared distance from their sharpened mean on all nodes. As in
the authors' code, DropNode scales the features down in evaluation, and not up in training.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnbench.models.base import Hyper
from gnnbench.models.defaults import SKELETON
from gnnbench.models.mlp import Mlp
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.graph import Graph
from gnnbench.spec.hyperparameters import flag, number
from gnnbench.tasks.base import Needs, Work, Workload
from gnnbench.tasks.problem import Shape, Split


class NegativeLinear(nn.Linear):
    """The authors' code draws mostly negative weights. On raw words, they leave no ReLU alive until they decay."""

    def reset_parameters(self) -> None:
        std = self.out_features**-0.5
        for parameter in self.parameters():
            nn.init.normal_(parameter, -std, std)


class Network(nn.Module):
    def __init__(self, features: int, outputs: int, params: Hyper) -> None:
        super().__init__()
        self.hops, self.samples = params["hops"], params["samples"]
        self.consistency, self.temperature = params["consistency"], params["temperature"]
        linear = NegativeLinear if params["negative_init"] else nn.Linear
        self.first, self.second = linear(features, params["hidden"]), linear(params["hidden"], outputs)
        self.drop_node, self.input_dropout, self.dropout = (
            Dropout(key, params[key]) for key in ("drop_node", "input_dropout", "dropout")
        )

    def forward(self, x: Tensor, graph: Graph) -> Tensor | tuple[Tensor, Tensor]:
        """Return the logits [nodes, classes]. In training, return [nodes, samples, classes] and the consistency."""
        ones = self.first.bias.new_ones(len(x), self.samples if self.training else 1, 1)
        # This is 0 or 1 in training, and the share of the nodes that are kept in evaluation.
        kept = self.drop_node(ones) * (1 - self.drop_node.rate)
        if self.training and self.input_dropout.active:
            dropped = (self.input_dropout(self.propagated(x * each, graph)) for each in kept.unbind(1))
            hidden = torch.stack(list(map(self.first, dropped)), 1)
        else:
            # With no dropout between them, the map can come first. It serves all samples, and leaves few columns.
            mapped = F.linear(x, self.first.weight, None)[:, None] * kept
            hidden = self.propagated(mapped.flatten(1), graph).view_as(mapped) + self.first.bias
        logits = self.second(self.dropout(hidden.relu()).flatten(0, 1))
        if not self.training:
            return logits
        logits = logits.unflatten(0, (-1, self.samples))
        shares = logits.softmax(2)
        sharpened = (shares.detach().mean(1, keepdim=True).log() / self.temperature).softmax(2)
        return logits, self.consistency * (shares - sharpened).square().sum(2).mean()

    def propagated(self, x: Tensor, graph: Graph) -> Tensor:
        total = x = x / (self.hops + 1)
        for _ in range(self.hops):
            total = graph.normalized.spread(total).add_(x)
        return total


class Grand(Mlp):
    declared = {
        "hops": number(5, ge=1, le=1000),
        "samples": number(4, ge=1, le=64),
        "drop_node": number(0.5, ge=0, lt=1),
        "input_dropout": number(0.0, ge=0, lt=1),
        "consistency": number(1.0, ge=0, le=1e30),
        "temperature": number(0.5, ge=1e-3, le=1e3),
        "negative_init": flag(False),
    }
    changed_defaults = {"hidden": 32}
    locked = {key: each.default for key, each in SKELETON.items() if key != "hidden"}
    # With `input_dropout`, a step propagates all the features of each sample. So the search leaves it to the recipe.
    searched = tuple(
        {"hops": hops, "samples": 2, "consistency": weight, "temperature": temperature, "input_dropout": 0.0}
        for hops, weight, temperature in ((2, 0.7, 0.3), (2, 0.1, 0.5), (5, 1.0, 0.2), (8, 1.0, 0.5), (8, 0.3, 0.5))
    )
    per_run = (*Mlp.per_run, "drop_node", "input_dropout")
    needs_classes = True

    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return Network(shape.features, outputs, params)

    def inert(self, params: Hyper) -> dict[str, str]:
        return super().inert(params) | ({} if params["consistency"] else {"temperature": "consistency > 0"})

    def needs(self, shape: Shape) -> Needs:
        return Needs(samples=True)

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        samples, hidden, hops = params["samples"], params["hidden"], params["hops"]
        dense = shape.features * (params["input_dropout"] > 0)
        floats = load.nodes * (dense * (2 * samples + 8) + samples * (4 * hidden + 6 * shape.outputs))
        products = (dense or 2 * hidden) * hops * (load.edges + 5 * load.nodes) / 12
        return Work(floats, samples * (products + load.nodes * (dense * (hidden / 20 + 2) + 5 * hidden)))

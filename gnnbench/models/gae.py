"""The graph auto-encoders of Kipf and Welling (2016): a GCN with no biases, and an inner-product decoder.

The paper's loss covers all of A + I, and weights links and non-links alike. Here the non-links are sampled.
"""

import torch
from torch import Tensor, nn

from gnnbench.models.base import Hyper
from gnnbench.models.gcn import Layer
from gnnbench.models.skeleton import Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Graph
from gnnbench.tasks.problem import Shape


class Gae(Stack):
    changed_defaults = {
        "hidden": 32,
        "embedding": 16,
        "dropout": 0.0,
        "activation": "relu",
        "hide_targets": False,
        "self_links": True,
    }
    locked = {"decoder": "dot"}
    searched = tuple(
        {"layers": layers, "hidden": hidden, "embedding": embedding, "hide_targets": hide}
        for layers, hidden, embedding in ((2, 64, 32), (2, 128, 64), (1, 64, 64))
        for hide in (False, True)
    )

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs, normalize=False, bias=False)


class Variational(nn.Module):
    """Reads the encoder's [nodes, 2 × embedding] output as the mean and log standard deviation of a Gaussian.

    In training it returns a sample, together with the KL divergence that is added to the loss.
    """

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, x: Tensor, graph: Graph) -> Tensor | tuple[Tensor, Tensor]:
        mean, log_std = self.encoder(x, graph).chunk(2, 1)
        if not self.training:
            return mean
        std = log_std.clamp(max=10).exp()
        divergence = (mean.square() + std.square() - 1 - 2 * log_std).sum(1).mean() / 2
        return mean + std * torch.randn_like(std), divergence / len(mean)


class Vgae(Gae):
    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return Variational(super().encoder(shape, 2 * outputs, params))

"""The graph auto-encoders of Kipf and Welling (2016): a GCN with no biases, and an inner-product decoder.

The paper's loss covers all of A + I, and weights links and non-links alike. Here the non-links are sampled. With
`all_pairs`, the loss is that of HeaRT's GAE (Li et al. 2023): the plain cross-entropy of all of A, with no weights.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnbench.errors import ModelError
from gnnbench.models.base import Hyper
from gnnbench.models.gcn import Layer
from gnnbench.models.skeleton import LinkPredictor, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.pattern import Index
from gnnbench.spec.hyperparameters import flag
from gnnbench.tasks.base import Work, Workload
from gnnbench.tasks.problem import Shape, Split

MOST_NODES = 20_000  # with `all_pairs`


class AllPairs(LinkPredictor):
    """In training it also returns its loss, whose targets are all training links, even those that a step hides."""

    def forward(self, pairs: Index, **inputs: Any) -> Tensor | tuple[Tensor, Tensor]:
        links = inputs.pop("training_links")
        z = self.encoder(**inputs)
        scores = self.decode(z, pairs)
        if not self.training:
            return scores
        of_links = z * links.spread(z)
        return scores, (F.softplus(z @ z.T).sum() - of_links.sum()) / len(z) ** 2


class Gae(Stack):
    declared = {"all_pairs": flag(False)}
    optional = ("all_pairs",)
    term_replaces_loss = True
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

    def build(self, shape: Shape, params: Hyper) -> nn.Module:
        if not params.get("all_pairs"):
            return super().build(shape, params)
        if shape.nodes > MOST_NODES:
            raise ModelError(f"all_pairs takes at most {MOST_NODES:,} nodes, and there are {shape.nodes:,}.")
        return AllPairs(self.encoder(shape, params["embedding"], params))

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return (*super().inputs(shape), "training_links")

    def inert(self, params: Hyper) -> dict[str, str]:
        return super().inert(params) | ({"self_links": "all_pairs=false"} if params.get("all_pairs") else {})

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        pairs = shape.nodes**2 if params.get("all_pairs") else 0
        return Work(3 * pairs, pairs * (params["embedding"] / 20 + 3))


class Variational(nn.Module):
    """Reads the encoder's [nodes, 2 × embedding] output as the mean and log standard deviation of a Gaussian.

    In training it returns a sample, together with the KL divergence that is added to the loss.
    """

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, **inputs: Any) -> Tensor | tuple[Tensor, Tensor]:
        mean, log_std = self.encoder(**inputs).chunk(2, 1)
        if not self.training:
            return mean
        std = log_std.clamp(max=10).exp()
        divergence = (mean.square() + std.square() - 1 - 2 * log_std).sum(1).mean() / 2
        return mean + std * torch.randn_like(std), divergence / len(mean)


class Vgae(Gae):
    declared = {}
    term_replaces_loss = False

    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return Variational(super().encoder(shape, 2 * outputs, params))

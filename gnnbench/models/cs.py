"""Correct and Smooth (Huang et al. 2021) trains an MLP with no edges, and then refines its class probabilities Z.

Correct: the errors Y − Z of the training nodes are propagated, scaled to their mean size, and added to Z.
Smooth: the training nodes get their labels Y, and the result is propagated. Both steps repeat
H = α D^-1/2 A D^-1/2 H + (1 − α) H0 `hops` times on [nodes, classes]. No step sees a validation label.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from gnnbench.models.base import Hyper
from gnnbench.models.mlp import Mlp
from gnnbench.ops import sparse
from gnnbench.ops.graph import Graph
from gnnbench.ops.runs import across_runs
from gnnbench.spec.hyperparameters import number
from gnnbench.spec.space import Range
from gnnbench.tasks.base import Needs, Work, Workload
from gnnbench.tasks.problem import Shape, Split

ALPHAS = ("correct_alpha", "smooth_alpha")
LARGEST_SCALE = 1000  # As in the authors' code, an error that would need more is not scaled at all.
FLOOR = 1e-6  # This keeps the loss finite where a class gets no share.


def correct_and_smooth(graph: Graph, hops: int, soft: Tensor, y: Tensor, alphas: Tensor) -> Tensor:
    """Refine a pack's probabilities [runs, nodes, classes]. `y` [runs, nodes] is -1 where there is no label."""
    edges, root = graph.edges, graph.degree.rsqrt().nan_to_num(posinf=0)
    weights = edges.weigh(sparse.take(edges.targets, root) * sparse.take(edges.sources, root))

    def propagated(x: Tensor, alpha: Tensor, lowest: float) -> Tensor:
        kept = (1 - alpha) * x
        for _ in range(hops):
            x = torch.addcmul(kept, alpha, sparse.product(edges.pattern, weights, x)).clamp_(lowest, 1)
        return x

    known, labels = y[..., None] >= 0, (y[..., None] == torch.arange(soft.shape[2], device=y.device)).to(soft.dtype)
    errors = (labels - soft) * known
    spread = propagated(errors, alphas[:, 0, None, None], -1)
    scale = errors.abs().sum((1, 2), keepdim=True) / known.sum(1, keepdim=True) / spread.abs().sum(2, keepdim=True)
    corrected = soft + scale.where(scale <= LARGEST_SCALE, 1) * spread
    return propagated(labels.where(known, corrected), alphas[:, 1, None, None], 0)


class Network(nn.Module):
    alphas: Tensor

    def __init__(self, mlp: nn.Module, params: Hyper) -> None:
        super().__init__()
        self.mlp, self.hops = mlp, params["hops"]
        self.register_buffer("alphas", _alphas(params))

    def forward(self, x: Tensor, graph: Graph, y: Tensor) -> Tensor:
        logits = self.mlp(x, graph)
        if self.training:
            return logits
        shares = across_runs(partial(correct_and_smooth, graph, self.hops), logits.softmax(1), y, self.alphas)
        return (shares + FLOOR).log()


def _alphas(params: Hyper) -> Tensor:
    return torch.tensor([params[key] for key in ALPHAS], dtype=torch.float64)


class CorrectAndSmooth(Mlp):
    declared = {
        "hops": number(50, ge=1, le=1000),
        "correct_alpha": number(0.98, Range(low=0.1, high=0.99), gt=0, lt=1),  # These two are the paper's on arXiv.
        "smooth_alpha": number(0.76, Range(low=0.1, high=0.99), gt=0, lt=1),
    }
    searched = (
        {"hops": 10},
        {"hops": 10, "hidden": 128},
        {"hops": 10, "layers": 1},
        {"hops": 50, "layers": 1},
        {"hops": 20, "layers": 3, "norm": "batch", "drop_input": False},
    )
    per_run = (*Mlp.per_run, *ALPHAS)
    needs_classes = True

    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return Network(super().encoder(shape, outputs, params), params)

    def initial(self, shape: Shape, runs: Iterable[tuple[Hyper, int]]) -> Iterator[nn.Module]:
        runs = list(runs)
        for module, (params, _) in zip(super().initial(shape, runs), runs, strict=True):
            module.get_buffer("alphas").copy_(_alphas(params))
            yield module

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return (*super().inputs(shape), "y")

    def needs(self, shape: Shape) -> Needs:
        return Needs(labels_to_predict=True)

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        scores = load.nodes * shape.outputs
        return Work(8 * scores, 2 * params["hops"] * (load.edges * (2 + shape.outputs / 8) + 2 * scores + 3e4))

"""Neural Common Neighbour (Wang et al. 2024), in the form that the authors use on citation graphs.

    score(u, v) = MLP(MLP(h_u ⊙ h_v) + β MLP(Σ_w (h_w + MLP(h_w))))

The sum runs over the common neighbours w of u and v, by the links that the step's messages use. The embeddings h come
from GCN layers that drop out between their linear map and their propagation. Unlike the authors' code, it does not
multiply them by a learned number.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.dropout import Dropout
from gnnbench.ops.graph import Edges, take
from gnnbench.ops.pattern import Index
from gnnbench.spec.hyperparameters import number
from gnnbench.spec.space import Range
from gnnbench.tasks.base import Work, Workload
from gnnbench.tasks.problem import Shape, Split

RATE = "inner_dropout"


class Layer(nn.Linear):
    def __init__(self, slot: Slot) -> None:
        super().__init__(slot.inputs, slot.outputs)
        self.dropout = Dropout(RATE, slot.params[RATE])

    def forward(self, x: Tensor, context: Context) -> Tensor:  # type: ignore[override]
        return context.graph.normalized.spread(self.dropout(super().forward(x)))


class Scale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.beta = nn.Parameter(torch.ones(1))

    def reset_parameters(self) -> None:
        nn.init.ones_(self.beta)

    def forward(self, x: Tensor) -> Tensor:
        return self.beta * x


class Network(nn.Module):
    def __init__(self, encoder: nn.Module, width: int, rate: float) -> None:
        super().__init__()

        def step(normed: bool = True) -> nn.Module:
            norm = nn.LayerNorm(width) if normed else nn.Identity()
            return nn.Sequential(nn.Linear(width, width), norm, Dropout(RATE, rate), nn.ReLU(inplace=True))

        self.encoder = encoder
        self.of_node = nn.Sequential(step(normed=False), step())
        self.of_common = nn.Sequential(step(normed=False), step(), Scale())
        self.of_pair = step()
        self.decoder = nn.Sequential(step(), step(), nn.Linear(width, 1))

    def forward(self, pairs: Index, common_neighbours: Edges, **inputs: Any) -> Tensor:
        h = self.encoder(**inputs)
        paired = self.of_pair(torch.mul(*take(pairs, h).chunk(2)))
        return self.decoder(paired + self.of_common(common_neighbours.spread(h + self.of_node(h)))).squeeze(1)


class Ncn(Stack):
    declared = {RATE: number(0.3, Range(low=0.05, high=0.6), ge=0, lt=1)}
    changed_defaults = {"layers": 1, "dropout": 0.4}
    locked = {"decoder": "mlp", "self_links": False}
    searched = ({"embedding": 32}, {"embedding": 128}, {"layers": 2})
    per_run = (*Stack.per_run, RATE)

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot)

    def build(self, shape: Shape, params: Hyper) -> nn.Module:
        width = params["embedding"]
        return Network(self.encoder(shape, width, params), width, params[RATE])

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return (*super().inputs(shape), "common_neighbours")

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        width, trained = params["embedding"], len(split.train.items) * (1.25 if params["hide_targets"] else 2)
        held = len(split.val.items) + (0 if split.test_items is None else len(split.test_items))
        # A GPU gives every pair as many candidates as the largest degree.
        candidates = (trained + held) * np.bincount(split.train.items.ravel()).max()
        return Work(16 * (trained + shape.nodes) * width + 20 * candidates, 5 * load.pairs * width * (width / 10 + 3))

"""A multi-layer perceptron is the control that sees no edges. With pooling it is a deep set."""

from torch import Tensor, nn

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack


class Layer(nn.Linear):
    def forward(self, x: Tensor, context: Context) -> Tensor:  # type: ignore[override]
        return super().forward(x)


class Mlp(Stack):
    locked = {"drop_edge": 0.0}

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.inputs, slot.outputs)

    def edge_width(self, params: Hyper) -> int:
        return 0

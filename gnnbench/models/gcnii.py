"""GCNII (Chen et al. 2020): H' = ((1 − α) Â H + α H0) ((1 − β) I + β W), with β = log(θ / depth + 1).

H0 is the input of the first layer. As in the paper, the weights W have a separate L2 penalty, `conv_decay`.
"""

from torch import Tensor, nn
from torch_geometric.nn import GCN2Conv

from gnnbench.models.base import Hyper
from gnnbench.models.skeleton import Context, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.graph import Edges
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import Hyperparameters, number, with_defaults


class Layer(GCN2Conv):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        mixed = self.propagate(context.graph.normalized, x).lerp(context.initial, self.alpha)
        return mixed.lerp(mixed @ self.weight1, self.beta)

    def propagate(self, edges: Edges, x: Tensor) -> Tensor:
        return edges.spread(x)


class Gcnii(Stack):
    declared = {
        "alpha": number(0.1, gt=0, lt=1),
        "theta": number(0.5, gt=0),
        "conv_decay": number(0.0, ge=0, le=1e30),
    }
    changed_defaults = {"layers": 8}
    locked = {"stem": True, "head": "linear", "decay_on": "all"}
    searched = tuple({"layers": layers, "alpha": alpha} for layers in (4, 8, 16) for alpha in (0.1, 0.3))
    per_run = (*Stack.per_run, "conv_decay")

    def layer(self, slot: Slot) -> nn.Module:
        return Layer(slot.outputs, slot.params["alpha"], slot.params["theta"], slot.depth, normalize=False)

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        return with_defaults(super().hyperparameters(task), conv_decay=0.01 if task == "node" else 0.0)

    def decay(self, name: str, params: Hyper) -> float:
        return params["conv_decay" if ".conv." in name else "weight_decay"]

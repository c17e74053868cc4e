"""Modules that call a user's layer or model with plain PyG arguments, and check what comes back."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parameter import UninitializedTensorMixin

from gnnbench.errors import ModelError
from gnnbench.models.skeleton import Context
from gnnbench.ops.features import SparseFeatures
from gnnbench.tasks.problem import Shape


def call(module: nn.Module, x: Tensor, edge_index: Tensor, **named: Any) -> Tensor:
    """On copies, so that an in-place edit cannot reach the data set or another run."""
    x = SparseFeatures.of(x.pattern, x.nonzeros) if isinstance(x, SparseFeatures) else x.clone()
    out = module(x, edge_index.clone(), **{name: tensor.clone() for name, tensor in named.items()})
    if not isinstance(out, Tensor):
        raise ModelError(f"{type(module).__name__}.forward must return one tensor, not a {type(out).__name__}.")
    return out.densified() if isinstance(out, SparseFeatures) else out


def rehearse(module: nn.Module, width: int, shape: Shape, names: tuple[str, ...]) -> Tensor:
    """One pass over a tiny graph, which sizes lazy parameters and shows the width of the output."""
    ring = torch.arange(4)
    named = {
        "edge_attr": torch.ones(4, shape.edge_features or 2),
        "edge_weight": torch.ones(4),
        "batch": ring // 2,
        "pos": torch.rand(4, 2),
    }
    with torch.no_grad():
        return call(module.eval(), torch.rand(4, width), torch.stack([ring ^ 1, ring]), **{n: named[n] for n in names})


def is_lazy(module: nn.Module) -> bool:
    return any(isinstance(parameter, UninitializedTensorMixin) for parameter in module.parameters())


class LayerAdapter(nn.Module):
    def __init__(self, layer: nn.Module, names: tuple[str, ...], gives: int, wanted: int) -> None:
        super().__init__()
        self.layer, self.names = layer, names
        self.fit = nn.Identity() if gives == wanted else nn.Linear(gives, wanted)  # concatenated heads, say

    def forward(self, x: Tensor, context: Context) -> Tensor:
        tensors, unpad = context.tensors, context.graph.without_padding
        named = {name: tensors["edge_features" if name == "edge_attr" else name] for name in self.names}
        return self.fit(unpad(call(self.layer, unpad(x), tensors["edge_index"], **named)))


class ModelAdapter(nn.Module):
    def __init__(self, model: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.model, self.shape = model, shape

    def forward(self, x: Tensor, edge_index: Tensor, graph_count: int, **named: Tensor) -> Tensor:
        if "edge_features" in named:
            named["edge_attr"] = named.pop("edge_features")
        out, task = call(self.model, x, edge_index, **named), self.shape.task
        if out.ndim == 1 and task != "link" and not self.shape.classes:
            out = out[:, None]
        rows = graph_count if task == "graph" else len(x)
        if (
            task == "graph"
            and out.ndim == 2
            and len(out) < rows
            and len(out) == named["batch"][-1:].sum() + bool(len(x))
        ):
            out = F.pad(out, (0, 0, 0, rows - len(out)))  # pooling cannot see graphs with no nodes at a batch's end
        if out.ndim != 2 or len(out) != rows or (task != "link" and out.shape[1] != self.shape.outputs):
            wanted = {"node": "[nodes, out_channels]", "graph": "[graphs, out_channels]", "link": "[nodes, any width]"}
            raise ModelError(
                f"{type(self.model).__name__}.forward gave {list(out.shape)}, and this {task} task needs {wanted[task]}"
                + (f" with {rows} rows." if task == "link" else f" = [{rows}, {self.shape.outputs}].")
            )
        return out

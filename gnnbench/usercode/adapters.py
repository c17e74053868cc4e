"""Modules that call a user's layer or model with plain PyG arguments, and check what comes back."""

import re
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnbench.errors import ModelError
from gnnbench.models.skeleton import Context
from gnnbench.ops.features import SparseFeatures
from gnnbench.ops.runs import across_runs
from gnnbench.tasks.problem import Shape

Ending = Literal["", "softmax", "sigmoid"]  # This is the last step of a model that returns probabilities.
Names = tuple[str, ...]


def call(module: nn.Module, x: Tensor, edge_index: Tensor, flat: Names = (), **named: Any) -> Tensor:
    """Call `module` on copies, so that an in-place edit cannot reach the data set or another run."""
    out = _forward(
        module, x.clone(), edge_index.clone(), {name: tensor.clone() for name, tensor in named.items()}, flat
    )
    if not isinstance(out, Tensor):
        raise ModelError(f"{type(module).__name__}.forward must return one tensor, not a {type(out).__name__}.")
    return out.densified() if isinstance(out, SparseFeatures) else out


def _forward(module: nn.Module, x: Tensor, edge_index: Tensor, named: dict[str, Tensor], flat: Names) -> Tensor:
    """The inputs that `flat` names get one dimension if they have one column."""
    named = {name: tensor.squeeze(1) if name in flat else tensor for name, tensor in named.items()}
    x = x.squeeze(1) if "x" in flat else x
    try:
        return module(x, edge_index, **named)
    except RuntimeError as error:
        # PyTorch's complaint about integers cannot say why the module got them.
        coded = not (x.is_floating_point() and named.get("edge_attr", x).is_floating_point())
        if coded and re.search(r"Long|long int|int64", str(error)):
            error.args = (f"{error}. The features are integer codes. For your own data, `codes=False` gives floats.",)
        raise


def rehearse(
    module: nn.Module,
    x: Tensor,
    shape: Shape,
    names: tuple[str, ...],
    training: bool = False,
    edge_codes: int = 0,
    flat: Names = (),
) -> Tensor:
    """Run `module` on a graph of four nodes. It may cache that graph, so it must not be trained afterwards."""
    nodes = torch.arange(4)
    named = {
        "edge_attr": torch.zeros(4, edge_codes).long() if edge_codes else torch.ones(4, shape.edge_features or 2),
        "edge_weight": torch.ones(4),
        "batch": nodes // 2,
        "pos": torch.rand(4, 2),
    }
    with torch.set_grad_enabled(training):
        return _forward(
            module.train(training), x, torch.stack([nodes ^ 1, nodes]), {name: named[name] for name in names}, flat
        )


def ending_of(out: Tensor) -> Ending:
    """Tell whether these outputs are probabilities. A sigmoid shows only in outputs that carry gradients."""
    if out.ndim == 2 and out.shape[1] > 1 and out.min() >= 0 and (out.sum(1) - 1).abs().max() < 1e-4:
        return "softmax"
    step = out.grad_fn
    while step and step.name().startswith(("View", "Squeeze", "Unsqueeze", "Reshape")):
        step = step.next_functions[0][0]
    return "sigmoid" if step and step.name().startswith("Sigmoid") else ""


def as_logits(out: Tensor, target: str, outputs: int, ending: Ending) -> Tensor:
    """Give the losses the logits that they expect, or they would apply a second softmax or sigmoid."""
    out = out[:, None] if out.ndim == 1 and target != "links" else out
    one_for_two = target == "classes" and outputs == 2 and out.shape[1:] == (1,)
    if ending == "softmax" and target == "classes":
        out = out.clamp(min=torch.finfo(out.dtype).tiny).log()
    elif ending == "sigmoid" and (target == "labels" or one_for_two):
        out = out.logit(torch.finfo(out.dtype).eps)
    return F.pad(out, (1, 0)) if one_for_two else out


class LayerAdapter(nn.Module):
    """Fits a user's layer into the skeleton, and maps the width that it `gives` to the one that is `wanted`."""

    def __init__(self, layer: nn.Module, names: tuple[str, ...], gives: int, wanted: int, flat: Names = ()) -> None:
        super().__init__()
        self.layer, self.names, self.gives, self.flat = layer, names, gives, flat
        self.fit = nn.Identity() if gives == wanted else nn.Linear(gives, wanted)  # Joined heads are wider.
        self.poison = 0.0  # Vetting fills the padding with this value, to see whether it reaches real nodes.

    def forward(self, x: Tensor, context: Context) -> Tensor:
        graph, edge_index = context.graph, context.tensors["edge_index"]
        given = _in_pygs_names(context.tensors)
        named = {name: given[name] for name in self.names}
        x, real, live = graph.without_padding(x), graph.real, graph.live
        if real is None and live is not None and "edge_attr" in named:
            # `edge_index` leaves out the hidden links, and the rows of `edge_attr` must match it.
            named["edge_attr"] = named["edge_attr"][live[0, :, 0] > 0]
        if self.poison and real is not None and live is not None:
            signs = torch.arange(len(x), device=x.device)[:, None] % 2 * 2 - 1
            x = _filled(x, real, signs * self.poison)
            masks = {"pos": real, "edge_attr": live, "edge_weight": live[..., 0]}
            floats = [name for name, tensor in named.items() if tensor.is_floating_point()]
            named |= {name: _filled(named[name], masks[name], self.poison) for name in floats if name in masks}
        out = call(self.layer, x, edge_index, self.flat, **named)
        if out.shape != (len(x), self.gives):
            raise ModelError(
                f"{type(self.layer).__name__}.forward gave {list(out.shape)}, "
                f"and a layer must give [nodes, out_channels] = [{len(x)}, {self.gives}]."
            )
        return self.fit(graph.without_padding(out))


def _in_pygs_names(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """A batch has two forms of the features of nodes and of edges, and a model is given one of each."""
    names = {"x_codes": "x", "edge_codes": "edge_attr", "edge_features": "edge_attr"}
    return {names.get(name, name): tensor for name, tensor in inputs.items()}


def _filled(values: Tensor, kept: Tensor, filler: Tensor | float) -> Tensor:
    return across_runs(lambda values: torch.where(kept > 0, values, filler), values)


class ModelAdapter(nn.Module):
    """Calls a user's whole model, and checks that its output has the shape that the task needs."""

    def __init__(self, model: nn.Module, shape: Shape, ending: Ending, flat: Names = ()) -> None:
        super().__init__()
        self.model, self.shape, self.ending, self.flat = model, shape, ending, flat

    def forward(self, edge_index: Tensor, graph_count: int, **inputs: Tensor) -> Tensor:
        named = _in_pygs_names(inputs)
        x = named.pop("x")
        out, task = call(self.model, x, edge_index, self.flat, **named), self.shape.task
        out = as_logits(out, self.shape.target, self.shape.outputs, self.ending)
        rows = graph_count if task == "graph" else len(x)
        if task == "graph" and out.ndim == 2 and rows > len(out) == (named["batch"][-1:] + 1).sum():
            # Pooling cannot know of graphs with no nodes at the end of a batch, so their rows are added here.
            out = F.pad(out, (0, 0, 0, rows - len(out)))
        if out.ndim != 2 or len(out) != rows or (task != "link" and out.shape[1] != self.shape.outputs):
            wanted = {"node": "[nodes, out_channels]", "graph": "[graphs, out_channels]", "link": "[nodes, any width]"}
            raise ModelError(
                f"{type(self.model).__name__}.forward gave {list(out.shape)}, and this {task} task needs {wanted[task]}"
                + (f" with {rows} rows." if task == "link" else f" = [{rows}, {self.shape.outputs}].")
            )
        return out

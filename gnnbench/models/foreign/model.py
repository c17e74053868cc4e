"""A user's layer in the skeleton, or a user's whole model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from gnnbench.digest import digest
from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import TASK_TRAINING, TRAINING, TRAINING_RANGES, Hyper, Trained
from gnnbench.models.foreign.adapters import LayerAdapter, ModelAdapter, is_lazy, rehearse
from gnnbench.models.foreign.code import Code
from gnnbench.models.foreign.signatures import REQUIRED, Constructor, parameters
from gnnbench.models.links import LinkPredictor
from gnnbench.models.skeleton import Slot
from gnnbench.models.sources import builtin_digest
from gnnbench.models.stack import SKELETON, TASK_SKELETON, Stack
from gnnbench.ops.seeding import seed_everything
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.hyperparameters import OPTIMISER
from gnnbench.spec.space import Dimension, Space
from gnnbench.tasks.problem import Shape

NAMED_INPUTS = ("batch", "edge_attr", "edge_weight", "pos")
_SKELETON_KEYS = {key for options in (SKELETON, TRAINING, *TASK_SKELETON.values()) for key in options} | {"batch_size"}


@dataclass(frozen=True)
class Interface:
    constructor: Constructor
    takes: dict[str, bool]  # forward's arguments after the first two, and whether each is required
    is_layer: bool


def construct(target: Callable[..., Any], **arguments: Any) -> nn.Module:
    # PyG's generated methods are cached by class name, and would outlive an edit of the class. A seed set in a
    # constructor, as tutorials do, would give every run the same weights.
    with (
        patch.object(MessagePassing, "_set_jittable_templates", lambda *_: None),
        patch.multiple(torch, manual_seed=lambda seed: torch.default_generator),
        patch.multiple(np.random, seed=lambda seed=None: None),
    ):
        module = target(**arguments)
    if not isinstance(module, nn.Module):
        raise ModelError(f"it must build a torch.nn.Module, not a {type(module).__name__}.")
    return module


def interface_of(module: nn.Module, constructor: Constructor, name: str) -> Interface:
    arguments = list(parameters(module.forward).items())
    takes = {key: default is REQUIRED for key, default in arguments[2:]}
    strangers = [key for key, required in takes.items() if required and key not in NAMED_INPUTS]
    if len(arguments) < 2 or strangers:
        raise InputError(
            f"{name}.forward must take (x, edge_index) and any of {', '.join(NAMED_INPUTS)}, "
            f"but takes ({', '.join(key for key, _ in arguments)}). Wrap it in a module that does."
        )
    return Interface(constructor, takes, isinstance(module, MessagePassing))


class Foreign(Trained):
    foreign = True

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        self.name, self.code, self.constructor, self.takes = name, code, interface.constructor, interface.takes
        self._target: Callable[..., Any] | None = None

    @property
    def digest(self) -> str:
        return digest(self.code.digest, builtin_digest(__name__))

    @contextmanager
    def loaded(self) -> Iterator[None]:
        with self.code.loaded() as self._target:
            try:
                yield
            finally:
                self._target = None

    def argument(self, key: str, task: Task) -> str | None:
        """The constructor argument that a hyperparameter stands for, if any."""
        return None if key in self.defaults(task) else key

    def keys(self, task: Task) -> set[str]:
        return {*self.defaults(task), *self.constructor.required, *self.constructor.optional}

    def accepts(self, key: str, task: Task, named: bool) -> bool:
        argument, constructor = self.argument(key, task), self.constructor
        if argument is None:
            return key in self.defaults(task)
        sized = argument in (constructor.inputs, constructor.outputs)
        return constructor.names(argument) or (named and constructor.open_ended and not sized)

    def validated(self, params: Params, task: Task) -> Params:
        given = {self.argument(key, task) for key in params}
        if missing := [key for key in self.constructor.required if key not in given and key != "edge_dim"]:
            key = next(key for key in (missing[0], f"layer_{missing[0]}") if self.argument(key, task))
            raise InputError(
                f"{self.name} needs the argument '{missing[0]}'. Give it as --set {self.name}.{key}=VALUE."
            )
        return params | super().validated({key: params[key] for key in self.defaults(task)}, task)

    def unfit(self, shape: Shape) -> str | None:
        return "it needs node positions" if self.takes.get("pos") and not shape.positioned else None

    def named_inputs(self, shape: Shape) -> tuple[str, ...]:
        """What its `forward` requires, and what it accepts and the data has."""
        has = {
            "batch": shape.task == "graph",
            "edge_attr": shape.edge_features > 0,
            "edge_weight": shape.weighted,
            "pos": shape.positioned,
        }
        return tuple(name for name in NAMED_INPUTS if name in self.takes and (self.takes[name] or has[name]))

    def batch_inputs(self, shape: Shape) -> tuple[str, ...]:
        return ("edge_index", *("edge_features" if name == "edge_attr" else name for name in self.named_inputs(shape)))

    def instance(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> nn.Module:
        assert self._target is not None, "call it inside `loaded()`"
        arguments = {self.constructor.inputs: inputs, self.constructor.outputs: outputs}
        if self.constructor.names("edge_dim") and "edge_attr" in self.named_inputs(shape):
            arguments["edge_dim"] = shape.edge_features or 2
        arguments |= {name: value for key, value in params.items() if (name := self.argument(key, shape.task))}
        module = construct(self._target, **arguments)
        for part in module.modules():  # where the graph changes, a cached one would be the wrong one
            if getattr(part, "cached", None) is True and (shape.task == "graph" or params.get("hide_targets")):
                part.cached = False  # type: ignore[assignment]
        return module

    def initial(self, shape: Shape, runs: Iterable[tuple[Hyper, int]]) -> Iterator[nn.Module]:
        for params, seed in runs:
            seed_everything(seed)
            module = self.build(shape, params).train()
            if not any(parameter.requires_grad for parameter in module.parameters()):
                raise ModelError("it has no parameters to train.")
            yield module

    def edge_width(self, params: Hyper) -> int:
        return 3 * params["hidden"] if isinstance(params.get("hidden"), int) else 192


class UserLayer(Foreign, Stack):
    """Where the skeleton and the layer have an argument of one name, `layer_NAME` is the layer's."""

    aggregates_first = True
    own = {"head": "linear"}
    per_run = (*OPTIMISER, "dropout")

    def argument(self, key: str, task: Task) -> str | None:
        if key.startswith("layer_") and key.removeprefix("layer_") in _SKELETON_KEYS:
            return key.removeprefix("layer_")
        return None if key in _SKELETON_KEYS else key

    def named_inputs(self, shape: Shape) -> tuple[str, ...]:
        # A layer that cannot be told the width of edge features gets them only if it insists.
        sized = self.constructor.names("edge_dim") or self.takes.get("edge_attr")
        return tuple(name for name in super().named_inputs(shape) if name != "edge_attr" or sized)

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return super().inputs(shape) + self.batch_inputs(shape)

    def layer(self, slot: Slot) -> nn.Module:
        arguments = (slot.inputs, slot.outputs, slot.shape, slot.params)
        names, layer = self.named_inputs(slot.shape), self.instance(*arguments)
        # On a twin, since the layer may cache the graph that it first sees.
        twin = layer if is_lazy(layer) else self.instance(*arguments)
        out = rehearse(twin, slot.inputs, slot.shape, names)
        if out.ndim != 2 or len(out) != 4:
            raise ModelError(f"its forward must give [nodes, channels], and gave {list(out.shape)} for 4 nodes.")
        return LayerAdapter(layer, names, out.shape[1], slot.outputs)


class UserModel(Foreign):
    per_run = OPTIMISER  # all else goes to its constructor, and so may be any kind of attribute

    def defaults(self, task: Task) -> Params:
        embedding: Params = {"embedding": 64} if task == "link" else {}
        return TRAINING | TASK_TRAINING[task] | embedding

    def space(self, task: Task) -> Space:
        dimensions: dict[str, Dimension] = {**TRAINING_RANGES[task]}
        if (default := self.constructor.optional.get("dropout")) is not None:
            dimensions["dropout"] = tuple(sorted({default, 0.0, 0.25, 0.5, 0.75}))
        return Space(dimensions=dimensions)

    def unfit(self, shape: Shape) -> str | None:
        if shape.task == "graph" and "batch" not in self.takes:
            return "its forward takes no `batch`, which a graph task needs for pooling"
        return super().unfit(shape)

    def unpackable(self, shape: Shape) -> str | None:
        return "padding would reach its own pooling" if shape.task == "graph" else None

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return ("x", "graph_count", *self.batch_inputs(shape), *["pairs"] * (shape.task == "link"))

    def build(self, shape: Shape, params: Hyper) -> nn.Module:
        outputs = params["embedding"] if shape.task == "link" else shape.outputs
        model = self.instance(shape.features, outputs, shape, params)
        if is_lazy(model):
            rehearse(model, shape.features, shape, self.named_inputs(shape))
        return LinkPredictor(ModelAdapter(model, shape)) if shape.task == "link" else ModelAdapter(model, shape)

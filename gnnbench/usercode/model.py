"""A user's layer in the skeleton, or a user's whole model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from gnnbench.digest import digest
from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import TASK_TRAINING, TRAINING, TRAINING_RANGES, Hyper, Trained
from gnnbench.models.links import LinkPredictor
from gnnbench.models.skeleton import Slot
from gnnbench.models.sources import builtin_digest
from gnnbench.models.stack import SKELETON, TASK_SKELETON, Stack
from gnnbench.ops.seeding import seed_everything
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.hyperparameters import OPTIMISER
from gnnbench.spec.space import Dimension, Space
from gnnbench.tasks.batch import NotPackableError
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.adapters import LayerAdapter, ModelAdapter, rehearse
from gnnbench.usercode.code import Code
from gnnbench.usercode.interface import NAMED_INPUTS, Interface, construct
from gnnbench.usercode.isolation import own_randomness
from gnnbench.usercode.state import attributes, difference, tensors

_SKELETON_KEYS = {key for options in (SKELETON, TRAINING, *TASK_SKELETON.values()) for key in options} | {"batch_size"}


class UserCode(Trained):
    is_user_code = True

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        self.name, self.code, self.constructor, self.takes = name, code, interface.constructor, interface.takes
        self._target: Callable[..., Any] | None = None

    @property
    def digest(self) -> str:
        return digest(self.code.digest, builtin_digest(__name__))

    @contextmanager
    def loaded(self) -> Iterator[None]:
        outer = self._target
        with self.code.loaded() as self._target:
            try:
                yield
            finally:
                self._target = outer

    def argument(self, key: str, task: Task) -> str | None:
        """The constructor argument that a hyperparameter stands for, if any."""
        return None if key in self.defaults(task) and key not in self.constructor.required else key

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
            key = missing[0] if self.argument(missing[0], task) else f"layer_{missing[0]}"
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
            "edge_attr": shape.edge_features > 0 or "edge_dim" in self.constructor.required,
            "edge_weight": shape.weighted,
            "pos": shape.positioned,
        }
        return tuple(name for name in NAMED_INPUTS if name in self.takes and (self.takes[name] or has[name]))

    def batch_inputs(self, shape: Shape) -> tuple[str, ...]:
        return ("edge_index", *("edge_features" if name == "edge_attr" else name for name in self.named_inputs(shape)))

    def instance(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> nn.Module:
        module = self._constructed(inputs, outputs, shape, params)
        own = tensors(module)
        if not any(map(is_lazy, own.values())):
            return module
        with self.loaded():  # afresh, so that not even a class keeps the graph that sizes its parameters
            twin = self._constructed(inputs, outputs, shape, params)
            rehearse(twin, torch.rand(4, inputs), shape, self.named_inputs(shape))
        for name, sized in tensors(twin).items():
            # All parameters, since a lazy weight's bias has its shape at once, but its values only later.
            if name in own and (is_lazy(own[name]) or isinstance(sized, nn.Parameter)):
                if is_lazy(own[name]):
                    own[name].materialize((0,))  # type: ignore[attr-defined]
                if not is_lazy(sized):  # as one is that is never used
                    own[name].data = sized.data
        return module

    def _constructed(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> nn.Module:
        assert self._target is not None, "call it inside `loaded()`"
        arguments = {self.constructor.inputs: inputs, self.constructor.outputs: outputs}
        takes_edges = "edge_attr" in self.named_inputs(shape)
        if "edge_dim" in self.constructor.required or (takes_edges and self.constructor.names("edge_dim")):
            arguments["edge_dim"] = shape.edge_features or 2
        arguments |= {name: value for key, value in params.items() if (name := self.argument(key, shape.task))}
        module = construct(self._target, **arguments)
        for part in module.modules():
            # Where the graph changes, a cached one would be the wrong one.
            if getattr(part, "cached", None) is True and (shape.task == "graph" or params.get("hide_targets")):
                part.cached = False  # type: ignore[assignment]
            # An empty buffer that no checkpoint would hold is a cache, and needs no place among the best weights.
            for name in [name for name in part._non_persistent_buffers_set if part._buffers[name] is None]:
                delattr(part, name)
                setattr(part, name, None)
        return module

    def initial(self, shape: Shape, runs: Iterable[tuple[Hyper, int]]) -> Iterator[nn.Module]:
        runs, first = list(runs), None
        for params, seed in runs:
            seed_everything(seed)
            module = self.build(shape, params).train()
            if not any(parameter.requires_grad for parameter in module.parameters()):
                raise ModelError("it has no parameters to train.")
            if len(runs) > 1:
                own = attributes(module) | {name: tensor.shape for name, tensor in tensors(module).items()}
                if name := difference(first := first or own, own):
                    raise NotPackableError(f"all runs would share `{name}`, which differs between them")
            yield module

    def edge_width(self, params: Hyper) -> int:
        return 3 * params["hidden"] if isinstance(params.get("hidden"), int) else 192


class UserLayer(UserCode, Stack):
    """Where the skeleton and the layer have an argument of one name, `layer_NAME` is the layer's."""

    per_run = (*OPTIMISER, "dropout")

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        super().__init__(name, code, interface)
        self.aggregates_first = not interface.maps_first
        self.own = {} if interface.any_width else {"head": "linear"}
        self._widths: dict[tuple[int, int, Shape, str], int] = {}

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
        layer = self.instance(slot.inputs, slot.outputs, slot.shape, slot.params)
        return LayerAdapter(layer, self.named_inputs(slot.shape), self._width(slot), slot.outputs)

    def _width(self, slot: Slot) -> int:
        """What the layer really gives. If it cannot rehearse, the real graph will show why."""
        given = {key: value for key, value in slot.params.items() if self.argument(key, slot.shape.task)}
        key = slot.inputs, slot.outputs, slot.shape, repr(given)
        if key not in self._widths:
            self._widths[key] = slot.outputs
            with suppress(Exception), own_randomness(), self.loaded():
                twin = self._constructed(slot.inputs, slot.outputs, slot.shape, slot.params)
                out = rehearse(twin, torch.rand(4, slot.inputs), slot.shape, self.named_inputs(slot.shape))
                self._widths[key] = out.shape[1]
        return self._widths[key]


class UserModel(UserCode):
    per_run = OPTIMISER  # all else goes to its constructor, and so may be any kind of attribute

    def defaults(self, task: Task) -> Params:
        own: Params = {"embedding": 64} if task == "link" else {}
        if task == "link" and "edge_attr" not in self.named_inputs(Shape(task, 1, 0)):  # made for all training links
            own["hide_targets"] = False
        return TRAINING | TASK_TRAINING[task] | own

    def space(self, task: Task) -> Space:
        dimensions: dict[str, Dimension] = {**TRAINING_RANGES[task]}
        if (default := self.constructor.optional.get("dropout")) is not None:
            dimensions["dropout"] = tuple(sorted({float(default), 0.0, 0.25, 0.5, 0.75}))
        if "hide_targets" in self.defaults(task):  # a way of training, from which the baselines gain too
            dimensions["hide_targets"] = (False, True)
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
        return LinkPredictor(ModelAdapter(model, shape)) if shape.task == "link" else ModelAdapter(model, shape)

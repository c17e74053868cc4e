"""A user's code as a model: either a layer that is stacked in the skeleton, or a whole model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from gnnbench.digest import digest
from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import Hyper, Trained
from gnnbench.models.defaults import TASK_DEFAULTS
from gnnbench.models.skeleton import LinkPredictor, Slot
from gnnbench.models.stack import Stack
from gnnbench.ops.seeding import seed_everything
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import OPTIMISER, Hyperparameters, flag, with_defaults
from gnnbench.spec.models import ALL_TASKS
from gnnbench.spec.space import Space
from gnnbench.tasks.batch import NotPackableError
from gnnbench.tasks.problem import Shape
from gnnbench.usercode.adapters import Ending, LayerAdapter, ModelAdapter, rehearse
from gnnbench.usercode.code import Code
from gnnbench.usercode.files import Files, reading_only
from gnnbench.usercode.interface import NAMED_INPUTS, Interface, construct
from gnnbench.usercode.isolation import separate_randomness
from gnnbench.usercode.sources import text_digest
from gnnbench.usercode.state import attributes, difference, tensors

_SKELETON_KEYS = {key for task in TASK_DEFAULTS.values() for key in task.training | task.skeleton}
# Release 0.1.0 had no versions. In their place stood this digest of its source for wrapping users' code.
_FIRST_WRAPPER = "f3111a5fb1c1c67f979c793052ddd266"


class UserCode(Trained):
    is_user_code = True
    version = 2  # Raise this with any change to this package that moves the numbers of a user's model.
    # `survey` finds these two, which may depend on the constructor's arguments.
    files: Files = {}
    ending: Ending = ""

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        super().__init__(name, ALL_TASKS)
        self.code, self.interface = code, interface
        self.constructor, self.takes = interface.constructor, interface.takes
        self._target: Callable[..., Any] | None = None

    @property
    def digest(self) -> str:
        return self._digest(self.version)

    def _digest(self, version: int) -> str:
        return digest(self.code.digest, version, *((Path(path).name, held) for path, held in self.files.items()))

    def had_digest(self, recorded: str) -> bool:
        """Tell whether this gnnbench or an earlier one gave the same code of the user the digest `recorded`."""
        code = self.code
        # Release 0.1.0 did not know which files a model reads.
        first = digest(digest(code.name, code.fingerprint, text_digest(code.sources)), _FIRST_WRAPPER)
        return recorded in {first, *map(self._digest, range(1, self.version + 1))}

    @contextmanager
    def loaded(self) -> Iterator[None]:
        outer = self._target
        with reading_only(self.files), self.code.loaded() as self._target:
            try:
                yield
            finally:
                self._target = outer

    def argument(self, key: str, task: TaskName) -> str | None:
        """Name the constructor argument that a key stands for, or return None if the key is gnnbench's."""
        return None if key in self.hyperparameters(task) and key not in self.constructor.required else key

    def keys(self, task: TaskName) -> set[str]:
        return {*self.defaults(task), *self.constructor.required, *self.constructor.optional}

    def accepts(self, key: str, task: TaskName, named: bool) -> bool:
        argument, constructor = self.argument(key, task), self.constructor
        if argument is None:
            return key in self.defaults(task)
        sized = argument in (constructor.inputs, constructor.outputs)
        return constructor.names(argument) or (named and constructor.open_ended and not sized)

    def validated(self, params: Params, task: TaskName) -> Params:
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
        """Name the further inputs of `forward`: the required ones, and the optional ones that the data has."""
        has = {
            "batch": shape.task == "graph",
            "edge_attr": shape.edge_features > 0 or "edge_dim" in self.constructor.required,
            "edge_weight": shape.weighted,
            "pos": shape.positioned,
        }
        return tuple(name for name in NAMED_INPUTS if name in self.takes and (self.takes[name] or has[name]))

    def batch_inputs(self, shape: Shape) -> tuple[str, ...]:
        """Name the attributes of a `Batch` from which the inputs of `forward` are taken."""
        edges = "edge_codes" if self.takes_edge_codes(shape) else "edge_features"
        return ("edge_index", *(edges if name == "edge_attr" else name for name in self.named_inputs(shape)))

    def takes_edge_codes(self, shape: Shape) -> bool:
        """Tell whether the edges' codes reach the user's code as they are, and not as one-hot columns."""
        return shape.edge_code_columns > 0

    def flat_inputs(self, shape: Shape) -> tuple[str, ...]:
        """Name the inputs that keep the data's one dimension. A linear map of a given width needs two."""
        kept = {
            "x": shape.code_columns and not self.interface.is_layer,
            "edge_attr": self.takes_edge_codes(shape) or not self.constructor.names("edge_dim"),
        }
        return tuple(name for name in shape.flat if kept[name])

    def uses_weights(self, shape: Shape) -> bool:
        return "edge_weight" in self.named_inputs(shape)

    def rehearsal(self, module: nn.Module, inputs: int, shape: Shape, training: bool = False) -> Tensor:
        """Run the user's module on a tiny graph, with the kinds of features that it will get."""
        codes = 0 if self.interface.is_layer else shape.code_columns
        x = torch.zeros(4, codes, dtype=torch.long) if codes else torch.rand(4, inputs)
        edge_codes = shape.edge_code_columns * self.takes_edge_codes(shape)
        attempt = partial(rehearse, module, x, shape, self.named_inputs(shape), training, edge_codes)
        # A survey has no data, so it cannot know which rank a module expects of a single column of codes.
        if 1 in (codes, edge_codes) and not shape.flat:
            for flat in [(), ("edge_attr",), ("x",), ("x", "edge_attr")]:
                with suppress(Exception):
                    return attempt(flat)
        return attempt(self.flat_inputs(shape))

    def instance(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> nn.Module:
        """Build the user's module. Lazy parameters get their sizes and values from a twin that has seen a graph."""
        module = self._constructed(inputs, outputs, shape, params)
        held = tensors(module)
        if not any(map(is_lazy, held.values())):
            return module
        with self.loaded():  # A fresh import keeps even a class attribute from caching the twin's graph.
            twin = self._constructed(inputs, outputs, shape, params)
            self.rehearsal(twin, inputs, shape)
        for name, sized in tensors(twin).items():
            # Every parameter is copied, because the bias of a lazy weight has its shape at once but its values later.
            if name in held and (is_lazy(held[name]) or isinstance(sized, nn.Parameter)):
                if is_lazy(held[name]):
                    held[name].materialize((0,))  # type: ignore[attr-defined]
                if not is_lazy(sized):  # A parameter that `forward` never uses stays lazy.
                    held[name].data = sized.data
        return module

    def arguments(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> Hyper:
        arguments = {self.constructor.inputs: inputs, self.constructor.outputs: outputs}
        takes_edges = "edge_attr" in self.named_inputs(shape)
        if "edge_dim" in self.constructor.required or (takes_edges and self.constructor.names("edge_dim")):
            arguments["edge_dim"] = (
                shape.edge_code_columns if self.takes_edge_codes(shape) else shape.edge_features or 2
            )
        return arguments | {name: value for key, value in params.items() if (name := self.argument(key, shape.task))}

    def _constructed(self, inputs: int, outputs: int, shape: Shape, params: Hyper) -> nn.Module:
        assert self._target is not None, "call it inside `loaded()`"
        module = construct(self._target, **self.arguments(inputs, outputs, shape, params))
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
                state = attributes(module) | {name: tensor.shape for name, tensor in tensors(module).items()}
                if name := difference(first := first or state, state):
                    raise NotPackableError(f"all runs would share `{name}`, which differs between them")
            yield module

    def edge_width(self, params: Hyper) -> int:
        return 3 * params["hidden"] if isinstance(params.get("hidden"), int) else 192


class UserLayer(UserCode, Stack):
    """A `MessagePassing` layer. If it has an argument named like a skeleton option, `layer_NAME` sets that argument."""

    per_run = (*OPTIMISER, "dropout")

    def __init__(self, name: str, code: Code, interface: Interface) -> None:
        super().__init__(name, code, interface)
        self.changed_defaults = {} if interface.any_width else {"head": "linear"}
        self._widths: dict[tuple[int, int, Shape, str], int] = {}

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        # A layer that aggregates before its first linear map would copy wide, sparse features along every edge. A stem
        # narrows them first. The features of graph tasks are never sparse.
        return with_defaults(super().hyperparameters(task), stem=not self.interface.maps_first and task != "graph")

    def argument(self, key: str, task: TaskName) -> str | None:
        if key.startswith("layer_") and key.removeprefix("layer_") in _SKELETON_KEYS:
            return key.removeprefix("layer_")
        return None if key in _SKELETON_KEYS else key

    def named_inputs(self, shape: Shape) -> tuple[str, ...]:
        # A layer that cannot be told the width of edge features gets them only if it requires them.
        sized = self.constructor.names("edge_dim") or self.takes.get("edge_attr")
        return tuple(name for name in super().named_inputs(shape) if name != "edge_attr" or sized)

    def takes_edge_codes(self, shape: Shape) -> bool:
        # A layer that asks for the width of the edge features maps them linearly, and any other embeds them itself.
        return super().takes_edge_codes(shape) and not self.constructor.names("edge_dim")

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return super().inputs(shape) + self.batch_inputs(shape)

    def layer(self, slot: Slot) -> nn.Module:
        layer = self.instance(slot.inputs, slot.outputs, slot.shape, slot.params)
        return LayerAdapter(
            layer, self.named_inputs(slot.shape), self._width(slot), slot.outputs, self.flat_inputs(slot.shape)
        )

    def _width(self, slot: Slot) -> int:
        """Measure the width of the layer's output. If the layer fails here, training will report the error."""
        given = {key: value for key, value in slot.params.items() if self.argument(key, slot.shape.task)}
        key = slot.inputs, slot.outputs, slot.shape, repr(given)
        if key not in self._widths:
            self._widths[key] = slot.outputs
            with suppress(Exception), separate_randomness(), self.loaded():
                twin = self._constructed(slot.inputs, slot.outputs, slot.shape, slot.params)
                out = self.rehearsal(twin, slot.inputs, slot.shape)
                self._widths[key] = out.shape[1]
        return self._widths[key]


class UserModel(UserCode):
    """A whole model gets the training options alone. Every other key is an argument of its constructor."""

    per_run = OPTIMISER  # A constructor may keep an argument in a plain attribute, which a pack's runs would share.

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        declared = dict(TASK_DEFAULTS[task].training)
        if task == "link":
            declared["embedding"] = TASK_DEFAULTS[task].skeleton["embedding"]
            # Edge features have a row for every training link, so a model that takes them cannot have links hidden.
            if "edge_attr" not in self.named_inputs(Shape(task, 1, 1, "links")):
                declared["hide_targets"] = flag(False)
        return declared

    def space(self, task: TaskName) -> Space:
        dimensions = dict(super().space(task).dimensions)
        if isinstance(default := self.constructor.defaults.get("dropout"), int | float) and type(default) is not bool:
            dimensions["dropout"] = tuple(sorted({float(default), 0.0, 0.25, 0.5, 0.75}))
        if "hide_targets" in self.defaults(task):  # The baselines search this too, and gain from it.
            dimensions["hide_targets"] = (False, True)
        return Space(dimensions=dimensions)

    def unfit(self, shape: Shape) -> str | None:
        if shape.task == "graph" and "batch" not in self.takes:
            return "its forward takes no `batch`, which a graph task needs for pooling"
        return super().unfit(shape)

    def unpackable(self, shape: Shape) -> str | None:
        return "padding would reach its own pooling" if shape.task == "graph" else None

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        x = "x_codes" if shape.code_columns else "x"
        return (x, "graph_count", *self.batch_inputs(shape), *["pairs"] * (shape.task == "link"))

    def build(self, shape: Shape, params: Hyper) -> nn.Module:
        outputs = params["embedding"] if shape.task == "link" else shape.outputs
        module = self.instance(shape.code_columns or shape.features, outputs, shape, params)
        model = ModelAdapter(module, shape, self.ending, self.flat_inputs(shape))
        return LinkPredictor(model) if shape.task == "link" else model

"""A model that stacks one kind of layer in the skeleton."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import torch
from torch import nn

from gnnbench.errors import InputError, ModelError
from gnnbench.models.base import Hyper, Trained
from gnnbench.models.defaults import TASK_DEFAULTS
from gnnbench.models.skeleton import LinkPredictor, Skeleton, Slot
from gnnbench.ops.dropout import Dropout
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import Hyperparameters, choice, flag, with_defaults
from gnnbench.tasks.base import Work, Workload
from gnnbench.tasks.problem import Shape, Split

SKELETON_OPTIONS: dict[TaskName, Hyperparameters] = {
    "node": {"layout": choice("usual", "luo")},
    "graph": {"virtual_node": flag(False), "layout": choice("usual", "ogb")},
    "link": {},
}


class Stack(Trained):
    """A subclass defines `layer`, and lists that layer's hyperparameters in `declared`."""

    changed_defaults: Params = {}  # The model prefers these to the task's defaults.
    locked: Params = {}  # These skeleton options define the model, so nobody can set them.
    searched: tuple[Params, ...] = ()  # If any are given, the search tries these architectures instead of the task's.
    uses_edge_features = False
    maps = 1  # A layer costs as much as so many linear maps from `hidden` to `hidden`.
    optional: tuple[str, ...] = ("virtual_node", "layout")

    @abstractmethod
    def layer(self, slot: Slot) -> nn.Module:
        """Build a module whose `forward(x, context)` maps [nodes, slot.inputs] to [nodes, slot.outputs]."""

    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return Skeleton(self.layer, shape, outputs, params, **self._skeleton_options(shape.task, params))

    def _skeleton_options(self, task: TaskName, params: Hyper) -> Hyper:
        """A user's layer may have an argument of the same name, which is then no option of the skeleton."""
        keys = SKELETON_OPTIONS[task].keys() & params.keys() & self.hyperparameters(task).keys()
        return {key: params[key] for key in keys}

    def hyperparameters(self, task: TaskName) -> Hyperparameters:
        shared = TASK_DEFAULTS[task].training | TASK_DEFAULTS[task].skeleton
        changed = {key: value for key, value in self.changed_defaults.items() if key in shared}
        every = with_defaults(shared, **changed) | self.declared | SKELETON_OPTIONS[task]
        locked = {*self.locked, *["layout"] * (task == "node" and "residual" in self.locked)}
        return {key: each for key, each in every.items() if key not in locked}

    def architectures(self, task: TaskName) -> tuple[Params, ...]:
        return self.searched or TASK_DEFAULTS[task].architectures

    def validated(self, params: Params, task: TaskName) -> Params:
        checked = super().validated(params, task)
        if "pooling" in checked and checked.get("head") == "none":
            raise InputError(f"{self.name}: a graph task needs a head after pooling. Set head to linear or jumping.")
        if checked.get("virtual_node") and checked["layers"] == 1:
            raise InputError(f"{self.name}: a virtual node passes messages between layers. Set layers to 2 or more.")
        return checked

    def inert(self, params: Hyper) -> dict[str, str]:
        needs, params = super().inert(params), params | self.locked
        if params["layers"] == 1 and params["head"] == "none":
            needs |= dict.fromkeys(("norm", "residual", "ffn"), "layers > 1 or a head")
            if not params["stem"]:
                needs |= dict.fromkeys(("hidden", "activation"), "layers > 1, a stem or a head")
        if not params["residual"] and params.get("layout") == "luo":
            needs["layout"] = "residual=true"
        if not params["dropout"]:
            needs["drop_input"] = "dropout > 0"
        if not params["weight_decay"]:
            needs["decay_on"] = "weight_decay > 0"
        return needs

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return ("x", "graph", *["edge_features"] * self.uses_edge_features, *["pairs"] * (shape.task == "link"))

    def uses_weights(self, shape: Shape) -> bool:
        return True

    def used_inputs(self, shape: Shape) -> set[str] | None:
        return {"edge_attr", "pos"} if self.uses_edge_features else set()

    def further_work(self, shape: Shape, split: Split, load: Workload, params: Hyper) -> Work:
        params, virtual_node = params | self.locked, self._skeleton_options(shape.task, params).get("virtual_node")
        maps = (self.maps - 1 + 4 * params["ffn"] + bool(virtual_node)) * params["layers"]
        decoded = load.pairs * params["embedding"] ** 2 if params.get("decoder") == "mlp" else 0
        return load.dense(maps, params["hidden"]) + Work(nanoseconds=decoded / 20)

    def decay(self, name: str, params: Hyper) -> float:
        params = params | self.locked
        in_first = ("stem." if params["stem"] else "blocks.0.") in name
        return params["weight_decay"] if params["decay_on"] == "all" or in_first else 0.0

    def build(self, shape: Shape, params: Hyper) -> nn.Module:
        params = params | self.locked
        if shape.task != "link":
            return self.encoder(shape, shape.outputs, params)
        width = params["embedding"]
        return LinkPredictor(self.encoder(shape, width, params), width if params["decoder"] == "mlp" else None)

    def initial(self, shape: Shape, runs: Iterable[tuple[Hyper, int]]) -> Iterator[nn.Module]:
        module = None
        for params, seed in runs:
            # One module serves all runs, since building a PyG layer takes ten times as long as redrawing its weights.
            module = module or self._redrawable(self.build(shape, params))
            torch.default_generator.manual_seed(seed)
            _reset(module)
            for dropout in module.modules():
                if isinstance(dropout, Dropout):
                    dropout.rate.fill_(params[dropout.key])
            yield module

    def _redrawable(self, module: nn.Module) -> nn.Module:
        """Make sure that every parameter is drawn anew for each run. Any other would not follow the run's seed."""
        for parameter in module.parameters():
            parameter.data.fill_(torch.nan)
        _reset(module)
        if missed := [name for name, parameter in module.named_parameters() if parameter.isnan().any()]:
            raise ModelError(f"no reset_parameters method of {self.name} initialises {missed[0]}.")
        return module


def check_heads(name: str, params: Hyper) -> Hyper:
    if params["hidden"] % params["heads"]:
        raise InputError(f"{name}: hidden={params['hidden']} must be a multiple of heads={params['heads']}. Set both.")
    return params


def _reset(module: nn.Module) -> None:
    if callable(reset := getattr(module, "reset_parameters", None)):
        reset()
    else:
        for child in module.children():
            _reset(child)

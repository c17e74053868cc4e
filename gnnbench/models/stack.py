"""A model that is a stack of one kind of layer: the skeleton's defaults and search spaces."""

from collections.abc import Iterable, Iterator

import torch
from torch import nn

from gnnbench.errors import InputError
from gnnbench.models.base import TASK_TRAINING, TRAINING, TRAINING_RANGES, Hyper, Trained
from gnnbench.models.links import LinkPredictor
from gnnbench.models.skeleton import Skeleton, Slot
from gnnbench.ops.dropout import Dropout
from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import Task
from gnnbench.spec.space import Range, Space
from gnnbench.tasks.problem import Shape

SKELETON: Params = {
    "hidden": 64,
    "layers": 2,
    "dropout": 0.5,
    "drop_input": True,
    "activation": "relu",
    "norm": "none",
    "residual": False,
    "ffn": False,
    "stem": False,
    "head": "none",
    "decay_on": "all",
}
TASK_SKELETON: dict[Task, Params] = {
    "node": {},
    "graph": {
        "layers": 3,
        "dropout": 0.1,
        "drop_input": False,
        "norm": "batch",
        "residual": True,
        "head": "linear",
        "pooling": "mean+max",
    },
    "link": {"activation": "elu", "embedding": 64, "decoder": "dot", "hide_targets": True, "self_links": False},
}
# Chosen from the papers and on validation scores. Changing them after a look at test scores voids a leaderboard.
ARCHITECTURES: dict[Task, tuple[Params, ...]] = {
    "node": (
        {"hidden": 64},
        {"hidden": 128},
        {"hidden": 64, "layers": 3},
        {"hidden": 64, "layers": 3, "head": "jumping"},
        {"hidden": 64, "layers": 3, "head": "linear", "residual": True, "stem": True},
        {"hidden": 64, "head": "linear", "residual": True, "norm": "layer"},
        {"hidden": 64, "head": "linear", "residual": True, "norm": "batch"},
    ),
    "graph": (
        {"layers": 2},
        {"layers": 2, "ffn": True},
        {"layers": 2, "pooling": "sum"},
        {"layers": 2, "pooling": "max", "hidden": 128},
        {"layers": 3, "ffn": True},
        {"layers": 3, "pooling": "mean", "head": "jumping"},
        {"layers": 4},
    ),
    "link": (
        {"layers": 1},
        {"layers": 1, "embedding": 128, "self_links": True},
        {"layers": 1, "embedding": 128, "decoder": "mlp"},
        {"layers": 1, "hide_targets": False},
        {"hidden": 128, "residual": True, "self_links": True},
        {"decoder": "mlp", "activation": "relu"},
        {"decoder": "mlp", "residual": True, "norm": "layer"},
    ),
}
DROPOUT_RANGES: dict[Task, Range] = {
    "node": Range(low=0.2, high=0.8),
    "graph": Range(low=0.01, high=0.4),
    "link": Range(low=0.1, high=0.8),
}


class Stack(Trained):
    """A subclass gives `name` and `layer`, and overrides what else differs."""

    own: Params = {}  # its layer's hyperparameters, and its changes to the skeleton's defaults
    locked: Params = {}  # skeleton options that make it the model that it is
    # Layers that aggregate before their first linear map would make sparse features dense; a stem keeps them sparse.
    aggregates_first = False
    uses_edge_features = False

    def layer(self, slot: Slot) -> nn.Module:
        raise NotImplementedError

    def encoder(self, shape: Shape, outputs: int, params: Hyper) -> nn.Module:
        return Skeleton(self.layer, shape, outputs, params)

    def architectures(self, task: Task) -> tuple[Params, ...]:
        return ARCHITECTURES[task]

    def defaults(self, task: Task) -> Params:
        stem = {"stem": self.aggregates_first and task != "graph"}
        params = TRAINING | TASK_TRAINING[task] | SKELETON | TASK_SKELETON[task] | stem | self.own
        return {key: value for key, value in params.items() if key not in self.locked}

    def space(self, task: Task) -> Space:
        dimensions = TRAINING_RANGES[task] | {"dropout": DROPOUT_RANGES[task]}
        return Space(architectures=self.architectures(task), dimensions={**dimensions})

    def validated(self, params: Params, task: Task) -> Params:
        if task == "graph" and params.get("head") == "none":
            raise InputError(f"{self.name}: a graph task needs a head after pooling. Set head to linear or jumping.")
        return super().validated(params, task)

    def inert(self, params: Hyper) -> dict[str, str]:
        needs, params = super().inert(params), params | self.locked
        if params["layers"] == 1 and params["head"] == "none":
            needs |= dict.fromkeys(("norm", "residual", "ffn"), "layers > 1 or a head")
            if not params["stem"]:
                needs |= dict.fromkeys(("hidden", "activation"), "layers > 1, a stem or a head")
        if not params["dropout"]:
            needs["drop_input"] = "dropout > 0"
        if not params["weight_decay"]:
            needs["decay_on"] = "weight_decay > 0"
        return needs

    def inputs(self, shape: Shape) -> tuple[str, ...]:
        return ("x", "graph", *["edge_features"] * self.uses_edge_features, *["pairs"] * (shape.task == "link"))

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
        for params, seed in runs:  # building a PyG layer takes ten times as long as drawing its weights again
            module = module or self.build(shape, params)
            torch.default_generator.manual_seed(seed)
            _reset(module)
            for dropout in module.modules():
                if isinstance(dropout, Dropout):
                    dropout.rate.fill_(params[dropout.key])
            yield module


def _reset(module: nn.Module) -> None:
    if callable(reset := getattr(module, "reset_parameters", None)):
        reset()
    else:
        for child in module.children():
            _reset(child)

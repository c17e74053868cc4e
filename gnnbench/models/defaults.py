"""The hyperparameters that all networks share, with each task's defaults, search ranges and architectures.

These were chosen from the papers and on validation scores. Changing them after a look at test scores would bias
every leaderboard.
"""

from typing import NamedTuple

from gnnbench.spec.base import Params
from gnnbench.spec.benchmark import TaskName
from gnnbench.spec.hyperparameters import LOSS, Hyperparameter, Hyperparameters, choice, flag, number, with_defaults
from gnnbench.spec.space import Range


class TaskDefaults(NamedTuple):
    training: Hyperparameters  # Every trained model has these, and so does a user's whole model.
    skeleton: Hyperparameters  # Only a stack of layers has these.
    architectures: tuple[Params, ...]


# Each of these is off by default. Runs of release 0.1.0 have none of them.
OPTIONS = {
    "optimizer": choice("adam", "adamw"),
    "clip": number(0.0, ge=0, le=1e30),
    "warmup": number(0, ge=0, le=100_000),
    "lr_patience": number(10, ge=0, le=100_000),
    "label_smoothing": number(0.0, ge=0, lt=1),
    "class_weight": choice("none", "balanced"),
    "drop_edge": number(0.0, ge=0, lt=1),
    "word_scaling": choice("given", "sum", "max"),
}


def _adam(lr: float, lrs: tuple[float, float], decay: float, decays: tuple[float, float]) -> Hyperparameters:
    return {
        "lr": number(lr, Range(low=lrs[0], high=lrs[1], log=True), gt=0, le=1e30),
        "weight_decay": number(decay, Range(low=decays[0], high=decays[1], log=True), ge=0, le=1e30),
        "schedule": choice("constant", "step", "exponential", "cosine", "plateau"),
        "lr_decay": number(0.5, gt=0, le=1),
        "lr_step": number(50, ge=1),
    }


def _dropout(default: float, low: float, high: float) -> Hyperparameter:
    return number(default, Range(low=low, high=high), ge=0, lt=1)


def _start(changes: Params, lr: float, decay: float, dropout: float, word_scaling: str | None = None) -> Params:
    """Give an architecture the values of its first trial."""
    values = changes | {"lr": lr, "weight_decay": decay, "dropout": dropout}
    return values | {"word_scaling": word_scaling} if word_scaling else values


_PLAIN_INPUT: Params = {"drop_input": False, "head": "linear"}
_GNN_PLUS: Params = {"optimizer": "adamw", "schedule": "cosine", "warmup": 5, "clip": 1.0}  # Luo et al. 2025
_RESIDUAL: Params = {**_PLAIN_INPUT, "residual": True}
SKELETON = {
    "hidden": number(64, ge=1, le=8192),
    "layers": number(2, ge=1, le=256),
    "drop_input": flag(True),
    "activation": choice("relu", "elu", "gelu", "tanh"),
    "norm": choice("none", "batch", "layer"),
    "residual": flag(False),
    "ffn": flag(False),
    "stem": flag(False),
    "head": choice("none", "linear", "jumping"),
    "decay_on": choice("all", "first"),
}
_NODE = TaskDefaults(
    training=_adam(lr=0.01, lrs=(2e-3, 5e-2), decay=5e-4, decays=(1e-6, 1e-2)) | OPTIONS,
    skeleton=SKELETON | {"dropout": _dropout(0.5, low=0.1, high=0.9)},
    architectures=(
        _start({"hidden": 64}, 0.005, 0.01, 0.5, "max"),  # after Luo et al. on CiteSeer
        _start({"hidden": 64, "label_smoothing": 0.2}, 0.01, 3e-4, 0.7, "sum"),
        _start({"hidden": 128}, 0.01, 5e-4, 0.8, "sum"),  # after Shchur et al.
        _start({**_PLAIN_INPUT, "hidden": 64, "layers": 3}, 0.005, 5e-4, 0.7, "max"),  # after Luo et al. on Cora
        _start({**_RESIDUAL, "hidden": 64, "layers": 3, "norm": "batch"}, 0.01, 1e-5, 0.4, "max"),
        _start({**_RESIDUAL, "hidden": 64, "layers": 6, "norm": "layer"}, 0.003, 5e-5, 0.2, "sum"),  # on Photo
        _start({**_RESIDUAL, "hidden": 32, "layers": 8, "norm": "batch"}, 0.02, 1e-6, 0.1, "max"),  # on Minesweeper
    ),
)
_GRAPH = TaskDefaults(
    training={
        **_adam(lr=0.003, lrs=(5e-4, 1e-2), decay=0.0, decays=(1e-6, 1e-3)),
        "batch_size": number(32, ge=1, le=65536),
        **{key: each for key, each in OPTIONS.items() if key != "word_scaling"},
    },
    skeleton={
        **with_defaults(SKELETON, layers=3, drop_input=False, norm="batch", residual=True, head="linear"),
        "dropout": _dropout(0.1, low=0.01, high=0.4),
        "pooling": choice("mean+max", "sum", "mean", "max"),
    },
    architectures=(
        {"layers": 2},
        _start({**_GNN_PLUS, "layers": 2, "ffn": True}, 0.002, 1e-3, 0.15),
        _start({"layers": 2, "pooling": "sum", "batch_size": 64}, 0.005, 1e-6, 0.1),
        _start({"layers": 2, "hidden": 32, "batch_size": 64}, 0.01, 1e-5, 0.05),
        _start({"layers": 2, "label_smoothing": 0.1, "batch_size": 64}, 0.005, 1e-5, 0.25),
        {"layers": 3, "pooling": "mean", "head": "jumping", "batch_size": 64},
        {"layers": 4, "hidden": 32, "batch_size": 64},
    ),
)
_LINK = TaskDefaults(
    training={
        **_adam(lr=0.01, lrs=(3e-3, 3e-2), decay=0.0, decays=(1e-7, 1e-3)),
        **{key: each for key, each in OPTIONS.items() if key not in LOSS},
    },
    skeleton={
        **with_defaults(SKELETON, activation="elu"),
        "dropout": _dropout(0.5, low=0.1, high=0.8),
        "embedding": number(64, ge=1, le=8192),
        "decoder": choice("dot", "mlp"),
        "hide_targets": flag(True),
        "self_links": flag(False),
    },
    architectures=(
        {"layers": 1},
        _start({"layers": 1, "embedding": 128, "self_links": True}, 0.005, 3e-4, 0.7, "max"),
        _start({"layers": 1, "embedding": 128, "self_links": True}, 0.03, 1e-7, 0.6, "sum"),
        _start({"layers": 1, "embedding": 128, "decoder": "mlp"}, 0.008, 1e-5, 0.75, "max"),  # after Li et al. 2023
        {"layers": 1, "hide_targets": False},
        {"decoder": "mlp", "activation": "relu"},
        _start({"decoder": "mlp", "residual": True, "norm": "layer"}, 0.015, 5e-5, 0.55, "max"),
    ),
)
TASK_DEFAULTS: dict[TaskName, TaskDefaults] = {"node": _NODE, "graph": _GRAPH, "link": _LINK}

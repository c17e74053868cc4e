"""What a user's constructor may know of the data: its sizes, and none of its values."""

import re
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

INPUT_WIDTH = re.compile(r"(^|_)(in|inp|input|inputs)(_|$)|^(n|num)_?(node_)?feat|^features$")
OUTPUT_WIDTH = re.compile(r"(^|_)(out|output|outputs)(_|$)|^((n|num)_?)?class(es)?$")
# These stand for the widths too, but only where no argument has a usual name.
RARE_INPUT_WIDTH = re.compile(r"^(d|dim)_feat(ure)?s?$|^(node_)?feat(ure)?s?_?(dim|size)$")
RARE_OUTPUT_WIDTH = re.compile(r"^(n|num|dim)_?(task|target|label)s?$|^target_(dim|size)$")
# A name such as `out_heads` or `edge_in_dim` fits those patterns, but is no width of the nodes.
NO_WIDTH = re.compile(r"drop|head|layer|edge|act|norm|bias|hid|deg")
_OTHERS = {"num_nodes": re.compile(r"(n|num)_?nodes?"), "deg": re.compile("deg"), "device": re.compile("device")}


def size_named(name: str) -> str | None:
    """Name the attribute of `Sizes` that an argument stands for, if it is none of the two widths."""
    return next((size for size, pattern in _OTHERS.items() if pattern.fullmatch(name)), None)


@dataclass(frozen=True, eq=False)
class Sizes:
    """Stands in for a PyG `Dataset`. Its one graph has tensors with shapes and no values."""

    num_features: int
    num_classes: int
    num_edge_features: int = 0
    num_nodes: int = 64  # in the largest graph
    num_graphs: int = 1
    deg: Tensor | None = None  # how many of the training nodes have each degree, as PNA wants it
    device: str = "cpu"

    @property
    def num_node_features(self) -> int:
        return self.num_features

    def __len__(self) -> int:
        return self.num_graphs

    def __getitem__(self, index: int) -> Data:
        if not isinstance(index, int) or index:
            raise TypeError("`dataset` gives only sizes, as in dataset.num_features or dataset[0].num_nodes")
        widths = {"x": self.num_features, "edge_attr": self.num_edge_features}
        return Data(**{key: torch.empty(self.num_nodes, n, device="meta") for key, n in widths.items() if n})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"`dataset` has no '{name}'. It gives only num_features, num_classes, num_edge_features and num_nodes"
        )


class Arguments(Namespace):
    """Stands in for a script's parsed arguments. It holds the model's settings, and the data's sizes by usual names."""

    def __init__(self, sizes: Sizes, **settings: Any) -> None:
        super().__init__(**settings)
        self._sizes = sizes

    def __getattr__(self, name: str) -> Any:
        widths = {INPUT_WIDTH: "num_features", OUTPUT_WIDTH: "num_classes", RARE_OUTPUT_WIDTH: "num_classes"}
        fitting = (size for pattern, size in widths.items() if pattern.search(name) and not NO_WIDTH.search(name))
        size = size_named(name) or next(fitting, None)
        if size is None or name.startswith("_"):
            raise AttributeError(f"it needs the setting '{name}'. Give it in `params`, or as --set MODEL.{name}=VALUE")
        return getattr(self._sizes, size)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

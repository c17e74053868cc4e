"""The inputs that a user's code can ask for by PyG's names, and how a batch becomes them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_adj, to_dense_batch

from gnnbench.errors import ModelError
from gnnbench.tasks.batch import ARRAY, NotPackableError
from gnnbench.tasks.labels import is_given
from gnnbench.tasks.problem import Shape

LABELS = ("y", "train_mask")
PAIRS = ("pairs", "edge_label_index")
# Taking one of these changes how a model is trained, so `data` holds them only for a model that is known to read them.
ON_REQUEST = (*LABELS, "edge_label_index")
_FROM_BATCH = {"x_codes": "x", "edge_codes": "edge_attr", "sorted_pairs": "edge_label_index"}
Named = dict[str, Any]


class Unrequested(ModelError):
    """A model has read an attribute of `data` that it did not read when it was surveyed."""

    def __init__(self, name: str) -> None:
        super().__init__(f"it reads data.{name}, but did not on a tiny graph. Make `{name}` an argument of forward.")
        self.name = name


def offered(shape: Shape) -> tuple[str, ...]:
    """Name the inputs that this data has."""
    has = {
        "x": True,
        "edge_index": not shape.dense,
        "edge_attr": shape.edge_features > 0,
        "edge_weight": shape.weighted and not shape.dense,
        "pos": shape.positioned,
        **dict.fromkeys(("batch", "ptr"), shape.task == "graph" and not shape.dense),
        "num_graphs": shape.task == "graph",
        **dict.fromkeys(("adj", "mask"), shape.dense),
        **dict.fromkeys(LABELS, shape.task == "node"),
        "edge_label_index": shape.task == "link",
    }
    return (*(name for name, present in has.items() if present), *shape.arrays, *shape.extras)


def made_up(shape: Shape) -> tuple[str, ...]:
    """Name the inputs for which a method that requires one gets a stand-in, if the data has none."""
    usual = ("batch", "edge_attr", "edge_weight", "ptr", "num_graphs", "num_nodes")
    return (*usual * (not shape.dense), *LABELS * (shape.task == "graph"))


def batch_inputs(names: Collection[str], shape: Shape, node_codes: bool, edge_codes: bool) -> tuple[str, ...]:
    """Name what must be taken from a `Batch` in order to make these inputs."""
    sources = {
        "x": ["x_codes" if node_codes else "x"],
        "edge_attr": ["edge_codes" if edge_codes else "edge_attr"],
        "edge_label_index": ["sorted_pairs"],
        "adj": ["edge_weight"],
        "ptr": ["batch"],
        **{name: [] for name in ("mask", "num_graphs", "num_nodes", "data")},
        **{name: ["y"] * (shape.task == "node") for name in LABELS},
        **{name: [ARRAY + name] for name in shape.arrays},
        **{name: ["extras"] for name in shape.extras},
    }
    always = ["edge_index", "graph_count", "padding", *["batch"] * shape.dense]
    return tuple(dict.fromkeys([*always, *(source for name in names for source in sources.get(name, [name]))]))


def in_pygs_names(inputs: Mapping[str, Any], names: Collection[str], shape: Shape, flat: Collection[str]) -> Named:
    """Make the inputs `names` from one run's part of a batch. Those in `flat` lose the axis of their one column.

    The tensors are copies, so that an in-place edit cannot reach the data set or another run.
    """
    named = {_FROM_BATCH.get(key, key.removeprefix(ARRAY)): value for key, value in inputs.items()}
    named |= inputs.get("extras", {})
    named |= {key: named[key].squeeze(1) for key in flat if key in named}
    graphs, device = inputs["graph_count"] + bool(inputs["padding"]), inputs["edge_index"].device
    if shape.dense:
        named |= _stacked(named, shape, graphs, is_padded=bool(inputs["padding"]))
    if shape.task == "graph" and not {*LABELS}.isdisjoint(names):  # A graph is scored on the only label that it has.
        hidden = ([graphs], -1) if shape.target == "classes" else ([graphs, shape.outputs], torch.nan)
        named["y"] = torch.full(*hidden, device=device)
    made: dict[str, Callable[[], Any]] = {
        "ptr": lambda: torch.searchsorted(named["batch"], torch.arange(graphs + 1, device=device)),
        "train_mask": lambda: is_given(named["y"]),
        "num_graphs": lambda: graphs,
        "num_nodes": lambda: len(named["x"]),
    }
    values = {name: named[name] if name in named else made[name]() for name in names if name != "data"}
    return {name: value.clone() if isinstance(value, Tensor) else value for name, value in values.items()}


def _stacked(named: Named, shape: Shape, graphs: int, is_padded: bool) -> Named:
    """Give each graph `shape.nodes` rows and an adjacency matrix, as PyG's `ToDense` and `DenseDataLoader` do."""
    if is_padded:
        raise NotPackableError("dense graphs cannot be padded")
    batch, size = named["batch"], {"max_num_nodes": shape.nodes, "batch_size": graphs}
    per_edge = {"adj": named.get("edge_weight"), "edge_attr": named.get("edge_attr")}
    per_edge |= {name: named.get(name) for name in shape.arrays if name in shape.edge_arrays}
    per_node = {name: named.get(name) for name in ("x", "pos", *shape.arrays) if name not in per_edge}
    dense = {"mask": to_dense_batch(batch, batch, **size)[1]}
    dense |= {key: to_dense_batch(rows, batch, **size)[0] for key, rows in per_node.items() if rows is not None}
    edges = named["edge_index"]
    return dense | {key: to_dense_adj(edges, batch, rows, **size) for key, rows in per_edge.items() if rows is not None}


class WatchedData(Data):
    """Notes which attributes a model reads, and stops one that asks for what it has not been given."""

    reads: set[str] = set()  # All instances share this, since a model may copy the one that it gets.

    @classmethod
    def of(cls, named: Named, withheld: Collection[str]) -> "WatchedData":
        data = cls.from_dict(named)
        data._store._withheld = withheld
        return data

    def to_data_list(self) -> list[Data]:
        """Split a batch into its graphs, as PyG's `Batch` can."""
        of_batch = ("batch", "ptr", "num_graphs", *LABELS)
        joined = Data.from_dict({name: self[name] for name in self._store if name not in of_batch})
        return [joined.subgraph(self.batch == number) for number in range(self.num_graphs)]

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            _note(self, name)
        return super().__getattribute__(name)

    def __getitem__(self, name: str) -> Any:
        _note(self, name)
        return super().__getitem__(name)


def _note(data: Data, name: str) -> None:
    WatchedData.reads.add(name)
    if name in getattr(data._store, "_withheld", ()) and name not in data._store:
        raise Unrequested(name)

"""Checks the further arrays of nodes and edges that reach models by name."""

import keyword
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gnnbench.data.user.encoding import FAR, as_float32
from gnnbench.data.user.options import flag
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

# Under these names a model gets something else, either from gnnbench or from PyG's `Data`.
RESERVED = (
    *("x", "edge_index", "edge_attr", "edge_weight", "pos", "adj", "adj_t", "mask", "batch", "ptr", "n_id", "data"),
    *("y", "train_mask", "val_mask", "test_mask", "edge_label", "edge_label_index", "self", "size", "keys", "to"),
    *("num_nodes", "num_edges", "num_graphs", "num_features", "num_node_features", "num_edge_features"),
)


@dataclass(frozen=True, eq=False)
class Attributes:
    """Arrays of int64, float32 or bool by name, with their rows in the order in which the user gave them."""

    of_nodes: dict[str, np.ndarray] = field(default_factory=dict)
    of_edges: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def checked(cls, named: Mapping[str, np.ndarray], nodes: int, edges: int, task: TaskName, where: str) -> Self:
        attributes = cls()
        for name, values in named.items():
            subject = f"{where}: the attribute '{name}'"
            if problem := name_problem(name, task):
                raise InputError(f"{subject} {problem}. Rename it.")
            of_edges = _is_of_edges(name, values, nodes, edges, subject)
            (attributes.of_edges if of_edges else attributes.of_nodes)[name] = _narrowed(values, subject)
        return attributes


def name_problem(name: str, task: TaskName) -> str | None:
    """Return why no model could take an array by this name, as the end of a sentence, or None if one can."""
    if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        return "has a name that no argument of a model can have"
    if name in RESERVED:
        return "has a name under which models get something else"
    if task == "graph" and ("index" in name or "batch" in name or name == "face"):
        return "has a name for which PyG shifts the values in each batch, and here they would stay as they are"
    return None


def _is_of_edges(name: str, values: np.ndarray, nodes: int, edges: int, subject: str) -> bool:
    counts = {"node": nodes, "edge": edges}
    counts = {noun: rows for noun, rows in counts.items() if name == f"{noun}_type"} or counts
    fitting = [noun for noun, rows in counts.items() if len(values) == rows and values.size]
    if not fitting:
        wanted = " or ".join(f"each of the {rows:,} {noun}s" for noun, rows in counts.items())
        raise InputError(f"{subject} needs a row for {wanted}. Change it, or leave it out with {flag('ignore', name)}.")
    if len(fitting) > 1 and len(fitting := [noun for noun in fitting if noun in name]) != 1:
        raise InputError(
            f"{subject} could describe the nodes or the edges, since there are {nodes:,} of each. "
            f"Rename it to 'node_{name}' or 'edge_{name}'."
        )
    return fitting == ["edge"]


def _narrowed(values: np.ndarray, subject: str) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{subject} holds {values.dtype}, and a tensor holds numbers. Convert it.")
    if values.dtype.kind != "f":
        return values.astype(bool if values.dtype.kind == "b" else np.int64)
    if len(gaps := np.argwhere(np.isnan(values))):
        raise InputError(f"{subject} is NaN in row {gaps[0, 0]}. Give it a value.")
    narrow = as_float32(values, lambda row: f"{subject}, row {row}")
    # An attribute is never shifted, so a column such as a time stamp could only lose its differences.
    spans = np.ptp(values, axis=0)
    if ((np.abs(narrow - values).max(axis=0) > spans / FAR) & (spans > 0) & (np.abs(narrow).min(axis=0) > FAR)).any():
        raise InputError(f"{subject} would lose its differences as 32-bit floats. Shift it to 0, or use integers.")
    return narrow

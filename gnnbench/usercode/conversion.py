"""Turns a problem into PyG's `Data` for a transform, and what the transform returns back into a problem."""

import io
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnbench.data.dataset import ColumnKind, Graphs
from gnnbench.errors import ModelError
from gnnbench.tasks.link import training_edges, with_edge_arrays
from gnnbench.tasks.problem import Part, Problem, Transformed

NODE_ID = "n_id"  # This shows whether a transform has kept a single graph's nodes in their places.
_RESERVED = ("y", "train_mask", "val_mask", "test_mask", "edge_label", "edge_label_index", "batch", "ptr")


def _with_known_edges(problem: Problem, train: Part | None) -> Graphs:
    """Return the graphs with weights of mean one. On a link task, their edges are the training links."""
    graphs = problem.graphs
    if problem.task == "link":
        assert train is not None
        edges, _, arrays = training_edges(train.message_links)
        graphs = with_edge_arrays(replace(graphs, edges=edges, edge_ptr=np.array([0, edges.shape[1]])), arrays)
    if (weights := graphs.edge_weight) is None:
        return graphs
    return replace(graphs, edge_weight=(weights * problem.unit_of(weights)).astype(np.float32))


def pyg_graphs(problem: Problem, train: Part | None) -> Iterator[Data]:
    """Yield each graph with its features as they were read. Codes are integers, if all columns are codes."""
    graphs = _with_known_edges(problem, train)
    for number in range(len(graphs)):
        nodes = slice(*graphs.node_ptr[number : number + 2])
        edges = slice(None) if graphs.shares_topology else slice(*graphs.edge_ptr[number : number + 2])
        named = {name: rows[nodes] for name, rows in graphs.per_node.items()}
        named |= {name: rows[edges] for name, rows in graphs.per_edge.items()}
        named |= {"pos": graphs.pos} if graphs.shares_topology and graphs.pos is not None else {}
        data = Data.from_dict({name: torch.tensor(rows) for name, rows in named.items()})
        data.edge_index = torch.tensor(graphs.edges[:, edges], dtype=torch.long).contiguous()
        for name, columns in (("x", problem.columns), ("edge_attr", problem.edge_columns)):
            if name in data:
                data[name] = data[name].long() if columns.levels.all() else data[name]
                data[name] = data[name].squeeze(1) if name in problem.flat else data[name]
        if problem.task != "graph":
            data[NODE_ID] = torch.arange(len(graphs.x))
        yield data


def stored_form(problem: Problem, train: Part | None, results: Sequence[Data], dense: int | None) -> dict[str, Any]:
    """Return the transformed graphs as the cache can hold them. With `dense`, they are to have so many rows each."""
    before = _with_known_edges(problem, train)
    _check(problem, results)
    for result, given in zip(results, pyg_graphs(problem, train), strict=True):
        if result.edge_index is None:  # The model then takes a matrix, and the edges only serve to plan its cost.
            result.edge_index = given.edge_index if len(given.x) <= len(result.x) else given.edge_index[:, :0]
    names = [name for name in results[0].to_dict() if name not in ("edge_index", "num_nodes", NODE_ID)]
    rows = {name: _rows_of(name, results) for name in names}
    arrays = {name: _joined([result[name] for result in results]) for name in names if rows[name]}
    extras = tuple(name for name in names if not rows[name])
    if misfits := {*extras} & {"x", "edge_attr", "edge_weight", "pos"}:
        raise ModelError(f"its transform must leave `{min(misfits)}` with a row for each node or edge.")
    flat = [name for name in ("x", "edge_attr") if name in arrays and arrays[name].ndim == 1]
    made = [name for name in names if name not in before.per_node | before.per_edge and name != "edge_weight"]
    kinds = {}
    for name, old in (("x", problem.x_kinds), ("edge_attr", problem.edge_attr_kinds)):
        if name in arrays:
            if arrays[name].ndim > 2:
                raise ModelError(f"its transform gives `{name}` {arrays[name].ndim} dimensions. Give it another name.")
            arrays[name] = arrays[name][:, None] if name in flat else arrays[name]
            kinds[name] = _kinds(arrays[name], getattr(before, name), old)
            arrays[name] = arrays[name].astype(np.float32)
    if "edge_attr" not in made and "edge_attr" in kinds and kinds["edge_attr"] != problem.edge_attr_kinds:
        made.append("edge_attr")
    # PyG's transforms, such as GDC, keep the weights that they make in `edge_attr`.
    are_weights = "edge_attr" in made and "edge_attr" in flat and "edge_weight" not in arrays
    if are_weights := are_weights and kinds["edge_attr"] != ("code",) and bool((arrays["edge_attr"] >= 0).all()):
        arrays["edge_weight"] = arrays["edge_attr"][:, 0]
    graphs = _graphs(results, arrays, rows | {"edge_weight": "edge"})
    if dense and dense < (largest := graphs.node_counts.max()):
        raise ModelError(f"ToDense has num_nodes={dense}, and the largest graph has {largest}. Raise it, or drop it.")
    return {
        "graphs": graphs,
        "x_kinds": kinds["x"],
        "edge_attr_kinds": kinds.get("edge_attr", ()),
        "flat": tuple(flat),
        "weights_in_features": are_weights or (problem.weights_in_features and "edge_attr" not in made),
        "transformed": {
            "nodes": len(before.x),
            "has_loops": bool((graphs.edges[0] == graphs.edges[1]).any()),
            "made": tuple(made),
            "extras": extras,
            "saved_extras": _saved([{name: result[name] for name in extras} for result in results] if extras else []),
            "dense_nodes": 0 if dense is None else dense or int(graphs.node_counts.max()),
        },
    }


def with_stored_form(problem: Problem, key: str, stored: dict[str, Any]) -> Problem:
    fields: dict[str, Any] = stored | {"transformed": Transformed(**stored["transformed"])}
    return replace(problem, key=key, **fields)


def _check(problem: Problem, results: Sequence[Data]) -> None:
    first, nodes = results[0], len(problem.graphs.x)
    if taken := [name for name in _RESERVED if name in first]:
        raise ModelError(f"its transform sets `{taken[0]}`, but the benchmark gives the labels, splits and batches.")
    if any(result.to_dict().keys() != first.to_dict().keys() for result in results):
        raise ModelError("its transform must give every graph the same attributes.")
    if not isinstance(first.x, Tensor):
        raise ModelError("its transform must leave the features in `x`.")
    if problem.task != "graph":
        ids = first.get(NODE_ID, torch.arange(len(first.x)))
        if len(first.x) < nodes or not torch.equal(ids[:nodes], torch.arange(nodes)):
            raise ModelError("its transform removes or renumbers nodes, so the benchmark's could not all be scored.")
    for result in results:
        edges = result.edge_index
        if edges is not None and edges.numel() and not 0 <= edges.min() <= edges.max() < len(result.x):
            raise ModelError("its transform gives an edge to a node that has no row in `x`.")


def _rows_of(name: str, results: Sequence[Data]) -> str | None:
    """Tell whether an attribute has a row for each "node" or each "edge" of all graphs."""
    values = [result[name] for result in results]
    is_plain = all(isinstance(value, Tensor) and value.layout == torch.strided and value.ndim for value in values)
    if not is_plain or "index" in name or len({value.shape[1:] for value in values}) > 1:
        return None
    counts = {"node": [len(result.x) for result in results], "edge": [result.edge_index.shape[1] for result in results]}
    if name != "x" and values[0].shape[:2] == (counts["node"][0],) * 2 and len(results) == 1:
        return None  # This is a matrix of all pairs of nodes.
    fitting = [kind for kind in counts if counts[kind] == [len(value) for value in values]]
    return None if not fitting else fitting[-1] if "edge" in name else fitting[0]


def _joined(tensors: list[Tensor]) -> np.ndarray:
    joined = torch.cat(tensors).detach()
    return (joined.float() if joined.is_floating_point() else joined).numpy()


def _kinds(values: np.ndarray, old: np.ndarray | None, old_kinds: Sequence[ColumnKind]) -> tuple[ColumnKind, ...]:
    """A column keeps its kind if it has only its old values and zeros. Any other stays as the transform left it."""
    new_kind: ColumnKind = "code" if values.dtype.kind in "iu" and values.min(initial=0) >= 0 else "unscaled"
    kinds = [new_kind] * values.shape[1]
    for column, kind in enumerate(old_kinds[: values.shape[1]] if old is not None else ()):
        if old is not None and np.isin(values[:, column], np.append(old[:, column], 0)).all():
            kinds[column] = kind
    return tuple(kinds)


def _graphs(results: Sequence[Data], arrays: dict[str, np.ndarray], rows: dict[str, str | None]) -> Graphs:
    """Sort the edges by target, and keep any self-loops and repeats, since the model may count on them."""
    node_ptr = np.cumsum([0, *(len(result.x) for result in results)])
    counts = [result.edge_index.shape[1] for result in results]
    edges = torch.cat([result.edge_index for result in results], 1).numpy()
    order = np.lexsort((*edges, np.arange(len(results)).repeat(counts)))
    per_node = {name: values for name, values in arrays.items() if rows[name] == "node"}
    usual: dict[str, Any] = {name: per_node.pop(name) for name in ("x", "pos", "node_type") if name in per_node}
    graphs = Graphs(
        **usual,
        node_ptr=node_ptr,
        edges=edges[:, order].astype(np.int32),
        edge_ptr=np.cumsum([0, *counts]),
        node_arrays=per_node,
    )
    return with_edge_arrays(graphs, {name: values[order] for name, values in arrays.items() if rows[name] == "edge"})


def _saved(extras: list[dict[str, Any]]) -> np.ndarray:
    torch.save(extras, buffer := io.BytesIO())
    try:
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except pickle.UnpicklingError:
        names = ", ".join(f"`{name}`" for name in extras[0])
        raise ModelError(
            f"its transform must make tensors, numbers or lists of them, and one of {names} is none."
        ) from None
    return np.frombuffer(buffer.getvalue(), np.uint8)

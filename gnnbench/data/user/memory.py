"""Makes benchmarks from data that is already in Python, as PyG objects or as pandas frames."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gnnbench.data.dataset import Dataset
from gnnbench.data.user.arrays import Arrays
from gnnbench.data.user.defaults import check_user_data, default_settings, named_task, wants_regression
from gnnbench.data.user.join import IDS, Join
from gnnbench.data.user.roles import LEFT_OUT, ColumnOptions
from gnnbench.data.user.table import Column, Table, plain
from gnnbench.errors import InputError
from gnnbench.spec.benchmark import Benchmark, TaskName

if TYPE_CHECKING:
    from torch_geometric.data import Data

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class InMemory:
    """A benchmark with its data, to pass to `gnnbench.run`."""

    benchmark: Benchmark
    dataset: Dataset


def from_pyg(
    data: "Data | Iterable[Data]",
    *,
    name: str = "my-data",
    task: TaskName | None = None,
    metric: str | None = None,
    folds: int | None = None,
    directed: bool | None = None,
    **settings: Any,
) -> InMemory:
    """Make a benchmark from a PyG `Data`, `Dataset` or list of graphs.

    Several graphs make a graph task. A single graph makes a node task if it has `y`, and a link task if it has not.
    The data's masks are the folds, unless `folds` asks for drawn ones. Reverse edges are added only for a link task or
    with `directed=False`. `settings` are further keys of a benchmark file, such as `epochs=100`.
    """
    graphs = _as_graphs(data)
    task = named_task(task) or ("graph" if len(graphs) > 1 else "link" if graphs[0].y is None else "node")
    if (task == "graph") != (len(graphs) > 1):
        needed = "several graphs" if task == "graph" else "one graph"
        raise InputError(f"A {task} task needs {needed}, but the data has {len(graphs):,}. Choose another task.")
    directed = task != "link" if directed is None else directed
    dataset = _join_graphs(graphs, task).to_dataset(task, wants_regression(metric), directed)
    return _benchmark(dataset, name, directed, default_settings(dataset, task, metric, folds) | settings)


def from_frames(
    edges: pd.DataFrame,
    nodes: pd.DataFrame | None = None,
    graphs: pd.DataFrame | None = None,
    *,
    name: str = "my-data",
    task: TaskName | None = None,
    metric: str | None = None,
    folds: int | None = None,
    source: Column | None = None,
    target: Column | None = None,
    **settings: Any,
) -> InMemory:
    """Make a benchmark from pandas frames, which are read like the tables of `gnnbench new`.

    `settings` give the columns' roles (`id`, `label`, `graph`, `split`, `weight`, and the lists `features`,
    `categorical` and `ignore`), `directed`, and further keys of a benchmark file. Without an id column, the nodes'
    index holds the ids.
    """
    # A dictionary under `features` is the benchmark file's key, not a list of columns.
    keys = [key for key, value in settings.items() if key in ColumnOptions.model_fields and not isinstance(value, dict)]
    roles = {key: settings.pop(key) for key in keys}
    options = ColumnOptions.parse({"edge_source": source, "edge_target": target} | roles, "from_frames")
    task = named_task(task) or options.task_for(has_nodes=nodes is not None, has_graphs=graphs is not None)
    if isinstance(nodes, pd.DataFrame) and options.id is None and not set(IDS) & set(map(plain, nodes.columns)):
        _refuse_rival_ids(nodes)
        nodes = nodes.rename_axis("id")
    join = Join(
        _as_table(edges, "edges"),
        None if nodes is None else _as_table(nodes, "nodes"),
        None if graphs is None else _as_table(graphs, "graphs"),
        options,
        task,
    )
    dataset = join.dataset(wants_regression(metric))
    for note in map(str.strip, join.notes()):
        if note.startswith(LEFT_OUT):
            logger.warning("Node columns %s. `features` chooses the columns.", note)
    return _benchmark(dataset, name, options.directed, default_settings(dataset, task, metric, folds) | settings)


def _refuse_rival_ids(nodes: pd.DataFrame) -> None:
    """Refuse a column that may hold the ids. If it does, the unnamed index would join edges to the wrong rows."""
    for name, column in nodes.items() if nodes.index.name is None else ():
        distinct = pd.api.types.is_integer_dtype(column) and column.is_unique and not column.hasnans
        if distinct and column.isin(nodes.index).mean() > 0.5 and (column.to_numpy() != nodes.index.to_numpy()).any():
            raise InputError(
                f"The nodes' ids could be the column {name!r} or the frame's index. "
                f"Pass id={str(name)!r}, or for the index pass nodes.rename_axis('id')."
            )


def _benchmark(dataset: Dataset, name: str, directed: bool, settings: dict[str, Any]) -> InMemory:
    benchmark = Benchmark.parse(settings | {"name": name, "data": {"source": "memory", "directed": directed}})
    check_user_data(dataset, benchmark)
    return InMemory(benchmark, dataset)


def _as_table(frame: pd.DataFrame, noun: str) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The {noun} should be a pandas DataFrame, not {type(frame).__name__}.")
    # A named index comes last, so that the columns keep their numbers.
    indexes = [name for name in frame.index.names if name is not None and name not in frame.columns]
    series = [column for _, column in frame.items()] + [frame.index.get_level_values(name) for name in indexes]
    header = [str(column.name) for column in series]
    return Table(f"The frame of {noun}", header, list(map(_as_arrow, series)), lambda row: f"{noun}.iloc[{row}]")


def _as_arrow(column: pd.Series | pd.Index) -> pa.Array:
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        cells = pa.array(column.astype("string"), from_pandas=True)  # The column mixes types, such as 7 and "a".
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _as_graphs(data: Any) -> list["Data"]:
    from torch_geometric.data import Batch, Data
    from torch_geometric.data import Dataset as PygDataset

    if isinstance(data, Batch):
        data = data.to_data_list()
    graphs = list(data) if isinstance(data, PygDataset | list | tuple) else [data]
    if not graphs:
        raise InputError("The data set has no graphs.")
    for graph in graphs:
        if not isinstance(graph, Data):
            raise InputError(f"Expected a PyG Data, or a Dataset or list of them, not {type(graph).__name__}.")
        if graph.edge_index is None:
            raise InputError("A graph has no edge_index. For one without edges, give an empty one of shape [2, 0].")
    return graphs


def _join_graphs(graphs: Sequence["Data"], task: TaskName) -> Arrays:
    node_counts = [graph.num_nodes or 0 for graph in graphs]
    edge_counts = [graph.num_edges for graph in graphs]
    node_ptr = np.cumsum([0, *node_counts])
    edges = [_to_numpy(graph.edge_index) for graph in graphs]
    for number, (pairs, nodes) in enumerate(zip(edges, node_counts, strict=True)):
        if pairs.ndim != 2 or len(pairs) != 2 or (pairs.size and not 0 <= pairs.min() <= pairs.max() < nodes):
            raise InputError(f"Graph {number}: edge_index should be [2, edges], of node numbers below {nodes}.")

    def per_row(key: str, counts: Sequence[int]) -> np.ndarray | None:
        """Concatenate an attribute of all graphs. A graph with no such rows need not have it."""
        given = {number: getattr(graphs[number], key, None) for number, rows in enumerate(counts) if rows}
        if all(value is None for value in given.values()):
            return None
        parts: list[np.ndarray] = []
        for number, value in given.items():
            part = np.zeros(0) if value is None else np.atleast_1d(_to_numpy(value))
            part = part[:, None] if part.ndim == 1 else part
            if len(part) != counts[number] or (parts and part.shape[1:] != parts[0].shape[1:]):
                found = "nothing" if value is None else f"the shape {list(part.shape)}"
                raise InputError(
                    f"Graph {number}: {key} should have {counts[number]:,} row(s), as wide in every graph, not {found}."
                )
            parts.append(part)
        return np.concatenate(parts)

    x, pos = per_row("x", node_counts), per_row("pos", node_counts)
    if pos is not None and pos.shape[1] != 2:
        x, pos = pos if x is None else np.hstack([x, pos]), None
    labelled = {"node": node_counts, "graph": [1] * len(graphs), "link": []}[task]
    masks = [per_row(f"{part}_mask", labelled) for part in ("train", "val", "test")]
    shifted = [pairs + first for pairs, first in zip(edges, node_ptr, strict=False) if pairs.size]
    return Arrays(
        "The PyG data",
        node_ptr,
        np.hstack([np.zeros((2, 0), np.int64), *shifted]),
        x,
        per_row("y", labelled),
        [None if mask is None else mask.T for mask in masks],
        edge_attr=per_row("edge_attr", edge_counts),
        edge_weight=per_row("edge_weight", edge_counts),
        pos=pos,
    )


def _to_numpy(value: Any) -> np.ndarray:
    import torch

    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    dense = value.detach().cpu().to_dense()
    return (dense.float() if dense.dtype == torch.bfloat16 else dense).numpy()

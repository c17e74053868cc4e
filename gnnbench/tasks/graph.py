"""Graph tasks: the whole data set stays on the device, and a batch is made there by index arithmetic."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import data as pyg

from gnnbench.data.edges import in_degrees
from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.spec.base import Params
from gnnbench.tasks.base import Loader, LoaderConfig, Preprocessing, Task, Workload, scaled, whole_or
from gnnbench.tasks.batch import Batch, NotPackableError
from gnnbench.tasks.padding import PaddedSize, SizeLadder, size_for_all
from gnnbench.tasks.problem import Part, Split
from gnnbench.tasks.targets import Truth, padded
from gnnbench.tasks.walks import walk_encodings

HELD_OUT_BATCHES = 4  # Evaluation keeps no activations, so it can take this many batches at once.
HUB_FREE_NODES = 1024  # In graphs up to this size, no node is expected to have enough edges to stall a kernel.


def batch_order(count: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """Return places [steps, batch_size] in a run's training set, with -1 where a batch is short."""
    order = np.full(-(-count // batch_size) * batch_size, -1)
    order[:count] = np.random.default_rng([seed, epoch]).permutation(count)
    if count > batch_size > 2 and count % batch_size == 1:  # Batch norm after pooling cannot train on one graph.
        order[[count - 2, count]] = order[[count, count - 2]]
    return order.reshape(-1, batch_size)


class _Slots:
    """The places of a batch's nodes, or of its edges, graph after graph. Spare ones belong to an extra graph."""

    def __init__(self, counts: Tensor, ends: Tensor, size: int, is_padded: bool) -> None:
        """`counts` [runs, graphs] tells how many slots each graph has, and `ends` where they end."""
        self.counts, self.ends, self.used = counts, ends, ends[:, -1:]
        self.number = torch.arange(size, device=ends.device)
        self.real = self.number < self.used if is_padded else None
        self._repeats = ends.is_cpu and not is_padded  # Repeating is then several times as fast as searching.

    @cached_property
    def owner(self) -> Tensor:
        if self._repeats:
            return self.of_graph(torch.arange(self.ends.shape[1], dtype=torch.int32)[None])
        return torch.searchsorted(self.ends, self.number.expand(len(self.ends), -1).contiguous(), right=True)

    @cached_property
    def _graph(self) -> Tensor:
        return self.owner if self.real is None else self.owner.clamp(max=self.ends.shape[1] - 1)

    def of_graph(self, values: Tensor) -> Tensor:
        """Give each slot its graph's entry of values [runs, graphs]."""
        if self._repeats:
            return torch.from_numpy(values.numpy().repeat(self.counts.numpy()[0], 1))
        return values.gather(1, self._graph)

    def rows(self, shifts: Tensor) -> Tensor:
        """Find each slot's row in the data set, which lies `shifts` [runs, graphs] further. Spare slots get row 0."""
        rows = self.of_graph(shifts) + self.number
        return rows if self.real is None else rows * self.real


def _fetch(stored: Tensor, rows: Tensor) -> Tensor:
    return stored.index_select(0, rows.flatten()).unflatten(0, rows.shape)


class GraphTask(Task):
    def workload(self, split: Split, params: Params) -> Workload:
        graphs, trained, held = self.problem.graphs, len(split.train.items), len(split.val.items)
        batch = min(whole_or(params, "batch_size", 32), trained)
        at_once = max(batch, min(held / HELD_OUT_BATCHES, 32))
        nodes, edges = graphs.node_counts, graphs.edge_counts
        peak_nodes, peak_edges = (counts.mean() * at_once * 1.3 + counts.max() for counts in (nodes, edges))
        steps, held_edges = -(-trained // batch), edges.mean() * held
        epoch, held_graphs = (nodes.mean() * trained, edges.mean() * trained), min(held, _held_out_width(batch))
        return Workload(*epoch, peak_nodes, peak_edges, steps, 0, held_edges, held_graphs)

    def pack_key(self, split: Split, params: Params) -> Hashable:
        return -(-len(split.train.items) // whole_or(params, "batch_size", 1))  # the steps of an epoch

    def degrees(self, train: Part) -> np.ndarray:
        graphs = self.problem.graphs
        return in_degrees(graphs)[np.isin(np.arange(len(graphs)), train.items).repeat(graphs.node_counts)]

    def fit(self, train: Part) -> Preprocessing:
        graphs = self.problem.graphs
        trained = np.isin(np.arange(len(graphs)), train.items)
        has_values = graphs.per_edge and not graphs.shares_topology
        edges = trained.repeat(graphs.edge_counts) if has_values else slice(None)
        return self._fit(train, trained.repeat(graphs.node_counts), edges)

    def loader(self, config: LoaderConfig) -> Loader:
        return GraphLoader(self, config)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each graph's nodes and edges as [graphs + 1, 2]. Graph -1 is empty, and fills up short batches."""
        graphs = self.problem.graphs
        return np.append(np.stack([graphs.node_counts, graphs.edge_counts], 1), [[0, 0]], 0)

    @cached_property
    def _table(self) -> Tensor:
        """Five rows: each graph's numbers of nodes and edges, and its first row in `x`, `edges` and `pos`."""
        graphs = self.problem.graphs
        first_edge = np.zeros_like(graphs.node_ptr) if graphs.shares_topology else graphs.edge_ptr
        first_pos = first_edge if graphs.shares_topology else graphs.node_ptr
        return self.tensor(np.vstack([self.sizes.T, graphs.node_ptr, first_edge, first_pos]))

    @cached_property
    def _arrays(self) -> dict[str, Tensor]:
        graphs = self.problem.graphs
        arrays = graphs.per_node | graphs.per_edge | {"(sources)": graphs.edges[0], "(targets)": graphs.edges[1]}
        return {  # Spare slots read row 0, so there must be one.
            name: self.tensor(array if len(array) else np.zeros((1, *array.shape[1:]), array.dtype))
            for name, array in arrays.items()
        }

    @cached_property
    def _walks(self) -> Tensor:
        return self.tensor(walk_encodings(self.problem.graphs))

    @cached_property
    def _longest_row(self) -> int:
        largest = int(self.sizes[:, 0].max())
        return largest if largest > HUB_FREE_NODES else 0

    def batch(
        self, ids: Tensor, size: PaddedSize, is_padded: bool, scalers: dict[str, Tensor], loopless: bool = False
    ) -> Batch:
        """Join the graphs `ids` [runs, graphs] into one graph for each run.

        Many of PyG's layers filter out self-loops, which would leave the runs with unequal numbers of edges. With
        `loopless`, padding edges are therefore no loops, but start at one further padding node.
        """
        node_count = size.nodes + (is_padded and loopless)
        arrays, (counts, first_rows) = self._arrays, self._table[:, ids].split([2, 3])
        ends = counts.cumsum(2)
        node_starts, _ = starts = ends - counts
        node_shifts, edge_shifts = first_rows[:2] - starts
        nodes, edges = (_Slots(*each, is_padded) for each in zip(counts, ends, (node_count, size.edges), strict=True))
        edge_rows, offset = edges.rows(edge_shifts), edges.of_graph(node_starts)
        targets, sources = (_fetch(arrays[end], edge_rows) + offset for end in ("(targets)", "(sources)"))
        node_rows = nodes.rows(node_shifts)
        x = self.problem.columns.one_hot(scaled(_fetch(arrays["x"], node_rows), scalers.get("x")))
        live, real, weights = None, None, None
        if self.shape.weighted:
            weights = scaled(_fetch(arrays["edge_weight"], edge_rows)[..., None], scalers["edge_weight"])
        if nodes.real is not None and edges.real is not None:
            # Padding edges are loops, spread over the padding nodes, since one long row would stall a whole kernel.
            spare = (edges.number - edges.used) * (size.nodes - nodes.used) // (size.edges - edges.used).clamp(min=1)
            loops = nodes.used + spare
            targets = torch.where(edges.real, targets, loops)
            sources = torch.where(edges.real, sources, size.nodes if loopless else loops)
            live, real = (slots[..., None].to(self.dtype) for slots in (edges.real, nodes.real))
            x = x * real

        def stored(name: str) -> Tensor | None:
            if name not in arrays:
                return None
            rows = node_rows if name in self.problem.graphs.per_node else edge_rows
            rows = nodes.rows(first_rows[2] - node_starts) if name == "pos" else rows
            return scaled(_fetch(arrays[name], rows), scalers.get(name))

        longest = self._longest_row
        pattern = Pattern(Index(targets, node_count, True, longest), Index(sources, node_count, False, longest))
        members = Index(nodes.owner, size.graphs + 1, ascending=True)
        graph = Graph(pattern, self.dtype, live, members, real, weights, self.problem.has_loops)
        counted = ids >= 0 if is_padded and loopless else None
        batch = Batch(x, graph, stored, self.problem, counted=counted, collate=partial(self._collated, ids, is_padded))
        return replace(batch, fetch_walks=lambda: _fetch(self._walks, node_rows))

    def _collated(self, ids: Tensor, is_padded: bool) -> dict[str, Any]:
        """Join the graphs' extras as PyG does, which knows how to shift the nodes' numbers in them."""
        if is_padded:
            raise NotPackableError(f"`{self.shape.extras[0]}` cannot be padded")
        graphs = [pyg.Data(num_nodes=int(self.sizes[at, 0]), **self.extras[at]) for at in ids[0].tolist()]
        joined = pyg.Batch.from_data_list(graphs)
        return {name: joined[name] for name in self.shape.extras}


class GraphLoader(Loader):
    """Each run has its own order of batches, but all have the same number of steps in an epoch."""

    def __init__(self, task: GraphTask, config: LoaderConfig) -> None:
        super().__init__(task, config)
        self.task, self.batch_size = task, whole_or(config.params, "batch_size", 1)
        self.batch = partial(task.batch, scalers=self.scalers, loopless=config.needs.edge_index)
        if config.train:
            if config.padded and config.needs.scored_labels:
                raise NotPackableError("its loss would get padding")
            self.batch_size = min(self.batch_size, max(len(part.items) for part in config.train))
            self.ladder = SizeLadder(task.sizes[:-1], self.batch_size)
            # The last column is the empty graph, whose label has no weight.
            self.items = padded([np.append(part.items, -1) for part in config.train], -1)
            self.device_items, truth = task.tensor(self.items), self.truth([part.labels for part in config.train])
            self.training_truth = truth.with_blank_item()
            self.places = self.device_items.new_zeros(len(config.train), self.batch_size)

    def steps(self, epoch: int) -> Iterator[Hashable]:
        runs = zip(self.config.train, self.config.seeds, strict=True)
        places = np.stack([batch_order(len(part.items), self.batch_size, seed, epoch) for part, seed in runs], 1)
        places %= self.items.shape[1]
        ids = self.items[np.arange(len(self.items))[:, None], places]
        needs, on_device = self.task.sizes[ids].sum(2), torch.from_numpy(places)
        if self.device.type == "cuda":
            on_device = on_device.pin_memory().to(self.device, non_blocking=True)
        sizes = self.ladder.fitting(needs) if self.config.padded else map(_exact_size, ids, needs)
        for step_places, size in zip(on_device, sizes, strict=True):
            self.places.copy_(step_places)
            yield size

    def training_batch(self, size: Hashable) -> tuple[Batch, Truth]:
        assert isinstance(size, PaddedSize)
        places = self.places[:, : size.graphs]
        return self.batch(self.device_items.gather(1, places), size, self.config.padded), self.training_truth.at(places)

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        table, is_padded, width = padded(items, -1), len(items) > 1, _held_out_width(self.batch_size)
        for ids in np.split(table, range(width, table.shape[1], width), axis=1):
            needs = self.task.sizes[ids].sum(1)
            size = size_for_all(ids.shape[1], needs) if is_padded else _exact_size(ids, needs)
            yield self.batch(self.task.tensor(ids), size, is_padded)


def _held_out_width(batch_size: int) -> int:
    return HELD_OUT_BATCHES * max(batch_size, 32)


def _exact_size(ids: np.ndarray, needs: np.ndarray) -> PaddedSize:
    """Return the size of a single run's batch, which has no padding."""
    return PaddedSize(int((ids >= 0).sum()), *needs[0].tolist())

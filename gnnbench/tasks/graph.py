"""Graph tasks: the data set stays on the device, and a batch is index arithmetic."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index, Pattern
from gnnbench.tasks.base import DeviceData, Loader, LoaderConfig
from gnnbench.tasks.batch import Batch
from gnnbench.tasks.problem import Problem, Split
from gnnbench.tasks.targets import Targets, padded

GROWTH = 1.2  # between padded sizes: less padding, or fewer CUDA graphs to capture
HELD_OUT_BATCHES = 4  # evaluation keeps no activations, so it can take this many batches at once


class PaddedSize(NamedTuple):
    graphs: int
    nodes: int
    edges: int


def batch_order(count: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """[steps, batch_size] places in a run's training set, -1 where a batch is short. The same on every device."""
    order = np.full(-(-count // batch_size) * batch_size, -1)
    order[:count] = np.random.default_rng([seed, epoch]).permutation(count)
    if count > batch_size > 2 and count % batch_size == 1:  # batch norm after pooling cannot train on one graph
        order[[count - 2, count]] = order[[count, count - 2]]
    return order.reshape(-1, batch_size)


class _Slots:
    """Lays [blocks, graphs] runs of nodes or edges end to end. Spare slots belong to one graph after the last."""

    def __init__(self, counts: Tensor, room: int, is_padded: bool) -> None:
        ends = counts.cumsum(1)
        slot = torch.arange(room, device=counts.device).repeat(len(counts), 1)
        self.starts, self.used = F.pad(ends, (1, 0)), ends[:, -1:]
        self.owner = torch.searchsorted(ends, slot, right=True)
        self.place = slot - self.starts.gather(1, self.owner)
        self.real = self.owner < counts.shape[1] if is_padded else None

    def fetch(self, stored: Tensor, first: Tensor) -> Tensor:
        """Each slot's row of `stored`, where its graph's rows start at `first`. Spare slots get row 0."""
        rows = F.pad(first, (0, 1)).gather(1, self.owner) + self.place
        rows = rows if self.real is None else rows * self.real
        return stored.index_select(0, rows.flatten()).unflatten(0, rows.shape)


class GraphData(DeviceData):
    def __init__(self, problem: Problem, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(problem, device, dtype)
        graphs, shared = problem.graphs, problem.graphs.shares_topology
        # Graph -1 is empty, and fills short batches.
        self.sizes = np.append(np.stack([graphs.node_counts, graphs.edge_counts], 1), [[0, 0]], 0)
        first_edge = np.zeros_like(graphs.node_ptr) if shared else graphs.edge_ptr
        first_pos = first_edge if shared else graphs.node_ptr
        self.table = self.tensor(np.column_stack([self.sizes, graphs.node_ptr, first_edge, first_pos]))
        sources, targets = graphs.edges
        arrays = {"sources": sources, "targets": targets} | {
            name: getattr(graphs, name) for name in ("x", "edge_attr", "edge_weight", "pos")
        }
        self.arrays = {  # spare slots read row 0, so there must be one
            name: self.tensor(array if len(array) else np.zeros((1, *array.shape[1:]), array.dtype))
            for name, array in arrays.items()
            if array is not None
        }
        self._scalers: dict[int, np.ndarray] = {}

    def loader(self, config: LoaderConfig) -> Loader:
        return GraphLoader(self, config)

    def scaler(self, split: Split) -> np.ndarray:
        if split.fold not in self._scalers:
            trained = np.isin(np.arange(len(self.problem.graphs)), split.train.items)
            self._scalers[split.fold] = np.stack(self.problem.scaler(trained.repeat(self.problem.graphs.node_counts)))
        return self._scalers[split.fold]

    def room(self, ids: np.ndarray, is_padded: bool, typical: np.ndarray | None = None) -> PaddedSize:
        """For [blocks, graphs] ids; rounded up to a power of GROWTH times the `typical` nodes and edges, if given."""
        nodes, edges = self.sizes[ids].sum(1).max(0)
        if not is_padded:
            return PaddedSize(int((ids >= 0).sum()), int(nodes), int(edges))
        need = np.array([nodes + 1, edges])  # padding edges need a padding node
        if typical is not None:
            need = np.ceil(typical * GROWTH ** math.ceil(math.log((need / typical).max(), GROWTH) + 1e-9))
        return PaddedSize(ids.shape[1], int(need[0]), int(need[1]))

    def batch(self, ids: Tensor, room: PaddedSize, is_padded: bool, scaler: Tensor | None) -> Batch:
        node_counts, edge_counts, first_node, first_edge, first_pos = self.table[ids].unbind(2)
        nodes, edges = _Slots(node_counts, room.nodes, is_padded), _Slots(edge_counts, room.edges, is_padded)
        offset = nodes.starts.gather(1, edges.owner)
        targets, sources = (edges.fetch(self.arrays[end], first_edge) + offset for end in ("targets", "sources"))
        x, live, real = nodes.fetch(self.arrays["x"], first_node), None, None
        if scaler is not None:
            x = (x - scaler[:, :1]) * scaler[:, 1:]
        if nodes.real is not None and edges.real is not None:
            # Padding edges are loops, shared among the padding nodes: one long row would stall a whole kernel.
            loops = nodes.used + edges.place * (room.nodes - nodes.used) // (room.edges - edges.used).clamp(min=1)
            targets, sources = (torch.where(edges.real, end, loops) for end in (targets, sources))
            live, real = (slots[..., None].to(self.dtype) for slots in (edges.real, nodes.real))
            x = x * real

        def stored(name: str) -> Tensor | None:
            slots, first = (nodes, first_pos) if name == "pos" else (edges, first_edge)
            return slots.fetch(self.arrays[name], first) if name in self.arrays else None

        pattern = Pattern(Index(targets, room.nodes, ascending=True), Index(sources, room.nodes))
        members = Index(nodes.owner, room.graphs + 1, ascending=True)
        return Batch(x, Graph(pattern, self.dtype, live, members, real), stored=stored)


class GraphLoader(Loader):
    """A pack's runs have the same number of steps in an epoch."""

    def __init__(self, data: GraphData, config: LoaderConfig) -> None:
        super().__init__(data, config)
        self.data, self.train = data, [split.train for split in config.splits]
        self.batch_size = min(int(config.params["batch_size"] or 1), max(len(part.items) for part in self.train))
        self.items = padded([np.append(part.items, -1) for part in self.train], -1)
        self.typical = (data.sizes[self.train[0].items].mean(0) * self.batch_size).clip(min=1)
        self.labels = torch.as_tensor(padded([part.labels for part in self.train]), device=data.device)
        self.device_items = data.tensor(self.items)
        self.places = self.device_items.new_zeros(len(self.train), self.batch_size)
        scaled = data.problem.scaled
        self.scaler = data.tensor(np.stack([data.scaler(split) for split in config.distinct])) if scaled else None

    def steps(self, epoch: int) -> Iterator[Hashable]:
        runs = zip(self.train, self.config.seeds, strict=True)
        plan = np.stack([batch_order(len(part.items), self.batch_size, seed, epoch) for part, seed in runs], 1)
        on_device = torch.from_numpy(plan)
        if self.data.device.type == "cuda":
            on_device = on_device.pin_memory().to(self.data.device, non_blocking=True)
        for places, device_places in zip(plan, on_device, strict=True):
            self.places.copy_(device_places)
            yield self.data.room(np.take_along_axis(self.items, places, 1), self.config.padded, self.typical)

    def step(self, size: Hashable) -> tuple[Batch, Targets]:
        assert isinstance(size, PaddedSize)
        places = self.places[:, : size.graphs]
        filled, places = places >= 0, places.clamp(min=0)
        ids = torch.where(filled, self.device_items.gather(1, places), -1)
        targets = self.labeller.targets(self.labels.gather(1, places), filled.double())
        return self.data.batch(ids, size, self.config.padded, self.scaler), targets

    def held_out(self, items: Sequence[np.ndarray]) -> Iterator[Batch]:
        table, is_padded, width = padded(items, -1), len(items) > 1, HELD_OUT_BATCHES * max(self.batch_size, 32)
        for ids in np.split(table, range(width, table.shape[1], width), axis=1):
            yield self.data.batch(self.data.tensor(ids), self.data.room(ids, is_padded), is_padded, self.scaler)

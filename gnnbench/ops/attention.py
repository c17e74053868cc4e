"""Attention among the nodes of each graph of a batch."""

from functools import partial
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from gnnbench.ops import sparse
from gnnbench.ops.pattern import Index, count_to
from gnnbench.ops.runs import across_runs

# Only a CPU has flash attention for float32. The backend that a GPU would choose has gradients that do not repeat.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]


class Seats(NamedTuple):
    """Lays a batch out densely, with equally many seats for each graph.

    Spare seats hold the nodes that follow, which no query sees. Padding nodes read other nodes' seats.
    """

    node: Index  # each seat's node
    seat: Index  # each node's seat
    visible: Tensor  # [blocks, graphs, seats of a graph]

    @classmethod
    def of(cls, members: Index, largest: int) -> Self:
        """`members` gives each node's graph, of which the last is the padding. No other has over `largest` nodes."""
        graphs, nodes, counts = members.size - 1, members.entries, members.counts(torch.int32)
        if counts.is_cpu:  # On a GPU, asking for this batch's own largest graph would wait for the device.
            largest = max(int(counts[:, :-1].max()), 1)
        starts, place = counts.cumsum(1) - counts, count_to(largest, counts)
        number = count_to(nodes, counts) - starts[..., 0].gather(1, members.ids.long())
        node = Index((starts[:, :-1] + place).flatten(1) % max(nodes, 1), nodes, longest=graphs)
        seat = Index((members.ids * largest + number) % (graphs * largest), graphs * largest)
        return cls(node, seat, place < counts[:, :-1].clamp(min=1))  # A softmax over no key would not be finite.


def attend(seats: Seats, mapped: Tensor) -> Tensor:
    """Turn one run's queries, keys and values [nodes, 3, heads, channels] into [nodes, heads × channels]."""
    return across_runs(partial(_attend, seats), mapped) if len(mapped) else mapped[:, 0].flatten(1)


def _attend(seats: Seats, mapped: Tensor) -> Tensor:
    runs, (_, graphs, largest) = len(mapped), seats.visible.shape
    seated = sparse.take(seats.node, mapped).view(runs * graphs, largest, *mapped.shape[2:])
    visible = seats.visible.expand(runs, -1, -1).reshape(-1, 1, 1, largest)
    queries, keys, values = seated.transpose(1, 3).unbind(2)
    with sdpa_kernel(_BACKENDS):
        out = F.scaled_dot_product_attention(queries, keys, values, visible)
    return sparse.take(seats.seat, out.transpose(1, 2).reshape(runs, graphs * largest, -1))

"""Pooling of a batch's nodes into one row for each graph."""

from typing import Literal

import torch
from torch import Tensor

from gnnbench.ops import sparse
from gnnbench.ops.backend import kernels_for
from gnnbench.ops.pattern import Index

Pooling = Literal["sum", "mean", "max", "mean+max"]


def pool(members: Index, how: Pooling, x: Tensor) -> Tensor:
    """Turn x [runs, nodes, channels] into [runs, graphs, pools × channels]. A graph with no nodes gets zeros.

    `members` gives each node's graph. Its last item holds the padding, and is left out.
    """
    if kernels := kernels_for(x):
        runs = max(len(x), members.blocks)
        each = members if members.blocks == runs else Index(members.ids.expand(runs, -1), members.size, ascending=True)
        return kernels.Pool.apply(x.expand(runs, -1, -1), each.ptr, each.flat, members.size - 1, how)
    pools = {
        "sum": lambda: sparse.total(members, x),
        "mean": lambda: sparse.total(members, x) / members.counts(x.dtype).clamp(min=1),
        "max": lambda: sparse.maximum(members, x),
    }
    return torch.cat([pools[name]()[:, :-1] for name in how.split("+")], 2)

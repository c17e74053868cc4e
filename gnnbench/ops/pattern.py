"""The structure of sparse matrices, built without a host round trip.

A structure has one block that all runs share, or one block per run. Blocks lie along a diagonal, so that per-run
graphs are a single large graph to the kernels.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor


def count_to(end: int, like: Tensor) -> Tensor:
    return torch.arange(end, dtype=torch.int32, device=like.device)


def stable_order(ids: Tensor, size: int) -> Tensor:
    if ids.is_cpu and size <= 2**16:  # NumPy sorts 16-bit keys by radix, up to 20 times as fast
        return torch.from_numpy(ids.numpy().astype(np.uint16).argsort(kind="stable").astype(np.int32))
    return ids.argsort(stable=True).int()


def select(x: Tensor, ids: Tensor) -> Tensor:
    """`x[:, ids]`. A CPU copies single numbers and whole rows several times as fast as it does anything else."""
    if x.shape[0] > 1:
        return x.index_select(1, ids)
    rows = x.reshape(-1) if x.numel() == x.shape[1] else x[0]
    return rows.index_select(0, ids).view(1, ids.shape[0], *x.shape[2:])


class Index:
    """For each of [blocks, entries], which of a block's `size` items it belongs to."""

    def __init__(self, ids: Tensor, size: int, ascending: bool = False) -> None:
        self.ids, self.size, self.ascending = ids.int(), size, ascending
        self.blocks, self.entries = ids.shape

    @cached_property
    def flat(self) -> Tensor:
        """The ids, numbered through all blocks."""
        if self.blocks == 1:
            return self.ids[0].contiguous()
        return (self.ids + count_to(self.blocks, self.ids)[:, None] * self.size).flatten()

    @cached_property
    def order(self) -> Tensor:
        """The entries, item by item."""
        if self.ascending:
            return count_to(len(self.flat), self.flat)
        return stable_order(self.flat, self.blocks * self.size)

    @cached_property
    def ptr(self) -> Tensor:
        """Where each item's entries start in `order`, and where the last one's end."""
        return torch.searchsorted(
            self.grouped(self.flat[None])[0], count_to(self.blocks * self.size + 1, self.flat)
        ).int()

    def grouped(self, values: Tensor) -> Tensor:
        """[runs, entries, ...] values in `order`."""
        return values if self.ascending else select(values, self.order)


class Pattern:
    """Where a sparse matrix has entries. It is never changed, so what is derived from it is kept."""

    def __init__(self, rows: Index, columns: Index) -> None:
        self.rows, self.columns = rows, columns
        self._lanes: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    @cached_property
    def col(self) -> Tensor:
        """With `rows.ptr`, the CSR form."""
        return self.rows.grouped(self.columns.flat[None])[0]

    @cached_property
    def transposed(self) -> "Pattern":
        return Pattern(self.columns, self.rows)

    def lanes(self, runs: int, heads: int) -> tuple[Tensor, Tensor]:
        """The CSR form repeated for every (run, head), with columns into a flattened [runs, columns, heads]."""
        if (runs, heads) not in self._lanes:
            width = self.columns.blocks * self.columns.size
            run, head = count_to(runs, self.col)[:, None, None], count_to(heads, self.col)[:, None]
            starts = self.rows.ptr[:-1] + count_to(runs * heads, self.col)[:, None] * len(self.col)
            ptr = torch.nn.functional.pad(starts.flatten(), (0, 1), value=runs * heads * len(self.col))
            self._lanes[runs, heads] = ptr, ((run * width + self.col) * heads + head).flatten()
        return self._lanes[runs, heads]

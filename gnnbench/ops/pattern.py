"""The structure of sparse matrices, built on the device without waiting for it.

A structure has one block that all runs share, or one block for each run. The blocks lie along a diagonal, so the
kernels see the runs' graphs as a single large one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

CHUNK = 128  # A GPU sums a row serially, so rows of more than twice this length are cut into chunks.


def count_to(end: int, like: Tensor, step: int = 1) -> Tensor:
    return torch.arange(0, end, step, dtype=torch.int32, device=like.device)


def stable_order(ids: Tensor, size: int) -> Tensor:
    if ids.is_cpu and size <= 2**16:  # NumPy sorts 16-bit keys by radix, which is up to 20 times as fast.
        return torch.from_numpy(ids.numpy().astype(np.uint16).argsort(kind="stable").astype(np.int32))
    return ids.argsort(stable=True).int()


def select(x: Tensor, ids: Tensor) -> Tensor:
    """Return `x[:, ids]`. A CPU copies single numbers and whole rows several times as fast as anything else."""
    if x.shape[0] > 1:
        return x.index_select(1, ids)
    rows = x.reshape(-1) if x.numel() == x.shape[1] else x[0]
    return rows.index_select(0, ids).view(1, ids.shape[0], *x.shape[2:])


class Chunks(NamedTuple):
    """The rows of a CSR structure, cut into short pieces. Summing the pieces and then their sums gives the rows'."""

    entry_ptr: Tensor  # where each chunk's entries start
    ptr: Tensor  # where each row's chunks start
    order: Tensor  # the chunks' numbers


class Index:
    """Assigns each of [blocks, entries] to one of a block's `size` items, as an edge is assigned to its target.

    `longest` is the most entries that one item may have, as far as the host knows. It only affects the speed.
    """

    def __init__(self, ids: Tensor, size: int, ascending: bool = False, longest: int = 0) -> None:
        self.ids, self.size, self.ascending, self.longest = ids.int(), size, ascending, longest
        self.blocks, self.entries = ids.shape

    @cached_property
    def flat(self) -> Tensor:
        """The ids [blocks × entries], with the items numbered through all blocks."""
        if self.blocks == 1:
            return self.ids[0].contiguous()
        return self.ids.add(count_to(self.blocks, self.ids)[:, None], alpha=self.size).flatten()

    @cached_property
    def order(self) -> Tensor:
        """The entries' numbers, sorted by their item."""
        if self.ascending:
            return count_to(len(self.flat), self.flat)
        return stable_order(self.flat, self.blocks * self.size)

    @cached_property
    def ptr(self) -> Tensor:
        """Where each item's entries start in `order`, and where those of the last one end."""
        if self.flat.is_cpu:  # Counting is faster than searching, but on a GPU it would wait for the device.
            counts = np.bincount(self.flat.numpy() + 1, minlength=self.blocks * self.size + 1)
            return torch.from_numpy(counts.cumsum(dtype=np.int32))
        items = count_to(self.blocks * self.size + 1, self.flat)
        return torch.searchsorted(self.grouped(self.flat[None])[0], items, out_int32=True)

    @property
    def has_long_rows(self) -> bool:
        return self.longest > 2 * CHUNK

    @cached_property
    def chunks(self) -> Chunks:
        """A chunk ends where its item does, or at a multiple of CHUNK. So the host knows how many there are."""
        cuts = count_to(len(self.flat), self.flat, CHUNK)
        ptr = count_to(len(self.ptr), cuts) + torch.searchsorted(cuts, self.ptr, out_int32=True)
        places = count_to(len(cuts), cuts) + torch.searchsorted(self.ptr, cuts, right=True)
        entry_ptr = ptr.new_empty(len(ptr) + len(cuts)).index_copy_(0, ptr.long(), self.ptr)
        return Chunks(entry_ptr.index_copy_(0, places, cuts), ptr, count_to(len(entry_ptr) - 1, cuts))

    def counts(self, dtype: torch.dtype) -> Tensor:
        """Return [blocks, size, 1]: the number of each item's entries."""
        return self.ptr.diff().view(self.blocks, self.size, 1).to(dtype)

    def grouped(self, values: Tensor) -> Tensor:
        """Put values [runs, entries, ...] into `order`."""
        return values if self.ascending else select(values, self.order)


class Pattern:
    """The places at which a sparse matrix has entries. It never changes, so whatever is derived from it is kept."""

    def __init__(self, rows: Index, columns: Index) -> None:
        self.rows, self.columns = rows, columns
        self._repeated: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    @cached_property
    def col(self) -> Tensor:
        """The entries' columns, which make the CSR form together with `rows.ptr`."""
        return self.rows.grouped(self.columns.flat[None])[0]

    @cached_property
    def transposed(self) -> "Pattern":
        return Pattern(self.columns, self.rows)

    def repeated(self, runs: int, heads: int) -> tuple[Tensor, Tensor]:
        """Return the CSR form once for every (run, head), with columns into a flattened [runs, columns, heads]."""
        if (runs, heads) not in self._repeated:
            width = self.columns.blocks * self.columns.size
            run, head = count_to(runs, self.col)[:, None, None], count_to(heads, self.col)[:, None]
            starts = self.rows.ptr[:-1] + count_to(runs * heads, self.col)[:, None] * len(self.col)
            ptr = torch.nn.functional.pad(starts.flatten(), (0, 1), value=runs * heads * len(self.col))
            self._repeated[runs, heads] = ptr, ((run * width + self.col) * heads + head).flatten()
        return self._repeated[runs, heads]

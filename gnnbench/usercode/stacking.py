"""Lets a user's unedited code run where each run of a pack has its own edges, padding and dropout rate.

`vmap` alone cannot do that for stock PyG, which filters edges with masks, reads the number of graphs from the device,
and scatters into fresh tensors. Here such calls are replaced by others with the same result.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C._functorch import _add_batch_dim, get_unwrapped, is_batchedtensor
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch.overrides import TorchFunctionMode

from gnnbench.ops.dropout import Dropout
from gnnbench.ops.norm import batch_norm
from gnnbench.ops.runs import across_runs, in_pack
from gnnbench.tasks.batch import NotPackableError


class Rate(float):
    """A dropout rate that differs between the runs of a pack. `F.dropout` takes each run's own in its place."""

    key: str

    def __repr__(self) -> str:
        return f"each run's {self.key}"


class HostReads:
    """The whole numbers that a pack's steps read from the device, such as how many edges pass a mask.

    A captured step cannot read. So each kind of step reads once, and from then on takes the same numbers for granted,
    while the device checks them.
    """

    current: ClassVar["HostReads | None"] = None

    def __init__(self, device: torch.device) -> None:
        self.wrong = torch.zeros((), dtype=torch.bool, device=device)
        self._seen: dict[Hashable, list[int]] = {}

    @contextmanager
    def of_step(self, key: Hashable) -> Iterator[None]:
        self._expected = iter(self._seen[key]) if key in self._seen else None
        self._numbers, HostReads.current = self._seen.setdefault(key, []), self
        try:
            yield
        finally:
            HostReads.current = None

    def forget(self) -> None:
        self._seen = {}

    def check(self) -> None:
        if self.wrong:
            raise NotPackableError("it reads sizes from the device that change from step to step")

    def read(self, values: Tensor) -> int:
        if self._expected is None:
            self._numbers.append(_common(values))
            return self._numbers[-1]
        if (expected := next(self._expected, None)) is None:
            raise NotPackableError("its steps differ in what they read from the device")
        self.wrong |= (values != expected).any()
        return expected


def _common(values: Tensor) -> int:
    first, *others = {*values.flatten().tolist()}
    if others:
        raise NotPackableError("the sizes that it reads from its graph differ between the runs")
    return first


def _must_replace(tensor: Tensor) -> bool:
    reads = HostReads.current
    return is_batchedtensor(tensor) or (reads is not None and tensor.device == reads.wrong.device)


def _read(scalar: Tensor) -> int:
    values = get_unwrapped(scalar) if is_batchedtensor(scalar) else scalar
    return HostReads.current.read(values) if HostReads.current else _common(values)


def _places(mask: Tensor) -> tuple[Tensor | slice, ...]:
    """Return an index that picks what the mask does, and whose size the host knows."""
    count = _read(mask.sum())
    if mask.ndim == 1 and count in (0, len(mask)):
        return (slice(count),)
    places = (~mask).flatten().to(torch.uint8).argsort(stable=True)[:count]
    return tuple(places // mask.shape[axis + 1 :].numel() % size for axis, size in enumerate(mask.shape))


def _for_each_run(tensor: Tensor) -> Tensor:
    if not in_pack() or is_batchedtensor(tensor) or tensor.requires_grad:
        return tensor
    pack: Any = retrieve_current_functorch_interpreter()
    return _add_batch_dim(tensor.expand(pack.batch_size(), *tensor.shape).clone(), 0, pack.level())


class _Stacked(TorchFunctionMode):
    def __init__(self, edge_index: Tensor, padding: Sequence[Tensor], dropouts: Mapping[str, Dropout]) -> None:
        super().__init__()
        self.edge_index, self.padding, self.dropouts = edge_index, padding, dropouts

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if replacement := _REPLACEMENTS.get(func):
            return replacement(self, func, *args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))

    def number(self, func: Callable[..., Any], tensor: Tensor) -> Any:
        # A real number, or a branch on one run's own values, would seldom be the same for all runs.
        is_size = not tensor.is_floating_point() and (tensor.dtype != torch.bool or not is_batchedtensor(tensor))
        if not (is_size and tensor.numel() == 1 and _must_replace(tensor)):
            return func(tensor)
        value = _read(tensor)
        return bool(value) if func is Tensor.__bool__ else value if func is Tensor.item else int(value)

    def index(self, func: Callable[..., Any], tensor: Tensor, index: Any, *value: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        masks = [isinstance(p, Tensor) and p.dtype == torch.bool and p.ndim > 0 and _must_replace(p) for p in parts]
        if not any(masks):
            return func(tensor, index, *value)
        if sum(not isinstance(part, slice) and part is not ... for part in parts) > 1:
            raise NotPackableError("it indexes with a mask and another index at once")
        at = masks.index(True)
        places = _places(parts[at])
        result = func(tensor, (*parts[:at], *places, *parts[at + 1 :]), *value)
        # A mask gives a copy, and a slice would give a view.
        return result.clone() if result is not None and isinstance(places[0], slice) else result

    def fresh(self, func: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """Give each run its own copy of a new tensor, so that it can scatter into it along its own edges."""
        made = func(*args, **kwargs)
        return _for_each_run(made) if is_batchedtensor(self.edge_index) else made

    def blank(self, func: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """An empty tensor is made to be filled, perhaps with each run's own states. Indices follow the edges."""
        made = func(*args, **kwargs)
        return _for_each_run(made) if made.is_floating_point() or is_batchedtensor(self.edge_index) else made

    def repeat(self, func: Callable[..., Tensor], tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """PyG's `to_dense_batch` repeats one number, and writes each run's own states into the result."""
        made = func(tensor, *args, **kwargs)
        return _for_each_run(made) if not tensor.ndim else made

    def cumsum(self, func: Callable[..., Tensor], *args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
        """PyG's `cumsum` writes into `out`, which `vmap` cannot do."""
        sums = func(*args, **kwargs)
        return sums if out is None else out.copy_(sums)

    def product(self, func: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """`vmap` knows no sparse matrices, so one that the runs share multiplies all their columns side by side."""
        if kwargs or len(args) != 2 or args[0].layout == torch.strided or not is_batchedtensor(args[1]):
            return func(*args, **kwargs)
        return across_runs(
            lambda x: func(args[0], x.movedim(0, 1).flatten(1)).unflatten(1, (len(x), -1)).movedim(1, 0), args[1]
        )

    def dropout(self, func: Callable[..., Tensor], x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not (training and isinstance(p, Rate)):
            return func(x, p=p, training=training, inplace=inplace)
        dropped = self.dropouts[p.key].drop(x)
        return x.copy_(dropped) if inplace else dropped

    def norm(self, func: Callable[..., Tensor], x: Tensor, *running: Tensor | None, **named: Any) -> Tensor:
        """Keep the padding out of batch norm's statistics. The number of rows tells what they stand for."""
        if not (self.padding and named["training"]):
            return func(x, *running, **named)
        masks = [real for real in self.padding if real.shape[1] == len(x)]
        if len(masks) != 1 or x.ndim != 2:
            raise NotPackableError("padding would reach its batch norm")
        given, zeros = (named["weight"], named["bias"], *running), partial(x.new_zeros, x.shape[1])
        per_channel = [zeros() + fill if held is None else held for held, fill in zip(given, (1, 0, 0, 1), strict=True)]
        return across_runs(partial(batch_norm, masks[0], True, named["momentum"], named["eps"]), x, *per_channel)


_FORMS = ((torch, "{}"), (torch, "{}_like"), (Tensor, "new_{}"))
_FACTORIES = [getattr(owner, form.format(kind)) for owner, form in _FORMS for kind in ("zeros", "ones", "full")]
_PRODUCTS = [torch.spmm, torch._C._sparse._sparse_mm, torch.mm, torch.matmul, Tensor.mm, Tensor.matmul]  # type: ignore[attr-defined]
_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((Tensor.item, Tensor.__int__, Tensor.__index__, Tensor.__bool__), _Stacked.number),
    **dict.fromkeys((Tensor.__getitem__, Tensor.__setitem__), _Stacked.index),
    **dict.fromkeys(_FACTORIES, _Stacked.fresh),
    **dict.fromkeys(_PRODUCTS, _Stacked.product),
    **{getattr(owner, form.format("empty")): _Stacked.blank for owner, form in _FORMS},
    Tensor.repeat: _Stacked.repeat,
    torch.cumsum: _Stacked.cumsum,
    F.dropout: _Stacked.dropout,
    F.batch_norm: _Stacked.norm,
}


def stacked(inputs: Mapping[str, Any], dropouts: Mapping[str, Dropout] = {}) -> AbstractContextManager[object]:
    """Return the context for a user's code that gets these inputs of a batch."""
    if not (in_pack() or HostReads.current or inputs["padding"] or dropouts):  # A pack may have shrunk to one run.
        return nullcontext()
    return _Stacked(inputs["edge_index"], inputs["padding"], dropouts)

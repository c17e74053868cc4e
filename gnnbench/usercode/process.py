"""Puts back the global settings and functions that a user's code changed, so that no other model trains with them."""

import os
import re
import sys
import warnings
from abc import ABCMeta
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from operator import is_
from typing import Any

import numpy as np
import torch
import torch_geometric
from torch.backends import cuda, cudnn, mkldnn

Setting = tuple[Callable[[], Any], Callable[[Any], Any]]  # One function reads it, and the other writes it.
_TRAINS_WITH = re.compile(
    r"(torch|numpy|numpy\.random|random)$|torch\.(nn|autograd|func)\b|torch_geometric\b|sklearn\.svm"
)


def _attributes(owner: object, *names: str) -> list[Setting]:
    return [(partial(getattr, owner, name), partial(setattr, owner, name)) for name in names]


def _precisions(backend: str, *operations: str) -> list[Setting]:
    read, write = (
        getattr(torch._C, name, None) for name in ("_get_fp32_precision_getter", "_set_fp32_precision_setter")
    )
    return [(partial(read, backend, each), partial(write, backend, each)) for each in operations if read and write]


def _contents(mapping: MutableMapping[Any, Any]) -> Setting:
    def write(saved: dict[Any, Any]) -> None:
        for key in mapping.keys() - saved.keys():
            del mapping[key]
        mapping.update(saved)

    return partial(dict, mapping), write


def _set_filters(saved: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(saved)  # type: ignore[attr-defined]


# The coarse settings of precision come before the fine ones, since they overwrite those.
_SETTINGS: list[Setting] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_default_device, lambda device: torch.set_default_device(None if device.type == "cpu" else device)),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    *_attributes(cudnn, "enabled", "benchmark", "deterministic", "allow_tf32"),
    *_attributes(mkldnn, "enabled", "deterministic"),
    *_attributes(cuda.matmul, "allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction"),
    *_precisions("generic", "all"),
    *_precisions("cuda", "all", "matmul", "conv", "rnn"),
    *_precisions("mkldnn", "all", "matmul", "conv", "rnn"),
    *(
        (getattr(cuda, f"{kind}_sdp_enabled"), getattr(cuda, f"enable_{kind}_sdp"))
        for kind in ("flash", "math", "mem_efficient", "cudnn")
    ),
    *(
        (partial(read, device), partial(write, device))
        for read, write in (
            (torch.is_autocast_enabled, torch.set_autocast_enabled),
            (torch.get_autocast_dtype, torch.set_autocast_dtype),
        )
        for device in ("cpu", "cuda")
    ),
    (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),  # torch cannot read this one.
    *(_contents(hooks) for name, hooks in vars(torch.nn.modules.module).items() if name.endswith("_hooks")),
    _contents(vars(torch._tensor_str.PRINT_OPTS)),
    _contents(vars(torch_geometric.backend)),
    _contents(torch_geometric.experimental.__experimental_flag__),
    (torch_geometric.is_debug_enabled, torch_geometric.set_debug),
    (np.geterr, lambda saved: np.seterr(**saved)),
    (np.get_printoptions, lambda saved: np.set_printoptions(**saved)),
    _contents(os.environ),
    (os.getcwd, os.chdir),
    (lambda: list(warnings.filters), _set_filters),
    (sys.getrecursionlimit, sys.setrecursionlimit),
]


def _read(read: Callable[[], Any]) -> Any:
    # torch refuses to read a coarse precision that the fine ones contradict, and a folder may have been deleted.
    with suppress(RuntimeError, OSError):
        return read()
    return None


@lru_cache(1)
def _namespaces(modules: int) -> list[Any]:
    """List the libraries' modules and the classes that training uses, which change only with the number of modules."""
    found = [module for name, module in list(sys.modules.items()) if _TRAINS_WITH.match(name) and module is not None]
    classes = {kind for module in found for kind in vars(module).values() if type(kind) in (type, ABCMeta)}
    return [*found, torch.Tensor, *(kind for kind in classes if _TRAINS_WITH.match(str(kind.__module__)))]


def _restore_functions(saved: list[tuple[Any, dict[str, Any]]]) -> None:
    for owner, before in saved:
        now = vars(owner)
        if len(now) != len(before) or not all(map(is_, now.values(), before.values())):
            for name, old in before.items():
                if now.get(name) is not old and (callable(old) or isinstance(old, classmethod | property)):
                    setattr(owner, name, old)
            # A method that is new in a class may hide the one that the class inherits.
            for name in now.keys() - before.keys() if isinstance(owner, type) else ():
                if callable(now[name]) and any(hasattr(base, name) for base in owner.__mro__[1:]):
                    delattr(owner, name)


@contextmanager
def restored_settings() -> Iterator[None]:
    """Let the block change the settings and functions of torch, PyG, NumPy and Python, and undo that when it ends."""
    saved = [_read(read) for read, _ in _SETTINGS]
    functions = [(owner, vars(owner).copy()) for owner in _namespaces(len(sys.modules))]
    try:
        yield
    finally:
        _restore_functions(functions)
        for (read, write), value in zip(_SETTINGS, saved, strict=True):
            if value is not None and _read(read) != value:
                write(value)

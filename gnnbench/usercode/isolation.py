"""Keeps what a user's code does to the whole process, when it is imported or built, away from other runs."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from types import FunctionType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch_geometric.inspector import Inspector
from torch_geometric.nn import MessagePassing

from gnnbench.ops.seeding import seed_everything


def host_randomness() -> tuple[Any, ...]:
    """Changes with every draw from `random` or NumPy, and when torch is seeded."""
    _, keys, *position = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), position, torch.initial_seed()


@contextmanager
def own_randomness() -> Iterator[None]:
    """The same draws each time, and none taken from the code around."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        seed_everything(0)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def is_generated(value: object) -> bool:
    """Building a PyG layer gives its class methods from a generated module, which only that process has."""
    generated = isinstance(value, FunctionType) and (value.__module__ or "").endswith(("_propagate", "_edge_updater"))
    return generated and "CollectArgs" in value.__globals__  # type: ignore[attr-defined]


def _use_generic_methods(layer: MessagePassing, raise_on_error: bool = False) -> None:
    for name in ("propagate", "edge_updater"):
        if is_generated(getattr(type(layer), name)):
            setattr(type(layer), name, getattr(MessagePassing, name))


def _ignore(*arguments: Any, **named: Any) -> None:
    pass


@contextmanager
def building() -> Iterator[None]:
    """Around a user's imports and constructors."""
    replacements = (
        # PyG's generated methods are cached by class name, and would outlive an edit of the class.
        (MessagePassing, "_set_jittable_templates", _use_generic_methods),
        # Only they need annotations, whose names a worker cannot look up for a notebook's class.
        (Inspector, "eval_type", _ignore),
        (Inspector, "type_repr", _ignore),
        # A seed set there, as tutorials do, would give every run the same weights.
        (torch.random, "default_generator", torch.Generator()),
        (torch.cuda, "manual_seed", _ignore),
        (torch.cuda, "manual_seed_all", _ignore),
        (np.random, "seed", _ignore),
        (random, "seed", _ignore),
        (torch, "set_num_threads", _ignore),
    )
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(torch.enable_grad())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        for owner, name, replacement in replacements:
            stack.enter_context(patch.object(owner, name, replacement))
        yield

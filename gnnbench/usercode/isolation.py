"""Keeps a user's imports and constructors from changing global state that other runs depend on."""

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
    """Return a value that changes with every draw from `random` or NumPy, and whenever torch is seeded."""
    _, keys, *position = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), position, torch.initial_seed()


@contextmanager
def separate_randomness() -> Iterator[None]:
    """Give the block the same random draws each time, and restore the generators afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        seed_everything(0)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def is_generated(value: object) -> bool:
    """Tell whether PyG generated this method when a layer was built. No other process could import it."""
    generated = isinstance(value, FunctionType) and (value.__module__ or "").endswith(("_propagate", "_edge_updater"))
    return generated and "CollectArgs" in value.__globals__  # type: ignore[attr-defined]


def _use_generic_methods(layer: MessagePassing, raise_on_error: bool = False) -> None:
    for name in ("propagate", "edge_updater"):
        if is_generated(getattr(type(layer), name)):
            setattr(type(layer), name, getattr(MessagePassing, name))


def _ignore(*arguments: Any, **named: Any) -> None:
    pass


@contextmanager
def keeping_seeds() -> Iterator[None]:
    """Many scripts set a seed, which would give every run the same weights. Inside this context that does nothing."""
    replacements = (
        (torch.random, "default_generator", torch.Generator()),
        (torch.cuda, "manual_seed", _ignore),
        (torch.cuda, "manual_seed_all", _ignore),
        (np.random, "seed", _ignore),
        (random, "seed", _ignore),
    )
    with ExitStack() as stack:
        for owner, name, replacement in replacements:
            stack.enter_context(patch.object(owner, name, replacement))
        yield


@contextmanager
def building() -> Iterator[None]:
    """Wrap a user's imports and constructors, and send what they print to standard error."""
    replacements = (
        # PyG's generated methods are cached by class name, and would outlive an edit of the class.
        (MessagePassing, "_set_jittable_templates", _use_generic_methods),
        # Only those methods need the annotations, which a worker cannot evaluate for a class from a notebook.
        (Inspector, "eval_type", _ignore),
        (Inspector, "type_repr", _ignore),
        (torch, "set_num_threads", _ignore),
        # A script that parses its arguments gets its defaults, and not gnnbench's command line.
        (sys, "argv", sys.argv[:1]),
    )
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(keeping_seeds())
        stack.enter_context(torch.enable_grad())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        for owner, name, replacement in replacements:
            stack.enter_context(patch.object(owner, name, replacement))
        yield

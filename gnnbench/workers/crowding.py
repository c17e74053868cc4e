"""How a worker makes a call on a GPU that other workers use too."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch

from gnnbench.engine.plans import Finished

# The driver and NVIDIA's libraries allocate for themselves, and some of them fail without naming the cause.
NO_MEMORY = re.compile("(out of|lack of|fit in|allocate) memory|STATUS_(ALLOC_FAILED|NOT_INITIALIZED|INTERNAL_ERROR)")


class CrowdedOutError(Exception):
    """A call ran out of memory beside other workers, so it might have answered otherwise without them."""


def among_others(function: Callable[..., Any], *args: Any) -> Any:
    """Make a call that keeps no spare memory from the others, and whose answer does not depend on them."""
    _return_memory()
    before = _failed_allocations()
    answer = function(*args)
    # The count also shows an error that was caught, after which a model or a library may take another way.
    if _failed_allocations() > before or any(map(NO_MEMORY.search, _remarks(answer))):
        raise CrowdedOutError
    _return_memory()
    return answer


def _failed_allocations() -> int:
    return torch.cuda.memory_stats().get("num_ooms", 0)


def _remarks(answer: object) -> Iterator[str]:
    if isinstance(answer, str):
        yield answer
    elif isinstance(answer, Finished):
        yield answer.note
        yield from (outcome.reason for outcome in answer.outcomes.values())
    elif isinstance(answer, list | tuple):
        for part in answer:
            yield from _remarks(part)


def _return_memory() -> None:
    gc.collect()
    with suppress(RuntimeError):  # This fails after a capture that could not be ended.
        torch.cuda.empty_cache()

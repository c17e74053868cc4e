"""Where a pack executes: with its own random state and, on a GPU, on its own stream with its own captured graphs."""

import gc
import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
import torch

from gnnbench.ops.seeding import seed_everything

Step = Callable[[], None]
RECAPTURE_SECONDS = 0.1  # A smaller pack must run and capture its steps again, which is guessed to take this long.


class Stream:
    """A CPU trains one pack after another, so each can use the global generators."""

    captures = False
    eager = False  # After a failed capture, a pack is padded and shrunk as before, and so gets the same bits.
    epochs_between_looks = 1  # A look at the stop flags makes the host wait for the device.
    shrink_seconds = 0.0  # A pack shrinks only if it is estimated to save more than this.

    def __init__(self, seed: int) -> None:
        self.seed = seed

    @contextmanager
    def active(self) -> Iterator[None]:
        """All of a pack's work must be done inside this context."""
        yield

    def begin(self) -> None:
        seed_everything(self.seed)

    def random_state(self) -> tuple[Any, ...]:
        return random.getstate(), np.random.get_state(), torch.get_rng_state()

    def set_random_state(self, state: tuple[Any, ...]) -> None:
        random.setstate(state[0])
        np.random.set_state(state[1])
        torch.set_rng_state(state[2])

    def call(self, key: Hashable, step: Step) -> None:
        """Take a step. All steps with one key must do the same operations on the same tensors."""
        step()

    def forget(self) -> None:
        """Drop what is known about the steps, because their tensors are about to be replaced."""

    def wait(self) -> None:
        """Block until every step that was called has happened."""


class CudaStream(Stream):
    """It runs each kind of step once, captures it as a CUDA graph the second time, and replays it from then on."""

    epochs_between_looks = 10
    damaged = False  # A capture that torch could not end leaves this process's allocator unable to free memory.

    def __init__(self, seed: int, captures: bool, slot: int) -> None:
        super().__init__(seed)
        self.captures, self.stream = captures, _cuda_stream(slot)
        self.shrink_seconds = RECAPTURE_SECONDS * captures
        # Graphs that replay side by side would race on the offset of a generator that they shared.
        self.generator = torch.Generator("cuda").manual_seed(seed)
        self.forget()

    @contextmanager
    def active(self) -> Iterator[None]:
        default = torch.cuda.default_generators[torch.cuda.current_device()]
        shared = default.graphsafe_get_state()
        default.graphsafe_set_state(self.generator)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            default.graphsafe_set_state(shared)

    def random_state(self) -> tuple[Any, ...]:
        return *super().random_state(), self.generator.get_state()

    def set_random_state(self, state: tuple[Any, ...]) -> None:
        super().set_random_state(state)
        self.generator.set_state(state[-1])

    def call(self, key: Hashable, step: Step) -> None:
        if self.eager or not self.captures:
            step()
        elif key not in self.graphs:
            # The first call compiles kernels and fills caches, some of which other streams will read.
            step()
            self.wait()
            self.graphs[key] = None
        else:
            graph = self.graphs[key] = self.graphs[key] or self._capture(step)
            graph.replay()

    def forget(self) -> None:
        # The graphs go all together, since freeing one alone can break the others of its pool (pytorch 193402).
        self.wait()
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}
        # Steps leave their results in older tensors and never overlap, so their graphs can share memory.
        self.pool = torch.cuda.graph_pool_handle()

    def wait(self) -> None:
        self.stream.synchronize()

    def _capture(self, step: Step) -> torch.cuda.CUDAGraph:
        free, total = torch.cuda.mem_get_info()
        if free < total / 2:  # The pools of earlier packs cannot be given back during a capture.
            torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # Freeing an old graph in the middle would void the capture.
        try:
            graph.capture_begin(self.pool)
            step()
        except BaseException:
            with suppress(RuntimeError):  # Its error would only say that an earlier one voided the capture.
                _end_capture(graph)
            raise
        else:
            _end_capture(graph)
        finally:
            gc.enable()
        return graph


def _end_capture(graph: torch.cuda.CUDAGraph) -> None:
    was_damaged, CudaStream.damaged = CudaStream.damaged, True
    graph.capture_end()
    CudaStream.damaged = was_damaged


@cache
def _cuda_stream(slot: int) -> torch.cuda.Stream:
    """Later jobs reuse the streams, because cuBLAS keeps a workspace for every stream that it has ever seen."""
    return torch.cuda.Stream()


def stream_for(device: torch.device, seed: int, captures: bool, slot: int) -> Stream:
    """Make a pack's stream. Packs that train side by side must have different slots."""
    return CudaStream(seed, captures, slot) if device.type == "cuda" else Stream(seed)

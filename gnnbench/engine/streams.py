"""Where a pack executes: its own random state and, on a GPU, its own stream and captured graphs."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import torch

from gnnbench.ops.seeding import seed_everything

Step = Callable[[], None]


class Stream:
    """A CPU runs packs one after another, so they can use the global generators."""

    look_every = 1  # epochs between looks at the stop flags
    captures = False

    def __init__(self, seed: int) -> None:
        self.seed = seed

    @contextmanager
    def active(self) -> Iterator[None]:
        yield

    def begin(self) -> None:
        seed_everything(self.seed)

    def call(self, key: Hashable, step: Step) -> None:
        """Steps with one key do the same operations on the same tensors."""
        step()

    def forget(self) -> None:
        """The steps' tensors are about to be replaced."""

    def wait(self) -> None:
        """Until all that was called has happened."""


class CudaStream(Stream):
    look_every = 10
    damaged = False  # a capture that torch could not end leaves this process's allocator unable to free memory

    def __init__(self, seed: int, captures: bool) -> None:
        super().__init__(seed)
        self.captures, self.stream = captures, torch.cuda.Stream()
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

    def call(self, key: Hashable, step: Step) -> None:
        if not self.captures:
            step()
        elif key not in self.graphs:
            # The first call compiles kernels and fills caches, some of which other lanes will read.
            step()
            self.wait()
            self.graphs[key] = None
        else:
            graph = self.graphs[key] = self.graphs[key] or self._capture(step)
            graph.replay()

    def forget(self) -> None:
        self.wait()
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}
        # Steps leave their results in older tensors and never overlap, so their graphs can share memory.
        self.pool = torch.cuda.graph_pool_handle()

    def wait(self) -> None:
        self.stream.synchronize()

    def _capture(self, step: Step) -> torch.cuda.CUDAGraph:
        free, total = torch.cuda.mem_get_info()
        if free < total / 2:  # earlier packs' pools cannot be given back during a capture
            torch.cuda.empty_cache()
        graph, was_damaged = torch.cuda.CUDAGraph(), CudaStream.damaged
        CudaStream.damaged = True
        gc.disable()  # freeing an old graph in the middle would void the capture
        try:
            graph.capture_begin(self.pool)
            try:
                step()
            finally:
                graph.capture_end()
                CudaStream.damaged = was_damaged
        finally:
            gc.enable()
        return graph


def stream_for(device: torch.device, seed: int, captures: bool) -> Stream:
    return CudaStream(seed, captures) if device.type == "cuda" else Stream(seed)

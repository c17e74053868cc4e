"""Peak memory of a block of work, measured from outside, in the same way for every contender."""

import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


def _host() -> float:
    """What the child processes hold, with shared pages counted once. Needs Linux."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_full_info().pss
    return total / 1e9


def _gpu() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query).split())) * 2**20 / 1e9


@contextmanager
def peak_memory(device: str) -> Iterator[Callable[[], float]]:
    """Gives a function for the rise in gigabytes, sampled once a second."""
    read, done = _gpu if device == "cuda" else _host, threading.Event()
    samples = [read()]

    def watch() -> None:
        while not done.wait(1 if samples[1:] else 0.3):
            samples.append(read())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: max(samples) - samples[0]
    finally:
        done.set()

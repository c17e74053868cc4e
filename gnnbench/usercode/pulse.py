"""Shows whether a model is still making progress. It imports no torch, since a Dask scheduler imports it too."""

import ctypes
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gnnbench.messages import say

LONG_SILENCE = 60  # A model that makes no progress for so many seconds is named.
# This is when the job in this process last made progress, or 0 between jobs. A local worker shares it with its parent.
last = ctypes.c_double()


class TimedOut(BaseException):
    """This is no `Exception`, so that the user's own handlers let it pass."""


def beat() -> None:
    last.value = time.monotonic()


def silence(since: ctypes.c_double) -> float:
    return time.monotonic() - moment if (moment := since.value) else 0.0


@contextmanager
def beating() -> Iterator[None]:
    beat()
    try:
        yield
    finally:
        last.value = 0


def report_silence(name: str, timeout: float | None) -> None:
    remedy = f"It fails after {timeout:g} s." if timeout else "If it hangs, --timeout SECONDS fails it and goes on."
    say(f"{name} has made no progress for {LONG_SILENCE:g} s. {remedy}")


def timed_out(timeout: float) -> str:
    return f"it made no progress for {timeout:g} s, which is the limit that --timeout set"


@contextmanager
def watched(name: str, timeout: float | None) -> Iterator[None]:
    """Watch a user's code in the calling process, where only an alarm in the main thread can interrupt it."""

    def interrupt(number: int, frame: object) -> None:
        if timeout and silence(last) >= timeout:
            beat()  # The next alarm must not interrupt the clean-up.
            raise TimedOut(timed_out(timeout))

    with beating(), ExitStack() as stack:
        (notice := threading.Timer(LONG_SILENCE, report_silence, (name, timeout))).start()
        stack.callback(notice.cancel)
        if timeout and hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
            stack.callback(signal.setitimer, signal.ITIMER_REAL, *signal.setitimer(signal.ITIMER_REAL, timeout, 0.1))
        yield

"""Local workers. They fork from a server that has done the imports, and share no memory but mapped cache files."""

import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np

from gnnbench.workers.calls import WorkerDiedError, dump_call, make_call

_FORKS = sys.platform == "linux"
_CONTEXT: Any = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
_STARTING = threading.Lock()


def warm_up() -> None:
    """Start the workers' imports now, beside this process's own."""
    if _FORKS:
        forkserver.set_forkserver_preload(["gnnbench.workers.preload"])
        resource_tracker.ensure_running()
        # The server inherits the mask, so that Ctrl-C during its imports prints no traceback.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with _without_main():
            forkserver.ensure_running()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def stop_server() -> None:
    """For a command that is ending. The server would first finish its imports, and the exit would wait for it."""
    if pid := forkserver._forkserver._forkserver_pid:  # type: ignore[attr-defined]
        os.kill(pid, signal.SIGKILL)


class LocalWorkers(Executor):
    """One process per entry of `gpus`, which holds a GPU's number or None. A dead one is replaced."""

    def __init__(self, gpus: Sequence[int | None]) -> None:
        self._all = [_Worker(gpu) for gpu in gpus]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        self._threads = ThreadPoolExecutor(len(gpus))
        for worker in self._all:
            self._idle.put(worker)

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]:  # type: ignore[override]
        return self._threads.submit(self._call, *dump_call(function, args))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Ends the calls in flight too: nobody is left to record them."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._all:
            worker.close()

    def _call(self, call: bytes, problems: dict[str, Any]) -> Any:
        worker = self._idle.get()
        try:
            return worker.call(call, problems)
        finally:
            self._idle.put(worker)


class _Worker:
    def __init__(self, gpu: int | None) -> None:
        self.gpu, self.closed = gpu, False
        self.process: Any = None

    def call(self, call: bytes, problems: dict[str, Any]) -> Any:
        if self.process is None:
            self._start()
        _MappingPickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(
            (call, {key: problem for key, problem in problems.items() if key not in self.has})
        )
        try:
            self.pipe.send_bytes(buffer.getbuffer())
            succeeded, result, usable = self.pipe.recv()
        except (EOFError, OSError):
            dead, self.process = self.process, None
            dead.join(5)
            raise WorkerDiedError(f"exit code {dead.exitcode}") from None
        self.has |= problems.keys()
        if not usable:
            self.process.kill()
            self.process = None
        if not succeeded:
            raise result if usable else WorkerDiedError(str(result).partition("\n")[0])
        return result

    def close(self) -> None:
        self.closed = True
        if process := self.process:
            process.kill()

    def _start(self) -> None:
        self.has: set[str] = set()
        self.pipe, theirs = _CONTEXT.Pipe()
        process = _CONTEXT.Process(target=_serve, args=(theirs, self.gpu, dict(os.environ)))
        try:
            with _without_main(), theirs:
                if not self.closed:
                    process.start()
                    self.process = process
        except (EOFError, ConnectionError):
            raise WorkerDiedError("the fork server ended") from None
        if self.closed:  # perhaps while the server was still importing, which `close` must not wait for
            self.close()
            raise WorkerDiedError("shut down")


class _MappingPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """An array that is a whole mapped file travels as the file's name."""
        base = value
        while isinstance(base, np.ndarray) and isinstance(base.base, np.ndarray):
            base = base.base
        if isinstance(base, np.memmap) and base.__array_interface__ == value.__array_interface__:
            with suppress(OSError, ValueError):
                if np.load(str(base.filename), mmap_mode="r").shape == base.shape and base.mode == "c":
                    return _mapped, (base.filename,)
        return NotImplemented


def _mapped(file: str) -> np.ndarray:
    return np.asarray(np.load(file, mmap_mode="c"))


@contextmanager
def _without_main() -> Iterator[None]:
    """Else multiprocessing runs the user's script again in each worker."""
    with _STARTING:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


def _serve(pipe: Connection, gpu: int | None, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the coordinator ends its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.dup2(2, 1)  # what a user's model prints must not mix with the leaderboard
    os.environ.update(environment)
    import torch

    if gpu is not None:
        torch.cuda.set_device(gpu)
    problems: dict[str, Any] = {}
    with suppress(EOFError, ConnectionError):
        while True:
            call, new = pipe.recv()
            problems |= new
            try:
                answer = True, make_call(call, problems)
            except Exception as error:
                answer = False, error
            sys.stdout.flush()
            pipe.send((*answer, _usable()))


def _usable() -> bool:
    """After a fault in a kernel, such as an index out of range, CUDA fails every later call of the process."""
    import torch

    from gnnbench.engine.streams import CudaStream

    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return not CudaStream.damaged


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)

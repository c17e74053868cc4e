"""Workers on this machine. They share no memory with the coordinator but the cache's mapped files.

A CPU's workers fork from a server that has done the imports. A GPU's are spawned afresh, because importing PyG starts
the CUDA driver, which a forked process then cannot use (pytorch 138453).
"""

import ctypes
import gc
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np

from gnnbench.usercode import pulse
from gnnbench.workers.calls import GpuError, WatchedExecutor, WorkerDiedError, dump_call, first_line, make_call

_FORKS = sys.platform == "linux"
_STARTING = threading.Lock()


def warm_up(device: str = "cpu") -> None:
    """Start the fork server's imports now, beside this process's own, unless the workers are sure to be on GPUs."""
    if _FORKS and not device.startswith("cuda"):
        forkserver.set_forkserver_preload(["gnnbench.workers.preload"])
        with _starting():
            forkserver.ensure_running()


def stop_server() -> None:
    """End the fork server at once. It would otherwise finish its imports first, and the exit would wait for it."""
    server: Any = forkserver._forkserver
    if server._forkserver_pid:
        os.kill(server._forkserver_pid, signal.SIGKILL)
        server._stop()  # This waits for its death. Until then, the next command would take it for a live server.


class LocalWorkers(WatchedExecutor):
    """Has a worker for each entry of `gpus`, which is a GPU's number or None. A dead process is replaced.

    `submit` uses only the first worker of each GPU. The others start when they are given a call of their own.
    """

    def __init__(self, gpus: Sequence[int | None]) -> None:
        self._all = [Worker(gpu) for gpu in gpus]
        self.gpus = [[each for each in self._all if each.gpu == gpu] for gpu in dict.fromkeys(gpus) if gpu is not None]
        self._unstarted = [workers[0] for workers in self.gpus]
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._threads = ThreadPoolExecutor(len(gpus))
        for worker in self._unstarted or self._all:
            self._idle.put(worker)

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]:  # type: ignore[override]
        while self._unstarted:  # Spawned workers need seconds for their imports, so they all start with the first job.
            self._unstarted.pop().start()
        answer: Future[Any] = Future()
        self._threads.submit(self._call, answer, *dump_call(function, args))
        return answer

    def silences(self) -> dict[Future[Any], float]:
        return {answer: pulse.silence(worker.pulse) for worker in self._all if (answer := worker.answer)}

    def abandon(self, call: Future[Any]) -> None:
        for worker in self._all:
            if worker.answer is call and (process := worker.process):
                process.kill()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the calls in flight too, since nobody is left to record them."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._all:
            worker.close()

    def _call(self, answer: Future[Any], call: bytes, problems: dict[str, Any]) -> None:
        worker = self._idle.get()
        worker.respond(answer, call, problems)
        self._idle.put(worker)


class Worker:
    """One process, which starts with its first call, and again with the first after it has ended."""

    def __init__(self, gpu: int | None) -> None:
        self.gpu, self.closed = gpu, False
        self.process: Any = None
        self.answer: Future[Any] | None = None  # This is the future of the call that it is making.
        self.pulse = multiprocessing.RawValue(ctypes.c_double)
        self._thread, self._calling = ThreadPoolExecutor(1), threading.Lock()

    @property
    def is_running(self) -> bool:
        return self.process is not None

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]:
        answer: Future[Any] = Future()
        self._thread.submit(self.respond, answer, *dump_call(function, args))
        return answer

    def respond(self, answer: Future[Any], call: bytes, problems: dict[str, Any]) -> None:
        with self._calling:
            self.pulse.value = 0  # A worker that was killed has left its last beat behind.
            self.answer = answer
            try:
                answer.set_result(self._call(call, problems))
            except BaseException as error:
                answer.set_exception(error)
            finally:
                self.answer = None

    def end(self) -> None:
        """End the process with any call that it is making, and wait until its memory is free."""
        if process := self.process:
            process.kill()
        self._thread.submit(self._stop).result()

    def _stop(self) -> None:
        process, self.process = self.process, None
        if process:
            process.kill()
            process.join()

    def _call(self, call: bytes, problems: dict[str, Any]) -> Any:
        if self.process is None:
            self.start()
        _MappingPickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(
            (call, {key: problem for key, problem in problems.items() if key not in self.has})
        )
        try:
            self.pipe.send_bytes(buffer.getbuffer())
            succeeded, result, usable = self.pipe.recv()
        except (EOFError, OSError):
            dead, self.process = self.process, None
            dead.join(5)
            killed = dead.exitcode == -9  # This is the signal that Linux sends when memory runs out.
            raise WorkerDiedError(f"exit code {dead.exitcode}" + ", perhaps for lack of memory" * killed) from None
        self.has |= problems.keys()
        if not usable:
            self._stop()  # Its successor needs the GPU's memory.
        if not succeeded:
            raise result if usable else WorkerDiedError(first_line(result))
        return result

    def close(self) -> None:
        self.closed = True
        self._thread.shutdown(wait=False, cancel_futures=True)
        if process := self.process:
            process.kill()

    def start(self) -> None:
        context: Any = multiprocessing.get_context("forkserver" if _FORKS and self.gpu is None else "spawn")
        self.has: set[str] = set()  # the keys of the problems that it has been sent
        self.pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self.gpu, dict(os.environ), self.pulse))
        try:
            with _starting(), theirs:
                if not self.closed:
                    process.start()
                    self.process = process
        except (EOFError, ConnectionError):
            raise WorkerDiedError("the fork server ended") from None
        if self.closed:  # It was closed while the server was still importing, which `close` must not wait for.
            self.close()
            raise WorkerDiedError("shut down")


class _MappingPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send an array that is a whole mapped file as that file's name."""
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
def _starting() -> Iterator[None]:
    """A process that starts in here does not run the user's script again, and prints no traceback on Ctrl-C."""
    with _STARTING:
        if _FORKS:
            resource_tracker.ensure_running()  # It would unblock the signal when it starts.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            if _FORKS:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(pipe: Connection, gpu: int | None, environment: dict[str, str], last_beat: ctypes.c_double) -> None:
    pulse.last = last_beat
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The coordinator ends its workers.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.dup2(2, 1)  # What a user's model prints must not mix with the leaderboard.
    os.environ.update(environment | ({"CUDA_VISIBLE_DEVICES": ""} if gpu is None else {}))
    from gnnbench.engine.devices import is_usable

    problems: dict[str, Any] = {}
    refusal = None if gpu is None else _claim(gpu)
    with suppress(EOFError, ConnectionError):
        while True:
            call, new = pipe.recv()
            problems |= new
            try:
                answer = (False, refusal) if refusal else (True, make_call(call, problems))
            except Exception as error:
                answer = False, error
            sys.stdout.flush()
            pipe.send((*answer, bool(refusal) or is_usable()))


def _claim(gpu: int) -> GpuError | None:
    """Make this GPU the process's own. One that does not work stops the command, or it would fail every job in turn."""
    import torch

    import gnnbench.engine.jobs  # noqa: F401

    gc.freeze()  # A worker that shares its GPU collects at each job, and would walk every imported object.
    try:
        torch.cuda.set_device(gpu)
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        return GpuError(first_line(error), gpu)
    return None


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)

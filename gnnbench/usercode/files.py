"""Finds the files that a user's model reads, and keeps it from training on any that are not part of its identity."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch

from gnnbench.data.cache import cache_folder, file_digest
from gnnbench.digest import digest
from gnnbench.errors import ModelError
from gnnbench.usercode.sources import is_local

Files = Mapping[str, str]  # This maps each path, as the model spells it, to the digest of the file's bytes.
Listener = Callable[[Path, bool], None]  # It is told a path, and whether the file's contents are read.

# gnnbench enters a user's code only from these modules.
_CALLERS = tuple(
    f"gnnbench.usercode.{name}" for name in ("adapters", "code", "fitted", "interface", "parts", "transforms")
)
# What compilers, tracebacks and the lookup of installed packages open cannot change a model's numbers.
_TOOLS = (
    "linecache",
    "importlib.metadata",
    "importlib_metadata",
    "triton",
    "numba",
    "torch._",
    "torch.jit",
    "torch.fx",
    "torch.utils.cpp_extension",
)
_OPENED_IN_C = (".h5", ".hdf5", ".safetensors", ".parquet", ".feather", ".arrow", ".db", ".sqlite", ".onnx", ".nc")
_SYSTEM = ("/proc/", "/sys/", "/etc/")
_TORCH_WRITER = torch.serialization._open_zipfile_writer
_thread = threading.local()


def files_read(use: Callable[[], None]) -> dict[str, str]:
    """Find the files whose contents `use` depends on. A log, or a file that it writes before reading, is not one."""
    found: dict[Path, tuple[str, str | None]] = {}
    home = Path.cwd()

    def note(path: Path, reads: bool) -> None:
        spelling = path if Path.cwd() == home else path.resolve()
        found.setdefault(path.resolve(), (str(spelling), _digest(path) if reads else None))

    with _listening(note), _watching_paths(note):
        use()
        if found:  # The first use may have filled a cache, which every later one reads.
            found.clear()
            use()
    return {name: before for path, (name, before) in sorted(found.items()) if before and before == _digest(path)}


@contextmanager
def reading_only(files: Files) -> Iterator[None]:
    """Raise a `ModelError` unless the block finds `files` as they were, and reads no others but its own."""
    known, strange = {Path(name).resolve() for name in files}, []

    def note(path: Path, reads: bool) -> None:
        if (path := path.resolve()) not in known:
            if reads and path.is_file() and not _mark(path).exists():
                strange.append(path)
            known.add(path)

    _refuse_changed(files)
    with _listening(note):
        yield
    _refuse_changed(files)
    if strange:
        raise ModelError(
            f"it reads {strange[0]} in training, but not when it is built and tried on a tiny graph, so an edit of "
            "that file would go unnoticed. Open it in the constructor, or if it is an old cache, delete it."
        )


def _refuse_changed(files: Files) -> None:
    for name, expected in files.items():
        if (found := _digest(Path(name))) != expected:
            raise ModelError(
                f"it reads {name}, which {'has changed since the command began' if found else 'this worker lacks'}. "
                "Every worker needs the same file under that path."
            )


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        return file_digest(path) if path.is_file() else None
    return None


def _mark(path: Path) -> Path:
    """Name the file that tells other processes, and later commands, that a model wrote `path` itself."""
    return cache_folder() / "written" / digest(str(path.resolve()))


@contextmanager
def _listening(listener: Listener) -> Iterator[None]:
    _install_hook()
    outer, _thread.listener = getattr(_thread, "listener", None), listener
    try:
        with patch.object(torch.serialization, "_open_zipfile_writer", _torch_writer):
            yield
    finally:
        _thread.listener = outer


@contextmanager
def _watching_paths(listener: Listener) -> Iterator[None]:
    """Some libraries open files in C, which no audit hook sees. So note the paths that the user's code passes on."""

    def note(frame: FrameType, event: str, argument: object) -> None:
        caller = frame.f_back if event == "call" else frame if event == "c_call" else None
        if caller and is_local(caller.f_code.co_filename) and _is_for_the_model(caller):
            for value in (*frame.f_locals.values(), *caller.f_code.co_consts):
                if isinstance(value, str | Path) and str(value).endswith(_OPENED_IN_C) and _digest(Path(value)):
                    listener(Path(value), True)

    outer = sys.getprofile()
    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(outer)


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        _opened(arguments[0], arguments[2])
    elif event == "os.rename":
        _opened(arguments[1], os.O_WRONLY)


def _torch_writer(name: Any) -> Any:
    """`torch.save` opens its file in C++, which no audit hook sees."""
    _opened(name, os.O_WRONLY)
    return _TORCH_WRITER(name)


def _opened(name: object, flags: int) -> None:
    listener = getattr(_thread, "listener", None)
    if not (listener and isinstance(name, str | bytes | os.PathLike) and _is_for_the_model(sys._getframe(2))):
        return
    path, reads = Path(os.fsdecode(name)), not flags & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT)
    if path.parent.name == "__pycache__":
        if not reads:
            return
        with suppress(ValueError):  # Python may load a module from its bytecode, and never open the source.
            path = Path(source_from_cache(path))
    if is_local(path.absolute()) and not str(path).startswith(_SYSTEM):
        listener(path, reads)
        if not reads and not flags & os.O_EXCL:  # Temporary files are made with this flag, and need no lasting mark.
            with suppress(OSError):
                _mark(path).parent.mkdir(parents=True, exist_ok=True)
                _mark(path).touch()


def _is_for_the_model(frame: FrameType | None) -> bool:
    """Tell whether the user's code has asked for the file, and not gnnbench, a tool, or a library on its import."""
    while frame:
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if module.startswith("gnnbench."):
            return module in _CALLERS
        if module.startswith(_TOOLS) or (code.co_name == "<module>" and not is_local(code.co_filename)):
            return False
        frame = frame.f_back
    return False

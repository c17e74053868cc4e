"""The cache. An entry is a JSON file that names .npy files by their SHA-256, so equal arrays are stored once."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from gnnbench.data.serialize import decode, encode
from gnnbench.digest import digest

T = TypeVar("T")

# From this size a file is memory-mapped, and is hashed again only when the file system says that it changed.
LARGE_BYTES = 2**23


def cache_folder() -> Path:
    return Path(os.environ.get("GNNBENCH_CACHE") or user_cache_path("gnnbench")).expanduser()


def cached(key: str, build: Callable[[], T]) -> T:
    """Return the intact entry for `key`, or else build and store it. An unwritable cache only costs time."""
    if (found := _load(key)) is not None:
        return found
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(lock(key))
        # Another process may have built the entry while this one waited for the lock.
        if (found := _load(key)) is not None:
            return found
        built = build()
        with suppress(OSError):
            _write_entry(key, encode(built, _save_array))
        return _load(key) or built


def lock(key: str) -> FileLock:
    return FileLock(cache_folder() / "locks" / key)


def file_digest(file: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    stat = file.stat()
    if stat.st_size < LARGE_BYTES:
        return _sha256(file)
    key = digest(str(file.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return cached(key, lambda: _sha256(file))


def file_digests(files: Iterable[Path]) -> list[tuple[str, str]]:
    return sorted((file.name, file_digest(file)) for file in files)


@contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """Yield a temporary path to write to and then rename, so that no reader ever sees half a file."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{uuid4().hex}.part"
    try:
        yield file
    finally:
        file.unlink(missing_ok=True)


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _entry_file(key: str) -> Path:
    return cache_folder() / "entries" / f"{key}.json"


def _array_file(name: str) -> Path:
    return cache_folder() / "arrays" / f"{name}.npy"


def _load(key: str) -> Any:
    with suppress(OSError, ValueError, TypeError):
        check, encoded = json.loads(_entry_file(key).read_bytes())
        if check == digest(key, encoded):
            return decode(encoded, _load_array)
    return None


def _load_array(name: str) -> np.ndarray:
    file = _array_file(name)
    if file_digest(file) != name:
        raise ValueError(f"{file} is corrupt")
    # The mapping is copy-on-write, because torch wants writable arrays and no write may reach the file.
    return np.asarray(np.load(file, mmap_mode="c" if file.stat().st_size >= LARGE_BYTES else None))


def _write_entry(key: str, encoded: object) -> None:
    with scratch_file(_entry_file(key).parent) as scratch:
        scratch.write_text(json.dumps([digest(key, encoded), encoded]))
        scratch.replace(_entry_file(key))


def _save_array(array: np.ndarray) -> str:
    with scratch_file(cache_folder() / "arrays") as scratch:
        with scratch.open("wb") as stream:
            np.save(stream, np.ascontiguousarray(array), allow_pickle=False)
        name = _sha256(scratch)
        file = _array_file(name)
        # An intact copy is left in place, since another process may have it mapped.
        if not (file.exists() and file_digest(file) == name):
            scratch.replace(file)
    return name

"""Finds a data set's raw files in the user's data folder, or else downloads them into the cache."""

import shutil
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from zipfile import BadZipFile, ZipFile

from gnnbench.data.cache import cache_folder, file_digest, lock, scratch_file
from gnnbench.digest import digest
from gnnbench.errors import MissingDataError
from gnnbench.messages import say

GITHUB = "https://raw.githubusercontent.com"
_CONNECT_AND_READ_SECONDS = (5, 30)


@dataclass(frozen=True)
class RawFiles:
    """The published files of a data set, which belong in one folder."""

    folder: str  # relative to the data folder, in PyG's layout
    url: str  # This is either a .zip that holds the files, or a pattern with {} for each file's name.
    checksums: Mapping[str, str | None]  # Each file's name leads to its SHA-256, or to None if that is unknown.
    optional: tuple[str, ...] = ()  # These are unpacked too if the archive has them.

    @property
    def zipped(self) -> bool:
        return urlsplit(self.url).path.endswith(".zip")


def fetch(raw: RawFiles, data: Path | None) -> Path:
    """Return a folder that holds the checked files. If `data` is given, it is only read and nothing is downloaded."""
    folder = (cache_folder() / "downloads" if data is None else data) / raw.folder
    faults = _faults(raw, folder)
    if not faults:
        return folder
    if data is not None:
        name, fault = next(iter(faults.items()))
        raise MissingDataError(
            f"{folder / name} {fault}. {_by_hand(raw, folder, list(faults))}, "
            "or leave out --data and GNNBENCH_DATA to let gnnbench download it."
        )
    try:
        with lock(digest(raw.folder)):
            while faults := _faults(raw, folder):
                _download(raw, next(iter(faults)), folder)
    except (OSError, ValueError, BadZipFile, zlib.error) as error:
        raise MissingDataError(
            f"Could not download {raw.folder}: {_cause(error)}. {_by_hand(raw, folder, list(faults))}, "
            "or point --data at a folder that has the data."
        ) from None
    return folder


def _faults(raw: RawFiles, folder: Path) -> dict[str, str]:
    faults = {}
    for name, expected in raw.checksums.items():
        try:
            found = file_digest(folder / name)
        except (FileNotFoundError, NotADirectoryError):
            faults[name] = "is missing"
        except OSError as error:
            faults[name] = f"cannot be read ({error.strerror})"
        else:
            if expected not in (None, found):
                faults[name] = "is not the published file (its checksum differs)"
    return faults


def _download(raw: RawFiles, name: str, folder: Path) -> None:
    import pooch

    url = raw.url.format(name)
    say(f"Downloading {url}")
    pooch.get_logger().setLevel("WARNING")  # Its messages are meant for programmers.
    with scratch_file(folder) as scratch:
        pooch.retrieve(
            url,
            known_hash=None if raw.zipped else raw.checksums[name],
            fname=scratch.name,
            path=folder,
            downloader=pooch.HTTPDownloader(timeout=_CONNECT_AND_READ_SECONDS),
        )
        if raw.zipped:
            _unpack(scratch, raw, folder)
        else:
            scratch.replace(folder / name)
    if fault := _faults(raw, folder).get(name):
        raise ValueError(f"{name} {fault}")


def _unpack(archive: Path, raw: RawFiles, folder: Path) -> None:
    with ZipFile(archive) as zipped:
        # Only the expected names are written, whatever paths the archive holds. The optional ones come first, so that
        # an interruption never leaves a folder that looks complete.
        for name in (*raw.optional, *raw.checksums):
            if member := next((member for member in zipped.namelist() if f"/{member}".endswith(f"/{name}")), None):
                with scratch_file((folder / name).parent) as scratch:
                    with zipped.open(member) as packed, scratch.open("wb") as plain:
                        shutil.copyfileobj(packed, plain)
                    scratch.replace(folder / name)


def _cause(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.RequestException):
        return "the connection failed"
    if isinstance(error, OSError):
        return f"the cache cannot be written ({error.strerror}; GNNBENCH_CACHE moves it)"
    return "what arrived is incomplete or not the published data"


def _by_hand(raw: RawFiles, folder: Path, names: list[str]) -> str:
    if raw.zipped:
        return f"Unpack {raw.url} and put {'its files' if raw.optional else ', '.join(names)} in {folder}"
    others = f" (and {', '.join(names[1:])} from the same place)" if names[1:] else ""
    return f"Save {raw.url.format(names[0])} as {names[0]}{others} in {folder}"

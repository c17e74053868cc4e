"""Finds a data set's raw files: in the user's data folder, else by a checked download into the cache."""

import shutil
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

from gnnbench.data.cache import cache_folder, file_digest, lock, scratch_file
from gnnbench.digest import digest
from gnnbench.errors import MissingDataError

_CONNECT_AND_READ_SECONDS = (5, 30)


@dataclass(frozen=True)
class Remote:
    """Files that belong in one folder."""

    folder: str  # below the data folder, in PyG's layout
    url: str  # of a .zip that holds the files, or of each file, with {} for its name
    files: dict[str, str | None]  # SHA-256 by name, where one is known

    @property
    def zipped(self) -> bool:
        return self.url.endswith(".zip")


def fetch(remote: Remote, data: Path | None) -> Path:
    """The folder with all of `remote`'s files, checked. `data` is only read, and nothing is downloaded if it is set."""
    folder = (cache_folder() / "downloads" if data is None else data) / remote.folder
    faults = _faults(remote, folder)
    if not faults:
        return folder
    if data is not None:
        name, fault = next(iter(faults.items()))
        raise MissingDataError(
            f"{folder / name} {fault}. {_by_hand(remote, folder, list(faults))}, "
            "or leave out --data and GNNBENCH_DATA to let gnnbench download it."
        )
    try:
        with lock(digest(remote.folder)):
            while faults := _faults(remote, folder):
                _download(remote, next(iter(faults)), folder)
    except (OSError, ValueError, BadZipFile, zlib.error) as error:
        raise MissingDataError(
            f"Could not download {remote.folder}: {_cause(error)}. {_by_hand(remote, folder, list(faults))}, "
            "or point --data at a folder that has the data."
        ) from None
    return folder


def _faults(remote: Remote, folder: Path) -> dict[str, str]:
    faults = {}
    for name, expected in remote.files.items():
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


def _download(remote: Remote, name: str, folder: Path) -> None:
    import pooch

    url = remote.url.format(name)
    print(f"Downloading {url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")  # its own messages are meant for programmers
    with scratch_file(folder) as scratch:
        pooch.retrieve(
            url,
            known_hash=None if remote.zipped else remote.files[name],
            fname=scratch.name,
            path=folder,
            downloader=pooch.HTTPDownloader(timeout=_CONNECT_AND_READ_SECONDS),
        )
        if remote.zipped:
            _unpack(scratch, remote, folder)
        else:
            scratch.replace(folder / name)
    if fault := _faults(remote, folder).get(name):
        raise ValueError(f"{name} {fault}")


def _unpack(archive: Path, remote: Remote, folder: Path) -> None:
    with ZipFile(archive) as zipped:
        for member in zipped.namelist():
            # Only the expected names are written, whatever paths the archive holds.
            if (name := PurePosixPath(member).name) in remote.files:
                with scratch_file(folder) as scratch:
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


def _by_hand(remote: Remote, folder: Path, names: list[str]) -> str:
    if remote.zipped:
        return f"Unpack {remote.url} and put {', '.join(names)} in {folder}"
    others = f" (and {', '.join(names[1:])} from the same place)" if names[1:] else ""
    return f"Save {remote.url.format(names[0])} as {names[0]}{others} in {folder}"

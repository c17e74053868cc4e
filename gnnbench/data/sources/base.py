"""The base class of the shipped data sets."""

from abc import abstractmethod
from pathlib import Path

from gnnbench.data.cache import file_digests
from gnnbench.data.dataset import Dataset, Folds
from gnnbench.data.sources.downloads import RawFiles
from gnnbench.spec.sources import Source


class BuiltinSource(Source):
    """A data set that gnnbench finds or downloads, and caches once it is read.

    A subclass declares its options as fields, and implements `tasks`, `raw_files` and `read`. Every command that uses
    the data imports its module, so slow imports belong inside `read`.
    """

    @abstractmethod
    def raw_files(self) -> RawFiles | None:
        """Return the files that `read` needs, or None if it needs none."""

    @abstractmethod
    def read(self, folder: Path) -> Dataset:
        """Read the raw files, which have been checked and lie in `folder`."""

    def fingerprint(self, folder: Path) -> object:
        """Return a JSON value that changes whenever the input of `read` does. The cache is keyed on it."""
        files = self.raw_files()
        return files and file_digests(folder / name for name in files.checksums)

    def split_files(self, protocol: str) -> RawFiles | None:
        """Return the files of the published folds if `protocol` needs any besides the raw files, and else None."""
        return None

    def read_split(self, folder: Path) -> Folds:
        """Read the published folds. Only a source that has `split_files` implements this."""
        raise NotImplementedError

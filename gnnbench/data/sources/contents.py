"""Checks a data set by what it holds. A checksum would not do for files that are unversioned or get compressed anew."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gnnbench.data.dataset import Dataset
from gnnbench.data.serialize import content_digest
from gnnbench.errors import InputError

_COUNTED = ("graphs", "nodes", "directed edges", "node features", "classes")


class Contents(NamedTuple):
    graphs: int
    nodes: int
    edges: int
    features: int
    classes: int
    digest: str | None = None  # This covers the graphs, the labels and the split.

    def check(self, dataset: Dataset, name: str, folder: Path) -> Dataset:
        graphs = dataset.graphs
        counts = (len(graphs), len(graphs.x), graphs.edges.shape[1], graphs.x.shape[1], len(dataset.class_names))
        for what, found, published in zip(_COUNTED, counts, self[:-1], strict=True):
            if found != published:
                raise InputError(f"{folder} holds {found:,} {what}, but {name} has {published:,}.")
        if self.digest and self.digest != content_digest(graphs, dataset.y, dataset.given_folds):
            raise InputError(f"{folder} has the sizes of {name}, but other edges, features, labels or splits.")
        return dataset


@contextmanager
def advising(option: str) -> Iterator[None]:
    """Add the two ways out to an error about published files. `option` reads them with `gnnbench new`."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error} Replace the files with a fresh copy, or use them as your own data with "
            f"`gnnbench new FILE.yaml {option}`."
        ) from None

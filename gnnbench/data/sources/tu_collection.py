"""Data sets of the TU Dortmund collection (Morris et al. 2020)."""

from pathlib import Path

from gnnbench.data.dataset import Dataset
from gnnbench.errors import InputError
from gnnbench.spec.sources import TuCollection

_COUNTED = ("graphs", "nodes", "directed edges", "node features", "classes")
_PUBLISHED = {
    "ENZYMES": (600, 19_580, 74_564, 21, 6),
    "IMDB-BINARY": (1_000, 19_773, 193_062, 0, 2),
    "IMDB-MULTI": (1_500, 19_502, 197_806, 0, 3),
    "MUTAG": (188, 3_371, 7_442, 7, 2),
    "PROTEINS": (1_113, 43_471, 162_088, 4, 2),
}


def read_collection(source: TuCollection, folder: Path) -> Dataset:
    from gnnbench.data.user.tu import read_tu

    dataset = read_tu(folder)
    graphs = dataset.graphs
    counts = (len(graphs), len(graphs.x), graphs.edges.shape[1], graphs.x.shape[1], len(dataset.class_names))
    for what, found, published in zip(_COUNTED, counts, _PUBLISHED[source.name], strict=True):
        if found != published:
            raise InputError(
                f"{folder} holds {found:,} {what}, but {source.name} has {published:,}. Replace the files with a "
                "fresh copy, or use them as your own data with `gnnbench new FILE.yaml --tu FOLDER`."
            )
    return dataset

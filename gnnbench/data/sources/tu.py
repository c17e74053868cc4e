"""Data sets of the TU Dortmund collection (Morris et al. 2020)."""

import json
from pathlib import Path
from typing import Literal

import numpy as np

from gnnbench.data.cache import file_digests
from gnnbench.data.dataset import Dataset, Fold, Folds
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.downloads import GITHUB, RawFiles
from gnnbench.data.user.tu_folder import read_tu
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

# The archives have no versions, so their content is checked against the published counts instead of a checksum.
_COUNTED = ("graphs", "nodes", "directed edges", "node features", "classes")
_COUNTS = {
    "ENZYMES": (600, 19_580, 74_564, 21, 6),
    "IMDB-BINARY": (1_000, 19_773, 193_062, 0, 2),
    "IMDB-MULTI": (1_500, 19_502, 197_806, 0, 3),
    "MUTAG": (188, 3_371, 7_442, 7, 2),
    "PROTEINS": (1_113, 43_471, 162_088, 4, 2),
}
_FEATURE_FILES = {
    "ENZYMES": ("node_attributes", "node_labels"),
    "PROTEINS": ("node_attributes", "node_labels"),
    "MUTAG": ("node_labels", "edge_labels"),
}
_ERRICA_URL = f"{GITHUB}/diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits"
_ERRICA_PATHS = {
    "ENZYMES": "CHEMICAL/ENZYMES",
    "PROTEINS": "CHEMICAL/PROTEINS_full",
    "IMDB-BINARY": "COLLABORATIVE_DEGREE/IMDB-BINARY",
    "IMDB-MULTI": "COLLABORATIVE_DEGREE/IMDB-MULTI",
}
_ERRICA_CHECKSUMS = {
    "ENZYMES": "105daf1c521fbbb05c1500fba13446d74d7d2a85d385b8e4b1f08b4b4e00541a",
    "IMDB-BINARY": "da73a722e88ee867b67e10efc2791c15fed0eab280c95269b9d814d145398d9a",
    "IMDB-MULTI": "f4a59c65f15096a9449e4e1c4bba6ce4e364bd025b05486d5183b63ead1ccb92",
    "PROTEINS": "785c4225474a5467427b704e424602e6a4b88ebd3463cf152d3ec82d2422cd6a",
}


class TuCollection(BuiltinSource):
    name: Literal["ENZYMES", "IMDB-BINARY", "IMDB-MULTI", "MUTAG", "PROTEINS"]

    def tasks(self) -> tuple[TaskName, ...]:
        return ("graph",)

    def raw_files(self) -> RawFiles:
        parts = ("A", "graph_indicator", "graph_labels", *_FEATURE_FILES.get(self.name, ()))
        url = f"https://www.chrsmrrs.com/graphkerneldatasets/{self.name}.zip"
        return RawFiles(f"{self.name}/raw", url, {f"{self.name}_{part}.txt": None for part in parts})

    def fingerprint(self, folder: Path) -> object:
        """The reader also takes the format's optional files if it finds them, so every file counts."""
        return file_digests(folder.glob("*.txt"))

    def read(self, folder: Path) -> Dataset:
        dataset = read_tu(folder)
        graphs = dataset.graphs
        counts = (len(graphs), len(graphs.x), graphs.edges.shape[1], graphs.x.shape[1], len(dataset.class_names))
        for what, found, published in zip(_COUNTED, counts, _COUNTS[self.name], strict=True):
            if found != published:
                raise InputError(
                    f"{folder} holds {found:,} {what}, but {self.name} has {published:,}. Replace the files with a "
                    "fresh copy, or use them as your own data with `gnnbench new FILE.yaml --tu FOLDER`."
                )
        return dataset

    def published_protocol(self) -> str | None:
        return "errica" if self.name in _ERRICA_PATHS else None

    def split_files(self, protocol: str) -> RawFiles | None:
        if protocol != "errica":
            return None
        path, checksum = _ERRICA_PATHS[self.name], _ERRICA_CHECKSUMS[self.name]
        return RawFiles("splits/errica", f"{_ERRICA_URL}/{path}_splits.json", {f"{self.name}_splits.json": checksum})

    def read_split(self, folder: Path) -> Folds:
        folds = []
        for outer in json.loads((folder / f"{self.name}_splits.json").read_bytes()):
            (inner,) = outer["model_selection"]
            folds.append(Fold(*map(np.sort, (inner["train"], inner["validation"], outer["test"]))))
        return tuple(folds)

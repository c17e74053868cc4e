"""Data sets of the TU Dortmund collection (Morris et al. 2020)."""

import json
import re
from pathlib import Path

import numpy as np
from pydantic import field_validator

from gnnbench.data.cache import file_digests
from gnnbench.data.dataset import Dataset, Fold, Folds
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.contents import Contents, advising
from gnnbench.data.sources.downloads import GITHUB, RawFiles
from gnnbench.data.user.tu_folder import OPTIONAL, read_tu
from gnnbench.spec.base import TaskName

# The archives have no versions, so their content is checked against the published counts instead of a checksum.
_CONTENTS = {
    "ENZYMES": Contents(600, 19_580, 74_564, 21, 6),
    "IMDB-BINARY": Contents(1_000, 19_773, 193_062, 0, 2),
    "IMDB-MULTI": Contents(1_500, 19_502, 197_806, 0, 3),
    "MUTAG": Contents(188, 3_371, 7_442, 7, 2),
    "PROTEINS": Contents(1_113, 43_471, 162_088, 4, 2),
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
    """Any set of the collection can be named. Only those whose counts are known here are checked."""

    name: str

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"[\w-]{1,100}", name, re.ASCII):
            raise ValueError(f"should be the name of a TU data set, such as NCI1, not {name!r}.")
        return name.upper() if name.upper() in _CONTENTS else name

    def tasks(self) -> tuple[TaskName, ...]:
        return ("graph",)

    def raw_files(self) -> RawFiles:
        needed, optional = ["A", "graph_indicator"], OPTIONAL
        if self.name in _CONTENTS:
            needed, optional = [*needed, "graph_labels", *_FEATURE_FILES.get(self.name, ())], []
        return RawFiles(
            f"{self.name}/raw",
            f"https://www.chrsmrrs.com/graphkerneldatasets/{self.name}.zip",
            {f"{self.name}_{part}.txt": None for part in needed},
            tuple(f"{self.name}_{part}.txt" for part in optional),
        )

    def fingerprint(self, folder: Path) -> object:
        """The reader also takes the format's optional files if it finds them, so every file counts."""
        return file_digests(folder.glob("*.txt"))

    def read(self, folder: Path) -> Dataset:
        with advising("--tu FOLDER"):
            dataset = read_tu(folder, regression=None)
            return _CONTENTS[self.name].check(dataset, self.name, folder) if self.name in _CONTENTS else dataset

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

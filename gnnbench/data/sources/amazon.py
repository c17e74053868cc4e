"""Amazon Photo (Shchur et al. 2018). It has no split of its own, so `given` is that of Luo et al. 2024."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Folds
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.contents import Contents, advising
from gnnbench.data.sources.downloads import GITHUB, RawFiles
from gnnbench.data.user.npz import NpzFile
from gnnbench.spec.base import TaskName

_FILE, _SPLIT_FILE = "amazon_electronics_photo.npz", "amazon-photo_split.npz"
_CONTENTS = Contents(1, 7_650, 238_162, 745, 8, "a3e708e9855304ec1cd11500b5a89d79")
_LUO_FILES = RawFiles(
    "splits/luo",
    f"{GITHUB}/LUOyk1999/tunedGNN/23f9604e8b13a9a6d3faa2f691cd844006979153/medium_graph/data/{{}}",
    {_SPLIT_FILE: "0609f6ab15ddabfe33a34f10d960d09499e634472f72104abb1f3be858127432"},
)


class AmazonPhoto(BuiltinSource):
    def tasks(self) -> tuple[TaskName, ...]:
        return ("node", "link")

    def raw_files(self) -> RawFiles:
        return RawFiles("Photo/raw", "https://github.com/shchur/gnn-benchmark/raw/master/data/npz/{}", {_FILE: None})

    def read(self, folder: Path) -> Dataset:
        with advising("--npz FILE"):
            reading = NpzFile(source="npz", path=folder / _FILE, features=("x",)).read("node", False)
            dataset = _CONTENTS.check(reading.dataset, "Amazon Photo", folder)
        return replace(dataset, feature_set=f"{_CONTENTS.features} binary words", tabular=False)

    def split_files(self, protocol: str) -> RawFiles | None:
        return _LUO_FILES if protocol == "given" else None

    def read_split(self, folder: Path) -> Folds:
        with np.load(folder / _SPLIT_FILE) as parts:
            return (Fold(*(np.sort(parts[name]) for name in ("train", "valid", "test"))),)

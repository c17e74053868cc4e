"""The heterophilous graphs of Platonov et al. 2023, each with its ten splits."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from gnnbench.data.dataset import Dataset
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.contents import Contents, advising
from gnnbench.data.sources.downloads import RawFiles
from gnnbench.data.user.npz import NpzFile
from gnnbench.spec.base import TaskName

_URL = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data/{}"
_CONTENTS = {
    "amazon-ratings": Contents(1, 24_492, 186_100, 300, 5),
    "chameleon-filtered": Contents(1, 890, 17_708, 2_325, 5, "8364bd8729d1d654f2d2b5aabd46abef"),
    "minesweeper": Contents(1, 10_000, 78_804, 7, 2, "2d962cc6c7430f10532434f3dcfcae04"),
    "questions": Contents(1, 48_921, 307_080, 301, 2),
    "roman-empire": Contents(1, 22_662, 65_854, 300, 18),
    "squirrel-filtered": Contents(1, 2_223, 93_996, 2_089, 5, "0aaef78f805662b6fe48ba7837d29521"),
    "tolokers": Contents(1, 11_758, 1_038_000, 10, 2, "d24a5cbede564c1ba4d099cdeadb194b"),
}


class Heterophilous(BuiltinSource):
    name: Literal[
        "amazon-ratings",
        "chameleon-filtered",
        "minesweeper",
        "questions",
        "roman-empire",
        "squirrel-filtered",
        "tolokers",
    ]
    splits: int = Field(10, ge=1, le=10)  # Some papers use only the first few.

    def tasks(self) -> tuple[TaskName, ...]:
        return ("node", "link")

    def raw_files(self) -> RawFiles:
        stem = self.name.replace("-", "_")
        return RawFiles(f"{stem}/raw", _URL, {f"{stem}.npz": None})

    def read(self, folder: Path) -> Dataset:
        (file,) = self.raw_files().checksums
        with advising("--npz FILE"):
            reading = NpzFile(source="npz", path=folder / file, features=("x",)).read("node", False)
            dataset = _CONTENTS[self.name].check(reading.dataset, self.name, folder)
        return replace(dataset, given_folds=dataset.given_folds[: self.splits])

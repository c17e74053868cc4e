"""Data sets of the Open Graph Benchmark (Hu et al. 2020), with their official splits."""

from pathlib import Path
from typing import Literal

from gnnbench.data.dataset import Dataset
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.contents import Contents, advising
from gnnbench.data.sources.downloads import RawFiles
from gnnbench.data.user.ogb_folder import PARTS, OgbFolder
from gnnbench.spec.base import TaskName

_URL = "http://snap.stanford.edu/ogb/data"
_SETS = {
    "ogbg-molbace": (
        "graphproppred/csv_mol_download/bace",
        Contents(1_513, 51_577, 111_536, 9, 2, "7b89f366c31663837cd91f70523bcca3"),
    ),
    "ogbg-molesol": (
        "graphproppred/csv_mol_download/esol",
        Contents(1_128, 14_991, 30_856, 9, 0, "4a5e72e894f3113e03772e34e00fc902"),
    ),
    "ogbg-molhiv": ("graphproppred/csv_mol_download/hiv", Contents(41_127, 1_049_163, 2_259_376, 9, 2)),
    "ogbn-arxiv": ("nodeproppred/arxiv", Contents(1, 169_343, 2_315_598, 128, 40)),
}


class Ogb(BuiltinSource):
    """Every edge gets its reverse, as in OGB's own baselines."""

    name: Literal["ogbg-molbace", "ogbg-molesol", "ogbg-molhiv", "ogbn-arxiv"]

    @property
    def _molecules(self) -> bool:
        return self.name.startswith("ogbg-mol")

    @property
    def _split(self) -> str:
        return "scaffold" if self._molecules else "time"

    def tasks(self) -> tuple[TaskName, ...]:
        return ("graph",) if self._molecules else ("node",)

    def raw_files(self) -> RawFiles:
        further = ("edge-feat", "graph-label") if self._molecules else ("node-label", "node_year")
        names = [f"raw/{name}.csv.gz" for name in ("edge", "num-node-list", "num-edge-list", "node-feat", *further)]
        names += [f"split/{self._split}/{part}.csv.gz" for part in PARTS]
        return RawFiles(self.name.replace("-", "_"), f"{_URL}/{_SETS[self.name][0]}.zip", dict.fromkeys(names))

    def read(self, folder: Path) -> Dataset:
        contents, (task,) = _SETS[self.name][1], self.tasks()
        options = {"codes": True, "edge_features": "edge_attr"} if self._molecules else {"ignore": "node_year"}
        files = OgbFolder.parse(
            {"source": "ogb-folder", "path": folder, "split": self._split, "features": "x"} | options
        )
        with advising("--ogb FOLDER"):
            return contents.check(files.read(task, not contents.classes).dataset, self.name, folder)

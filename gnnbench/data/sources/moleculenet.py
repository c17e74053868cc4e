"""Tables of molecules from MoleculeNet (Wu et al. 2018), read with OGB's atom and bond codes."""

import zlib
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.downloads import GITHUB, RawFiles
from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


class _Published(NamedTuple):
    file: str
    url: str
    labels: tuple[str, ...]
    counts: tuple[int, int, int]  # of `_COUNTED`
    content: str  # the digest of the SMILES and the labels, which no line end or compression changes


_COUNTED = ("molecules", "labels", "positive labels")
_TOX21_ASSAYS = (
    *("NR-AR", "NR-AR-LBD", "NR-AhR", "NR-Aromatase", "NR-ER", "NR-ER-LBD", "NR-PPAR-gamma"),
    *("SR-ARE", "SR-ATAD5", "SR-HSE", "SR-MMP", "SR-p53"),
)
_TABLES = {
    "hiv": _Published(
        "HIV.csv",
        "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/{}",
        ("HIV_active",),
        (41_127, 41_127, 1_443),
        "ca00007672a75a88179be837079f1c5a",
    ),
    # PyG downloads another edition from HIV's address, with 7,831 rows. This one has 8,014, since 160 SMILES repeat.
    "tox21": _Published(
        "tox21.csv.gz",
        f"{GITHUB}/deepchem/deepchem/fbe3b911a94a6eb8c84c1a9e7ac67a472c49ea80/datasets/{{}}",
        _TOX21_ASSAYS,
        (8_014, 79_573, 5_957),
        "709860ee73dcac73fdd9c0808ee5fbc2",
    ),
}


class MoleculeNet(BuiltinSource):
    name: Literal["hiv", "tox21"]

    def tasks(self) -> tuple[TaskName, ...]:
        return ("graph",)

    def raw_files(self) -> RawFiles:
        published = _TABLES[self.name]
        return RawFiles("moleculenet", published.url, {published.file: None})

    def fingerprint(self, folder: Path) -> object:
        """Another release of RDKit may perceive a molecule otherwise."""
        from gnnbench.data.smiles import rdkit_version

        return super().fingerprint(folder), rdkit_version()

    def read(self, folder: Path) -> Dataset:
        from gnnbench.data.smiles import read_smiles

        published = _TABLES[self.name]
        smiles, y = self._checked(folder / published.file)
        molecules = read_smiles(smiles)
        if not molecules.valid.all():
            raise InputError(
                f"This release of RDKit cannot read {self.name}'s molecule {smiles[molecules.valid.argmin()]}. "
                "Install the one that constraints.txt names."
            )
        graphs, several = molecules.graphs, len(published.labels) > 1
        assert graphs.edge_attr is not None
        return Dataset(
            graphs,
            y if several else y[:, 0].astype(np.int64),
            published.labels if several else ("inactive", "active"),
            x_kinds=("code",) * graphs.x.shape[1],
            edge_attr_kinds=("code",) * graphs.edge_attr.shape[1],
            feature_set=f"{graphs.x.shape[1]} atom codes",
            split_keys=molecules.split_keys,
        )

    def _checked(self, file: Path) -> tuple[list[str], np.ndarray]:
        """Return the SMILES and the labels [molecules, labels], if they are the published ones."""
        import pandas as pd

        published = _TABLES[self.name]
        fix = (
            f"Replace it with {published.url.format(published.file)}, or use it as your own data with "
            "`gnnbench new FILE.yaml --graphs FILE --smiles COLUMN --label COLUMN`."
        )
        try:
            table = pd.read_csv(file, dtype={"smiles": str})
            smiles, y = table["smiles"].fillna("").str.strip().tolist(), table[[*published.labels]].to_numpy(np.float32)
        except (OSError, EOFError, ValueError, KeyError, zlib.error):
            raise InputError(f"{file} is not MoleculeNet's table of {self.name}. {fix}") from None
        counts = (len(y), np.isfinite(y).sum(), (y == 1).sum())
        for what, found, expected in zip(_COUNTED, counts, published.counts, strict=True):
            if found != expected:
                raise InputError(f"{file} holds {found:,} {what}, but {self.name} has {expected:,}. {fix}")
        if digest(smiles, y.tolist()) != published.content:
            raise InputError(f"{file} holds other molecules or labels than {self.name}, or in another order. {fix}")
        return smiles, np.ascontiguousarray(y)

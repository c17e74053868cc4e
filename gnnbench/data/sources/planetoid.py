"""The citation graphs Cora, CiteSeer and PubMed, in the files of Yang et al. 2016."""

import pickle
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Folds, LinkFold, Links, column_kinds
from gnnbench.data.edges import adjacency, build_graphs
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.downloads import GITHUB, RawFiles
from gnnbench.spec.base import TaskName

_VALIDATION_NODES = 500
_URL = f"{GITHUB}/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/{{}}"
_CHECKSUMS = {
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
    "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
    "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
    "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
    "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
    "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
    "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
    "ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
    "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
    "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
    "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
    "ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
    "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
    "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
    "ind.pubmed.y": "e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3",
}
_HEART_FILES = RawFiles(
    "splits/heart/citeseer",
    f"{GITHUB}/selinceydeli/LPFormer/35c151dd606f2bdedbce2c4108a7ce001dcc72a9/dataset/citeseer/{{}}",
    {
        "heart_test_samples.npy": "fed77fda471126e038f0abd9cf42c8b2b9f1491c4c1cd4dd7d2c258a5239fd10",
        "heart_valid_samples.npy": "89cdc6fd98e059e2be200025174762c2ee82f86703152bb733271322b8fb3e65",
        "test_pos.txt": "9a9e06bc89cfc090f35093ecfc4dd5e5e6b979f6be3442c8450f140af127898f",
        "train_pos.txt": "1e97ad3a73ecfeb69489aa6d92d02dc44c2925b4056a8e4cd4b548f1c0ebaa27",
        "valid_pos.txt": "11ad6734a54824d84a3dfcede53bcd6b3051c012f4c44add04891858dacd968c",
    },
)


class Planetoid(BuiltinSource):
    name: Literal["Cora", "CiteSeer", "PubMed"]
    largest_component: bool = False

    def tasks(self) -> tuple[TaskName, ...]:
        return ("node", "link")

    def raw_files(self) -> RawFiles:
        checksums = {file: checksum for file, checksum in _CHECKSUMS.items() if self.name.lower() in file}
        return RawFiles(f"{self.name}/raw", _URL, checksums)

    def read(self, folder: Path) -> Dataset:
        """The files have no row for 15 nodes of CiteSeer. Those stay in the graph, without features or a label."""
        from scipy.sparse.csgraph import connected_components

        stem = f"ind.{self.name.lower()}"
        allx, ally, tx, ty, train_labels, neighbours = (
            _unpickle(folder / f"{stem}.{part}") for part in ("allx", "ally", "tx", "ty", "y", "graph")
        )
        test = np.loadtxt(folder / f"{stem}.test.index", np.int64)
        listed = np.concatenate([np.arange(len(ally)), test])
        x, y = np.zeros((len(neighbours), allx.shape[1]), np.float32), np.full(len(neighbours), -1)
        x[listed] = np.vstack([allx.toarray(), tx.toarray()])
        y[listed] = np.vstack([ally, ty]).argmax(axis=1)
        pairs = np.array([(node, other) for node, others in neighbours.items() for other in others])
        train, val = np.split(np.arange(len(train_labels) + _VALIDATION_NODES), [len(train_labels)])
        folds: Folds = (Fold(train, val, np.sort(test)),)
        if self.largest_component:
            _, component = connected_components(adjacency(pairs, len(x)), directed=False)
            kept = component == np.bincount(component).argmax()
            x, y, pairs, folds = x[kept], y[kept], (kept.cumsum() - 1)[pairs[kept[pairs[:, 0]]]], ()
        graphs, cleaned = build_graphs(x, pairs.T, undirected=True)
        return Dataset(
            graphs,
            y,
            class_names=tuple(map(str, range(ally.shape[1]))),
            given_folds=folds,
            x_kinds=column_kinds(x),
            feature_set=f"{x.shape[1]:,} {'TF-IDF weights' if self.name == 'PubMed' else 'binary words'}",
            cleaned=cleaned,
        )

    def published_protocol(self) -> str | None:
        return "heart" if self.name == "CiteSeer" and not self.largest_component else None

    def split_files(self, protocol: str) -> RawFiles | None:
        return _HEART_FILES if protocol == "heart" else None

    def read_split(self, folder: Path) -> Folds:
        train, val, test = (np.loadtxt(folder / f"{part}_pos.txt", np.int64) for part in ("train", "valid", "test"))
        fold = LinkFold(
            train=train[train[:, 0] != train[:, 1]],  # HeaRT's loader drops these self-loops too.
            val=Links(val, np.load(folder / "heart_valid_samples.npy")),
            test=Links(test, np.load(folder / "heart_test_samples.npy")),
        )
        return (fold,)


def _unpickle(file: Path) -> Any:
    """Load a pickle. That can run code, so it is safe only because the file's checksum has been checked."""
    # The files name modules that NumPy and SciPy have since moved, which they warn about.
    with warnings.catch_warnings(action="ignore"):
        return pickle.loads(file.read_bytes(), encoding="latin1")

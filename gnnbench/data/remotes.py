"""The raw files of the shipped data sets, and their addresses."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from gnnbench.data.downloads import Remote
from gnnbench.spec.protocols import Errica, Heart, Protocol
from gnnbench.spec.sources import BuiltinSource, Mnist, MnistSuperpixels, Planetoid, TuCollection

GITHUB = "https://raw.githubusercontent.com"
TU_DORTMUND = "https://www.chrsmrrs.com/graphkerneldatasets"
PYG = "https://data.pyg.org/datasets"

_PLANETOID = "kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
_MNIST = "fgnt/mnist/ae608a02b796c9ee908c082585a5f006fe05258e"
_ERRICA = "diningphil/gnn-comparison/c524e97193e31195370efc2c3c344dd1d8f5c460/data_splits"
_HEART = "selinceydeli/LPFormer/35c151dd606f2bdedbce2c4108a7ce001dcc72a9/dataset/citeseer"

_ERRICA_FILES = {
    "ENZYMES": "CHEMICAL/ENZYMES_splits.json",
    "PROTEINS": "CHEMICAL/PROTEINS_full_splits.json",
    "IMDB-BINARY": "COLLABORATIVE_DEGREE/IMDB-BINARY_splits.json",
    "IMDB-MULTI": "COLLABORATIVE_DEGREE/IMDB-MULTI_splits.json",
}
_TU_EXTRAS = {
    "ENZYMES": ("node_attributes", "node_labels"),
    "PROTEINS": ("node_attributes", "node_labels"),
    "MUTAG": ("node_labels", "edge_labels"),
}


def source_files(source: BuiltinSource) -> Remote | None:
    match source:
        case Planetoid(name=name):
            return _pinned(f"{name}/raw", f"{_PLANETOID}/{{}}")
        case TuCollection(name=name):
            # The archives are not versioned, so the reader checks the published counts instead of a checksum.
            parts = ("A", "graph_indicator", "graph_labels", *_TU_EXTRAS.get(name, ()))
            return Remote(f"{name}/raw", f"{TU_DORTMUND}/{name}.zip", {f"{name}_{part}.txt": None for part in parts})
        case Mnist():
            return _pinned("MNIST/raw", f"{_MNIST}/{{}}")
        case MnistSuperpixels():
            return Remote("MNISTSuperpixels/raw", f"{PYG}/MNISTSuperpixels.zip", {"MNISTSuperpixels.pt": None})
    return None


def split_files(source: BuiltinSource, protocol: Protocol) -> Remote | None:
    match source, protocol:
        case TuCollection(name=name), Errica():
            remote, file = _pinned("splits/errica", f"{_ERRICA}/{_ERRICA_FILES[name]}"), f"{name}_splits.json"
            return replace(remote, files={file: remote.files[file]})
        case _, Heart():
            return _pinned("splits/heart/citeseer", f"{_HEART}/{{}}")
    return None


def _pinned(folder: str, address: str) -> Remote:
    lines = map(str.split, Path(__file__).with_name("SHA256SUMS").read_text().splitlines())
    sums = {PurePosixPath(file): checksum for checksum, file in lines}
    return Remote(folder, f"{GITHUB}/{address}", {file.name: sums[file] for file in sums if str(file.parent) == folder})

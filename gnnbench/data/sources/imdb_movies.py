"""The graph of movies, directors and actors of Fu et al. 2020 (MAGNN), which is PyG's `IMDB`."""

import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, column_kinds
from gnnbench.data.edges import build_graphs
from gnnbench.data.sources.base import BuiltinSource
from gnnbench.data.sources.contents import Contents
from gnnbench.data.sources.downloads import RawFiles
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

_URL = "https://www.dropbox.com/s/g0btk9ctr1es39x/IMDB_processed.zip?dl=1"
_FEATURES = ("features_0.npz", "features_1.npz", "features_2.npz")  # of the movies, the directors and the actors
_CONTENTS = Contents(1, 11_616, 34_212, 3_066, 3, "69568333bdb6daac0e8ef84df9aa46cc")


class ImdbMovies(BuiltinSource):
    """The nodes and their types are numbered as by PyG's `to_homogeneous`. Only the movies have labels."""

    def tasks(self) -> tuple[TaskName, ...]:
        return ("node",)

    def raw_files(self) -> RawFiles:
        return RawFiles(
            "IMDB/raw", _URL, dict.fromkeys(("adjM.npz", *_FEATURES, "labels.npy", "train_val_test_idx.npz"))
        )

    def read(self, folder: Path) -> Dataset:
        try:
            return _CONTENTS.check(_read(folder), "PyG's IMDB", folder)
        except (InputError, ValueError, LookupError, EOFError, BadZipFile, zlib.error) as error:
            cause = error if isinstance(error, InputError) else f"A file in {folder} is damaged."
            raise InputError(f"{cause} Replace the files with a fresh copy.") from None


def _read(folder: Path) -> Dataset:
    from scipy.sparse import load_npz, vstack

    features = [load_npz(folder / name) for name in _FEATURES]
    x = vstack(features, dtype=np.float32).toarray()
    node_type = np.repeat(range(len(features)), [rows.shape[0] for rows in features])
    edge_index = np.stack(load_npz(folder / "adjM.npz").nonzero())
    edge_type = np.unique(node_type[edge_index], axis=1, return_inverse=True)[1]
    # The file lists both directions of each edge, and they are of different types.
    graphs, cleaned = build_graphs(x, edge_index, undirected=False, node_type=node_type, edge_type=edge_type)
    y = np.full(len(x), -1)
    y[node_type == 0] = np.load(folder / "labels.npy")
    with np.load(folder / "train_val_test_idx.npz") as parts:
        fold = Fold(*(np.sort(parts[f"{name}_idx"]).astype(np.int64) for name in ("train", "val", "test")))
    return Dataset(
        graphs,
        y,
        class_names=tuple(map(str, range(y.max() + 1))),
        given_folds=(fold,),
        x_kinds=column_kinds(x, "unscaled"),
        feature_set=f"{x.shape[1]:,} plot keywords",
        cleaned=cleaned,
    )

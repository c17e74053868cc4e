"""Cora, CiteSeer and PubMed in the files of Yang et al. 2016."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from gnnbench.data.dataset import Dataset, Fold
from gnnbench.data.edges import adjacency, build_graphs
from gnnbench.spec.sources import Planetoid

_VALIDATION_NODES = 500


def read_planetoid(source: Planetoid, folder: Path) -> Dataset:
    """Nodes that the files give no row (15 in CiteSeer) stay in the graph, unlabelled."""
    stem = f"ind.{source.name.lower()}"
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
    folds: tuple[Fold, ...] = (Fold(train, val, np.sort(test)),)
    if source.largest_component:
        _, component = connected_components(adjacency(pairs, len(x)), directed=False)
        kept = component == np.bincount(component).argmax()
        x, y, pairs, folds = x[kept], y[kept], (kept.cumsum() - 1)[pairs[kept[pairs[:, 0]]]], ()
    graphs, cleaned = build_graphs(x, pairs.T, undirected=True)
    return Dataset(
        graphs,
        y,
        class_names=tuple(map(str, range(ally.shape[1]))),
        given_folds=folds,
        feature_set=f"{x.shape[1]:,} {'TF-IDF weights' if source.name == 'PubMed' else 'binary words'}",
        cleaned=cleaned,
    )


def _unpickle(file: Path) -> Any:
    """Only for files whose checksum has been checked."""
    with warnings.catch_warnings(action="ignore"):  # they name modules that NumPy and SciPy have since moved
        return pickle.loads(file.read_bytes(), encoding="latin1")

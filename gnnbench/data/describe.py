"""Gathers the facts about a prepared benchmark, and exports its splits."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Graphs, LinkFold, Prepared, labelled
from gnnbench.data.edges import global_edges
from gnnbench.data.splits.twins import twin_groups, with_values_on_nodes
from gnnbench.errors import InputError


def describe(prepared: Prepared) -> dict[str, Any]:
    """Return the facts as JSON values. A fact that does not apply to this benchmark is None."""
    benchmark, dataset = prepared.benchmark, prepared.dataset
    graphs, y = dataset.graphs, dataset.y
    balance, arrays = _class_balance(dataset), graphs.node_arrays | graphs.edge_arrays
    return {
        "benchmark": benchmark.name,
        "version": benchmark.version,
        "task": benchmark.task,
        "target": dataset.target_kind,
        "target_columns": y.shape[1] if y is not None and y.ndim == 2 else None,
        "metric": benchmark.metric,
        "protocol": prepared.protocol,
        "graphs": len(graphs),
        "nodes": len(graphs.x),
        "edges": int(graphs.edge_counts.sum()),
        "features": graphs.x.shape[1],
        "feature_set": dataset.feature_set,
        "feature_kinds": dict(Counter(dataset.x_kinds)),
        "edge_features": 0 if graphs.edge_attr is None else graphs.edge_attr.shape[1],
        "attributes": {name: list(rows.shape) for name, rows in arrays.items()},
        "node_types": None if graphs.node_type is None else len(np.unique(graphs.node_type)),
        "edge_types": None if graphs.edge_type is None else len(np.unique(graphs.edge_type)),
        "classes": len(balance or ()),
        "class_balance": balance,
        "unlabelled": None if y is None else len(y) - len(labelled(y)),
        "isolated_nodes": _isolated_nodes(graphs),
        "homophily": _homophily(dataset) if benchmark.task == "node" else None,
        "twins": _twins(prepared) if benchmark.task == "graph" else None,
        "folds": len(prepared.folds),
        "first_fold": {name: len(ids) for name, ids in _parts(prepared.folds[0]).items()},
        "cleaned": dataset.cleaned,
        "digest": prepared.data_digest,
    }


def export_splits(prepared: Prepared, file: Path) -> None:
    """Write an .npz file with arrays such as `fold0_train` and, for links, `fold0_val_negative`."""
    arrays: dict[str, Any] = {
        f"fold{number}_{name}": ids
        for number, parts in enumerate(map(_parts, prepared.folds))
        for name, ids in parts.items()
    }
    named = {"node_names": prepared.dataset.node_names, "graph_names": prepared.dataset.graph_names}
    arrays |= {key: names.astype(str) for key, names in named.items() if names is not None}
    try:
        with file.open("wb") as stream:
            np.savez_compressed(stream, **arrays)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another place.") from None


def _parts(fold: Fold | LinkFold) -> dict[str, np.ndarray]:
    if isinstance(fold, Fold):
        return vars(fold)
    positives = {"train": fold.train, "val": fold.val.positive, "test": fold.test.positive}
    return positives | {"val_negative": fold.val.negative, "test_negative": fold.test.negative}


def _class_balance(dataset: Dataset) -> dict[str, int] | None:
    """Count the items of each class. For yes-or-no labels, count the items that answer yes to each."""
    y, names = dataset.y, dataset.class_names
    if y is None or dataset.target_kind == "numbers":
        return None
    counts = ((y == 1).sum(axis=0) if y.ndim == 2 else np.bincount(y[labelled(y)], minlength=len(names))).tolist()
    return dict(zip(names or map(str, range(len(counts))), counts, strict=True))


def _isolated_nodes(graphs: Graphs) -> int:
    # This goes graph by graph, because global ids for the 98 million edges of MNIST would take gigabytes.
    stored = np.split(graphs.edges, graphs.edge_ptr[1:-1], axis=1)
    joined = sum(int(np.count_nonzero(np.bincount(edges.ravel()))) for edges in stored)
    return len(graphs.x) - joined * (len(graphs) if graphs.shares_topology else 1)


def _homophily(dataset: Dataset) -> float | None:
    """Return the share of the edges between labelled nodes that stay within a class."""
    if dataset.y is None or dataset.target_kind != "classes":
        return None
    ends = dataset.y[global_edges(dataset.graphs)]
    source, target = ends[:, (ends >= 0).all(axis=0)]
    return float((source == target).mean()) if len(source) else None


def _twins(prepared: Prepared) -> dict[str, int]:
    groups = twin_groups(with_values_on_nodes(prepared.dataset.graphs))
    parts = [{name: groups[ids] for name, ids in _parts(fold).items()} for fold in prepared.folds]
    return {
        "distinct_graphs": len(np.unique(groups)),
        "graphs_with_a_twin": int((np.bincount(groups)[groups] > 1).sum()),
        # This counts, over all folds, the test graphs that have a twin in the training or validation part.
        "crossing": sum(int(np.isin(part["test"], np.r_[part["train"], part["val"]]).sum()) for part in parts),
    }

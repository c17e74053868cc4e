"""Facts about a prepared benchmark, and its splits as a file."""

from pathlib import Path
from typing import Any

import numpy as np

from gnnbench.data.dataset import Fold, Graphs, LinkFold, Prepared
from gnnbench.data.edges import global_edges
from gnnbench.data.sampling import labelled
from gnnbench.data.twins import twin_groups
from gnnbench.errors import InputError


def describe(prepared: Prepared) -> dict[str, Any]:
    """Ready for JSON. What does not apply to the task is None."""
    benchmark, dataset = prepared.benchmark, prepared.dataset
    graphs, y = dataset.graphs, dataset.y
    classes = None if benchmark.regression else y
    balance = None if classes is None else _class_balance(classes, dataset.class_names)
    return {
        "benchmark": benchmark.name,
        "version": benchmark.version,
        "task": benchmark.task,
        "metric": benchmark.metric,
        "protocol": prepared.protocol,
        "graphs": len(graphs),
        "nodes": len(graphs.x),
        "edges": int(graphs.edge_counts.sum()),
        "features": graphs.x.shape[1],
        "feature_set": dataset.feature_set,
        "edge_features": 0 if graphs.edge_attr is None else graphs.edge_attr.shape[1],
        "classes": len(balance or ()),
        "class_balance": balance,
        "unlabelled": None if y is None else len(y) - len(labelled(y)),
        "isolated_nodes": _isolated_nodes(graphs),
        "homophily": _homophily(graphs, classes) if benchmark.task == "node" and classes is not None else None,
        "twins": _twins(prepared) if benchmark.task == "graph" else None,
        "folds": len(prepared.folds),
        "first_fold": {name: len(ids) for name, ids in _parts(prepared.folds[0]).items()},
        "cleaned": dataset.cleaned,
        "digest": prepared.data_digest,
    }


def export_splits(prepared: Prepared, file: Path) -> None:
    """Write `fold0_train`, `fold0_val`, `fold0_test` and so on; for links also `fold0_val_negative` and the like."""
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


def _class_balance(y: np.ndarray, names: tuple[str, ...]) -> dict[str, int]:
    counts = np.bincount(y[labelled(y)], minlength=len(names)).tolist()
    return dict(zip(names or map(str, range(len(counts))), counts, strict=True))


def _isolated_nodes(graphs: Graphs) -> int:
    # Graph by graph: global ids for 98 million edges would take gigabytes.
    stored = np.split(graphs.edges, graphs.edge_ptr[1:-1], axis=1)
    joined = sum(int(np.count_nonzero(np.bincount(edges.ravel()))) for edges in stored)
    return len(graphs.x) - joined * (len(graphs) if graphs.shares_topology else 1)


def _homophily(graphs: Graphs, y: np.ndarray) -> float | None:
    """The share of edges between labelled nodes that stay within a class."""
    ends = y[global_edges(graphs)]
    source, target = ends[:, (ends >= 0).all(axis=0)]
    return float((source == target).mean()) if len(source) else None


def _twins(prepared: Prepared) -> dict[str, int]:
    groups = twin_groups(prepared.dataset.graphs)
    parts = [{name: groups[ids] for name, ids in _parts(fold).items()} for fold in prepared.folds]
    return {
        "distinct_graphs": len(np.unique(groups)),
        "graphs_with_a_twin": int((np.bincount(groups)[groups] > 1).sum()),
        # Summed over the folds: test graphs with a twin in the training or validation part.
        "crossing": sum(int(np.isin(part["test"], np.r_[part["train"], part["val"]]).sum()) for part in parts),
    }

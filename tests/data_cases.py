"""Small data sets and benchmarks for the tests of gnnbench.data."""

import numpy as np

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import build_graphs, global_edges
from gnnbench.data.prepare import prepare
from gnnbench.spec.benchmark import Benchmark


def benchmark(task, protocol, **fields):
    data = {"source": "digits", "form": "grid" if task == "graph" else "knn"}
    metric = "roc_auc" if task == "link" else "accuracy"
    return Benchmark.parse(
        {"name": "case", "task": task, "data": data, "protocol": protocol, "metric": metric} | fields
    )


def prepared(dataset, task, protocol, **fields):
    return prepare(benchmark(task, protocol, **fields), None, dataset)


def graph(nodes, links, x=None):
    x = np.zeros((nodes, 0)) if x is None else x
    return build_graphs(x, np.array(list(links), np.int64).reshape(-1, 2).T, undirected=True)[0]


def path(nodes, x=None):
    return graph(nodes, ((node, node + 1) for node in range(nodes - 1)), x)


def many(shapes, x=None, **values):
    """Graphs from (nodes, links) pairs."""
    ptr = np.cumsum([0] + [nodes for nodes, _ in shapes])
    ends = [
        np.array(list(links), np.int64).reshape(-1, 2) + first for (_, links), first in zip(shapes, ptr, strict=False)
    ]
    x = np.zeros((ptr[-1], 0)) if x is None else x
    return build_graphs(x, np.vstack(ends).T, ptr, undirected=True, **values)[0]


def labelled_path(y, **fields):
    return Dataset(path(len(y)), np.asarray(y), **fields)


def unordered(pairs):
    return {frozenset(pair) for pair in pairs.reshape(-1, 2).tolist()}


def edge_set(graphs):
    return set(map(tuple, global_edges(graphs).T.tolist()))

"""The one in-memory form that every source is read into. NumPy only."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gnnbench.spec.benchmark import Benchmark


@dataclass(frozen=True, eq=False)
class Graphs:
    """One or many graphs, with no labels: all that a model may see."""

    x: np.ndarray  # float32 [nodes, features], graph after graph
    node_ptr: np.ndarray  # int64 [graphs + 1]
    # [2, edges] of uint8, int16 or int32: (source, target), numbered within each graph and sorted by target, then
    # source. No self-loops and no repeats.
    edges: np.ndarray
    edge_ptr: np.ndarray  # int64 [graphs + 1], or [2] if all graphs share one topology
    edge_attr: np.ndarray | None = None  # float32 [edges, edge features]
    edge_weight: np.ndarray | None = None  # float32 [edges]
    pos: np.ndarray | None = None  # float32 [nodes, 2] within [0, 1]; one graph's if the topology is shared

    def __len__(self) -> int:
        return len(self.node_ptr) - 1

    @property
    def shares_topology(self) -> bool:
        return len(self.edge_ptr) < len(self.node_ptr)

    @property
    def node_counts(self) -> np.ndarray:
        return np.diff(self.node_ptr)

    @property
    def edge_counts(self) -> np.ndarray:
        return np.broadcast_to(np.diff(self.edge_ptr), len(self))


@dataclass(frozen=True, eq=False)
class Fold:
    """Disjoint int64 ids of labelled nodes or graphs."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Links:
    """Held-out links and the non-links that they are ranked against, as int64 node pairs."""

    positive: np.ndarray  # [links, 2]
    negative: np.ndarray  # [non-links, 2] for all links together, or [links, candidates, 2] for each its own


@dataclass(frozen=True, eq=False)
class LinkFold:
    train: np.ndarray  # int64 [links, 2], each undirected link once
    val: Links
    test: Links


@dataclass(frozen=True, eq=False)
class Dataset:
    graphs: Graphs
    # Per node or graph: int64 class from 0 (-1: unlabelled) or float32 target (NaN: unlabelled). None for links.
    y: np.ndarray | None
    class_names: tuple[str, ...] = ()
    node_names: np.ndarray | None = None  # the user's ids, as text
    given_folds: tuple[Fold, ...] | tuple[LinkFold, ...] = ()
    # bool [features]: the continuous columns, which `scaling: standard` scales on each fold's training part.
    continuous: np.ndarray | None = None
    feature_set: str = ""  # shown with results, such as "18 attributes + 3 node labels"
    cleaned: dict[str, int] = field(default_factory=dict)  # what reading changed, such as {"self-loops dropped": 3}
    graph_names: np.ndarray | None = None  # the user's ids; in a subset of unnamed graphs, their numbers in the whole


@dataclass(frozen=True, eq=False)
class Prepared:
    """A benchmark with its features made and its folds drawn."""

    benchmark: Benchmark
    dataset: Dataset
    folds: tuple[Fold, ...] | tuple[LinkFold, ...]
    data_digest: str  # of the decoded arrays
    split_digests: tuple[str, ...]  # one per fold
    protocol: str  # for captions, such as "nested stratified 10-fold"
    # How folds relate, which decides the statistical test: large overlapping training sets, few labels, or one split.
    pairing: Literal["corrected", "paired", "single"]

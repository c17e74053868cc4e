"""Makes the data of a row with `edges=rewired`, `edges=none` or `features=random`. The targets never change."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gnnbench.data.cache import cached
from gnnbench.data.dataset import Graphs, Prepared
from gnnbench.data.edges import global_edges, owners, pair_keys, weight_columns
from gnnbench.data.splits.sampling import stream
from gnnbench.data.structural import encodings_in
from gnnbench.data.transforms.features import without_degrees
from gnnbench.data.transforms.rewire import LinkedPairs, shuffled_within
from gnnbench.digest import digest
from gnnbench.spec.base import Params
from gnnbench.store.records import AblationRecord
from gnnbench.tasks.link import with_edge_arrays
from gnnbench.tasks.problem import Part, Problem

VERSION = 1  # Raise this with any change that alters the data of an ablation.
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Ablation:
    """One draw of a benchmark's ablated data. The draw follows the seed alone, so no held-out data can move it."""

    settings: Params  # those of `edges` and `features` that are not `given`
    seed: int
    prepared: Prepared
    given: Problem

    def problem(self) -> Problem:
        """On a link task the problem has no edges, and `train` ablates those of each fold."""
        graphs = self.given.graphs if self.given.task == "link" else self._with_edges(self.given.graphs)
        graphs = self._with_shuffled_nodes(graphs) if "features" in self.settings else graphs
        return replace(self.given, key=digest(self.given.key, VERSION, self.settings, self.seed), graphs=graphs)

    def train(self, train: Part, fold: int) -> Part:
        """Give a fold's training links other ones to carry the messages, which are made from them alone."""
        if self.given.task != "link":
            return train
        both_ways = np.concatenate([train.items, train.items[:, ::-1]]).astype(np.int64).T
        edges, arrays = self._ablated(both_ways, train.edge_arrays, fold)
        links = edges.T[: edges.shape[1] // 2]
        rows = _aligned(*(pair_keys(pairs, len(self._kinds)) for pairs in (links, train.items)))
        weights = None if train.weights is None else train.weights[rows]
        arrays = {name: values[np.r_[rows, rows + len(rows)]] for name, values in arrays.items()}
        return replace(train, messages=Part(links[rows], train.labels[rows], weights, arrays))

    def record(self, problem: Problem, trains: list[Part]) -> AblationRecord:
        """Describe the ablated data, and what of the true data is left in it."""
        moved = None
        if self.settings.get("edges") == "rewired":
            pairs = [(train.items, train.message_links.items) for train in trains]
            if problem.task != "link":
                pairs = [(global_edges(self.given.graphs).T, global_edges(problem.graphs).T)]
            nodes = len(problem.graphs.x)
            kept = np.concatenate([np.isin(pair_keys(old, nodes), pair_keys(new, nodes)) for old, new in pairs])
            moved = np.count_nonzero(~kept) / max(len(kept), 1)
        return AblationRecord(settings=self.settings, version=VERSION, moved=moved, notes=list(self._notes(problem)))

    def _notes(self, problem: Problem) -> Iterator[str]:
        graphs = self.given.graphs
        if "features" in self.settings:
            if np.array_equal(problem.graphs.x, graphs.x):
                yield "The nodes have equal features, so features=random leaves them as they are."
        elif problem.task != "link" and (names := encodings_in(graphs)):  # A link task's data may have none.
            yield f"Encodings of the true edges stay in {', '.join(names)}. To ablate them, make them in a transform."

    @property
    def _kinds(self) -> np.ndarray:
        graphs = self.given.graphs
        return np.zeros(len(graphs.x), np.int64) if graphs.node_type is None else graphs.node_type

    def _with_edges(self, graphs: Graphs) -> Graphs:
        if "edges" not in self.settings and not graphs.per_edge:
            return graphs
        if self.settings.get("edges") == "none":  # Rewiring keeps the degrees, and so their features stay true.
            graphs = without_degrees(graphs, self.prepared.benchmark.features)
        edges, arrays = self._ablated(global_edges(graphs), graphs.per_edge, None)
        order = np.lexsort((arrays.get("edge_type", edges[0]), edges[1] * len(graphs.x) + edges[0]))
        edges = edges[:, order]
        edge_ptr = edges[1].searchsorted(graphs.node_ptr[: len(graphs.edge_ptr)])
        edges = (edges - graphs.node_ptr[owners(edge_ptr)]).astype(graphs.edges.dtype, order="C")
        arrays = {name: values[order] for name, values in arrays.items()}
        return with_edge_arrays(replace(graphs, edges=edges, edge_ptr=edge_ptr), arrays)

    def _ablated(self, edges: np.ndarray, arrays: Arrays, fold: int | None) -> tuple[np.ndarray, Arrays]:
        """Return new edges [2, edges] and their arrays, in the order of the given ones."""
        if self.settings.get("edges") == "none":
            # The arrays stay, with no rows, so that a model which takes one of them still runs.
            return edges[:, :0], {name: values[:0] for name, values in arrays.items()}
        linked = partial(LinkedPairs.of, edges, self._kinds, arrays.get("edge_type"))
        if "features" in self.settings and arrays:
            arrays = self._shuffled_arrays(arrays, linked().shuffled(stream(self.seed, "edge features", fold)))
        if "edges" not in self.settings:
            return edges, arrays

        def rewired() -> Arrays:
            return {"edges": linked().rewired(owners(self.given.graphs.node_ptr), stream(self.seed, "rewiring", fold))}

        return cached(digest(self.given.key, VERSION, "rewired", self.seed, fold), rewired)["edges"], arrays

    def _shuffled_arrays(self, arrays: Arrays, rows: np.ndarray) -> Arrays:
        """The weights are part of the graph, so they stay in place, and so does a feature that repeats them."""
        shuffled = {name: values if name == "edge_weight" else values[rows] for name, values in arrays.items()}
        if columns := weight_columns(self.prepared.dataset.graphs):
            shuffled["edge_attr"][:, columns] = arrays["edge_attr"][:, columns]
        return shuffled

    def _with_shuffled_nodes(self, graphs: Graphs) -> Graphs:
        """Shuffle across all graphs, since within its own each graph would keep its bag of features."""
        rng = stream(self.seed, "node features")
        rows = shuffled_within(self._kinds, rng)
        changes: dict[str, Any] = {"node_arrays": {name: values[rows] for name, values in graphs.node_arrays.items()}}
        if graphs.pos is not None:
            changes["pos"] = graphs.pos[rng.permutation(len(graphs.pos)) if graphs.shares_topology else rows]
        return replace(graphs, x=graphs.x[rows], **changes)


def _aligned(links: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Order the keys of links so that one which is also a target has that target's place, and is hidden with it."""
    if not len(links):
        return np.arange(0)
    _, kept, places = np.intersect1d(links, targets, return_indices=True)
    rows = np.full(len(links), -1)
    rows[places] = kept
    rows[rows < 0] = np.delete(np.arange(len(links)), kept)
    return rows

"""The inputs of one forward pass. Tensors have a leading run axis, of length 1 where the runs share them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any

import torch
from torch import Tensor

from gnnbench.ops import sparse
from gnnbench.ops.attention import Seats
from gnnbench.ops.features import SparseInput
from gnnbench.ops.graph import Edges, Graph
from gnnbench.ops.neighbours import common_neighbours
from gnnbench.ops.pattern import Index
from gnnbench.tasks.columns import Columns
from gnnbench.tasks.problem import Problem

ARRAY = "array "  # This begins the input that names an array of the data, whose own name may be any.


class NotPackableError(Exception):
    """A model needs something that the runs of this pack cannot each be given. The message says what."""


@dataclass(frozen=True, eq=False)
class Batch:
    """A model names the attributes and stored arrays that it wants, and only those are computed."""

    x: Tensor | SparseInput  # [runs, nodes, features]
    graph: Graph
    # This fetches an array of the data by its name, such as pos or node_type. Most models ask for none.
    stored: Callable[[str], Tensor | None]
    problem: Problem
    picked: Index | None = None  # the output rows that are scored, if not all
    pairs: Index | None = None  # the sources, then the targets, of the node pairs that are scored
    training_links: Edges | None = None  # These are the targets of a link task, whatever carries the messages.
    fetch_walks: Callable[[], Tensor] | None = None  # Only a batch of graphs has random-walk encodings.
    # The other fields serve users' code alone.
    kept: Tensor | None = None  # [runs, edges]: those that `edge_index` lists, if some are hidden or dropped
    counted: Tensor | None = None  # [runs, graphs]: which graphs of a padded batch are real
    collate: Callable[[], dict[str, Any]] = dict  # This fetches what a transform made that is no array.
    y: Tensor | None = None  # [runs, nodes, ...]: the labels that a model may read, and -1 or NaN for the others
    scored_labels: Tensor | None = None  # [runs, items, ...], in a training step of a model with its own loss

    def inputs(self, names: Iterable[str]) -> dict[str, Any]:
        return {
            name: self.array(name.removeprefix(ARRAY)) if name.startswith(ARRAY) else getattr(self, name)
            for name in names
        }

    def array(self, name: str) -> Tensor | None:
        """Fetch a stored array, with its rows in the order of the nodes or of `edge_index`."""
        values = self.stored(name)
        return self._listed(values) if values is not None and name in self.problem.graphs.per_edge else values

    def scored(self, outputs: Tensor) -> Tensor:
        return outputs if self.picked is None else sparse.take(self.picked, outputs)

    @property
    def graph_count(self) -> int:
        return 1 if self.graph.members is None else self.graph.members.size - 1

    @property
    def extras(self) -> dict[str, Any]:
        return self.collate()

    @property
    def scored_rows(self) -> Tensor | None:
        return None if self.picked is None or self.scored_labels is None else self.picked.ids.long()

    @cached_property
    def pos(self) -> Tensor | None:
        return self.stored("pos")

    @cached_property
    def batch(self) -> Tensor:
        if self.graph.members is not None:
            return self.graph.members.ids.long()
        return self.graph.edges.targets.ids.new_zeros(1, self.graph.edges.targets.size).long()

    @cached_property
    def edge_index(self) -> Tensor:
        edges = self.graph.edges
        return self._listed(torch.stack([edges.sources.ids, edges.targets.ids], 2).long()).mT.contiguous()

    @cached_property
    def edge_weight(self) -> Tensor:
        weights, ids = self.graph.weights, self.graph.edges.targets.ids
        return self._listed(torch.ones_like(ids, dtype=self.graph.dtype) if weights is None else weights[..., 0])

    @cached_property
    def x_codes(self) -> Tensor:
        """The features with their codes as the data has them, for a model that embeds them itself."""
        return self._with_codes("x", self.problem.columns)

    @cached_property
    def edge_codes(self) -> Tensor:
        return self._with_codes("edge_attr", self.problem.edge_columns)

    @cached_property
    def edge_features(self) -> Tensor:
        """The data's edge features, and the source's position as seen from the target. With neither, the degrees."""
        stored, edges = self.stored("edge_attr"), self.graph.edges
        columns = [] if stored is None else [self.problem.edge_columns.one_hot(stored)]
        if self.pos is not None and self.problem.offsets:
            # The unit is a graph's own node spacing, so that 75 superpixels and 784 pixels have similar ranges.
            pos = self.pos * self.graph.graph_sizes.sqrt() / 2
            columns.append(sparse.take(edges.sources, pos) - sparse.take(edges.targets, pos))
        return torch.cat(columns, 2) if columns else self.graph.degree_coordinates(edges)

    @property
    def fetch_edge_features(self) -> Callable[[], Tensor]:
        """This serves a model whose settings decide whether it uses them."""
        return lambda: self.edge_features

    @cached_property
    def by_relation(self) -> Edges:
        edges, count, relation = self.graph.edges, self.problem.shape.relations, self.stored("edge_type")
        if relation is None:
            types = self.stored("node_type")
            assert types is not None
            relation = sparse.take(edges.sources, types) * isqrt(count) + sparse.take(edges.targets, types)
        return self.graph.by_relation(relation, count)

    @cached_property
    def common_neighbours(self) -> Edges:
        assert self.pairs is not None
        return common_neighbours(self.graph, self.pairs)

    @cached_property
    def seats(self) -> Seats:
        assert self.graph.members is not None
        return Seats.of(self.graph.members, self.problem.shape.nodes)

    @cached_property
    def walks(self) -> Tensor:
        assert self.fetch_walks is not None
        return self.fetch_walks()

    @cached_property
    def edge_attr(self) -> Tensor:
        """The rows of `edge_features` that go with `edge_index`."""
        return self._listed(self.edge_features)

    @cached_property
    def padding(self) -> tuple[Tensor, ...]:
        """For the nodes, the edges of `edge_index` and the graphs, [runs, rows, 1] of 1 if real and 0 if padding."""
        if (real := self.graph.real) is None or self.counted is None:
            return ()
        edges = real.gather(1, self.edge_index[:, 1, :, None])
        return real, edges, torch.nn.functional.pad(self.counted.to(real.dtype), (0, 1))[..., None]

    @property
    def sorted_pairs(self) -> Tensor:
        return self._sorted_pairs[0]

    @property
    def pair_places(self) -> Tensor:
        return self._sorted_pairs[1]

    @cached_property
    def _sorted_pairs(self) -> tuple[Tensor, Tensor]:
        """Return the pairs [runs, 2, pairs] in an order that says nothing of their labels, and where each one went.

        True links come first in `pairs`, and only they are sure to begin with their lower node.
        """
        assert self.pairs is not None
        nodes, ends = self.pairs.size, self.pairs.ids.long().unflatten(1, (2, -1))
        types = self.stored("node_type")
        ranks = ends if types is None else ends + types[0][ends] * nodes  # Nodes of one kind stay on one side.
        ends = torch.where(ranks[:, :1] <= ranks[:, 1:], ends, ends.flip(1))
        order = (ends[:, 0] * nodes + ends[:, 1]).argsort(stable=True)
        return ends.gather(2, order[:, None].expand_as(ends)), order.argsort()

    def _with_codes(self, name: str, columns: Columns) -> Tensor:
        """Return integers if all the columns are codes, since `nn.Embedding` takes no other type."""
        values = self.array(name)
        assert values is not None
        return values.long() if columns.levels.all() else values

    def _listed(self, per_edge: Tensor) -> Tensor:
        """Leave out the hidden and the dropped edges. Padding edges stay, since they join only padding nodes."""
        if self.kept is None:
            return per_edge
        return per_edge.take_along_dim(self.kept.view(*self.kept.shape, *[1] * (per_edge.ndim - 2)), 1)

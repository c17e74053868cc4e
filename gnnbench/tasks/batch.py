"""The inputs of one forward pass. Tensors have a leading run axis, of length 1 where the runs share them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gnnbench.ops import sparse
from gnnbench.ops.features import SparseInput
from gnnbench.ops.graph import Graph
from gnnbench.ops.pattern import Index
from gnnbench.tasks.columns import Columns
from gnnbench.tasks.problem import Problem


class NotPackableError(Exception):
    """A model needs something that only a run alone can be given. The message says what."""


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

    def inputs(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) if hasattr(self, name) else self.stored(name) for name in names}

    def scored(self, outputs: Tensor) -> Tensor:
        return outputs if self.picked is None else sparse.take(self.picked, outputs)

    @property
    def graph_count(self) -> int:
        return 1 if self.graph.members is None else self.graph.members.size - 1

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
        return self._present(torch.stack([edges.sources.ids, edges.targets.ids], 2).long()).mT.contiguous()

    @cached_property
    def edge_weight(self) -> Tensor:
        weights, ids = self.graph.weights, self.graph.edges.targets.ids
        return self._present(torch.ones_like(ids, dtype=self.graph.dtype) if weights is None else weights[..., 0])

    @cached_property
    def x_codes(self) -> Tensor:
        """The features with their codes as the data has them, for a model that embeds them itself."""
        return self._with_codes("x", self.problem.columns)

    @cached_property
    def edge_codes(self) -> Tensor:
        return self._with_codes("edge_attr", self.problem.edge_columns)

    @cached_property
    def edge_attr(self) -> Tensor | None:
        """The data's edge features, followed by the source's position as seen from the target."""
        stored, edges = self.stored("edge_attr"), self.graph.edges
        columns = [] if stored is None else [self.problem.edge_columns.one_hot(stored)]
        if self.pos is not None:
            # The unit is a graph's own node spacing, so that 75 superpixels and 784 pixels have similar ranges.
            pos = self.pos * self.graph.graph_sizes.sqrt() / 2
            columns.append(sparse.take(edges.sources, pos) - sparse.take(edges.targets, pos))
        return torch.cat(columns, 2) if columns else None

    @cached_property
    def edge_features(self) -> Tensor:
        """For layers that need edge features: the data's if it has any, and otherwise the degrees at both ends."""
        return self.graph.degree_coordinates(self.graph.edges) if self.edge_attr is None else self.edge_attr

    def _with_codes(self, name: str, columns: Columns) -> Tensor:
        """Return integers if all the columns are codes, since `nn.Embedding` takes no other type."""
        values = self.stored(name)
        assert values is not None
        return values.long() if columns.levels.all() else values

    def _present(self, per_edge: Tensor) -> Tensor:
        """Leave out the hidden links. Padding edges stay, since they join only padding nodes."""
        live = self.graph.live
        if live is None or self.graph.real is not None:
            return per_edge
        if len(live) > 1:
            raise NotPackableError("each run hides other links")
        return per_edge[:, live[0, :, 0] > 0]

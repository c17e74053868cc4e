"""Finds the common neighbours of pairs of nodes on the device, without waiting for it."""

import torch
from torch import Tensor

from gnnbench.ops.graph import Edges, Graph
from gnnbench.ops.pattern import Index, Pattern


def common_neighbours(graph: Graph, pairs: Index) -> Edges:
    """Return edges from nodes to pairs, each weighted by the product of the node's two edges to the pair's ends.

    The candidates are the neighbours of the end that has fewer, and those that the other end lacks get weight 0.
    `pairs` lists all sources, and then all targets.
    """
    edges, targets, nodes, count = graph.edges, graph.edges.targets, pairs.size, pairs.entries // 2
    blocks = max(pairs.blocks, targets.blocks, 1 if edges.weights is None else len(edges.weights))

    def at(values: Tensor, places: Tensor) -> Tensor:
        return values.expand(blocks, -1).gather(1, places)

    degrees = targets.counts(torch.int64)[..., 0]
    ends = pairs.ids.long().expand(blocks, -1)
    counts, order = at(degrees, ends).unflatten(1, (2, count)).sort(dim=1, stable=True)
    (listed, other), counts = ends.unflatten(1, (2, count)).gather(1, order).unbind(1), counts[:, 0]
    stops = counts.cumsum(1)
    # A GPU cannot be asked how many candidates there are, so it gets places for the most that there can be.
    size = int(stops[:, -1].max()) if stops.is_cpu else count * targets.longest
    place = torch.arange(size, device=ends.device).expand(blocks, -1).contiguous()
    pair = torch.searchsorted(stops, place, right=True).clamp_(max=count - 1)
    shifts = at(degrees.cumsum(1), listed) - stops
    first = (at(shifts, pair) + place) % targets.entries  # Spare places go round the edges.
    neighbour = at(edges.sources.ids, first)
    keys = (targets.ids.long() * nodes + edges.sources.ids).expand(blocks, -1).contiguous()
    wanted = at(other, pair) * nodes + neighbour
    second = torch.searchsorted(keys, wanted).clamp_(max=targets.entries - 1)
    shares = ((at(keys, second) == wanted) & (place < stops[:, -1:])).to(graph.dtype)
    if edges.weights is not None:
        shares = shares * at(edges.weights[..., 0], first) * at(edges.weights[..., 0], second)
    return Edges(Pattern(Index(pair, count, True, size), Index(neighbour, nodes, False, size)), shares[..., None])

"""DropEdge (Rong et al. 2020): each training step passes its messages without a random share of the edges."""

from dataclasses import replace

import torch
from torch import Tensor

from gnnbench.tasks.batch import Batch

PRIME = 2**31 - 1


def drop_edges(batch: Batch, rate: float, draws: Tensor, exact: bool) -> Batch:
    """`draws` [runs, nodes] are whole numbers below `PRIME`. With `exact`, all runs and steps keep equally many edges.

    An edge's lot is the product of its nodes' draws, and so both directions of a link go together.
    """
    graph, edges, kept = batch.graph, batch.graph.edges, batch.kept
    at_source, at_target = (draws.take_along_dim(end.ids.long(), 1) for end in (edges.sources, edges.targets))
    lots = at_source * at_target % PRIME
    if exact:
        listed = lots if kept is None else lots.take_along_dim(kept, 1)
        staying = listed.argsort(stable=True)[:, round(rate * listed.shape[1]) :].sort().values
        kept = staying if kept is None else kept.take_along_dim(staying, 1)
        stays = torch.zeros_like(lots).scatter_(1, kept, 1)
    else:
        stays = lots >= int(rate * PRIME)
    return replace(batch, graph=graph.with_only(stays[..., None].to(graph.dtype)), kept=kept)

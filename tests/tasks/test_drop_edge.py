"""DropEdge takes whole links out of each training step, and none out of evaluation."""

from dataclasses import replace

import pytest
import torch
import toys
from own_models import entry_plan, train
from torch_geometric.nn import GCNConv

from gnnbench.tasks.base import Needs


def edges_of(batch, row):
    edges, live = batch.graph.edges, batch.graph.live[row, :, 0] > 0
    return torch.stack([end.ids[row % end.blocks][live] for end in (edges.sources, edges.targets)]).long()


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("task", ["node", "graph", "link"])
def test_each_run_and_step_drops_its_own_share(task, listed):
    trainer = toys.trainer(toys.plan("gcn", task, drop_edge=0.3))
    loader = trainer.task.loader(replace(trainer.loader.config, needs=Needs(edge_index=listed)))
    size, shares, kept = next(loader.steps(1)), [], set()
    torch.manual_seed(0)
    for _ in range(30):
        batch, whole = loader.step(size)[0], loader.training_batch(size)[0].graph
        shares.append(
            batch.graph.live.sum() / (3 * whole.edges.targets.entries if whole.live is None else whole.live.sum())
        )
        for row in range(3):
            edges = set(map(tuple, edges_of(batch, row).T.tolist()))
            kept.add(frozenset(edges))
            if task == "link":  # An exact count may end between a link's two directions.
                assert len(edges - {edge[::-1] for edge in edges}) <= listed
            if listed:
                real = batch.padding[1][row, :, 0] > 0 if task == "graph" else slice(None)
                assert torch.equal(batch.edge_index[row][:, real], edges_of(batch, row))
    assert len(kept) == 90 and sum(shares) / 30 == pytest.approx(0.7, abs=0.02)
    assert all(batch.kept is None and (task == "graph" or batch.graph.live is None) for batch in trainer.val_batches)


def test_gcn_normalises_the_graph_that_is_left():
    trainer = toys.trainer(toys.plan("gcn", "node", [{}], drop_edge=0.5))
    batch, conv, x = trainer.loader.step(None)[0], GCNConv(4, 4, bias=False), torch.randn(40, 4)
    torch.testing.assert_close(batch.graph.normalized.spread(conv.lin(x)), conv(x, edges_of(batch, 0)))


@pytest.mark.parametrize("task", ["node", "graph", "link"])
@pytest.mark.parametrize("model", ["Plain", "pyg:GCNConv"])
def test_users_models_stay_packed(model, task):
    outcomes, path, note = train(entry_plan(model, task, runs=3, drop_edge=0.3))
    assert (path, note, {outcome.status for outcome in outcomes}) == ("packed", "", {"ok"})

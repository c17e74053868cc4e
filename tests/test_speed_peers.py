"""The speed benchmark is fair only if its plain loop trains the networks that gnnbench does."""

import runpy
from pathlib import Path

import pytest
import torch
import toys
from plain import Solo

from gnnbench.models.registry import MODELS

PeerNet = runpy.run_path(Path(__file__).parents[1] / "benchmarks/speed/plain.py")["Net"]
TIMED = [("gcn", "node"), ("gat", "node"), ("gin", "graph")]


@pytest.mark.parametrize(
    ("name", "task", "changes"), [(n, task, own) for n, task in TIMED for own in ({}, *MODELS[n].architectures(task))]
)
def test_the_plain_loops_network_is_the_skeleton(name, task, changes):
    plan = toys.plan(name, task, [{}], **changes | {"dropout": 0.0})
    solo = Solo(plan, plan.runs[0], torch.float32)
    peer, data = PeerNet(name, plan.problem.shape.features, 3, solo.p), solo.data(range(3, 20))
    for theirs, ours in zip(peer.parameters(), solo.net.parameters(), strict=True):
        theirs.data.copy_(ours)
    torch.testing.assert_close(peer(data.x, data.edge_index, data.batch), solo.net(data))

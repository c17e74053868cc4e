"""A user's model on the null GPU. What vetting would read from the device is fixed here, and the rest is real."""

import own_models
import pytest

from gnnbench.engine import jobs, vetting

pytestmark = pytest.mark.nullgpu
WHOLE_MODEL = f"{own_models.TRAPS.parents[2] / 'benchmarks/speed/users_models.py'}:UsersGCN"


@pytest.mark.parametrize("agrees", [True, False])
@pytest.mark.parametrize(
    ("model", "task"),
    [("pyg:SAGEConv", "graph"), ("pyg:ChebConv", "node"), ("pyg:ChebConv", "link"), (WHOLE_MODEL, "node")],
)
def test_it_is_vetted_and_trains_without_capture(model, task, agrees, monkeypatch, counted):
    monkeypatch.setattr(vetting, "_verdicts", {})
    monkeypatch.setattr(vetting, "_refuse_stale_graphs", lambda *_: None)
    monkeypatch.setattr(vetting, "close", lambda *_: agrees)
    arguments = {"K": 2} if "Cheb" in model else {}
    plan = own_models.plan(own_models.model_of(model, **arguments), task, **arguments)
    (packs,), _ = jobs.run_job([plan], "cuda")
    assert [(pack.path, pack.note) for pack in packs] == (
        [("packed", "")] if agrees else [("alone", "in a pack its outputs differ from plain execution")] * 3
    )
    assert counted().captures == 0 < counted().kernels

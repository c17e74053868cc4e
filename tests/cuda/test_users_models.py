"""A user's model on the null GPU. What vetting would read from the device is fixed here, and the rest is real."""

from dataclasses import replace

import own_models
import pytest

from gnnbench.engine import jobs, probes, vetting

pytestmark = pytest.mark.nullgpu
WHOLE_MODEL = f"{own_models.TRAPS.parents[2] / 'benchmarks/speed/users_models.py'}:UsersGCN"


@pytest.fixture(autouse=True)
def unread(monkeypatch):
    monkeypatch.setattr(vetting, "_verdicts", {})
    monkeypatch.setattr(vetting, "refuse_stale_graphs", lambda *_: None)
    monkeypatch.setattr(probes, "close", lambda *_: True)


def trained(plan):
    (packs,), _ = jobs.run_job([plan], "cuda")
    return [(pack.path, pack.note) for pack in packs]


@pytest.mark.parametrize(
    ("model", "task", "runs"),
    [
        *(("pyg:GATv2Conv", task, 3) for task in ("node", "graph", "link")),
        *((WHOLE_MODEL, task, runs) for task in ("node", "link") for runs in (1, 3)),
        ("TakesGraphCount", "graph", 3),
        ("DotDecoder", "link", 3),
        ("OwnLoss", "node", 1),
    ],
)
def test_its_steps_are_captured(model, task, runs, counted):
    plan = own_models.entry_plan(model, task, runs, epochs=5, drop_edge=0.1)
    assert trained(plan) == [("packed" if runs > 1 else "alone", "")]
    assert counted().captures >= 2


def test_runs_with_their_own_dropout_rates_are_captured_together(counted):
    plan = own_models.entry_plan(f"{own_models.TRAPS}:Normed", "node", 3, epochs=5)
    runs = [replace(run, params=run.params | {"dropout": 0.2 * i}) for i, run in enumerate(plan.runs, 1)]
    assert trained(plan.of(runs)) == [("packed", "")] and counted().captures == 2


def test_a_pack_that_differs_from_plain_execution_is_split(monkeypatch):
    monkeypatch.setattr(probes, "close", lambda *_: False)
    plan = own_models.entry_plan("pyg:SAGEConv", "graph", 3)
    assert trained(plan) == [("alone", "in a pack its outputs differ from plain execution")] * 3


@pytest.mark.parametrize(
    ("trap", "why"),
    [("CountsSteps", "`steps`"), ("PythonDraws", "`random`"), ("ReadsNumber", "waits"), ("DrawsOnCpu", "on the CPU")],
)
def test_a_step_that_needs_python_is_not_captured(trap, why, counted):
    ((path, note),) = trained(own_models.entry_plan(f"{own_models.TRAPS}:{trap}", "node", epochs=5))
    assert (path, counted().captures) == ("alone", 0) and "not captured" in note and why in note

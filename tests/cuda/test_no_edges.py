"""With `edges=none`, kernels and captured steps get tensors that have no rows."""

from dataclasses import replace

import pytest
import toys

from gnnbench.engine.jobs import run_job
from gnnbench.tasks.problem import Part

pytestmark = pytest.mark.nullgpu


def without_messages(split):
    train = split.train
    return replace(split, train=replace(train, messages=Part(train.items[:0], train.labels[:0])))


@pytest.mark.parametrize("task", ["node", "graph", "link"])
@pytest.mark.parametrize("name", ["gcn", "gat", "gatedgcn"])
def test_a_pack_with_no_edges_is_captured(name, task, counted):
    plan = toys.plan(name, task, epochs=4)
    plan = replace(plan, problem=replace(plan.problem, graphs=plan.problem.graphs.without_edges()))
    if task == "link":
        plan = plan.of([replace(run, split=without_messages(run.split)) for run in plan.runs])
    assert [(pack.path, pack.note) for pack in run_job([plan], "cuda")[0][0]] == [("packed", "")]
    assert counted().replays > 0

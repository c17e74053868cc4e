"""Types and further named arrays reach a model in the order of its nodes and edges."""

from dataclasses import replace

import numpy as np
import pytest
import toys


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("task", ["node", "graph"])
def test_a_batch_gives_types_and_named_arrays_by_name(task, runs):
    plan = toys.plan("gcn", task, [{}] * runs)
    graphs = plan.problem.graphs
    number = np.arange(len(graphs.x))
    sources = graphs.edges[0] + graphs.node_ptr[:-1].repeat(graphs.edge_counts)
    graphs = replace(graphs, node_type=number % 3, node_arrays={"number": number}, edge_arrays={"source": sources})
    loader = toys.trainer(replace(plan, problem=replace(plan.problem, graphs=graphs))).loader
    batch = loader.step(next(loader.steps(1)))[0]
    given = {name: batch.array(name) for name in ["node_type", "number", "source", "edge_type"]} | batch.inputs(
        ["edge_index"]
    )
    assert given["edge_type"] is None and (given["node_type"] == given["number"] % 3).all()
    agree = given["number"].gather(1, given["edge_index"][:, 0]) == given["source"]
    assert (agree if batch.graph.real is None else agree[batch.graph.edges.weights[..., 0] > 0]).all()

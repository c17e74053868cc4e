"""A tiny problem with the same kinds of data as a real one and none of its labels, on which a model is tried out."""

from dataclasses import replace
from typing import Any

import numpy as np

from gnnbench.digest import digest
from gnnbench.tasks.link import training_edges, with_edge_arrays
from gnnbench.tasks.problem import Part, Problem

NODES, GRAPHS = 23, 4  # No layer is likely to be 23 wide, so an axis of that length is one of nodes.


def excerpt(problem: Problem) -> tuple[Problem, Part]:
    """Return the problem and a training part of it. What a transform has made for a whole graph cannot be cut."""
    graphs = problem.graphs
    if problem.task == "graph":
        return problem, _labelled(problem, np.flatnonzero(graphs.node_counts)[:GRAPHS])
    nodes = min(NODES, len(graphs.x))
    links = np.array([(node, node + step) for step in (1, 3) for node in range(nodes - step)])
    rows = {name: np.resize(values, (2 * len(links), *values.shape[1:])) for name, values in graphs.per_edge.items()}
    weights = None if rows.pop("edge_weight", None) is None else np.ones(len(links), np.float32)
    ring = Part(links, np.ones(len(links), np.int8), weights, rows)
    train = ring if problem.task == "link" else _labelled(problem, np.arange(nodes))
    if problem.shape.extras:
        return problem, train
    node_arrays = {name: values[:nodes] for name, values in graphs.node_arrays.items()}
    first_rows: dict[str, Any] = {
        name: values[:nodes] for name, values in graphs.per_node.items() if name not in node_arrays
    }
    graphs = replace(graphs, **first_rows, node_arrays=node_arrays, node_ptr=np.array([0, nodes]))
    if problem.task == "node" or problem.transformed:
        edges, _, arrays = training_edges(ring)
        graphs = with_edge_arrays(replace(graphs, edges=edges, edge_ptr=np.array([0, edges.shape[1]])), arrays)
    transformed = problem.transformed and replace(problem.transformed, nodes=nodes)
    return replace(problem, key=digest(problem.key, "excerpt"), graphs=graphs, transformed=transformed), train


def _labelled(problem: Problem, items: np.ndarray) -> Part:
    target, numbers = problem.target, np.arange(len(items))
    if target.kind == "classes":
        return Part(items, numbers % target.outputs)
    return Part(items, np.tile(numbers[:, None] % 2, target.outputs).astype(np.float32))

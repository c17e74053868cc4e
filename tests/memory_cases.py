"""Problems that need much memory, in a module that a fresh process can import."""

import re
from pathlib import Path

import numpy as np
import toys

from gnnbench.data.edges import build_graphs
from gnnbench.engine.cost import cost_of
from gnnbench.engine.jobs import run_job
from gnnbench.engine.plans import Plan, Run, Stopping
from gnnbench.models.registry import MODELS
from gnnbench.tasks.problem import Part, Problem, Split
from gnnbench.tasks.targets import Classes, Links


def labelled(task, graphs, items, classes, random):
    y = random.integers(classes, size=items)
    train, val, test = np.split(random.permutation(items), [items * 8 // 10, items * 9 // 10])
    split = Split(0, Part(train, y[train]), Part(val, y[val]), test)
    return Problem(task, task, "accuracy", graphs, Classes(classes)), split


def many_classes(random, nodes=12_000):
    x, edges = random.normal(size=(nodes, 32)).astype("f"), random.integers(nodes, size=(2, 3 * nodes))
    return labelled("node", build_graphs(x, edges, undirected=True)[0], nodes, 1000, random)


def many_graphs(random, count=5000):
    x = np.eye(4, dtype="f")[random.integers(4, size=15 * count)]
    edges = random.integers(15, size=(2, 20 * count)) + 15 * np.arange(count).repeat(20)
    return labelled("graph", build_graphs(x, edges, 15 * np.arange(count + 1), undirected=True)[0], count, 2, random)


def large_graphs(random, count=40, size=500):
    x, edges = np.ones((size * count, 1), "f"), random.integers(size, size=(2, 2 * size * count))
    edges += size * np.arange(count).repeat(2 * size)
    return labelled("graph", build_graphs(x, edges, size * np.arange(count + 1), undirected=True)[0], count, 2, random)


def many_relations(random, nodes=12_000):
    x, edges = random.normal(size=(nodes, 32)).astype("f"), random.integers(nodes, size=(2, 3 * nodes))
    graphs = build_graphs(x, edges, undirected=False, edge_type=random.integers(30, size=3 * nodes))[0]
    return labelled("node", graphs, nodes, 3, random)


def many_links(random, nodes=20_000):
    graphs = build_graphs(np.ones((nodes, 1), "f"), np.zeros((2, 0), int), undirected=True)[0]
    val, test, train = np.split(random.integers(nodes, size=(3 * nodes, 2)), [nodes // 4, nodes // 2])
    split = Split(0, Part(train, np.ones(len(train))), Part(val, np.arange(len(val)) < 100), test)
    return Problem("many links", "link", "roc_auc", graphs, Links()), split


def hub(random, degree=60_000):
    """The last node is linked to all others, and these have a few links among them."""
    spokes = np.stack([np.arange(degree), np.full(degree, degree)], 1)
    links = random.permutation(np.vstack([spokes, random.integers(degree, size=(3 * degree, 2))]))
    graphs = build_graphs(np.ones((degree + 1, 1), "f"), np.zeros((2, 0), int), undirected=True)[0]
    val, test, train = np.split(links, [degree // 5, degree // 2])
    split = Split(0, Part(train, np.ones(len(train))), Part(val, np.arange(len(val)) < 100), test)
    return Problem("hub", "link", "roc_auc", graphs, Links()), split


def resident(key):
    return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def plan_of(name, case):
    problem, split = case(np.random.default_rng(0))
    run = Run("run", 0, MODELS[name].defaults(problem.task), split)
    return Plan(problem, MODELS[name], Stopping(2, 0, "metric"), [run])


def measure(name, case):
    """Return the bytes that a run is planned at, and those that it adds to its process at the peak."""
    plan = plan_of(name, case)
    run_job([toys.plan(name, plan.problem.task, [{}])], "cpu")  # This loads the libraries.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    ((finished,),), _ = run_job([plan], "cpu")
    assert finished.outcomes["run"].status == "ok"
    return cost_of(plan).bytes(1, cuda=False), resident("VmHWM") - before

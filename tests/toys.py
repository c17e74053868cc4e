"""Tiny problems, and packs on them, for tests that drive the engine directly."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from gnnbench.data.edges import build_graphs
from gnnbench.engine.plans import Plan, Run, Stopping
from gnnbench.engine.streams import Stream
from gnnbench.engine.training import Trainer
from gnnbench.models.base import Trained
from gnnbench.models.registry import MODELS
from gnnbench.tasks.problem import Part, Problem, Split
from gnnbench.tasks.registry import TASKS
from gnnbench.tasks.targets import Classes, Labels, Links, Numbers

CPU = torch.device("cpu")
TRAINED = [(name, task) for name, model in MODELS.items() if isinstance(model, Trained) for task in model.tasks]


def random_edges(random, nodes, count):
    """Directed, and never touching the last node."""
    return random.integers(max(nodes - 1, 1), size=(2, count))


def link_split(fold, links, others):
    val = Part(np.vstack([links[:10], others[:10]]), np.repeat([1, 0], 10))
    return Split(fold, Part(links[20:], np.ones(len(links) - 20)), val, np.vstack([links[10:20], others[10:]]))


@cache
def toy(task, metric=None, columns=0):
    """Return a problem and three splits. With `columns`, each item has so many labels or numbers, with gaps.

    Node and link features are sparse. Graphs are directed, and some are degenerate.
    """
    random = np.random.default_rng(0)
    metric = metric or ("roc_auc" if task == "link" else "accuracy")
    target = Links() if task == "link" else Classes(3)
    if metric in ("mae", "rmse", "r2"):
        target = Numbers(columns or 1, absolute=metric == "mae")
    elif columns:
        target = Labels(columns)
    if task == "graph":
        sizes = np.array([1, 0, 2, *random.integers(3, 12, 27)])
        ptr = np.concatenate([[0], sizes.cumsum()])
        edges = np.hstack([random_edges(random, n, 3 * n) + first for n, first in zip(sizes, ptr, strict=False)])
        x, pos = random.normal(2, 3, (ptr[-1], 5)).astype("f"), random.random((ptr[-1], 2)).astype("f")
        x[:, 3:] = x[:, 3:] > 2
        graphs = build_graphs(x, edges, ptr, undirected=False, pos=pos)[0]
    else:
        x = (random.random((40, 50)) * (random.random((40, 50)) < 0.1)).astype("f")
        edges = random_edges(random, 40, 120)
        graphs = build_graphs(x, edges[:, :0] if task == "link" else edges, undirected=False)[0]
    kinds = ("continuous",) * 3 + ("binary",) * 2 if task == "graph" else ()
    problem = Problem(f"{task} {metric} {columns}", task, metric, graphs, target, kinds, scaled=task == "graph")
    if task == "link":
        links = np.unique(np.sort(edges.T[edges[0] != edges[1]]), axis=0)
        return problem, [
            link_split(fold, random.permutation(links), random.integers(40, size=(20, 2))) for fold in range(3)
        ]
    count = 30 if task == "graph" else 40
    y = random.integers(3, size=count) if target.kind == "classes" else random.normal(5, 2, count).astype("f")
    if columns:
        y = random.normal(5, 2, (count, columns))
        y = np.where(random.random(y.shape) < 0.2, np.nan, y > 5 if target.kind == "labels" else y).astype("f")
    parts = [np.split(random.permutation(count), [18 + fold, 24]) for fold in range(3)]
    return problem, [Split(i, Part(a, y[a]), Part(b, y[b]), c) for i, (a, b, c) in enumerate(parts)]


def settings(name, task, **changes):
    """A small model with no dropout."""
    small = {"hidden": 8, "heads": 2, "embedding": 6, "batch_size": 8, "dropout": 0.0, "attention_dropout": 0.0}
    small |= {"layers": 3 if name == "gcnii" else 2, "hops": 2, "weight_decay": 1e-3, "inner_dropout": 0.0}
    given = {key: value for key, value in (small | changes).items() if key in MODELS[name].hyperparameters(task)}
    return MODELS[name].defaults(task) | given


def plan(name, task, each=({}, {}, {}), epochs=3, patience=0, metric=None, columns=0, **changes):
    """One run for each entry of `each`, with its own seed, fold and learning rate."""
    problem, splits = toy(task, metric, columns)
    runs = [
        Run(f"run {i}", 10 + i, settings(name, task, **{"lr": 0.01 * (i + 1)} | changes | own), splits[i % 3])
        for i, own in enumerate(each)
    ]
    if name == "rgcn":
        graphs = replace(problem.graphs, node_type=np.arange(len(problem.graphs.x)) % 2)
        problem = replace(problem, key=f"{problem.key} typed", graphs=graphs)
    return Plan(problem, MODELS[name], Stopping(epochs, patience, "metric"), runs)


def with_edge_types(plan):
    """Give each edge of the plan's problem, or each direction of each training link, one of three types."""

    def types(count):
        return np.random.default_rng(count).integers(3, size=count)

    graphs, runs = plan.problem.graphs, plan.runs
    graphs = replace(graphs, edge_type=np.array([2]) if plan.problem.task == "link" else types(graphs.edges.shape[1]))
    if plan.problem.task == "link":
        trains = [replace(r.split.train, edge_arrays={"edge_type": types(2 * len(r.split.train.items))}) for r in runs]
        runs = [replace(run, split=replace(run.split, train=train)) for run, train in zip(runs, trains, strict=True)]
    return replace(plan, problem=replace(plan.problem, key=f"{plan.problem.key} edges", graphs=graphs), runs=runs)


def weighted(plan, unit=1):
    """Give each edge of the plan's problem, or each training link, a weight of 1, 2 or 3 times `unit`."""

    def weights(count):
        return (np.random.default_rng(count).integers(1, 4, count) * unit).astype("f")

    graphs, runs = plan.problem.graphs, plan.runs
    problem = replace(plan.problem, graphs=replace(graphs, edge_weight=weights(graphs.edges.shape[1])))
    if problem.task == "link":
        trains = [replace(run.split.train, weights=weights(len(run.split.train.items))) for run in runs]
        runs = [replace(run, split=replace(run.split, train=train)) for run, train in zip(runs, trains, strict=True)]
    return replace(plan, problem=problem, runs=runs)


def trainer(plan, dtype=torch.float32, stream=None):
    return Trainer(plan, TASKS[plan.problem.task](plan.problem, CPU, dtype), stream or Stream(plan.seed))


def finish(trainer):
    for _ in trainer.train():
        pass
    return [trainer.outcomes[run.key] for run in trainer.plan.runs]

"""Tiny generated problems, on which `check` tries a model and `doctor` tries a GPU."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from gnnbench.data.dataset import ColumnKind
from gnnbench.data.edges import build_graphs
from gnnbench.data.serialize import content_digest
from gnnbench.digest import digest
from gnnbench.engine.plans import Plan, Run, Stopping
from gnnbench.models.base import Hyper, Model
from gnnbench.spec.benchmark import TaskName
from gnnbench.tasks.problem import Part, Problem, Split
from gnnbench.tasks.targets import Classes, Links

FEATURES = 40


@dataclass(frozen=True)
class Sample:
    """Rings with random chords and mostly-zero features: one graph of 30 nodes, or 24 graphs of 5 to 11 nodes."""

    task: TaskName
    x: np.ndarray
    pos: np.ndarray | None
    links: np.ndarray  # [links, 2]
    node_ptr: np.ndarray
    numbers: np.ndarray  # what each node is called
    codes: tuple[int, int] = (0, 0)  # Nodes and edges may have so many columns of codes, in place of the features.
    classes: int = 3

    @classmethod
    def of(cls, task: TaskName, positioned: bool = False) -> Self:
        random = np.random.default_rng(0)
        ptr = np.cumsum([0, *(random.integers(5, 12, 24) if task == "graph" else [30])])
        pairs = (pair for graph in map(range, ptr, ptr[1:]) for pair in combinations(graph, 2))
        links = np.array([(a, b) for a, b in pairs if b == a + 1 or random.random() < 0.15])
        x = random.random((ptr[-1], FEATURES), np.float32) + 0.5
        x *= random.random(x.shape).argsort(1) < 5
        pos = random.random((len(x), 2), np.float32) if positioned else None
        return cls(task, x, pos, links, ptr, np.arange(len(x)))

    def renumbered(self) -> Self:
        graph = np.arange(len(self.node_ptr) - 1).repeat(np.diff(self.node_ptr))
        return replace(self, numbers=np.lexsort((np.random.default_rng(1).random(len(graph)), graph)))

    def with_isolated_nodes(self) -> Self:
        """Cut off the first two nodes of each graph. If there are many graphs, the first also loses all its edges."""
        cut = np.r_[self.node_ptr[:-1], self.node_ptr[:-1] + 1, np.arange(self.node_ptr[1] * (self.task == "graph"))]
        return replace(self, links=self.links[~np.isin(self.links, cut).any(1)])

    def problem(self) -> Problem:
        links, order = self.numbers[self.links], self.numbers.argsort()
        edges, pos = links.T[:, : 0 if self.task == "link" else None], None if self.pos is None else self.pos[order]
        atoms, bonds = self.codes
        x = (self.x[order, :atoms] > 0).astype(np.float32) if atoms else self.x[order]
        edge_attr = np.ones((edges.shape[1], bonds), np.float32) if bonds and self.task != "link" else None
        graphs = build_graphs(x, edges, self.node_ptr, undirected=True, pos=pos, edge_attr=edge_attr)[0]
        metric, target = ("roc_auc", Links()) if self.task == "link" else ("accuracy", Classes(self.classes))
        kinds: tuple[ColumnKind, ...] = ("code",)
        key = digest(self.task, links.tolist(), content_digest(graphs), self.codes, self.classes)
        return Problem(key, self.task, metric, graphs, target, kinds * atoms, kinds * bonds)

    def plan(self, model: Model, params: Hyper, runs: int = 1, epochs: int = 2) -> Plan:
        """Make trials if there are several runs, since these can be packed in more cases than final runs."""
        if self.task == "link":
            links, pairs = self.numbers[self.links], self.numbers[np.arange(24).reshape(2, -1).T]
            parts = Part(links, np.ones(len(links), np.int8)), Part(pairs, (np.arange(12) < 6).astype(np.int8))
        else:
            items, labels = np.arange(24) if self.task == "graph" else self.numbers[:24], np.arange(24) % self.classes
            parts = Part(items[:15], labels[:15]), Part(items[15:], labels[15:])
        problem = (
            model.transform.applied(self.problem(), parts[0], None, quiet=True) if model.transform else self.problem()
        )
        split = Split(0, *parts, parts[1].items if runs == 1 else None)
        return Plan(problem, model, Stopping(epochs, 0, "metric"), [Run(str(i), i, params, split) for i in range(runs)])

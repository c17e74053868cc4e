"""Saved results name their data by its digests, so a definition of version 0.1.0 must give the same ones still."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from gnnbench.data.dataset import Graphs
from gnnbench.data.serialize import encode
from gnnbench.data.user.memory import from_frames, from_pyg
from gnnbench.data.user.migration import migrated
from gnnbench.digest import digest
from gnnbench.planning.requests import DEFAULTS, Request
from gnnbench.spec.benchmark import Benchmark
from gnnbench.verification.rebuild import Rebuilder

ROWS = np.arange(60)
PAIRS = np.c_[ROWS, ROWS // 3 * 3 + (ROWS + 1) % 3]  # twenty triangles
X = np.c_[ROWS % 7 / 4, ROWS % 2, ROWS % 5]
EDGES = pd.DataFrame({"source": PAIRS[:, 0], "target": PAIRS[:, 1], "weight": ROWS % 4})
NODES = pd.DataFrame({"id": ROWS, "label": ROWS // 3 % 2, "size": np.where(ROWS % 9, X[:, 0], np.nan)})
NODES = NODES.assign(kind=np.array(["a", "b", ""])[ROWS % 3], split=np.array(["train", "val", "test"])[ROWS // 20])

TABLES = {"source": "tables", "edges": "edges.csv", "nodes": "nodes.csv"}
ROW_SCALED = {"features": {"scaling": "rows"}}
LINKS = {"task": "link", "metric": "roc_auc", "protocol": {"kind": "links", "splits": 2}}
FILES = {
    "csv": {"data": TABLES, "protocol": {"kind": "given"}},
    "csv, row-normalised": {"data": TABLES} | ROW_SCALED,
    "csv regression": {"data": TABLES | {"label": "size"}, "metric": "mae", "protocol": {"kind": "holdout"}},
    "csv graphs": {"data": TABLES | {"nodes": "atoms.csv"}, "task": "graph", "subset": {"size": 12}},
    "csv links": {"data": {"source": "tables", "edges": "edges.csv"}} | LINKS,
    "npz": {"data": {"source": "npz", "path": "numbers.npz", "directed": True}},
    "npz words": {"data": {"source": "npz", "path": "words.npz"}},
    "npz words, row-normalised": {"data": {"source": "npz", "path": "words.npz"}} | ROW_SCALED,
    "tu": {"data": {"source": "tu-folder", "path": "."}, "task": "graph"},
    "digits, row-normalised": {"data": {"source": "digits", "form": "grid"}, "task": "graph"} | ROW_SCALED,
}
RELEASED_KEYS = {
    "tables": """directed edge_source edge_target weight id graph label split features categorical ignore
        edges nodes graphs header decimal""",
    "npz": "directed path",
    "tu-folder": "directed path label",
    "memory": "directed",
    "digits": "form",
}
# Each is the digest of the data, the folds and the dumped definition, as version 0.1.0 computed it.
KEPT = {
    "csv": "f71e1163029b95c5f4bce399f4bac952",
    "csv, row-normalised": "7c39668dd9ec872f63665cd12687e5e7",
    "csv regression": "df50a29a16c09df2c6b4f1d6fb8e3e84",
    "csv graphs": "7fe084a1e32e3c53831168bbfdfc6b05",
    "csv links": "cc1883afa846938095eda703b9dc07aa",
    "npz": "50d0c286369cddd64e9d0f61eaa6ff85",
    "npz words": "af09cde2c3788ee121a3c947c6f34e47",
    "npz words, row-normalised": "fd01244ff0057a4968d9bedd8b8af65d",
    "tu": "861d85ce032c2303f7a8cb463a34a5d8",
    "digits, row-normalised": "36bc730b22d369466b602321d0998d4a",
    "frames": "7d0c84655ce6a4c60e682e870b2d5980",
    "pyg": "2c2a1bdb6539cba889f7952fdbc7ac8a",
    "pyg graphs": "ff208b5fbf79561359e4034f9312333f",
}


def write_files():
    EDGES.to_csv("edges.csv", index=False)
    NODES.to_csv("nodes.csv", index=False)
    NODES.drop(columns="split").assign(graph=ROWS // 3)[::-1].to_csv("atoms.csv", index=False)
    np.savez("numbers.npz", edges=PAIRS, node_features=X, node_labels=ROWS % 3 - 1)
    np.savez("words.npz", edges=PAIRS, node_features=np.eye(60, 120) * 3 + np.eye(60, 120, 60), node_labels=ROWS % 2)
    parts = {"A": PAIRS + 1, "graph_indicator": ROWS // 3 + 1, "graph_labels": ROWS[:20] % 2}
    for name, values in (parts | {"node_attributes": X, "node_labels": ROWS % 4, "edge_labels": ROWS % 2}).items():
        np.savetxt(f"T_{name}.txt", values, "%g", ", ")


def in_memory(name):
    if name == "frames":
        return from_frames(EDGES, NODES, folds=2)
    x, edges = torch.tensor(X), torch.tensor(PAIRS.T)
    if name == "pyg":
        return from_pyg(Data(x, edges, x[:, :2], torch.arange(60) % 3, pos=x[:, 1:]), folds=2)
    return from_pyg([Data(edge_index=edges[:, :size], y=size / 2, num_nodes=60) for size in range(1, 13)], folds=2)


def released_definition(benchmark):
    """Return what version 0.1.0 recorded, which had fewer options, and no folds that kept twins together."""
    definition = benchmark.model_dump(mode="json")
    kept = RELEASED_KEYS[benchmark.data.source].split()
    definition["data"] = {key: value for key, value in definition["data"].items() if key in ("source", *kept)}
    definition["protocol"].pop("grouped", None)
    definition["protocol"] |= {"grouped": False} if benchmark.protocol.kind == "cv" else {}
    return definition


@pytest.mark.parametrize("name", [*FILES, "frames", "pyg", "pyg graphs"])
def test_a_definition_of_the_first_release_gives_its_data_and_folds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name in FILES:
        write_files()
        usual = {"name": "case", "task": "node", "metric": "accuracy", "protocol": {"kind": "cv", "folds": 2}}
        benchmark, stand_ins = Benchmark.parse(usual | {"features": {"scaling": "none"}} | FILES[name]), []
    else:
        given = in_memory(name)
        benchmark, stand_ins = given.benchmark, [Request(given.benchmark, DEFAULTS, given=given.dataset)]
    definition = released_definition(benchmark)
    if name == "pyg graphs":  # Version 0.1.0 chose no scaling for data without a continuous column.
        definition["features"]["scaling"] = "none"
    result = Rebuilder(None, [], stand_ins)._load(Benchmark.parse(migrated(definition))).prepared
    assert digest(result.data_digest, result.split_digests, definition) == KEPT[name]
    today = benchmark.model_dump(mode="json")
    assert Benchmark.parse(migrated(today)).model_dump(mode="json") == today


def test_a_new_field_counts_only_once_it_is_filled():
    @dataclass(frozen=True, eq=False)
    class Extended(Graphs):
        times: np.ndarray | None = None
        extras: dict = field(default_factory=dict)

    arrays = np.ones((2, 1)), np.array([0, 2]), np.zeros((2, 0)), np.array([0, 0])
    _, before = encode(Graphs(*arrays), repr)
    assert encode(Extended(*arrays), repr)[1] == before
    assert encode(Extended(*arrays, times=np.ones(2)), repr)[1].keys() - before.keys() == {"times"}

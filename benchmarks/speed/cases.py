"""The work that is timed. Early stopping is off on both sides."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

USERS = Path(__file__).with_name("users_models.py")
# The classic GIN-64 and a plain link GCN, with none of the options that are slow in stock PyG.
GIN = {"dropout": 0.0, "pooling": "sum", "residual": False}
# The skeleton's defaults for graphs, in place of OGB's wide recipe.
GINE = {"layout": "usual", "layers": 3, "hidden": 64, "dropout": 0.1, "residual": True, "pooling": "mean+max"}
LINK_GCN = {"hide_targets": False}


@dataclass(frozen=True)
class Size:
    target: float  # times the case's peer
    seeds: int = 1
    folds: int | None = None
    trials: int = 0
    benchmark: str | None = None  # in place of the case's


@dataclass(frozen=True)
class Case:
    benchmark: str
    model: str
    epochs: int
    cuda: Size
    cpu: Size | None  # On a CPU, searches.py times the pruned searches.
    settings: dict[str, Any] = field(default_factory=dict)
    against: str = "plain"  # the peer that the target is for
    prune: bool = False  # The peer then trains the same trials, but each to its end.


CASES = {
    "cora-gcn": Case("cora", "gcn", 200, Size(150, 100), Size(70, 20)),
    "cora-gat": Case("cora", "gat", 200, Size(60, 100), Size(10, 20)),
    "cora-link": Case("cora-link", "gcn", 200, Size(60, 10), Size(5, 1), LINK_GCN),
    "enzymes": Case("enzymes", "gin", 100, Size(120, 10), Size(3.5, 1), GIN),
    "enzymes-search": Case("enzymes", "gin", 100, Size(50, 3, 10, 32), Size(2, 1, 2, 8)),
    "imdb-search": Case("imdb-binary", "gin", 100, Size(50, 3, 10, 32), Size(2, 1, 2, 8)),
    "cora-cv-search": Case("cora-cv", "gcn", 200, Size(50, 3, 10, 32), Size(15, 1, 2, 8)),
    "enzymes-pruned": Case("enzymes", "gin", 300, Size(200, 3, 10, 32), None, prune=True),
    "cora-cv-pruned": Case("cora-cv", "gcn", 200, Size(200, 3, 10, 32), None, prune=True),
    "mnist-75": Case("mnist-75", "gin", 3, Size(20, 16), Size(3.5, 2, benchmark="mnist-75-10k"), GIN),
    "molecules": Case("hiv", "gine", 3, Size(20, 16), Size(3, 2), GINE),
    "few-molecules": Case("ogbg-molbace", "gine", 20, Size(50, 100), Size(3, 4), GINE),
    "tolokers": Case("tolokers", "gcn", 100, Size(10, 3), Size(2, 1, 4)),
    "users-gcn": Case("cora", f"{USERS}:UsersGCN", 200, Size(25, 100), Size(10, 10)),
    "users-gin-search": Case("enzymes", f"{USERS}:UsersGIN", 100, Size(20, 3, 10, 32), Size(2, 1, 2, 8)),
    "users-link-search": Case("cora-link", "pyg:GATv2Conv", 200, Size(20, 3, 10, 32), Size(8, 1, 2, 8)),
    "users-alone-search": Case(
        "enzymes", f"{USERS}:UsersTopK", 100, Size(1, 3, 2, 32), Size(1, 1, 2, 8), against="processes"
    ),
    "one-cora": Case("cora", "gcn", 200, Size(3), Size(1)),
    "one-enzymes": Case("enzymes", "gin", 100, Size(3, 1, 1), Size(1.3, 1, 1), GIN),
}

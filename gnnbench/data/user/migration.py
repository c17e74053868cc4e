"""Spells out how gnnbench 0.1.0 read and split a benchmark, so that its results can still be rebuilt."""

from typing import Any

# No id names two nodes, nodes have no kinds, no label but a blank is a gap, and only nodes have chosen features.
FIRST_READING: dict[str, Any] = {
    "rules": 1,
    "bipartite": False,
    "unlabelled": (),
    "edge_features": None,
    "graph_features": None,
}
_USERS_SOURCES = ("tables", "npz", "tu-folder", "memory")


def migrated(definition: dict[str, Any]) -> dict[str, Any]:
    """Return a ledger's definition of a benchmark in today's terms. Every later one records its data's `rules`."""
    data = definition.get("data", {})
    if data.get("source") not in _USERS_SOURCES or "rules" in data:
        return definition
    protocol = definition["protocol"]
    if protocol["kind"] in ("holdout", "per-class"):
        protocol = protocol | {"grouped": False}
    options = FIRST_READING if data["source"] in ("tables", "npz") else {"rules": 1}
    return definition | {"data": data | options, "protocol": protocol}

"""Spells out how gnnbench 0.1.0 read and split a benchmark, so that its results can still be rebuilt."""

from typing import Any

FIRST_READING: dict[str, Any] = {"rules": 1, "bipartite": False}
_USERS_SOURCES = ("tables", "npz", "tu-folder", "memory")


def first_reading(source: str) -> dict[str, Any]:
    """Return those options of the first reading that this source has."""
    return FIRST_READING if source in ("tables", "npz") else {"rules": 1}


def migrated(definition: dict[str, Any]) -> dict[str, Any]:
    """Return a ledger's definition of a benchmark in today's terms. Every later one records its data's `rules`."""
    data = definition.get("data", {})
    if data.get("source") not in _USERS_SOURCES or "rules" in data:
        return definition
    protocol = definition["protocol"]
    if protocol["kind"] in ("holdout", "per-class"):
        protocol = protocol | {"grouped": False}
    return definition | {"data": data | first_reading(data["source"]), "protocol": protocol}

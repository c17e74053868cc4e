"""Data beyond these sizes is refused. They all lie well above what full-batch training can use."""

from pathlib import Path

from gnnbench.errors import InputError

LIMITS = {
    "bytes": 8 * 2**30,
    "nodes": 50_000_000,
    "edges": 200_000_000,
    "feature values": 2_000_000_000,
    "classes": 1_000,
    "molecules": 1_000_000,
}


def check_size(where: object, count: int, unit: str, fix: str = "Use a part of the data.") -> None:
    if count > LIMITS[unit]:
        raise InputError(f"{where} has {count:,} {unit}, and the limit is {LIMITS[unit]:,}. {fix}")


def check_file(file: Path) -> None:
    """Refuse, before reading it, a file that is absent or too large."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. Check the path.")
    check_size(file, file.stat().st_size, "bytes")

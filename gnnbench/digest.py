"""Stable digests and seeds, the same in every process and on every machine."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Hash JSON-like values to 32 hex digits."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def seed_for(*parts: object) -> int:
    """Derive a 31-bit seed for one purpose, such as `seed_for(root, "final", fold, repeat)`."""
    return int(digest(*parts), 16) % 2**31

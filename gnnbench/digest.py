"""Stable digests and seeds, the same in every process and on every machine."""

import hashlib
import json


def digest(*parts: object) -> str:
    """32 hex digits for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def seed_for(*parts: object) -> int:
    """A 31-bit seed for one purpose, such as `seed_for(root, "final", fold, repeat)`."""
    return int(digest(*parts), 16) % 2**31

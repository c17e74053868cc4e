"""Data sets and folds as JSON with the arrays set aside: the form that is cached and digested."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Graphs, LinkFold, Links
from gnnbench.digest import digest

_RECORDS = {record.__name__: record for record in (Dataset, Fold, Graphs, LinkFold, Links)}


def encode(value: Any, put: Callable[[np.ndarray], str]) -> Any:
    """`put` turns each array into a name."""
    if isinstance(value, np.ndarray):
        return ["array", put(value)]
    if isinstance(value, tuple):
        return ["tuple", [encode(item, put) for item in value]]
    if type(value) in _RECORDS.values():
        return [type(value).__name__, {name: encode(field, put) for name, field in vars(value).items()}]
    return ["plain", value]


def decode(encoded: Any, get: Callable[[str], np.ndarray]) -> Any:
    kind, content = encoded
    if kind == "array":
        return get(content)
    if kind == "tuple":
        return tuple(decode(item, get) for item in content)
    if kind in _RECORDS:
        return _RECORDS[kind](**{name: decode(field, get) for name, field in content.items()})
    return content


def content_digest(*values: object) -> str:
    return digest(encode(values, _array_digest))


def _array_digest(array: np.ndarray) -> str:
    return digest(array.dtype.str, array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest())

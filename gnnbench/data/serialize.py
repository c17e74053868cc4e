"""Turns data sets and folds into JSON that names their arrays. The cache stores this form, and digests hash it."""

import hashlib
from collections.abc import Callable
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

import numpy as np

from gnnbench.data.dataset import Dataset, Fold, Graphs, LinkFold, Links
from gnnbench.digest import digest

_RECORDS = {record.__name__: record for record in (Dataset, Fold, Graphs, LinkFold, Links)}
# A field at its default is left out, so that adding a field changes no digest. These three are exceptions, because the
# digests in existing results include them even when they are None.
_ALWAYS_WRITTEN = ("edge_attr", "edge_weight", "pos")


def encode(value: Any, put: Callable[[np.ndarray], str]) -> Any:
    """Return `value` as nested [kind, content] lists. `put` takes each array and returns a name for it."""
    if isinstance(value, np.ndarray):
        return ["array", put(value)]
    if isinstance(value, tuple):
        return ["tuple", [encode(item, put) for item in value]]
    if isinstance(value, dict):
        return ["dict", {name: encode(item, put) for name, item in value.items()}]
    if is_dataclass(value):
        written = [field.name for field in fields(value) if _is_written(field, getattr(value, field.name))]
        return [type(value).__name__, {name: encode(getattr(value, name), put) for name in written}]
    return ["plain", value]


def decode(encoded: Any, get: Callable[[str], np.ndarray]) -> Any:
    """Undo `encode`. `get` returns the array that has a given name."""
    kind, content = encoded
    if kind == "plain":
        return content
    if kind == "array":
        return get(content)
    if kind == "tuple":
        return tuple(decode(item, get) for item in content)
    return _RECORDS.get(kind, dict)(**{name: decode(item, get) for name, item in content.items()})


def content_digest(*values: object) -> str:
    return digest(encode(values, _array_digest))


def _is_written(field: Field, value: object) -> bool:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return field.name in _ALWAYS_WRITTEN or isinstance(value, np.ndarray) or value != default


def _array_digest(array: np.ndarray) -> str:
    # The bytes of an array of Python strings are memory addresses, so such an array is hashed as text.
    array = array.astype(str) if array.dtype == object else array
    return digest(array.dtype.str, array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest())

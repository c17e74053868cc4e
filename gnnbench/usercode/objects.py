"""Pickles a class or factory that lives in memory, as in a notebook, and fingerprints all that it refers to.

A hash of the pickle would not do as the fingerprint, because it changes with a cell's name and line numbers. Ledgers
hold these fingerprints, so a change to how they are made would keep `verify` from recognising recorded models.
"""

import dis
import hashlib
import io
import marshal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import lru_cache
from importlib import import_module
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any
from unittest.mock import patch

import cloudpickle
import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.usercode.isolation import is_generated
from gnnbench.usercode.sources import is_local

# Python and PyG add these attributes to a class by themselves, some of them only once the class is used.
_INCIDENTAL = (
    *("__dict__", "__weakref__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__", "_abc_impl"),
    *("_orig_", "_jinja_"),
)


def describe(value: object, names: Mapping[int, str] = {}) -> object:
    """Return plain data that is equal for two values if they agree in all that they hold and refer to.

    An object whose id is among the `names` is described by that name alone.
    """
    return _StateDescriber(names)(value)


def snapshot(target: Callable[..., Any]) -> tuple[bytes, str, list[str]]:
    """Return the pickle of `target`, its fingerprint, and the modules that it uses or imports when it runs."""
    describer, buffer = _Describer(), io.BytesIO()
    try:
        fingerprint = digest(describer(target))
        with ExitStack() as registered:
            # Without this, unpickling in this process would reuse the user's class and freeze its methods' globals.
            registered.enter_context(patch("cloudpickle.cloudpickle._get_or_create_tracker_id", lambda cls: None))
            for module in describer.modules.values():
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            _Pickler(buffer).dump(target)
    except Exception as error:
        raise InputError(
            f"Cannot send {target!r} to the workers: {error}. Put it in a file, and pass './FILE.py:NAME'."
        ) from None
    return buffer.getvalue(), fingerprint, sorted({*describer.modules, *describer.imports} - {"__main__"})


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if is_generated(value):
            return getattr, (MessagePassing, value.__name__, None)
        # cloudpickle takes an attribute such as `self.classes` for a use of `torch.classes`, which it cannot pickle.
        if isinstance(value, ModuleType) and type(value) is not ModuleType:
            return import_module, (value.__name__,)
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, which an error must show.
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _Describer:
    """Describes a value by its content and not by its address, so that every process gets the same description."""

    def __init__(self, names: Mapping[int, str] = {}) -> None:
        self.names = names
        self.modules: dict[str, ModuleType] = {}
        self.imports: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}

    def __call__(self, value: Any) -> object:
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(digest(self(item)) for item in value)
        if isinstance(value, tuple):
            return [self(item) for item in value]
        if id(value) in self.names:
            return self.names[id(value)]
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._parts(value)

    def _parts(self, value: Any) -> object:
        if isinstance(value, list | dict):
            return self(tuple(value.items() if isinstance(value, dict) else value))
        if isinstance(value, Tensor):
            raw = value.detach().to_dense().cpu().flatten().clone().view(torch.uint8)
            return str(value.dtype), tuple(value.shape), hashlib.sha256(raw.numpy().tobytes()).hexdigest()
        if isinstance(value, np.ndarray) and value.dtype != object:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, CodeType):
            self.imports.update(_imports(value))
            return self((value.co_code, value.co_consts, value.co_names, value.co_varnames))
        if isinstance(value, ModuleType):
            return self._is_local(value.__name__) or value.__name__
        if isinstance(value, type | FunctionType) and not self._is_local(value.__module__):
            library = sys.modules.get((value.__module__ or "").partition(".")[0])
            wrapped = self(getattr(value, "__wrapped__", None))
            return value.__module__, value.__qualname__, str(getattr(library, "__version__", "")), wrapped
        if isinstance(value, type):
            members = {
                name: member
                for name, member in vars(value).items()
                if not name.startswith(_INCIDENTAL) and not is_generated(member)
            }
            return self((value.__name__, value.__bases__, members))
        if isinstance(value, FunctionType):
            code, scope = value.__code__, value.__globals__
            used = {name: scope[name] for name in _names(code, "_GLOBAL", "LOAD_NAME") if name in scope}
            # The attributes that it reads from local modules count too, since they may have been set after import.
            local = [vars(m) for m in used.values() if isinstance(m, ModuleType) and self._is_local(m.__name__)]
            reached = [
                {name: held[name] for name in _names(code, "_ATTR", "_METHOD") if name in held} for held in local
            ]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return self((code, value.__defaults__, value.__kwdefaults__, cells, used, reached))
        if isinstance(value, staticmethod | classmethod | property):
            return self(value.fget if isinstance(value, property) else value.__func__)
        with suppress(TypeError):
            made = value.__reduce_ex__(4)  # This is a name, or a tuple whose last parts are iterators.
            return made if isinstance(made, str) else self((*made[:3], *(list(items or ()) for items in made[3:5])))
        return self((type(value), getattr(value, "__dict__", None)))

    def _is_local(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        file = getattr(module, "__file__", None)
        local = module is None or name == "__main__" or bool(file and is_local(file))
        if local and module:
            self.modules[module.__name__] = module
        return local


class _StateDescriber(_Describer):
    """It also sees how far a generator has come and what a function has cached, which are no part of a fingerprint."""

    def _parts(self, value: Any) -> object:
        if isinstance(value, GeneratorType):
            return value.gi_frame and self((value.gi_frame.f_lasti, dict(value.gi_frame.f_locals)))
        if isinstance(value, type(_instructions)) and self._is_local(value.__module__):
            return value.cache_info().currsize, self(value.__wrapped__)
        return super()._parts(value)


@lru_cache(1024)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    """List the instructions of `code`, and those of the functions and comprehensions inside it."""
    inner = (each for constant in code.co_consts if isinstance(constant, CodeType) for each in _instructions(constant))
    return [*dis.get_instructions(code), *inner]


def _imports(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in _instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"


def _names(code: CodeType, *operations: str) -> list[str]:
    return sorted({each.argval for each in _instructions(code) if each.opname.endswith(operations)})

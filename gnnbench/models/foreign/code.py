"""A user's class or factory as data: it reaches workers whole, and editing its file later changes no running job."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.metadata import version
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from pickle import loads
from types import CodeType
from typing import Any

from gnnbench.digest import digest
from gnnbench.errors import InputError, unknown
from gnnbench.models.foreign.objects import snapshot
from gnnbench.models.sources import Source, gather, is_local, locate, sources_digest


@dataclass(frozen=True)
class Code:
    reference: str  # what finds it again; empty for an object that has no file
    name: str
    digest: str
    module: str
    sources: dict[str, Source]
    pickled: bytes | None = None

    @contextmanager
    def loaded(self) -> Iterator[Callable[..., Any]]:
        """Runs its modules afresh, so that no state passes from one pack to the next, and leaves none behind."""
        finder = _Finder(self.sources)
        shadowed = {name: sys.modules.pop(name) for name in finder.names if name in sys.modules}
        sys.meta_path.insert(0, finder)
        try:
            yield self._target()
        finally:
            sys.meta_path.remove(finder)
            for name in finder.names:
                sys.modules.pop(name, None)
            sys.modules.update(shadowed)

    def _target(self) -> Callable[..., Any]:
        if self.pickled is not None:
            for name in self.sources:  # PyG looks a layer's module up
                import_module(name)
            return loads(self.pickled)
        module = import_module(self.module)
        try:
            return reduce(getattr, self.name.split("."), module)  # type: ignore[return-value]
        except AttributeError:
            classes = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
            raise unknown(f"class in {self.reference.rpartition(':')[0]}:", self.name, classes) from None


def from_reference(reference: str, folder: Path) -> Code:
    """`pyg:Name`, `package.module:Name`, or `file.py:Name` relative to `folder`."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"Name the class in '{reference}' too, as in ./my.py:MyNet.")
    if where == "pyg":
        return Code(reference, name, digest(version("torch-geometric"), name), "torch_geometric.nn", {})
    if where.endswith(".py"):
        file = (folder / Path(where).expanduser()).resolve()
        if not file.is_file():
            raise InputError(f"No file {file}, which the model '{reference}' names.")
        module, root = _module_name(file)
        sources = gather(module, file, [root, file.parent, Path.cwd()])
        return Code(f"{file}:{name}", name, digest(sources_digest(sources), name), module, sources)
    if file := locate(where, [Path.cwd()]):  # type: ignore[assignment]
        sources = gather(where, file, [Path.cwd()])
        return Code(reference, name, digest(sources_digest(sources), name), where, sources)
    return Code(reference, name, digest(_installed_digest(where, reference), name), where, {})


def from_object(target: Callable[..., Any]) -> Code:
    pickled, fingerprint, modules = snapshot(target)
    sources: dict[str, Source] = {}
    for module in modules:
        if module.__name__ != "__main__" and (file := getattr(module, "__file__", None)) and file.endswith(".py"):
            sources |= gather(module.__name__, Path(file), [_module_name(Path(file))[1]])
    name = getattr(target, "__name__", None) or getattr(getattr(target, "func", target), "__name__", "model")
    return Code("", name.strip("<>"), digest(fingerprint, sources_digest(sources)), "", sources, pickled)


def _module_name(file: Path) -> tuple[str, Path]:
    """A file's dotted name, and the folder that this starts from."""
    parts, root = [] if file.stem == "__init__" else [file.stem], file.parent
    while (root / "__init__.py").is_file():
        parts, root = [root.name, *parts], root.parent
    if len(parts) == 1 and file.stem != "__init__":
        taken = not file.stem.isidentifier() or file.stem == "__main__" or find_spec(file.stem)
        if taken is True or (taken and taken.origin and not (taken.has_location and is_local(taken.origin))):
            return f"user_{digest(file.stem)}", root
    return ".".join(parts), root


def _installed_digest(module: str, reference: str) -> str:
    try:
        spec = find_spec(module)
    except (ImportError, ValueError, TypeError):
        spec = None
    if spec is None or spec.origin is None:
        raise InputError(f"No module '{module}' for the model '{reference}'. For a file, write ./FILE.py:CLASS.")
    file = Path(spec.origin)
    return sources_digest(gather(module, file, [_module_name(file)[1]], module.partition(".")[0] + "."))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, str(source.path))
        self.code = source.code

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.code, self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self, sources: dict[str, Source]) -> None:
        self.sources = sources
        # With the folders that act as packages without an __init__.py.
        self.names = {name.rsplit(".", cut)[0] for name in sources for cut in range(name.count(".") + 1)}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name in self.sources:
            return spec_from_file_location(name, self.sources[name].path, loader=_Loader(name, self.sources[name]))
        return ModuleSpec(name, None, is_package=True) if name in self.names else None

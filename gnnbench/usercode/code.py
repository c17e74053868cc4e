"""A user's class or factory, held as data.

It reaches the workers with all its source, so they need no shared disk, and editing the file changes no running job.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, reduce
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.metadata import version
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from pickle import loads
from types import CodeType
from typing import Any, Self

from gnnbench.digest import digest
from gnnbench.errors import InputError
from gnnbench.usercode import pulse
from gnnbench.usercode.isolation import building, separate_randomness
from gnnbench.usercode.objects import snapshot
from gnnbench.usercode.process import restored_settings
from gnnbench.usercode.sources import Source, gather, is_local, locate, program_digest, text_digest

_imported: set[str] = set()  # These are the digests of the code that this process has imported before.


@dataclass(frozen=True)
class Code:
    reference: str  # This finds the code again. It is empty for an object that was passed in Python.
    name: str
    fingerprint: str  # This identifies what is not in `sources`: an installed library, or an object in memory.
    module: str
    sources: dict[str, Source]
    pickled: bytes | None = None

    @cached_property
    def digest(self) -> str:
        return digest(self.name, self.fingerprint, program_digest(self.sources, self.module))

    def mentions(self, name: str) -> bool:
        """Tell whether the code may use this name. Of an installed library, that is not known."""
        texts = [self.pickled or b"", *(source.code for source in self.sources.values())]
        return not any(texts) or any(name.encode() in text for text in texts)

    @contextmanager
    def loaded(self) -> Iterator[Callable[..., Any]]:
        """Import the modules afresh and remove them afterwards, so that no state passes from one pack to the next."""
        if self.digest not in _imported:
            # A library is imported only once. What it sets then must hold for no pack, rather than for the first alone.
            with self._loaded():
                _imported.add(self.digest)
        with self._loaded() as target:
            yield target

    @contextmanager
    def _loaded(self) -> Iterator[Callable[..., Any]]:
        pulse.beat()
        finder, path = _Finder(self.sources), sys.path.copy()
        shadowed = {name: sys.modules.pop(name) for name in finder.names if name in sys.modules}
        before = set(sys.modules)
        sys.meta_path.insert(0, finder)
        try:
            with restored_settings():
                with separate_randomness(), building():
                    target = self._target()
                yield target
        finally:
            sys.meta_path.remove(finder)
            sys.path[:] = path
            for name in {*finder.names, *_local_modules(but=before)}:
                sys.modules.pop(name, None)
            sys.modules.update(shadowed)

    def completed(self) -> Self:
        """Add the local modules that only an import reveals, such as those found after `sys.path.append`."""
        before, sources = set(sys.modules), self.sources
        with self._loaded():
            files = {name: source.path for name, source in sources.items()} | _local_modules(but=before)
            for name, file in files.items():
                sources = gather(name, file, []) | sources
        return replace(self, sources=sources)

    def _target(self) -> Callable[..., Any]:
        if self.pickled is not None:
            return loads(self.pickled)
        module = import_module(self.module)
        try:
            return reduce(getattr, self.name.split("."), module)  # type: ignore[return-value]
        except AttributeError:
            classes = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
            near = get_close_matches(self.name, classes, n=1)
            hint = f"Did you mean '{near[0]}'?" if near else f"It has: {', '.join(classes[:20])}."
            raise InputError(f"No '{self.name}' in {self.reference.rpartition(':')[0]}. {hint}") from None


def from_reference(reference: str, folder: Path, pyg_module: str = "nn") -> Code:
    """Find the code of `pyg:Name`, of `package.module:Name`, or of `file.py:Name` relative to `folder`."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"Name the class in '{reference}' too, as in ./my.py:MyNet.")
    if where == "pyg":
        return Code(reference, name, version("torch-geometric"), f"torch_geometric.{pyg_module}", {})
    if where.endswith(".py"):
        file = (folder / Path(where).expanduser()).resolve()
        if not file.is_file():
            raise InputError(f"No file {file}, which the model '{reference}' names.")
        module, root = _module_name(file)
        sources = gather(module, file, [root, file.parent, Path.cwd()])
        return Code(f"{file}:{name}", name, "", module, sources)
    if (found := locate(where, [Path.cwd()])) and is_local(found):
        return Code(reference, name, "", where, gather(where, found, [Path.cwd()]))
    return Code(reference, name, _installed_digest(where, reference), where, {})


def from_object(target: Callable[..., Any]) -> Code:
    pickled, fingerprint, modules = snapshot(target)
    sources: dict[str, Source] = {}
    for module in modules:
        if (file := locate(module, [])) and is_local(file):
            sources |= gather(module, file, [_module_name(file)[1]])
    inner = getattr(target, "func", target)
    name = getattr(target, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    return Code("", name.strip("<>"), fingerprint, getattr(target, "__module__", ""), sources, pickled)


def is_importing() -> bool:
    """Tell whether the caller is itself running inside a user's loaded module."""
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def _local_modules(but: set[str]) -> dict[str, Path]:
    loaders = {name: getattr(sys.modules[name], "__loader__", None) for name in sorted(sys.modules.keys() - but)}
    loaders.pop("_remote_module_non_scriptable", None)  # torch writes this module to a temporary folder.
    files = {name: Path(loader.path) for name, loader in loaders.items() if isinstance(loader, SourceFileLoader)}
    return {name: file for name, file in files.items() if is_local(file)}


def _module_name(file: Path) -> tuple[str, Path]:
    """Return a file's dotted module name, and the folder from which that name is imported."""
    parts, root = [] if file.stem == "__init__" else [file.stem], file.parent
    while (root / "__init__.py").is_file():
        parts, root = [root.name, *parts], root.parent
    if len(parts) == 1 and file.stem != "__init__":
        # A file that cannot be imported by its name, or that would hide an installed module, gets another name.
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
    return text_digest(gather(module, file, [_module_name(file)[1]], module.partition(".")[0] + "."))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, str(source.path))
        self.code = source.code

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.code, self.path, "exec", dont_inherit=True)


class _Finder:
    """An import hook that serves modules from the stored source instead of from the disk."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self.sources = sources
        # The names include the folders that act as packages without having an __init__.py.
        self.names = {name.rsplit(".", cut)[0] for name in sources for cut in range(name.count(".") + 1)}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name in self.sources:
            return spec_from_file_location(name, self.sources[name].path, loader=_Loader(name, self.sources[name]))
        return ModuleSpec(name, None, is_package=True) if name in self.names else None

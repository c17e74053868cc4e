"""Finds a module's source with that of the local modules that it imports, for digests and for shipping to workers."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from gnnbench.digest import digest

# Never reloaded, however they are installed.
_LIBRARIES = ("gnnbench", "torch", "torch_geometric", "numpy")


@dataclass(frozen=True)
class Source:
    path: Path
    code: bytes


@cache
def is_local(file: str | Path) -> bool:
    """Neither Python's, an installed library's nor gnnbench's own."""
    path = Path(file).resolve()
    specs = filter(None, map(find_spec, _LIBRARIES))
    folders = [Path(sysconfig.get_path("stdlib")), *(Path(spec.origin).parent for spec in specs if spec.origin)]
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    return not installed and not any(path.is_relative_to(folder.resolve()) for folder in folders)


def gather(name: str, file: Path, folders: Sequence[Path], within: str = "") -> dict[str, Source]:
    """Local modules, or those `within` a package, from `folders` or else from where Python would import them."""
    sources, waiting = {}, [(name, file)]
    while waiting:
        name, file = waiting.pop()
        if name not in sources:
            sources[name] = Source(file, file.read_bytes())
            wanted = (imported for imported in _imports(name, sources[name]) if imported.startswith(within))
            found = ((imported, locate(imported, folders)) for imported in wanted)
            waiting += [(imported, path) for imported, path in found if path and (within or is_local(path))]
    return sources


def locate(name: str, folders: Sequence[Path]) -> Path | None:
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names:
        return None
    with suppress(ImportError, ValueError):
        if (spec := find_spec(top)) and spec.origin and spec.has_location and is_local(spec.origin):
            folders = [*folders, Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]]
    stems = [folder.joinpath(*name.split(".")) for folder in folders]
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")))
    return next((file for file in files if file.is_file()), None)


def sources_digest(sources: dict[str, Source]) -> str:
    return digest({name: source.code.replace(b"\r\n", b"\n").hex() for name, source in sources.items()})


@cache
def builtin_digest(module: str) -> str:
    root = Path(__file__).parents[2]
    return sources_digest(gather(module, root / f"{module.replace('.', '/')}.py", [root], "gnnbench.models."))


def _imports(name: str, source: Source) -> Iterator[str]:
    """Every name that may be a module that it imports, its own packages included."""
    package, named = name if source.path.name == "__init__.py" else name.rpartition(".")[0], [name]
    with suppress(SyntaxError, ImportError):  # importing it will report these properly
        for node in _parsed(source.code):
            if isinstance(node, ast.Import):
                named += [alias.name for alias in node.names]
            else:
                base = resolve_name("." * node.level + (node.module or ""), package)
                named += [f"{base}.{alias.name}" for alias in node.names]
    for parts in (dotted.split(".") for dotted in named):
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


@cache
def _parsed(code: bytes) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Import | ast.ImportFrom)]

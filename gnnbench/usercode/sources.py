"""Finds the source of a user's module and of the local modules that it imports, and computes their digests."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from gnnbench.digest import digest

# These never count as a user's code, even when they are installed from a checkout.
_LIBRARIES = ("gnnbench", "torch", "torch_geometric", "numpy")
# Code that matches this may read its docstrings, comments or line numbers. TorchScript reads `# type: (...)`.
_READS_TEXT = re.compile(rb"__doc__|__file__|getdoc|getsource|getcomments|lineno|linecache|# *type: *\(")
# Code that matches this may read its module's name. The usual test for "__main__" does not count.
_READS_NAME = re.compile(rb"(?<!\.)__name__(?! *== *.__main__)|__module__|__spec__|__file__|getmodule")


@dataclass(frozen=True)
class Source:
    path: Path
    code: bytes


@cache
def is_local(file: str | Path) -> bool:
    """Tell whether a file is the user's, and not part of Python, of an installed library or of gnnbench."""
    path = Path(file).resolve()
    specs = filter(None, map(find_spec, _LIBRARIES))
    folders = [Path(sysconfig.get_path("stdlib")), *(Path(spec.origin).parent for spec in specs if spec.origin)]
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    return not installed and not any(path.is_relative_to(folder.resolve()) for folder in folders)


def gather(name: str, file: Path, folders: Sequence[Path], within: str = "") -> dict[str, Source]:
    """Read a module and the local modules that it imports, or with `within` those whose names begin so.

    Modules are looked for in `folders` first, and then where Python would import them from.
    """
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


def text_digest(sources: dict[str, Source]) -> str:
    """Digest the modules' names and exact text, whichever line endings they have."""
    return digest({name: source.code.replace(b"\r\n", b"\n").hex() for name, source in sources.items()})


def program_digest(sources: dict[str, Source], main: str) -> str:
    """Digest what the modules do, which leaves out comments, docstrings, layout and the name of the module `main`.

    Any of these counts after all where the code may read it, since a needless retraining is better than a stale score.
    """
    text = b"\n".join(source.code for source in sources.values())
    imported = any(main in _imports(name, source) for name, source in sources.items() if name != main)
    unnamed = None if imported or _READS_NAME.search(text) else main
    with suppress(SyntaxError, ValueError, RecursionError):
        if not _READS_TEXT.search(text):
            return digest({"" if name == unnamed else name: _syntax(source.code) for name, source in sources.items()})
    return text_digest(sources)


@cache
def _syntax(code: bytes) -> str:
    def plain(node: object) -> object:
        # `ast.dump` would not do: it differs between versions of Python, which add fields that are usually empty.
        if isinstance(node, ast.AST):
            fields = {name: plain(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
            return type(node).__name__, fields
        return [plain(item) for item in node if not _is_docstring(item)] if isinstance(node, list) else ascii(node)

    return digest(plain(ast.parse(code)))


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports(name: str, source: Source) -> Iterator[str]:
    """Yield every name that may be a module which `source` imports, and the packages that it lies in."""
    package, named = name if source.path.name == "__init__.py" else name.rpartition(".")[0], [name]
    with suppress(SyntaxError, ImportError):  # Importing the module will report these properly.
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

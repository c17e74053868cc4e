"""Writes files, and tells those that gnnbench wrote from a user's own, which are never replaced."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gnnbench.errors import InputError, StorageError
from gnnbench.report.markup import NO_RESULTS

# Released versions put no mark in their files, so each format is known by its beginning and by its first caption.
_CAPTION = r".*?(Protocol\s\(v\d|Benchmark\sversion\s\d|Mean\s\S+\ssample\sstd\sover\s|complete\sshows\sits\sstatus)"
REPORT = re.compile(
    "|".join(
        [
            r"benchmark,model,(metric,mean,std,n,trials|stage,fold,trial,seed|reference,metric,difference),",
            r'model(\n\Z|,[^\n]+ mean"?,[^\n]+ cut_short"?\n)',
            r"<!DOCTYPE html>.{0,500}<title>gnnbench report</title>",
            r"### [^\n]+\n\n\| " + _CAPTION,
            r"\\(begin\{table\}\[htbp\]\n\\centering|begingroup)\\footnotesize\\setlength" + _CAPTION,
            r"([^\n]+\n){1,20}\n[^\n]+\n-+\n" + _CAPTION,
            re.escape(NO_RESULTS) + r"\Z",
        ]
    ),
    re.DOTALL,
)
LONGEST_READ = 2**24  # characters, within which even a list of runs has its first caption


def begins_like(path: Path, pattern: re.Pattern[str]) -> bool:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return bool(pattern.match(file.read(LONGEST_READ)))
    except OSError:
        return False


def protect(paths: Iterable[Path], remedy: str, ours: re.Pattern[str] | None = None) -> None:
    """Refuse if one of the paths is a file with something in it, unless that begins like `ours`."""
    for path in paths:
        if path.is_file() and path.stat().st_size and not (ours and begins_like(path, ours)):
            raise InputError(f"{path} would be replaced, and gnnbench did not write it. {remedy}")


def write_file(path: Path, content: str | bytes) -> Path:
    """Replace a file in one step, so that nobody sees half of it, even after a crash."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from None
    return path

"""Narrows leaderboards to the models and the benchmarks that a user names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from gnnbench.errors import InputError, unknown
from gnnbench.report.ranking import Leaderboard, Ranking
from gnnbench.report.scores import Result

Names = str | Iterable[str] | None
Item = TypeVar("Item")
SEPARATOR = re.compile(r",(?![^\[(]*[\])])")  # A comma within brackets is part of a name, as in gcn[hidden=8,lr=0.1].


def selected(ranking: Ranking, models: Names, benchmarks: Names) -> tuple[list[Result], list[Leaderboard]]:
    """Return the named results and their leaderboards, both in the order of the names."""
    boards = _named("benchmark", benchmarks, {board: (board.title, board.shared.benchmark) for board in ranking.boards})
    present = {result for board in boards for result in board.results}
    names = {result: (result.record.model, result.label, result.base) for result in ranking.shown if result in present}
    shown = _named("model", models, names)
    kept = set(shown)
    narrowed = [Leaderboard(board.title, [result for result in board.results if result in kept]) for board in boards]
    return shown, [board for board in narrowed if board.results]


def _named(kind: str, wanted: Names, items: Mapping[Item, Sequence[str]]) -> list[Item]:
    """Each item has several names, and one that comes earlier in an item's list wins over any that comes later."""
    if wanted is None:
        return list(items)
    found: list[Item] = []
    names = filter(None, map(str.strip, SEPARATOR.split(wanted))) if isinstance(wanted, str) else wanted
    for name in names:
        places = {item: known.index(name) for item, known in items.items() if name in known}
        if not places:
            raise unknown(kind, name, set().union(*items.values()))
        first = min(places.values())
        found += [item for item, place in places.items() if place == first]
    if not found:
        raise InputError(f"Name at least one {kind}, or leave out --{kind}s.")
    return list(dict.fromkeys(found))

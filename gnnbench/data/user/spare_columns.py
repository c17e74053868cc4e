"""Asks about the columns of an edge or graph table that have no role, since no default would suit them all."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.feature_columns import FeatureColumns, looks_like_names
from gnnbench.data.user.leaks import Leaks
from gnnbench.data.user.options import flag
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import all_match, words_of
from gnnbench.errors import InputError

_NUMBER = r"^([-+]?[\d.,]+([eE][-+]?\d+)?)?$"
# A mere "time" may be a duration, and "trips per day" and "Jaccard index" are quantities.
_DATES = re.compile(r".*\b(timestamp|ts|datetime|date)\b.*|(year|month|day)( int| long)?")
_ROW_NAMES = ("id", "index", "key")


def refuse_spare_edge_columns(edges: Roles, tables: Sequence[Roles], linking: bool) -> None:
    table, spare = edges.table, []
    for column in edges.free() if edges.options.guesses("edge_features") else ():
        if reason := _says_nothing(edges, column):
            edges.left_out[column] = reason
        elif linking and edges.holds_parts(column):
            raise InputError(
                f"{table.name}: column {table.title(column)} splits the links, and only drawn splits can be used. "
                f"To draw them from all rows, pass {_leaving_out(edges, [column], tables, 'edge_features')}."
            )
        else:
            spare.append(column)
    if not spare:
        return
    numbers = [column for column in spare if table.is_scalar(column) and all_match(table.text(column)[:200], _NUMBER)]
    weights = [] if edges.references("weight") else numbers[:1]
    as_weight = "".join(f"{flag('weight', table.reference(column))}, " for column in weights)
    raise InputError(
        f"{table.name}: {_columns(edges, spare)} could hold the edges' {'weights, their ' * len(weights)}features, "
        f"or nothing that matters. Pass {as_weight}{flag('edge_features', *map(table.reference, spare))} or "
        f"{_leaving_out(edges, spare, tables, 'edge_features')}."
        + " If numbers are codes, name their columns in --categorical too."
        * bool(numbers and (table.header or edges.by_number))
    )


def refuse_spare_graph_columns(graphs: Roles, tables: Sequence[Roles], leaks: Leaks) -> None:
    """They are no features by default, because tables of graphs often hold several targets that predict each other."""
    if not graphs.options.guesses("graph_features"):
        return
    columns = FeatureColumns(graphs, None, "--graph-features")
    columns.refuse_leaks(leaks)
    if spare := sorted([*columns.numbers, *columns.categories]):
        raise InputError(
            f"{graphs.table.name}: {_columns(graphs, spare)} could hold the graphs' features, or further labels that "
            f"no model should see. Pass {flag('graph_features', *map(graphs.table.reference, spare))} or "
            f"{_leaving_out(graphs, spare, tables, 'graph_features')}."
        )


def _says_nothing(edges: Roles, column: int) -> str | None:
    """Return why a column can be left out unasked, if it can."""
    table = edges.table
    words = words_of(table.header[column] if table.header else "")
    name = " ".join(words)
    if table.is_unnamed(column):
        return "no name"
    if _DATES.fullmatch(name) or pa.types.is_timestamp(table.columns[column].type):
        return "dates"
    if not table.is_scalar(column):
        return "constant" if table.is_blank(column) else None
    levels = len(pc.unique(cells := table.text(column)))
    if levels == 1:
        return "constant"
    if name in _ROW_NAMES or ("id" in words and levels > len(table) / 2):
        return "names rows"
    # Amounts and vectors may all differ too, so only a column with words holds names.
    worded = pc.match_substring_regex(cells[:200], r"(?:^|[^\d.])\pL").true_count > len(cells[:200]) / 2
    return "too many different values" if worded and looks_like_names(levels, len(table)) else None


def _columns(roles: Roles, columns: Sequence[int]) -> str:
    return f"column{'s' * (len(columns) > 1)} {roles.table.titles(columns)}"


def _leaving_out(roles: Roles, columns: Sequence[int], tables: Sequence[Roles], key: str) -> str:
    """`ignore` counts in every table, so it is offered only if it would leave out these columns and no others."""
    choices = [roles.table.reference(column) or "" for column in columns]
    exact = all(other.find(choices) - {None} == ({*columns} if other is roles else set()) for other in tables)
    return flag("ignore", *roles.options.ignore, *choices) if exact else flag(key)

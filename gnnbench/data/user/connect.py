"""Finds the nodes that a table of edges joins, and whether its two columns name one kind of node or two."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.ends import are_unrelated, name_one_kind, numbered_apart
from gnnbench.data.user.ids import (
    check_unlisted,
    in_natural_order,
    look_up,
    refuse_lookalikes,
    refuse_repeats,
    refuse_spoilt_ids,
    refuse_totals,
    refuse_units,
    refuse_wrong_ids,
)
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import Table, plain
from gnnbench.errors import InputError


@dataclass(frozen=True, eq=False)
class Connection:
    names: pa.Array
    edge_index: np.ndarray  # [2, edges] positions among the names
    two_kinds: bool = False  # whether each column of ends has nodes of its own
    undescribed: int = 0  # So many nodes come last, and have no row in a table that describes only the other kind.


def connect(
    edges: Roles, ends: list[int], nodes: Roles | None, id: int, graph_columns: dict[Roles, int], linking: bool
) -> Connection:
    """A node is known by its id, together with its graph if the edges name theirs."""
    local = edges in graph_columns

    def keys(roles: Roles, column: int) -> pa.Array:
        ids = roles.ids(column)
        if not local:
            return ids
        return pc.binary_join_element_wise(roles.ids(graph_columns[roles]), ids, pa.scalar("\x1f", ids.type))

    used = {column: keys(edges, column) for column in ends}
    if not nodes:
        return _unlisted(edges, used, local)
    names = keys(nodes, id)
    described = _described_end(edges, used, nodes, id) if linking and not edges.options.legacy else None
    if described is None and not local:
        _refuse_two_counts(edges, used, nodes, id)
    listed = used if described is None else {described: used[described]}
    where = f"column {nodes.table.title(id)} of {nodes.table.name}" + " for this graph" * local
    try:
        refuse_repeats(nodes.table, id, names)
        edge_index = np.stack([look_up(edges.table, column, cells, names, where) for column, cells in listed.items()])
    except InputError:
        refuse_wrong_ids(edges.table, list(listed), nodes.table, id)
        raise
    refuse_totals(nodes.table, id, edge_index, nodes.options.legacy)
    if not nodes.options.legacy:
        refuse_units(nodes.table, id, edge_index)
    if described is None:
        return Connection(names, edge_index)
    return _with_other_kind(edges, used, described, names, edge_index[0])


def _described_end(edges: Roles, used: dict[int, pa.Array], nodes: Roles, id: int) -> int | None:
    """Return the column of ends whose nodes alone the table describes, or None if it is meant to list all nodes."""
    table, options, names = edges.table, edges.options, nodes.ids(id)
    present = [end for end, cells in used.items() if pc.is_in(cells, names).true_count]
    if len(present) == 1 and options.bipartite is None and not pc.is_in(used[present[0]], names).false_count:
        raise InputError(
            f"{nodes.table.name} lists the ids in column {table.title(present[0])} of {table.name}, and none of the "
            "other end's. If it describes one of two kinds of node, pass --bipartite. Otherwise add the missing rows."
        )
    if not options.bipartite:
        return None
    named = _named_end(table, list(used), nodes.table, id)
    if len(present) < 2:
        for end in () if present else used:
            refuse_wrong_ids(table, [end], nodes.table, id)
        # The name outweighs the ids, since those of the other end may be listed by chance.
        return next(iter(present), None) if named is None else named
    # If an id is in both columns, only a name can tell whose it is. Links that are all returned share their ids.
    source, target = used.values()
    if named is None or not pc.is_in(source, target).true_count:
        return None
    mark = pa.scalar("\x1f", source.type)
    forth, back = (pc.binary_join_element_wise(*pair, mark) for pair in ((source, target), (target, source)))
    return named if pc.is_in(back, forth).false_count else None


def _named_end(edges: Table, ends: list[int], nodes: Table, id: int) -> int | None:
    """Return the one column of ends that is named like the nodes' id column, as `bookId` is like `book_id`."""
    if not edges.header or not nodes.header:
        return None
    titles = [nodes.header[id], *(edges.header[end] for end in ends)]
    own, *names = (re.sub(r"[\W_]", "", plain(title)) for title in titles)
    return ends[names.index(own)] if names.count(own) == 1 else None


def _with_other_kind(
    edges: Roles, used: dict[int, pa.Array], described: int, names: pa.Array, rows: np.ndarray
) -> Connection:
    """Add the nodes of the other end after the listed ones, which the edges' `described` ends find at `rows`."""
    table, [other] = edges.table, used.keys() - {described}
    if edges.options.node_type is not None:
        raise InputError("The node table describes only one kind of node, so --node-type has no effect. Remove it.")
    added = in_natural_order(pc.unique(used[other]))
    refuse_lookalikes(table, [other], added, "--nodes")
    refuse_spoilt_ids(table, [other], added, legacy=False)
    places = {described: rows, other: len(names) + look_up(table, other, used[other], added, "")}
    sides = [names, added]
    if pc.is_in(added, names).true_count:
        sides = _with_titles(table, [described, other], sides)
    return Connection(pa.concat_arrays(sides), np.stack([places[end] for end in used]), True, len(added))


def _with_titles(table: Table, ends: list[int], sides: list[pa.Array]) -> list[pa.Array]:
    """Tell equal ids of two kinds apart by their columns, as in `reader:7` and `book:7`."""
    kinds = (pa.scalar(table.title(end).strip("'"), sides[0].type) for end in ends)
    colon = pa.scalar(":", sides[0].type)
    return [pc.binary_join_element_wise(kind, side, colon) for kind, side in zip(kinds, sides, strict=True)]


def _refuse_two_counts(edges: Roles, used: dict[int, pa.Array], nodes: Roles, id: int) -> None:
    """A table of readers lists the id of every book too if there are fewer books, so it does not settle the doubt."""
    table, options, ends = edges.table, edges.options, list(used)
    if options.legacy or options.bipartite is False or (table.header and name_one_kind(table, ends)):
        return
    names = in_natural_order(pc.unique(pa.chunked_array(used.values())))
    source, target = edge_index = np.stack([look_up(table, end, used[end], names, "") for end in ends])
    # A table that is named after one end may describe only that end, whatever the ranges of the ids.
    one_sided = _named_end(table, ends, nodes.table, id) is not None and are_unrelated(edge_index, len(names))
    if np.isin(source, target).any() and (one_sided or numbered_apart(names, edge_index)):
        raise InputError(
            f"{table.name}: columns {table.title(ends[0])} and {table.title(ends[1])} may each count their own nodes, "
            f"such as readers and books, but {nodes.table.name} has one row for each id. For two kinds of node, give "
            "each kind ids of its own, such as r7 and b7. On a link task, you can instead pass --bipartite and name "
            "the table's id column like the column of ends that it describes. "
            "If an id means the same node in both columns, pass --no-bipartite."
        )


def _unlisted(edges: Roles, used: dict[int, pa.Array], local: bool) -> Connection:
    table, options, ends = edges.table, edges.options, list(used)
    sides = [pc.unique(cells) for cells in used.values()]
    names = pc.unique(pa.chunked_array(sides))
    check_unlisted(table, ends, pc.unique(pa.chunked_array(map(table.text, ends))) if local else names, options.legacy)
    overlap, two_kinds = len(names) < sum(map(len, sides)), options.bipartite
    if two_kinds is None:
        two_kinds = not overlap and not local
    if not two_kinds:
        names = in_natural_order(names)
        edge_index = np.stack([look_up(table, end, used[end], names, "") for end in ends])
        if (
            options.bipartite is None
            and overlap
            and (not name_one_kind(table, ends) or (not options.legacy and numbered_apart(names, edge_index)))
        ):
            shared = table.text(ends[0]).filter(pc.is_in(used[ends[0]], sides[1]))[0]
            raise InputError(
                f"{table.name}: the id '{shared}' is in both column {table.title(ends[0])} and column "
                f"{table.title(ends[1])}. If these are two kinds of node, such as readers and books, pass --bipartite. "
                "If an id means the same node in both columns, pass --no-bipartite."
            )
        return Connection(names, edge_index)
    sides = list(map(in_natural_order, sides))
    source, target = (look_up(table, end, used[end], side, "") for end, side in zip(ends, sides, strict=True))
    if overlap:
        sides = _with_titles(table, ends, sides)
    return Connection(pa.concat_arrays(sides), np.stack([source, target + len(sides[0])]), True)

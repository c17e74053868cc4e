"""Finds the nodes that a table of edges joins, and whether its two columns name one kind of node or two."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.user.ends import name_one_kind, numbered_apart
from gnnbench.data.user.ids import (
    check_unlisted,
    in_natural_order,
    look_up,
    refuse_repeats,
    refuse_totals,
    refuse_units,
    refuse_wrong_ids,
)
from gnnbench.data.user.roles import Roles
from gnnbench.errors import InputError


@dataclass(frozen=True, eq=False)
class Connection:
    names: pa.Array
    edge_index: np.ndarray  # [2, edges] positions among the names
    two_kinds: bool = False  # whether each column of ends has nodes of its own


def connect(edges: Roles, ends: list[int], nodes: Roles | None, id: int, graph_columns: dict[Roles, int]) -> Connection:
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
    if not local:
        _refuse_two_counts(edges, used, nodes)
    names = keys(nodes, id)
    where = f"column {nodes.table.title(id)} of {nodes.table.name}" + " for this graph" * local
    try:
        refuse_repeats(nodes.table, id, names)
        edge_index = np.stack([look_up(edges.table, column, cells, names, where) for column, cells in used.items()])
    except InputError:
        refuse_wrong_ids(edges.table, ends, nodes.table, id)
        raise
    refuse_totals(nodes.table, id, edge_index)
    if not nodes.options.legacy:
        refuse_units(nodes.table, id, edge_index)
    return Connection(names, edge_index)


def _refuse_two_counts(edges: Roles, used: dict[int, pa.Array], nodes: Roles) -> None:
    """A table of readers lists the id of every book too if there are fewer books, so it does not settle the doubt."""
    table, options, ends = edges.table, edges.options, list(used)
    if options.legacy or options.bipartite is False or (table.header and name_one_kind(table, ends)):
        return
    names = in_natural_order(pc.unique(pa.chunked_array(used.values())))
    source, target = edge_index = np.stack([look_up(table, end, used[end], names, "") for end in ends])
    if np.isin(source, target).any() and numbered_apart(names, edge_index):
        raise InputError(
            f"{table.name}: columns {table.title(ends[0])} and {table.title(ends[1])} may each count their own nodes, "
            f"such as readers and books, but {nodes.table.name} has one row for each id. For two kinds of node, give "
            "each kind ids of its own, such as r7 and b7, or pass --bipartite without --nodes. "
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
        kinds = (pa.scalar(table.title(end).strip("'"), names.type) for end in ends)
        colon = pa.scalar(":", names.type)
        sides = [pc.binary_join_element_wise(kind, side, colon) for kind, side in zip(kinds, sides, strict=True)]
    return Connection(pa.concat_arrays(sides), np.stack([source, target + len(sides[0])]), True)

"""Finds the two columns that hold the ends of the edges, and stops at tables that only look like edge lists."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.edges import pair_keys, sorted_distinct
from gnnbench.data.user.node_kinds import NO_ACCIDENT
from gnnbench.data.user.options import flag
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import Table, all_match, plain, to_numpy, words_of
from gnnbench.errors import InputError

# These are the usual names of the columns, by which their roles are guessed.
ENDS = (
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("head", "tail"),
    ("source_id", "target_id"),
    ("fromnodeid", "tonodeid"),
    ("node1", "node2"),
    ("node_1", "node_2"),
    ("id1", "id2"),
    ("id_1", "id_2"),
)
NO_ENDS = ("id", "edge", "edge_id", "index", "time", "timestamp", "date", "type", "relation")
# Two names that differ only in such words or in digits, as `user_a` and `user_b` do, mean one kind of node.
_SIDE = re.compile(
    r"source|src|from|head|start|origin|sender|parent|citing|follower|left|first"
    r"|target|tgt|dst|dest|destination|to|tail|end|receiver|recipient|child|cited|followee|followed|right|second"
    r"|id|node|[abijstuvxy]"
)
MATRIX_WIDTH = 6


def chosen_ends(edges: Roles) -> dict[str, int | None]:
    options = edges.options
    return {"source": edges.take("source", options.edge_source), "target": edges.take("target", options.edge_target)}


def take_ends(edges: Roles, chosen: dict[str, int | None]) -> list[int]:
    """Guess the ends that the user did not choose, by their names or else by their positions."""
    table, legacy = edges.table, edges.options.legacy
    usual: Sequence[str] = next((pair for pair in ENDS if all(table.find(name) is not None for name in pair)), ())
    neo4j = [name for mark in (":start_id", ":end_id") for name in table.header or () if mark in plain(name)]
    if not usual and len(neo4j) == 2 and not legacy:
        usual = neo4j
    ends = [
        edges.take_or_first(role, None, usual[end : end + 1]) if column is None else column
        for end, (role, column) in enumerate(chosen.items())
    ]
    if not usual and not legacy and set(chosen.values()) == {None}:
        _refuse_matrix(table, ends)
        _refuse_relation(edges, ends)
    for end, (role, column) in enumerate(chosen.items()):
        if column is None and not usual:
            _check_guess(edges, role, ends[end], [pair[end] for pair in ENDS])
    return ends


def name_one_kind(table: Table, ends: list[int]) -> bool:
    """Return whether the ends' names leave no doubt that an id means the same node in both columns."""
    names = [(table.header or [""] * len(table.columns))[end] for end in ends]
    source, target = ([word for word in words_of(name) if not _SIDE.fullmatch(word)] for name in names)
    return source == target or tuple(map(plain, names)) in ENDS or names[0][:-1] == names[1][:-1]


def refuse_count_line(table: Table) -> None:
    """Stop at a first row that counts the nodes and the edges, as many programs write it."""
    if table.header or len(table) < 10 or not all(all_match(cells[:1], r"^\d+$") for cells in table.columns):
        return
    nodes, *others = (int(cells[0].as_py()) for cells in table.columns)
    if {len(table) - 1, (len(table) - 1) / 2} & {*others} and len(pc.unique(table.text(0)[1:])) <= nodes:
        raise InputError(
            f"{table.locate(0)} could count the nodes and the edges, or be an edge. "
            "Pass --header to skip it, or --no-header to keep it."
        )


def _refuse_matrix(table: Table, ends: list[int]) -> None:
    width = len(table.columns)
    square = width >= MATRIX_WIDTH and abs(len(table) - width) <= 1
    numbers = square and all(all_match(table.text(column), r"^[-+\d.,eE]*$") for column in range(1, width))
    if numbers or (width > 2 and all_match(table.text(ends[1])[:200], r"^-?[01][.,]\d+$")):
        raise InputError(
            f"{table.name} could be a matrix with a row for each node, or a list of edges. Save a matrix as Matrix "
            "Market (.mtx) or with a row for each edge. For a list, name its ends with --source and --target."
        )


def _refuse_relation(edges: Roles, ends: list[int]) -> None:
    """Stop at rows such as "a binds b", whose second column has a few words and whose third has the nodes."""
    table = edges.table
    if not (later := [column for column in edges.free() if table.is_scalar(column)]):
        return
    source, target, rival = (pc.unique(table.text(column)) for column in (*ends, later[0]))
    shared = [np.mean(to_numpy(pc.is_in(ids, source))) for ids in (target, rival)]
    if not shared[0] and len(target) < len(rival) and (shared[1] > 0.5 or len(target) == 1):
        options = (flag("target", table.reference(column)) for column in (ends[1], later[0]))
        raise InputError(
            f"{table.name}: the edges could end in column {table.title(ends[1])} or in column "
            f"{table.title(later[0])}. Pass {' or '.join(options)}."
        )


def _check_guess(edges: Roles, role: str, column: int, names: list[str]) -> None:
    """Refuse an end that was taken by its position if the header suggests another column."""
    table = edges.table
    rival = table.find(*names) not in (None, column, *edges.ignored)
    if rival or (edges.free() and column in map(table.find, NO_ENDS)):
        raise InputError(
            f"{table.name}: column {table.title(column)} may not be the edges' {role}. "
            f"Name both ends with --source and --target. {table.describe_columns()}"
        )


def numbered_apart(names: pa.Array, edge_index: np.ndarray) -> bool:
    """Return whether each column may count its own nodes from the start. `names` are in their natural order."""
    few = min((np.bincount(ends, minlength=len(names)) for ends in edge_index), key=np.count_nonzero)
    reach = np.flatnonzero(few)[-1] + 1
    if not 2 < reach <= 2 * np.count_nonzero(few) or not all_match(names, r"^\d+$"):
        return False
    # If a column skips hardly any id up to its last, then even a few further ids show that its count has ended.
    skipped, further = 1 - np.count_nonzero(few) / (reach + 1), len(names) - reach
    if further < len(names) / 4 and (skipped > 0.1 or skipped**further > 1e-6):
        return False
    return are_unrelated(edge_index, len(names))


def are_unrelated(edge_index: np.ndarray, nodes: int) -> bool:
    """Return whether the two ends' ids behave like separate counts."""
    # Separate counts know nothing of each other, so they form no tree, keep no order, and are equal now and then.
    few, many = sorted((np.bincount(ends, minlength=nodes) for ends in edge_index), key=np.count_nonzero)
    source, target = edge_index
    loops, chance = (source == target).sum(), few @ many / len(source)
    tree = many.max() == 1 and len(source) < nodes
    ordered = (source <= target).all() or (source >= target).all()
    if tree or ordered or (not loops and chance > NO_ACCIDENT):
        return False
    # Nor do they return a link more often than by chance, which is the square of the chance of a loop.
    one_way = sorted_distinct(source.astype(np.int64) * nodes + target)
    returned = 2 * (len(one_way) - len(sorted_distinct(pair_keys(edge_index.T, nodes))))
    return bool(returned <= NO_ACCIDENT * (1 + max(loops, chance) ** 2))

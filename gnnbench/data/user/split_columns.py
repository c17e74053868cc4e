"""Reads the column or array of times or of groups by which the data is split."""

import re
from collections.abc import Hashable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gnnbench.data.dataset import Graphs
from gnnbench.data.edges import link_pairs, pair_keys
from gnnbench.data.user.assembly import Edges
from gnnbench.data.user.encoding import Encoded
from gnnbench.data.user.options import Options
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import MISSING, Table, among
from gnnbench.data.user.times import read_times
from gnnbench.data.user.words import encode_words, refuse_near_spellings, spelling
from gnnbench.errors import InputError


class SplitKeys(NamedTuple):
    of_rows: dict[str, np.ndarray]  # each row's time or group, numbered from 1, with 0 for a gap
    times: pa.Array | None = None  # as in `Reading`


def check_one_split(options: Options) -> None:
    if len(ways := [f"--{key}" for key in ("split", "time", "group") if getattr(options, key, None) is not None]) > 1:
        raise InputError(f"Both {ways[0]} and {ways[1]} say how to split the data. Keep one.")


def take_split_columns(roles: Roles, skip_group: bool = False) -> dict[str, int]:
    """Give the column its role, so that it cannot become a feature."""
    check_one_split(options := roles.options)
    chosen = {"time": options.time, "group": None if skip_group else options.group}
    return {role: column for role, choice in chosen.items() if (column := roles.take(role, choice)) is not None}


def read_split_keys(roles: Roles, columns: dict[str, int], needed: np.ndarray) -> SplitKeys:
    """Only the `needed` rows must have a time or group. There is one column at most."""
    for role, column in columns.items():
        fix = None if column in roles.categorical else "name the column in --categorical"
        return _read_keys(roles.table, column, role, needed, fix)
    return SplitKeys({})


def keys_of_array(role: str, name: str, values: np.ndarray, needed: np.ndarray, where: str) -> SplitKeys:
    """Read an array just as a table's column is read."""
    # A table drops its empty rows, so a second column numbers them.
    columns = [pa.array(pd.Series(values), from_pandas=True), pa.array(np.arange(len(values)))]
    columns = [cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells for cells in columns]
    table = Table(where, [name, ""], columns, lambda row: f"{where}, row {row}")
    return _read_keys(table, 0, role, needed, "number the groups")


def _read_keys(table: Table, column: int, role: str, needed: np.ndarray, fix: str | None) -> SplitKeys:
    """`fix` says how to have groups taken as they are written, and is None if they are."""
    codes, times = read_times(table, column) if role == "time" else (_group_numbers(table, column, fix), None)
    table.refuse(needed & (codes < 0), column, f"is no {role}. Fill it in, or remove the row.")
    return SplitKeys({role: codes + 1}, times)


def first_appearances(edges: Edges, times: np.ndarray, nodes: int, options: Options) -> tuple[Edges, np.ndarray]:
    """Keep the rows at each link's earliest time, so that no weight or feature of a training link is from later on.

    Return their edges, and their numbers among all rows.
    """
    links, link_of = np.unique(pair_keys(edges.index.T, nodes), return_inverse=True)
    if edges.weights is not None:
        # A row that its weight makes no link must not hide the link that a later row makes.
        no_link = edges.weights <= 0 if options.negative_weights == "drop" else edges.weights == 0
        times = np.where(no_link, times.max() + 1, times)
    earliest = np.full(len(links), times.max())
    np.minimum.at(earliest, link_of, times)
    rows = np.flatnonzero(times == earliest[link_of])
    cleaned = edges.features.cleaned | {"later repeats of a link dropped": len(times) - len(rows)}
    features = Encoded(edges.features.x[rows], edges.features.kinds, cleaned)
    weights = None if edges.weights is None else edges.weights[rows]
    return Edges(edges.index[:, rows], weights, features, lambda row: edges.locate(int(rows[row]))), rows


def times_of_links(graphs: Graphs, edge_index: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Turn the times of the `first_appearances` into those of the graph's `link_pairs`."""
    listed, rows = np.unique(pair_keys(edge_index.T, len(graphs.x)), return_index=True)
    return times[rows[np.searchsorted(listed, pair_keys(link_pairs(graphs), len(graphs.x)))]]


def _group_numbers(table: Table, column: int, fix: str | None) -> np.ndarray:
    codes, words = encode_words(cells := table.text(column))
    if fix:
        refuse_near_spellings(table, column, codes, words, "group", _number_or_spelling, f"to keep them apart, {fix}")
        problem = f"could be a group or a gap. Fill it in, or to keep it as a group, {fix}."
        table.refuse(among(cells, MISSING) & (codes >= 0), column, problem)
    return codes


def _number_or_spelling(word: str) -> Hashable:
    """Programs save the same id as 7, 7.0 and 007."""
    return Decimal(word.replace(",", ".")) if re.fullmatch(r"[-+]?\d+([.,]\d*)?", word) else spelling(word)

"""Reads the column of times or of groups by which a table's rows are split."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from gnnbench.data.dataset import Graphs
from gnnbench.data.edges import link_pairs, pair_keys
from gnnbench.data.user.assembly import Edges
from gnnbench.data.user.dates import are_dates
from gnnbench.data.user.encoding import Encoded, category_codes
from gnnbench.data.user.options import Options
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import MISSING, Table, among, to_numpy
from gnnbench.data.user.words import encode_words, refuse_near_spellings
from gnnbench.errors import InputError

_WRITE_AS = "Write the times as numbers, or like 2024-01-31 or 2024-01-31 14:00."


def take_split_columns(roles: Roles, skip_group: bool = False) -> dict[str, int]:
    """Give the column its role, so that it cannot become a feature."""
    options = roles.options
    if len(ways := [f"--{key}" for key in ("split", "time", "group") if getattr(options, key) is not None]) > 1:
        raise InputError(f"Both {ways[0]} and {ways[1]} say how to split the data. Keep one.")
    chosen = {"time": options.time, "group": None if skip_group else options.group}
    return {role: column for role, choice in chosen.items() if (column := roles.take(role, choice)) is not None}


def read_split_keys(roles: Roles, columns: dict[str, int], needed: np.ndarray) -> dict[str, np.ndarray]:
    """Number each row's time or group from 0. Only the `needed` rows must have one."""
    table, keys = roles.table, {}
    for role, column in columns.items():
        codes = _time_ranks(table, column) if role == "time" else _group_numbers(roles, column)
        table.refuse(needed & (codes < 0), column, f"is no {role}. Fill it in, or remove the row.")
        keys[role] = codes + 1
    return keys


def first_appearances(edges: Edges, times: np.ndarray, nodes: int, options: Options) -> tuple[Edges, np.ndarray]:
    """Keep the rows at each link's earliest time, so that no weight or feature of a training link is from later on."""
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
    return Edges(edges.index[:, rows], weights, features, lambda row: edges.locate(int(rows[row]))), times[rows]


def times_of_links(graphs: Graphs, edge_index: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Turn the times of the `first_appearances` into those of the graph's `link_pairs`."""
    listed, rows = np.unique(pair_keys(edge_index.T, len(graphs.x)), return_index=True)
    return times[rows[np.searchsorted(listed, pair_keys(link_pairs(graphs), len(graphs.x)))]]


def _group_numbers(roles: Roles, column: int) -> np.ndarray:
    table = roles.table
    codes, words = encode_words(cells := table.text(column))
    if column not in roles.categorical:
        refuse_near_spellings(table, column, codes, words, "group")
        fix = "Fill it in, or to keep it as a group, name the column in --categorical."
        table.refuse(among(cells, MISSING) & (codes >= 0), column, f"could be a group or a gap. {fix}")
    return codes


def _time_ranks(table: Table, column: int) -> np.ndarray:
    """Return each row's rank among the distinct times, and -1 for a gap."""
    if pa.types.is_temporal(table.columns[column].type):
        return _ranks(table.columns[column].to_pandas())
    cells = table.text(column)
    if not are_dates(cells) and (values := table.numbers(column, "write it like 2024-01-31")) is not None:
        return category_codes(values)
    text = pd.Series(to_numpy(cells)).mask(among(cells, MISSING))
    readings = [_ranks(pd.to_datetime(text, format=form, errors="coerce", utc=True)) for form in _formats(text)]
    unread = [text.notna().to_numpy() & (ranks < 0) for ranks in readings]
    table.refuse(min(unread, key=np.sum), column, f"cannot be read as a time like the others. {_WRITE_AS}")
    first, *others = (ranks for ranks, faulty in zip(readings, unread, strict=True) if not faulty.any())
    for other in others:
        table.refuse(other != first, column, f"could have the day or the month first. {_WRITE_AS}")
    return first


def _formats(text: pd.Series) -> list[str]:
    """Return the formats that the first time may have. No one writes the day between the year and the month."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns if only the other order of day and month fits.
        guesses = {guess_datetime_format(text.dropna().iloc[0], dayfirst) for dayfirst in (False, True)}
    return ["ISO8601", *sorted(form for form in guesses if form and not form.startswith("%Y"))]


def _ranks(times: pd.Series) -> np.ndarray:
    return pd.factorize(times, sort=True)[0].astype(np.int64)

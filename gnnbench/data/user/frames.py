"""Turns pandas frames into the tables that files give."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
import pyarrow as pa

from gnnbench.data.user.base import Reading
from gnnbench.data.user.join import IDS, Join
from gnnbench.data.user.molecules import check_molecule_options, read_molecules
from gnnbench.data.user.options import ColumnOptions
from gnnbench.data.user.table import Table, plain
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


@dataclass(frozen=True, eq=False)
class Frames:
    tables: dict[str, pa.Table]  # those of the edges, the nodes and the graphs that were given

    @classmethod
    def of(cls, options: ColumnOptions, **frames: pd.DataFrame | None) -> Self:
        check_molecule_options(options, **{f"has_{noun}": frame is not None for noun, frame in frames.items()})
        nodes = frames["nodes"]
        if isinstance(nodes, pd.DataFrame) and _has_no_id(nodes, options):
            _refuse_rival_ids(nodes)
            frames["nodes"] = nodes.rename_axis("id")
        given = {noun: frame for noun, frame in frames.items() if frame is not None}
        return cls({noun: _as_arrow_table(frame, noun) for noun, frame in given.items()})

    def read(self, options: ColumnOptions, task: TaskName, regression: bool | None) -> Reading:
        tables = {noun: self._table(noun, options.decimal) for noun in self.tables}
        if options.smiles is not None:
            return read_molecules(tables["graphs"], options, task, regression)
        return Join(tables["edges"], tables.get("nodes"), tables.get("graphs"), options, task).read(regression)

    def _table(self, noun: str, decimal: str | None) -> Table:
        table = self.tables[noun]
        columns = [column.combine_chunks() for column in table.columns]
        return Table(f"The frame of {noun}", table.column_names, columns, lambda row: f"{noun}.iloc[{row}]", decimal)


def with_index_as_id(options: ColumnOptions, nodes: pd.DataFrame | None) -> ColumnOptions:
    """Choose a named index as the id, so that it keeps its name, which may tell whose ids it holds."""
    if not isinstance(nodes, pd.DataFrame) or not _has_no_id(nodes, options) or not isinstance(nodes.index.name, str):
        return options
    namesakes = (column for name, column in nodes.items() if plain(name) == plain(nodes.index.name))
    is_clear = all(nodes.index.equals(pd.Index(column)) for column in namesakes)
    return options.model_copy(update={"id": nodes.index.name}) if is_clear else options


def _has_no_id(nodes: pd.DataFrame, options: ColumnOptions) -> bool:
    return options.id is None and not set(IDS) & set(map(plain, nodes.columns))


def _refuse_rival_ids(nodes: pd.DataFrame) -> None:
    """Refuse a column that may hold the ids. If it does, the unnamed index would join edges to the wrong rows."""
    for name, column in nodes.items() if nodes.index.name is None else ():
        distinct = pd.api.types.is_integer_dtype(column) and column.is_unique and not column.hasnans
        if distinct and column.isin(nodes.index).mean() > 0.5 and (column.to_numpy() != nodes.index.to_numpy()).any():
            raise InputError(
                f"The nodes' ids could be the column {name!r} or the frame's index. "
                f"Pass id={str(name)!r}, or for the index pass nodes.rename_axis('id')."
            )


def _as_arrow_table(frame: pd.DataFrame | None, noun: str) -> pa.Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The {noun} should be a pandas DataFrame, not {type(frame).__name__}.")
    frame = frame.copy()  # Arrow shares NumPy's memory, and a later change to the frame must not reach `save`.
    # A named index comes last, so that the columns keep their numbers.
    indexes = [name for name in frame.index.names if name is not None and name not in frame.columns]
    series = [column for _, column in frame.items()] + [frame.index.get_level_values(name) for name in indexes]
    return pa.Table.from_arrays(list(map(_as_arrow, series)), [str(column.name) for column in series])


def _as_arrow(column: pd.Series | pd.Index) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(column.astype("string"), from_pandas=True)  # The column mixes types, such as 7 and "a".

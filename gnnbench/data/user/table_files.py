"""Reads a user's tables of edges, nodes and graphs from CSV, TSV or Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet

from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.delimited import Hints, read_delimited
from gnnbench.data.user.join import ENDS, GRAPHS, IDS, LABELS, Join
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.data.user.roles import ColumnOptions
from gnnbench.data.user.table import Column, Table
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


class TableFiles(ColumnOptions, FileSource):
    edges: Path
    nodes: Path | None = None
    graphs: Path | None = None
    header: bool | None = None  # This applies only to files whose columns are not given by name.
    decimal: Literal[".", ","] | None = None

    def default_task(self) -> TaskName:
        return self.task_for(has_nodes=self.nodes is not None, has_graphs=self.graphs is not None)

    def read(self, task: TaskName, regression: bool | None) -> Reading:
        labels = (self.label, *(self.split if isinstance(self.split, tuple) else [self.split]))
        nodes = graphs = ids = None
        if self.nodes:
            columns = (self.id, *labels, *(self.features or ()))
            nodes = self._table(self.nodes, "nodes", columns, [(name,) for name in IDS + LABELS])
            ids = nodes.text(nodes.find(*(IDS if self.id is None else [self.id])) or 0)
        if self.graphs:
            graphs = self._table(self.graphs, "nodes", labels, [(name,) for name in GRAPHS + LABELS])
        edges = self._table(self.edges, "edges", (self.edge_source, self.edge_target, self.weight), ENDS, ids)
        join = Join(edges, nodes, graphs, self, task)
        dataset = join.dataset(regression)
        return Reading(dataset, self.model_copy(update=join.settled()), join.notes())

    def _table(
        self,
        file: Path,
        unit: str,
        columns: Sequence[Column | None],
        usual: Sequence[Sequence[str]],
        ids: pa.Array | None = None,
    ) -> Table:
        """Read one file whose rows are `unit`. The other arguments help to find its header; see `Hints`."""
        check_file(file)
        if file.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(file, unit)
        named = [str(column) for column in (*columns, self.graph) if column and not str(column).isdecimal()]
        return read_delimited(file, Hints(named, usual, ids, self.header, self.decimal))


def _read_parquet(file: Path, unit: str) -> Table:
    try:
        with pyarrow.parquet.ParquetFile(file) as parquet:
            check_size(file, parquet.metadata.num_rows, unit)
            check_size(file, parquet.metadata.num_rows * parquet.metadata.num_columns, "feature values")
            table = parquet.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}") from None
    columns = [column.combine_chunks() for column in table.columns]
    return Table(str(file), table.column_names, columns, lambda row: f"{file}, row {row + 1}")

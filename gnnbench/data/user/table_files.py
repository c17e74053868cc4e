"""Reads a user's tables of edges, nodes and graphs from text, Parquet or graph files."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from gnnbench.data.user.base import FileSource, Reading
from gnnbench.data.user.delimited import Hints, read_delimited, refuse_attribute_lines
from gnnbench.data.user.ends import ENDS, refuse_count_line
from gnnbench.data.user.graph_files import FORMATS, format_of, read_graph_file
from gnnbench.data.user.join import GRAPHS, IDS, Join
from gnnbench.data.user.label_columns import LABELS, label_names
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.data.user.molecules import check_molecule_options, read_molecules
from gnnbench.data.user.options import Column, ColumnOptions
from gnnbench.data.user.table import Table, plain
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName


class TableFiles(ColumnOptions, FileSource):
    edges: Path | None = None  # Only molecules do without, since their SMILES hold the edges.
    nodes: Path | None = None
    graphs: Path | None = None
    header: bool | None = None  # This applies only to files whose columns are not given by name.

    def default_task(self) -> TaskName:
        return self.task_for(has_nodes=self.nodes is not None, has_graphs=self.graphs is not None)

    def read(self, task: TaskName, regression: bool | None) -> Reading:
        check_molecule_options(
            self, has_edges=bool(self.edges), has_nodes=bool(self.nodes), has_graphs=bool(self.graphs)
        )
        split = self.split if isinstance(self.split, tuple) else [self.split]
        labels = (*label_names(self), *split, self.group, None if task == "link" else self.time)
        if self.edges is None:
            assert self.graphs
            table = self._table(self.graphs, "molecules", (self.smiles, *labels), [("smiles",)])
            return read_molecules(table, _with_whole_names(self, [table]), task, regression)
        nodes = graphs = ids = None
        if self.nodes:
            columns = (self.id, *labels, *(self.features or ()))
            nodes = self._table(self.nodes, "nodes", columns, [(name,) for name in IDS + LABELS])
            ids = nodes.text(nodes.find(*(IDS if self.id is None else [self.id])) or 0)
        if self.graphs:
            graphs = self._table(
                self.graphs, "nodes", (*labels, *(self.graph_features or ())), [(name,) for name in GRAPHS + LABELS]
            )
        options = self
        if format_of(self.edges) in FORMATS and not self.legacy:
            check_file(self.edges)
            edges, own_nodes = read_graph_file(self.edges, self.directed)
            if nodes and len(own_nodes.columns) > 1 and self.features is None:
                raise InputError(
                    f"Both {self.edges} and {self.nodes} describe the nodes. Remove --nodes to use the first, "
                    "or choose columns of the second with --features."
                )
            nodes = nodes or own_nodes
        else:
            # The lines of a SIF file are "source relation target", with no header.
            if format_of(self.edges) == ".sif" and self.edge_target is None and not self.legacy:
                options = self.model_copy(update={"edge_target": 3, "header": False})
            columns = (self.edge_source, self.edge_target, self.weight, *(self.edge_features or ()))
            columns += (self.time,) if task == "link" else ()
            edges = options._table(self.edges, "edges", columns, ENDS, ids)
            if options.header is None and not self.legacy:
                refuse_count_line(edges)
        options = _with_whole_names(options, [table for table in (edges, nodes, graphs) if table])
        return Join(edges, nodes, graphs, options, task).read(regression)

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
            return _read_parquet(file, unit, self.decimal)
        if unit == "edges" and not self.legacy:
            refuse_attribute_lines(file)
        named = [str(column) for column in (*columns, self.graph) if column and not str(column).isdecimal()]
        return read_delimited(file, Hints(named, usual, ids, self.header, self.decimal))


def _with_whole_names(options: TableFiles, tables: Sequence[Table]) -> TableFiles:
    """Join again the names such as "Dose, mg", which the command line parts at their commas."""

    def exists(name: Column) -> bool:
        return any(table.find(name) is not None for table in tables)

    changes = {}
    for key in ("features", "edge_features", "graph_features", "categorical", "ignore"):
        names = list(getattr(options, key) or ())
        for title in (title for table in tables for title in table.header or () if "," in title):
            parts = list(map(plain, title.split(",")))
            for start in range(len(names)):
                given = names[start : start + len(parts)]
                if list(map(plain, given)) == parts and not all(map(exists, given)):
                    names[start : start + len(parts)] = [title]
                    changes[key] = tuple(names)
    return options.model_copy(update=changes)


def _read_parquet(file: Path, unit: str, decimal: str | None) -> Table:
    try:
        with pyarrow.parquet.ParquetFile(file) as parquet:
            check_size(file, parquet.metadata.num_rows, unit)
            check_size(file, parquet.metadata.num_rows * parquet.metadata.num_columns, "feature values")
            table = parquet.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}") from None
    columns = [column.combine_chunks() for column in table.columns]
    return Table(str(file), table.column_names, columns, lambda row: f"{file}, row {row + 1}", decimal)

"""Joins a table of edges, and those of nodes and graphs if there are any, into a data set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import build_graphs
from gnnbench.data.user.delimited import Hints, read_delimited
from gnnbench.data.user.encoding import encode_features, folds_from_masks
from gnnbench.data.user.ids import check_unlisted, in_natural_order, look_up, refuse_repeats, refuse_totals
from gnnbench.data.user.limits import check_file, check_size
from gnnbench.data.user.reading import Reading
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.table import BOOLEANS, TRUE, Table, among, to_numpy
from gnnbench.errors import InputError
from gnnbench.spec.benchmark import Task
from gnnbench.spec.user_sources import Column, Columns, Tables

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
IDS = ("id", "node_id", "node")
GRAPHS = ("graph", "graph_id")
LABELS = ("label", "class")


def read_tables(source: Tables, task: Task, regression: bool | None) -> Reading:
    def read(
        file: Path, unit: str, columns: Sequence[Column | None], usual: Sequence[Sequence[str]], ids: pa.Array | None
    ) -> Table:
        check_file(file)
        if file.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(file, unit)
        named = [str(column) for column in (*columns, source.graph) if column and not str(column).isdecimal()]
        return read_delimited(file, Hints(named, usual, ids, source.header, source.decimal))

    labels = (source.label, source.split)
    nodes = graphs = ids = None
    if source.nodes:
        columns = (source.id, *labels, *(source.features or ()))
        nodes = read(source.nodes, "nodes", columns, [(name,) for name in IDS + LABELS], None)
        ids = nodes.text(nodes.find(*(IDS if source.id is None else [source.id])) or 0)
    if source.graphs:
        graphs = read(source.graphs, "nodes", labels, [(name,) for name in GRAPHS + LABELS], None)
    edges = read(source.edges, "edges", (source.edge_source, source.edge_target, source.weight), ENDS, ids)
    return join_tables(edges, nodes, graphs, source, task, regression)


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


def join_tables(
    edges: Table, nodes: Table | None, graphs: Table | None, spec: Columns, task: Task, regression: bool | None
) -> Reading:
    return _Join(edges, nodes, graphs, spec, task).reading(regression)


class _Join:
    def __init__(self, edges: Table, nodes: Table | None, graphs: Table | None, spec: Columns, task: Task) -> None:
        self.spec, self.task = spec, task
        self.edges = Roles(edges, spec, by_number=not nodes and not graphs)
        self.nodes = Roles(nodes, spec, by_number=True) if nodes else None
        self.graphs = Roles(graphs, spec, by_number=not nodes) if graphs else None
        self.all = [roles for roles in (self.edges, self.nodes, self.graphs) if roles]
        # Labels and splits come from the coarsest table.
        self.labelled = self.all[-1]
        self._check_settings()
        check_size(edges.name, len(edges), "edges")

        # Columns that the user chose are taken before any is guessed.
        self.label = self.labelled.take("label", spec.label)
        self.graph_columns = self._take_graph_columns() if task == "graph" else {}
        self.ends = self._take_ends()
        self.id = self.nodes.take_or_first("id", spec.id, IDS, self._could_be_ids) if self.nodes else 0

    def _check_settings(self) -> None:
        spec, table = self.spec, self.labelled.table
        if self.task != "graph" and (self.graphs or spec.graph is not None):
            raise InputError(f"--graph and --graphs are for graph tasks, but the task is {self.task}.")
        if self.task == "node" and not self.nodes:
            raise InputError("A node task needs labels: add --nodes FILE --label COLUMN, or choose --task link.")
        if not self.nodes and (spec.id is not None or spec.features):
            raise InputError("--id and --features name columns of the node table. Add --nodes FILE.")
        if self.task == "link" and spec.split is not None:
            raise InputError("Links are split at random, so --split has no effect. Remove it.")
        if self.task == "link" and spec.label is not None and not self.nodes:
            raise InputError(
                f"Every row of {table.name} counts as a link, and non-links are drawn, so --label has no effect. "
                "Keep only the true links and remove --label."
            )
        for choice in (*spec.ignore, *spec.categorical):
            if all(roles.table.find(choice) is None for roles in self.all):
                table.require(choice)

    def _take_graph_columns(self) -> dict[Roles, int]:
        """The edges need none if the nodes have one; node ids must then differ between graphs."""
        choices = GRAPHS if self.spec.graph is None else (self.spec.graph,)
        columns = {}
        for roles in self.all:
            if (column := roles.table.find(*choices)) is not None:
                columns[roles] = roles.assign("graph", column)
            elif roles is not self.edges or not self.nodes:
                raise InputError(
                    f"{roles.table.name} has no column '{choices[0]}'. Name the graph column with --graph. "
                    f"{roles.table.describe_columns()}"
                )
        return columns

    def _take_ends(self) -> list[int]:
        edges, choices = self.edges, {"source": self.spec.edge_source, "target": self.spec.edge_target}
        usual = next((pair for pair in ENDS if all(edges.table.find(name) is not None for name in pair)), ())
        columns = {role: edges.take(role, choice) for role, choice in choices.items()}
        self.weights = edges.weights()
        ends = [
            edges.take_or_first(role, None, usual[end : end + 1]) if column is None else column
            for end, (role, column) in enumerate(columns.items())
        ]
        for end, (role, column) in enumerate(columns.items()):
            if column is None and not usual:
                self._check_guess(role, ends[end], [pair[end] for pair in ENDS])
        return ends

    def _check_guess(self, role: str, column: int, names: list[str]) -> None:
        """An end that was taken by its position, although the header points elsewhere."""
        table = self.edges.table
        rival = table.find(*names) not in (None, column, *self.edges.ignored)
        if rival or (self.edges.free() and column in map(table.find, NO_ENDS)):
            raise InputError(
                f"{table.name}: column {table.title(column)} may not be the edges' {role}. "
                f"Name both ends with --source and --target. {table.describe_columns()}"
            )

    def _could_be_ids(self, column: int) -> bool:
        assert self.nodes
        ids = self.nodes.table.text(column)
        distinct = self.task == "graph" or len(pc.unique(ids)) == len(ids)
        return distinct and not pc.is_in(self.edges.table.text(self.ends[0]), ids).false_count

    def reading(self, regression: bool | None) -> Reading:
        names, edge_index = self._connect()
        check_size(self.labelled.table.name, len(names), "nodes")
        y, class_names, masks = self._read_labels(regression)
        graph_of, count = np.zeros(len(names), np.int64), 1
        node_y, graph_names = y, None
        if y is not None and self.task == "graph":
            rows, graph_names = self._number_graphs()
            count = len(graph_names)
            graph_of = self._graph_of_nodes(rows, edge_index, len(names))
            y, *masks = self._per_graph(rows[self.labelled], y, masks)
            node_y = y[graph_of]

        no_features = encode_features(np.zeros((len(names), 0), np.float32), (), ""), ""
        features, feature_set = self.nodes.features(node_y) if self.nodes else no_features
        order = np.argsort(graph_of, kind="stable")
        graphs, cleaned = build_graphs(
            features.x[order] if count > 1 else features.x,
            np.argsort(order)[edge_index] if count > 1 else edge_index,
            np.searchsorted(graph_of[order], np.arange(count + 1)),
            undirected=not self.spec.directed,
            edge_attr=None if self.weights is None else self.weights[:, None],
            edge_weight=self.weights,
        )
        left_out = {"columns left out": len(self.nodes.left_out)} if self.nodes and self.nodes.left_out else {}
        dataset = Dataset(
            graphs,
            y,
            class_names,
            node_names=None if self.task == "graph" else to_numpy(names),
            given_folds=() if y is None else folds_from_masks(masks, y),
            continuous=features.continuous,
            feature_set=feature_set,
            cleaned=cleaned | features.cleaned | left_out,
            graph_names=graph_names,
        )
        return Reading(dataset, tuple(line for roles in self.all for line in roles.notes()))

    def _keys(self, roles: Roles, column: int) -> pa.Array:
        """What tells nodes apart: their id, and their graph where edges name theirs."""
        ids = roles.ids(column)
        if self.edges not in self.graph_columns:
            return ids
        return pc.binary_join_element_wise(roles.ids(self.graph_columns[roles]), ids, pa.scalar("\x1f", ids.type))

    def _connect(self) -> tuple[pa.Array, np.ndarray]:
        """The nodes' keys, and the [2, edges] positions among them."""
        edges, local = self.edges.table, self.edges in self.graph_columns
        ends = {column: self._keys(self.edges, column) for column in self.ends}
        if self.nodes:
            names = self._keys(self.nodes, self.id)
            refuse_repeats(self.nodes.table, self.id, names)
            where = f"column {self.nodes.table.title(self.id)} of {self.nodes.table.name}" + " for this graph" * local
        else:
            names, where = in_natural_order(pc.unique(pa.chunked_array(ends.values()))), ""
            ids = pc.unique(pa.chunked_array(map(edges.text, self.ends))) if local else names
            check_unlisted(edges, self.ends, ids)
        edge_index = np.stack([look_up(edges, column, keys, names, where) for column, keys in ends.items()])
        if self.nodes:
            refuse_totals(self.nodes.table, self.id, edge_index)
        return names, edge_index

    def _read_labels(self, regression: bool | None) -> tuple[np.ndarray | None, tuple[str, ...], list[np.ndarray]]:
        """Per row of the labelled table. For links, the nodes' labels and splits are only kept from the features."""
        roles = self.labelled
        if self.task == "link":
            if self.nodes:
                roles.split_masks()
                if self.label is None and self.spec.features is None:
                    roles.take("label", None, LABELS)
            self._refuse_non_links()
            return None, (), []
        if self.label is None:
            self.label = roles.take("label", None, LABELS)
        if self.label is None:
            raise InputError(
                f"Name the label column of {roles.table.name} with --label. {roles.table.describe_columns()}"
            )
        return *roles.labels(self.label, regression), roles.split_masks()

    def _refuse_non_links(self) -> None:
        """Pair lists often hold non-links too, under the label 0."""
        table, column = self.edges.table, self.edges.table.find("label")
        if column is not None and column in self.edges.free() and table.is_scalar(column):
            cells = table.text(column)
            if among(cells, (*BOOLEANS, "0", "1")).all():
                problem = "marks a non-link, but every row counts as a link. Remove such rows, or use --ignore label."
                table.refuse(~among(cells, (*TRUE, "1")), column, problem)

    def _number_graphs(self) -> tuple[dict[Roles, np.ndarray], np.ndarray]:
        """The graph of every row of every table that has a graph column, and the graphs' ids."""
        table, column = self.labelled.table, self.graph_columns[self.labelled]
        names = self.labelled.ids(column)
        if self.graphs:
            refuse_repeats(table, column, names)
        names, where = pc.unique(names), f"column {table.title(column)} of {table.name}"
        columns = self.graph_columns.items()
        rows = {roles: look_up(roles.table, own, roles.ids(own), names, where) for roles, own in columns}
        if self.graphs:
            refuse_totals(table, column, rows[self.nodes or self.edges])
        return rows, to_numpy(names)

    def _graph_of_nodes(self, rows: dict[Roles, np.ndarray], edge_index: np.ndarray, nodes: int) -> np.ndarray:
        if self.nodes:
            source, target = rows[self.nodes][edge_index]
            self.edges.table.refuse(source != target, self.ends[1], "is in another graph than the edge's source.")
            return rows[self.nodes]
        graph_of = np.empty(nodes, np.int64)
        graph_of[edge_index] = rows[self.edges]
        return graph_of

    def _per_graph(self, graph_of_row: np.ndarray, y: np.ndarray, masks: list[np.ndarray]) -> list[np.ndarray]:
        """The label and the masks, which all of a graph's rows must agree on."""
        first = np.unique(graph_of_row, return_index=True)[1]
        for role, values in [("label", y), *(("split", mask[0]) for mask in masks)]:
            differs = ~np.isclose(values, values[first][graph_of_row], rtol=0, atol=0, equal_nan=True)
            problem = f"has another {role} here than in its first row. A graph has one {role}."
            self.labelled.table.refuse(differs, self.graph_columns[self.labelled], problem)
        return [y[first], *(mask[:, first] for mask in masks)]

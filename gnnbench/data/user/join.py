"""Joins a table of edges, and those of nodes and graphs if there are any, into a data set."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.dataset import Dataset
from gnnbench.data.edges import build_graphs, sort_by_graph
from gnnbench.data.user.encoding import encode_features, folds_from_masks
from gnnbench.data.user.ids import check_unlisted, in_natural_order, look_up, refuse_repeats, refuse_totals
from gnnbench.data.user.limits import check_size
from gnnbench.data.user.roles import CATEGORICAL, NUMERIC, ColumnOptions, Roles
from gnnbench.data.user.table import BOOLEANS, TRUE, Table, among, plain, to_numpy
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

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
IDS = ("id", "node_id", "node")
GRAPHS = ("graph", "graph_id")
LABELS = ("label", "class")


class Join:
    """Call `dataset` first. `notes` and `settled` then tell what the columns were taken for."""

    def __init__(
        self, edges: Table, nodes: Table | None, graphs: Table | None, options: ColumnOptions, task: TaskName
    ) -> None:
        self.options, self.task = options, task
        self.edges = Roles(edges, options, by_number=not nodes and not graphs)
        self.nodes = Roles(nodes, options, by_number=True) if nodes else None
        self.graphs = Roles(graphs, options, by_number=not nodes) if graphs else None
        self.all = [roles for roles in (self.edges, self.nodes, self.graphs) if roles]
        # Labels and splits come from the table of graphs, or else of nodes, or else of edges.
        self.labelled = self.all[-1]
        self._check_settings()
        check_size(edges.name, len(edges), "edges")

        # Columns that the user chose are taken before any is guessed.
        self.label = self.labelled.take("label", options.label)
        self.graph_columns = self._take_graph_columns() if task == "graph" else {}
        self.ends = self._take_ends()
        self.id = self.nodes.take_or_first("id", options.id, IDS, self._could_be_ids) if self.nodes else 0

    def _check_settings(self) -> None:
        options, table = self.options, self.labelled.table
        if self.task != "graph" and (self.graphs or options.graph is not None):
            raise InputError(f"--graph and --graphs are for graph tasks, but the task is {self.task}.")
        if self.task == "node" and not self.nodes:
            raise InputError("A node task needs labels: add --nodes FILE --label COLUMN, or choose --task link.")
        if not self.nodes and (options.id is not None or options.features):
            raise InputError("--id and --features name columns of the node table. Add --nodes FILE.")
        if self.task == "link" and options.split is not None:
            raise InputError("Links are split at random, so --split has no effect. Remove it.")
        if self.task == "link" and options.label is not None and not self.nodes:
            raise InputError(
                f"Every row of {table.name} counts as a link, and non-links are drawn, so --label has no effect. "
                "Keep only the true links and remove --label."
            )
        for choice in (*options.ignore, *options.categorical):
            if all(roles.table.find(choice) is None for roles in self.all):
                table.require(choice)

    def _take_graph_columns(self) -> dict[Roles, int]:
        """Find each table's graph column. The edges need none if the nodes have one and no id is used twice."""
        choices = GRAPHS if self.options.graph is None else (self.options.graph,)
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
        edges, choices = self.edges, {"source": self.options.edge_source, "target": self.options.edge_target}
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
        """Refuse an end that was taken by its position if the header suggests another column."""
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

    def dataset(self, regression: bool | None) -> Dataset:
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
        graphs, cleaned = build_graphs(
            *sort_by_graph(features.x, edge_index, graph_of, count),
            undirected=not self.options.directed,
            edge_attr=None if self.weights is None else self.weights[:, None],
            edge_weight=self.weights,
        )
        left_out = {"columns left out": len(self.nodes.left_out)} if self.nodes and self.nodes.left_out else {}
        return features.dataset(
            graphs,
            cleaned | left_out,
            y=y,
            class_names=class_names,
            node_names=None if self.task == "graph" else to_numpy(names),
            given_folds=() if y is None else folds_from_masks(masks, y),
            feature_set=feature_set,
            graph_names=graph_names,
        )

    def notes(self) -> tuple[str, ...]:
        return tuple(line for roles in self.all for line in roles.notes())

    def settled(self) -> dict[str, Any]:
        """Return the options that spell out every role, and under which these files give the same data set.

        If some column cannot be told from another by its name or by its position, nothing is spelt out.
        """
        if any(None in roles.references() for roles in self.all):
            return {}
        edges, labelled = self.edges, self.labelled
        # A column that the user both chose and ignored was used, and `guess: false` would refuse it.
        unused = [name for name in self.options.ignore if not any(roles.uses(name) for roles in self.all)]
        options: dict[str, Any] = {"guess": False, "ignore": tuple(unused), "weight": edges.reference("weight")}
        options |= {"edge_source": edges.reference("source"), "edge_target": edges.reference("target"), "label": None}
        if self.task != "link":
            masks = tuple(None if mask is None else labelled.table.reference(mask) for mask in labelled.masks)
            options["label"] = labelled.reference("label")
            options["split"] = masks if any(masks) else labelled.reference("split")
        if nodes := self.nodes:
            options |= {"id": nodes.reference("id"), "features": nodes.references(NUMERIC, CATEGORICAL)}
            # A name in `categorical` counts in every table, so a feature that is named like the label goes by position.
            reference = nodes.table.reference
            options["categorical"] = self.options.categorical + tuple(
                reference(column, by_name=plain(reference(column)) != plain(options["label"]))
                for column, role in nodes.taken.items()
                if role == CATEGORICAL and column not in nodes.categorical
            )
        return options | self._settled_across_files()

    def _settled_across_files(self) -> dict[str, Any]:
        """Return `graph` or `header`. Each holds for all files, so it is left open unless one value suits them all."""
        with_header = [roles for roles in self.all if roles.table.header]
        if with_header == self.all:
            names = {roles.reference("graph") for roles in self.graph_columns}
            return {"graph": names.pop()} if len(names) == 1 else {}
        # `header: false` spares a file only if one of its columns is given by a name that is not a number.
        spared = all(any(name and not str(name).isdecimal() for name in roles.references()) for roles in with_header)
        return {"header": False} if spared else {}

    def _keys(self, roles: Roles, column: int) -> pa.Array:
        """Return a key for each row's node. It is the id, together with the graph if the edges name theirs."""
        ids = roles.ids(column)
        if self.edges not in self.graph_columns:
            return ids
        return pc.binary_join_element_wise(roles.ids(self.graph_columns[roles]), ids, pa.scalar("\x1f", ids.type))

    def _connect(self) -> tuple[pa.Array, np.ndarray]:
        """Return the nodes' keys, and the edges as [2, edges] positions among them."""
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
        """Return `y`, the class names and the masks, with one entry per row of the labelled table."""
        roles = self.labelled
        if self.task == "link":
            # The nodes' labels and splits get their roles only so that they do not become features.
            if self.nodes:
                roles.split_masks()
                if self.label is None and self.options.features is None:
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
        """Refuse the rows with the label 0, under which lists of pairs often hold their non-links."""
        table, column = self.edges.table, self.edges.table.find("label")
        if column is not None and column in self.edges.free() and table.is_scalar(column):
            cells = table.text(column)
            if among(cells, (*BOOLEANS, "0", "1")).all():
                problem = "marks a non-link, but every row counts as a link. Remove such rows, or use --ignore label."
                table.refuse(~among(cells, (*TRUE, "1")), column, problem)

    def _number_graphs(self) -> tuple[dict[Roles, np.ndarray], np.ndarray]:
        """Return the graph of every row of every table that has a graph column, and the graphs' ids."""
        table, column = self.labelled.table, self.graph_columns[self.labelled]
        names = self.labelled.ids(column)
        if self.graphs:
            refuse_repeats(table, column, names)
        names, where = pc.unique(names), f"column {table.title(column)} of {table.name}"
        rows = {
            roles: look_up(roles.table, graph, roles.ids(graph), names, where)
            for roles, graph in self.graph_columns.items()
        }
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
        """Return each graph's label and masks, which all of its rows must agree on."""
        first = np.unique(graph_of_row, return_index=True)[1]
        for role, values in [("label", y), *(("split", mask[0]) for mask in masks)]:
            differs = ~np.isclose(values, values[first][graph_of_row], rtol=0, atol=0, equal_nan=True)
            problem = f"has another {role} here than in its first row. A graph has one {role}."
            self.labelled.table.refuse(differs, self.graph_columns[self.labelled], problem)
        return [y[first], *(mask[:, first] for mask in masks)]

"""Joins a table of edges, and those of nodes and graphs if there are any, into a data set."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnbench.data.dataset import Dataset, is_labelled
from gnnbench.data.edges import sort_by_graph
from gnnbench.data.user.assembly import Edges, assemble
from gnnbench.data.user.base import Reading
from gnnbench.data.user.connect import Connection, connect
from gnnbench.data.user.encoding import encode_features, folds_from_masks, name_features
from gnnbench.data.user.ends import chosen_ends, take_ends
from gnnbench.data.user.feature_columns import FeatureColumns
from gnnbench.data.user.ids import look_up, refuse_lookalikes, refuse_repeats, refuse_totals, refuse_units
from gnnbench.data.user.label_columns import LABELS, Targets, read_targets, take_labels
from gnnbench.data.user.leaks import Leaks
from gnnbench.data.user.limits import check_size
from gnnbench.data.user.options import ColumnOptions
from gnnbench.data.user.roles import Roles
from gnnbench.data.user.settled import settled_options
from gnnbench.data.user.spare_columns import refuse_spare_edge_columns, refuse_spare_graph_columns
from gnnbench.data.user.split_columns import first_appearances, read_split_keys, take_split_columns, times_of_links
from gnnbench.data.user.table import BOOLEANS, TRUE, Table, among, to_numpy
from gnnbench.errors import InputError
from gnnbench.spec.base import TaskName

# These are the usual names of the columns, by which their roles are guessed.
IDS = ("id", "node_id", "node")
GRAPHS = ("graph", "graph_id")


class Join:
    """It gives the columns their roles as it goes, so it can be read only once."""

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
        self.labels = take_labels(self.labelled)
        self.split_columns = take_split_columns(self.edges if task == "link" else self.labelled)
        self.graph_columns = self._take_graph_columns() if task == "graph" else {}
        chosen = chosen_ends(self.edges)
        self.weights = self.edges.weights()
        self.edge_features = FeatureColumns(self.edges, options.edge_features or ())
        self.graph_features = self.graphs and FeatureColumns(self.graphs, options.graph_features or ())
        self.ends = take_ends(self.edges, chosen)
        self.id = self.nodes.take_or_first("id", options.id, IDS, self._could_be_ids) if self.nodes else 0

    def _check_settings(self) -> None:
        options, table = self.options, self.labelled.table
        if self.task != "graph" and (self.graphs or options.graph is not None):
            raise InputError(f"--graph and --graphs are for graph tasks, but the task is {self.task}.")
        if self.task == "node" and not self.nodes:
            raise InputError("A node task needs labels: add --nodes FILE --label COLUMN, or choose --task link.")
        if not self.nodes and (options.id is not None or options.features or options.node_type is not None):
            raise InputError("--id, --features and --node-type name columns of the node table. Add --nodes FILE.")
        if not self.graphs and options.graph_features:
            raise InputError("--graph-features names columns of the table of graphs. Add --graphs FILE.")
        if options.bipartite and self.nodes and self.task != "link":
            raise InputError("The node table lists each id once, so --bipartite has no effect on this task. Remove it.")
        if self.task == "link" and (options.split is not None or options.group is not None):
            option = "--group" if options.split is None else "--split"
            raise InputError(f"Links are split at random or by --time, so {option} has no effect. Remove it.")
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

    def _could_be_ids(self, column: int) -> bool:
        assert self.nodes
        ids = self.nodes.table.text(column)
        distinct = self.task == "graph" or len(pc.unique(ids)) == len(ids)
        return distinct and not pc.is_in(self.edges.table.text(self.ends[0]), ids).false_count

    def read(self, regression: bool | None) -> Reading:
        ends = connect(self.edges, self.ends, self.nodes, self.id, self.graph_columns, self.task == "link")
        dataset, times = self._dataset(ends, regression)
        notes = tuple(line for roles in self.all for line in roles.notes())
        return Reading(
            dataset,
            settled_options(self.edges, self.nodes, self.graphs, self.graph_columns, self.task)
            | ({"bipartite": True} if ends.two_kinds else {}),
            notes,
            times,
        )

    def _dataset(self, ends: Connection, regression: bool | None) -> tuple[Dataset, pa.Array | None]:
        names, edge_index = ends.names, ends.edge_index
        check_size(self.labelled.table.name, len(names), "nodes")
        targets = self._read_targets(regression)
        y, masks = (targets.y, targets.masks) if targets else (None, [])
        keyed = self.edges if y is None else self.labelled
        needed = np.ones(len(keyed.table), bool) if y is None else is_labelled(y)
        keys, times = read_split_keys(keyed, self.split_columns, needed)
        graph_of, count = np.zeros(len(names), np.int64), 1
        node_y, graph_names = y, None
        if y is not None and self.task == "graph":
            rows, graph_names = self._number_graphs()
            count = len(graph_names)
            graph_of = self._graph_of_nodes(rows, edge_index, len(names))
            first = self._first_rows(rows[self.labelled], y, masks, keys)
            y, masks = y[first], [mask[:, first] for mask in masks]
            node_y, keys = y[graph_of], {name: values[first] for name, values in keys.items()}

        refuse_spare_edge_columns(self.edges, self.all, self.task == "link")
        columns = self.nodes and FeatureColumns(self.nodes, self.options.features)
        features = columns.encoded() if columns else encode_features(np.zeros((len(names), 0)), (), "")
        features = features.with_unknown_rows(ends.undescribed)
        x, sorted_edges, node_ptr = sort_by_graph(features.x, edge_index, graph_of, count)
        left_out = {"columns left out": len(self.nodes.left_out)} if self.nodes else {}
        graph_features = self.graph_features.encoded() if self.graph_features else None
        graph_width = sum(self.graph_features.counts().values()) if self.graph_features else 0
        edges = Edges(sorted_edges, self.weights, self.edge_features.encoded(), self.edges.table.locate)
        if self.task == "link" and keys:
            edges, kept = first_appearances(edges, keys["time"], len(names), self.options)
        dataset = assemble(
            replace(features, x=x, cleaned=features.cleaned | left_out),
            edges,
            node_ptr,
            # Several labels have had their positive value applied already.
            self.options.model_copy(update={"positive": None}) if len(self.labels) > 1 else self.options,
            self.task,
            listed_types=self.nodes.node_types(edge_index) if self.nodes and self.task == "link" else None,
            graph_features=graph_features,
            y=y,
            class_names=targets.class_names if targets else (),
            target_names=targets.target_names if targets else (),
            split_keys=keys,
            node_names=None if self.task == "graph" else to_numpy(names),
            given_folds=() if y is None else folds_from_masks(masks, y),
            feature_set=name_features((columns.counts() if columns else {}) | {"graph column": graph_width}),
            graph_names=graph_names,
            plain_nodes=bool(ends.undescribed and features.kinds),
        )
        if self.task == "link" and keys:
            of_links = times_of_links(dataset.graphs, edges.index, keys["time"][kept])
            dataset = replace(dataset, split_keys={"time": of_links})
        if columns:
            columns.refuse_leaks(Leaks(dataset, edge_index, node_y), ends.undescribed)
        if self.graphs:
            refuse_spare_graph_columns(self.graphs, self.all, Leaks(dataset, edge_index, y))
        return dataset, times

    def _read_targets(self, regression: bool | None) -> Targets | None:
        roles = self.labelled
        if self.task != "link":
            return read_targets(roles, self.labels, regression)
        # The nodes' labels and splits get their roles only so that they do not become features.
        if self.nodes:
            roles.split_masks()
            if not self.labels and self.options.features is None:
                roles.take("left out (a label)", None, LABELS)
        self._refuse_non_links()
        return None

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
            refuse_totals(table, column, rows[self.nodes or self.edges], self.options.legacy)
        if self.graphs and not self.options.legacy:
            refuse_units(table, column, rows[self.nodes or self.edges])
        elif not self.options.legacy:
            refuse_lookalikes(table, [column], names, "--graphs")
        return rows, to_numpy(names)

    def _graph_of_nodes(self, rows: dict[Roles, np.ndarray], edge_index: np.ndarray, nodes: int) -> np.ndarray:
        if self.nodes:
            source, target = rows[self.nodes][edge_index]
            self.edges.table.refuse(source != target, self.ends[1], "is in another graph than the edge's source.")
            return rows[self.nodes]
        graph_of = np.empty(nodes, np.int64)
        graph_of[edge_index] = rows[self.edges]
        return graph_of

    def _first_rows(
        self, graph_of_row: np.ndarray, y: np.ndarray, masks: list[np.ndarray], keys: dict[str, np.ndarray]
    ) -> np.ndarray:
        """Return each graph's first row. Its other rows must agree with it on the labels and on the split."""
        first = np.unique(graph_of_row, return_index=True)[1]
        labels = [("label", column) for column in np.atleast_2d(y.T)]
        for role, values in [*labels, *(("split", row) for mask in masks for row in mask), *keys.items()]:
            differs = ~np.isclose(values, values[first][graph_of_row], rtol=0, atol=0, equal_nan=True)
            problem = f"has another {role} here than in its first row. A graph has one {role}."
            self.labelled.table.refuse(differs, self.graph_columns[self.labelled], problem)
        return first

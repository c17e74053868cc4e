"""Turns the formats that hold a whole graph into a table of edges and a table of nodes."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa

from gnnbench.data.user.limits import check_size
from gnnbench.data.user.table import Table
from gnnbench.errors import InputError

FORMATS = {".graphml": "GraphML", ".gml": "GML", ".gexf": "GEXF", ".mtx": "Matrix Market"}
_DRAWING = ("viz", "graphics", "LabelGraphics")  # These attributes only say how an editor draws the graph.

Columns = dict[str, Any]


def format_of(file: Path) -> str:
    """Return the file's suffix, looking past that of its compression."""
    return Path(file.name.lower().removesuffix(".gz").removesuffix(".bz2")).suffix


def read_graph_file(file: Path, directed: bool) -> tuple[Table, Table]:
    """Return the edges and the nodes. The table of nodes also keeps those that have no edge."""
    import networkx as nx

    suffix = format_of(file)
    try:
        edges, nodes = _matrix_market(file) if suffix == ".mtx" else _networkx(file, suffix, directed)
    except InputError:
        raise
    except (nx.NetworkXError, ParseError, OSError, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {file} as {FORMATS[suffix]}: {error}") from None
    return _table(file, "edge", edges), _table(file, "node", nodes)


def _table(file: Path, noun: str, columns: Columns) -> Table:
    cells = [pa.array(values) for values in columns.values()]
    return Table(f"{file}, {noun}s", list(columns), cells, lambda row: f"{file}, {noun} {row + 1}")


def _matrix_market(file: Path) -> tuple[Columns, Columns]:
    """Nodes are numbered from 1, as in the file. The rows and columns of an oblong matrix are two kinds of node."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    rows, columns, entries, _, field, _ = mminfo(file)
    check_size(file, max(rows, columns), "nodes")
    check_size(file, entries, "edges")
    if field == "complex":
        raise InputError(f"{file} holds complex numbers, which cannot be weights. Save their sizes.")
    matrix = coo_array(mmread(file))
    sources, targets = np.arange(1, rows + 1), np.arange(1, columns + 1)
    if rows != columns:
        sources, targets = np.char.add("row ", sources.astype(str)), np.char.add("column ", targets.astype(str))
    edges = {"source": sources[matrix.row], "target": targets[matrix.col]}
    weights = {} if (matrix.data == 1).all() else {"weight": matrix.data}
    return edges | weights, {"id": sources if rows == columns else np.r_[sources, targets]}


def _networkx(file: Path, suffix: str, directed: bool) -> tuple[Columns, Columns]:
    import networkx as nx

    graph = nx.read_gml(file, label=None) if suffix == ".gml" else getattr(nx, f"read_{suffix[1:]}")(file)
    # GML and GEXF call a node's name its label. Only labels that repeat can be classes.
    names = nx.get_node_attributes(graph, "label")
    named = suffix != ".graphml" and len(set(map(str, names.values()))) == len(graph)
    if named and suffix == ".gml":
        graph = nx.relabel_nodes(graph, names)
    if directed and not graph.is_directed():
        graph = graph.to_directed()
    edges = [values | {"source": source, "target": target} for source, target, values in graph.edges(data=True)]
    nodes = [values | {"id": node} for node, values in graph.nodes(data=True)]
    edge_defaults = graph.graph.get("edge_default", {})
    if suffix == ".gexf" and any("weight" in edge for edge in edges):
        edge_defaults = {"weight": 1} | edge_defaults
    return (
        _columns(edges, edge_defaults, _DRAWING),
        _columns(nodes, graph.graph.get("node_default", {}), (*_DRAWING, "label") if named else _DRAWING),
    )


def _columns(rows: list[dict[str, Any]], defaults: dict[str, Any], skipped: tuple[str, ...]) -> Columns:
    """Every value becomes text, so that it is read as in any other table."""
    keys = dict.fromkeys(key for row in (defaults, *rows) for key in row if key not in skipped)
    return {key: [str(row.get(key, defaults.get(key, ""))) for row in rows] for key in keys}

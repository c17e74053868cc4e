"""Draws sample graphs, or neighbourhoods in one large graph."""

import math

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order

from gnnbench.data.dataset import Graphs
from gnnbench.inspection.figures import add_legend, dots, new_figure, png, scatter
from gnnbench.inspection.inputs import Inspection, LinkQuery, Predictions
from gnnbench.report.markup import shorten
from gnnbench.report.plotting import BLUE, GREY, ORANGE

GRAPHS, NEIGHBOURHOODS = 12, 6
LAID_OUT_NODES, PLACED_NODES, NEIGHBOURHOOD_NODES = 200, 2000, 40
DRAWN_NEW_LINKS = 20


def _adjacency(graphs: Graphs, graph: int) -> csr_array:
    """Return the [nodes, nodes] adjacency matrix of one graph, with every edge in both directions."""
    first = 0 if graphs.shares_topology else graph
    edges = graphs.edges[:, graphs.edge_ptr[first] : graphs.edge_ptr[first + 1]].astype(np.int32)
    size = graphs.node_counts[graph]
    directed = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(size, size))
    return (directed + directed.T).sign().tocsr()


def _around(adjacency: csr_array, node: int, most: int) -> np.ndarray:
    return breadth_first_order(adjacency, node, return_predecessors=False)[:most]


def _layout(adjacency: csr_array) -> np.ndarray:
    graph = nx.from_scipy_sparse_array(adjacency)
    hops = nx.floyd_warshall_numpy(graph)
    # The layout needs finite distances, so separate components are placed just clear of each other.
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 2
    places = nx.kamada_kawai_layout(graph, dist={node: dict(enumerate(row)) for node, row in enumerate(hops)})
    return np.array([places[node] for node in graph])


def _draw_edges(axes: Axes, adjacency: csr_array, points: np.ndarray) -> None:
    pairs = np.transpose(adjacency.nonzero())
    lines = points[pairs[pairs[:, 0] < pairs[:, 1]]]
    axes.add_collection(LineCollection(list(lines), color=GREY, linewidth=0.8 if len(lines) < 300 else 0.3, zorder=0))
    axes.set_aspect("equal", adjustable="datalim")


def _panels(inspection: Inspection, subject: str, number: int, across: int, side: float) -> list[Axes]:
    across = min(across, number)
    down = math.ceil(number / across)
    figure = new_figure(inspection, subject, (max(6, across * side + 1), down * side + 0.8))
    panels = [figure.add_subplot(down, across, place + 1) for place in range(number)]
    for axes in panels:
        axes.set_axis_off()
    return panels


def _examples(inspection: Inspection, run: Predictions, number: int) -> np.ndarray:
    """Pick rows of the test set that are spread over the classes or over the range of the target."""
    rows = np.random.default_rng(0).permutation(len(run.labels))
    rows = rows[np.argsort(run.labels[rows], kind="stable")]
    if not inspection.class_names:
        return rows[np.unique(np.linspace(0, len(rows) - 1, number).astype(int))]
    turn = np.arange(len(rows)) - np.searchsorted(run.labels[rows], run.labels[rows])
    return rows[np.sort(np.argsort(turn, kind="stable")[:number])]


def _title_with_prediction(axes: Axes, inspection: Inspection, run: Predictions, row: int, name: str) -> None:
    true, scores = run.labels[row], run.scores[row]
    if not inspection.class_names:
        axes.set_title(f"{name}\ntrue {true:.4g}, predicted {scores:.4g}")
        return
    right = scores.argmax() == true
    verdict = "predicted right" if right else f"predicted {shorten(inspection.class_names[scores.argmax()])}"
    axes.set_title(f"{name}: class {shorten(inspection.class_names[true])}\n{verdict}", color="k" if right else ORANGE)


def sample_graphs(inspection: Inspection) -> bytes:
    graphs, run = inspection.graphs, inspection.predictions[0]
    rows = _examples(inspection, run, GRAPHS)
    panels = _panels(inspection, f"test graphs of fold {run.fold}", len(rows), across=4, side=2.8)
    for axes, row in zip(panels, rows, strict=True):
        graph = run.items[row]
        adjacency, first = _adjacency(graphs, graph), graphs.node_ptr[graph]
        size, most = adjacency.shape[0], LAID_OUT_NODES if graphs.pos is None else PLACED_NODES
        nodes = np.arange(size) if size <= most else _around(adjacency, adjacency.sum(axis=1).argmax(), most)
        name = f"Graph {shorten(inspection.names(graph))}" + " (part)" * (len(nodes) < size)
        _title_with_prediction(axes, inspection, run, row, name)
        if not size:
            continue
        adjacency, area = adjacency[nodes][:, nodes], np.clip(5000 / len(nodes), 8, 45)
        if graphs.pos is None:
            points = _layout(adjacency)
            dots(axes, points, s=area * 0.7, color=BLUE, edgecolors="w", linewidths=0.5)
        else:
            # As in an image, the origin is at the top left, and the first feature is the amount of ink.
            points, ink = graphs.pos[nodes + (0 if graphs.shares_topology else first)], graphs.x[nodes + first, 0]
            dots(axes, points, s=area * 2.2, c=ink, cmap="Greys", edgecolors=GREY, linewidths=0.4)
            axes.invert_yaxis()
        _draw_edges(axes, adjacency, points)
    return png(panels[0])


def around_nodes(inspection: Inspection) -> bytes:
    run = inspection.predictions[0]
    rows = _examples(inspection, run, NEIGHBOURHOODS)
    for row, axes, _, (name,) in (panels := _neighbourhoods(inspection, rows)):
        _title_with_prediction(axes, inspection, run, row, f"Node {name}")
    return png(panels[0][1])


def around_links(inspection: Inspection) -> bytes:
    run = inspection.predictions[0]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(run.labels))[:NEIGHBOURHOODS]
    for row, axes, ends, names in (panels := _neighbourhoods(inspection, rows)):
        beaten = (run.scores[run.labels == 0] < run.scores[row]).mean()
        axes.plot(*ends.T, color=ORANGE, zorder=0.5)
        axes.set_title(f"Link {' – '.join(names)}\nscores above {beaten:.1%} of non-links")
    return png(panels[0][1])


def _neighbourhoods(inspection: Inspection, rows: np.ndarray) -> list[tuple[int, Axes, np.ndarray, list[str]]]:
    """Draw the surroundings of some test items. Return each one's row and axes, and its nodes' points and names."""
    run, adjacency = inspection.predictions[0], _adjacency(inspection.graphs, 0)
    subject = f"the nodes nearest to test {inspection.task}s (ringed) of fold {run.fold}"
    panels = []
    for row, axes in zip(rows, _panels(inspection, subject, len(rows), across=3, side=3.5), strict=True):
        centres = np.atleast_1d(run.items[row])
        near = [_around(adjacency, centre, NEIGHBOURHOOD_NODES // len(centres)) for centre in centres]
        nodes = np.unique(np.concatenate(near))
        points = _layout(part := adjacency[nodes][:, nodes])
        ringed = points[np.searchsorted(nodes, centres)]
        _draw_edges(axes, part, points)
        dots(axes, ringed, s=220, facecolors="none", edgecolors="k")
        scatter(axes, inspection, nodes, points, size=45)
        panels.append((row, axes, ringed, list(map(shorten, inspection.names(centres)))))
    add_legend(axes, inspection)
    return panels


def new_links_figure(inspection: Inspection, query: LinkQuery) -> bytes:
    adjacency, targets = _adjacency(inspection.graphs, 0), query.best()[:DRAWN_NEW_LINKS]
    nodes = np.union1d(_around(adjacency, query.node, NEIGHBOURHOOD_NODES), targets)
    centre, ends = np.searchsorted(nodes, query.node), np.searchsorted(nodes, targets)
    part = adjacency[nodes][:, nodes]
    proposed = coo_array((np.ones(len(ends)), (np.full_like(ends, centre), ends)), shape=part.shape)
    points = _layout((part + 2 * (proposed + proposed.T)).tocsr())
    name, *names = map(shorten, inspection.names(np.array([query.node, *targets])))
    (axes,) = _panels(inspection, f"the likeliest new links of node {name} (ringed), by rank", 1, across=1, side=7)
    _draw_edges(axes, part, points)
    dots(axes, points[[centre]], s=260, facecolors="none", edgecolors="k")
    dots(axes, points, s=45, color=BLUE, linewidths=0)
    axes.add_collection(LineCollection([points[[centre, end]] for end in ends], color=ORANGE, linestyle="--", zorder=0))
    dots(axes, points[ends], s=280, color="w", edgecolors=ORANGE, linewidths=1.5)
    for rank, end in enumerate(ends, 1):
        axes.annotate(str(rank), points[end], ha="center", va="center_baseline", fontsize=9)
    listing = [f"{rank}. {label} ({query.scores[targets[rank - 1]]:.3g})" for rank, label in enumerate(names, 1)]
    axes.text(1.03, 0.5, "\n".join(["Node (score)", *listing]), transform=axes.transAxes, va="center", linespacing=1.7)
    return png(axes)

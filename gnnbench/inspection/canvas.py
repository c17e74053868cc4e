"""What all the figures share."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnnbench.inspection.inputs import Inspection
from gnnbench.report.markup import printable

Files = dict[str, str | bytes]

STYLE = {
    "text.parse_math": False,  # a class named $x$ is text
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.1,
}
# Okabe and Ito's colours and three of Paul Tol's, for colour-blind readers. Shapes differ too.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#882255", "#999933", "#332288"]
SHAPES = "os^Dv<P"
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[4], "#b8bec6"
MOST_NAMED = 20  # classes in a legend or along an axis


def short(name: object, width: int = 24) -> str:
    text = printable(str(name))
    return text if len(text) <= width else text[: width - 1] + "…"


def figure(inspection: Inspection, subject: str, size: tuple[float, float]) -> Figure:
    canvas = Figure(size)
    canvas.suptitle(textwrap.fill(f"{printable(inspection.title)}: {subject}", int(size[0] * 11)), fontsize=12)
    return canvas


def png(canvas: Figure, dpi: int = 130) -> bytes:
    canvas.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
    return buffer.getvalue()


def dots(axes: Axes, points: np.ndarray, **style: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], **style)


def _class_style(label: int) -> tuple[str, str]:
    return (GREY, "o") if label < 0 else (COLOURS[label % len(COLOURS)], SHAPES[label % len(SHAPES)])


def scatter(axes: Axes, inspection: Inspection, items: np.ndarray, points: np.ndarray, size: float) -> None:
    """Items at their points, coloured by class or by target value."""
    labels = inspection.labels
    if labels is None:
        dots(axes, points, s=size, color=BLUE, linewidths=0)
    elif inspection.class_names:
        for label in np.unique(labels[items]):
            colour, shape = _class_style(label)
            dots(axes, points[labels[items] == label], s=size, color=colour, marker=shape, linewidths=0)
    else:
        dots(axes, points, s=size, color=GREY, linewidths=0)
        dots(axes, points, s=size, c=labels[items], vmin=np.nanmin(labels), vmax=np.nanmax(labels), linewidths=0)


def add_key(axes: Axes, inspection: Inspection) -> None:
    """The legend or colour bar for what `scatter` last drew on these axes."""
    canvas, labels = axes.figure, inspection.labels
    if labels is None or len(inspection.class_names) > MOST_NAMED:
        return
    if not inspection.class_names:
        canvas.colorbar(axes.collections[-1], ax=canvas.axes, label="Target", shrink=0.6)
        return
    names = dict(enumerate(inspection.class_names)) | ({-1: "unlabelled"} if labels.min() < 0 else {})
    handles = [Line2D([], [], color=colour, marker=shape, linestyle="") for colour, shape in map(_class_style, names)]
    canvas.legend(handles, list(map(short, names.values())), loc="outside right center", title="Class")

"""What the figures of `inspect` share: their titles, and how items are coloured by their labels."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnnbench.inspection.inputs import Inspection
from gnnbench.report.markup import printable, shorten
from gnnbench.report.plotting import BLUE, GREY, look, saved

Files = dict[str, str | bytes]  # the contents of files, by name
MOST_NAMED = 20  # More classes than this are not named in a legend or along an axis.


def sample(count: int, most: int) -> np.ndarray:
    """Pick at most `most` of the numbers below `count`. They are sorted, and the same every time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def new_figure(inspection: Inspection, subject: str, size: tuple[float, float]) -> Figure:
    figure = Figure(size)
    figure.set_layout_engine("constrained", h_pad=0.07, w_pad=0.1)
    figure.suptitle(textwrap.fill(f"{printable(inspection.title)}: {subject}", int(size[0] * 11)), fontsize=12)
    return figure


def png(axes: Axes, dpi: int = 130) -> bytes:
    """Return the whole figure that these axes belong to."""
    return saved(axes.figure.figure, "png", dpi=dpi)


def dots(axes: Axes, points: np.ndarray, **style: Any) -> None:
    axes.scatter(points[:, 0], points[:, 1], **style)


def _class_look(label: int) -> dict[str, Any]:
    return {"color": GREY, "marker": "o"} if label < 0 else look(label)


def scatter(axes: Axes, inspection: Inspection, items: np.ndarray, points: np.ndarray, size: float) -> None:
    """Draw [n] items at their [n, 2] points, coloured by class or by target value. Unlabelled items are grey."""
    labels = inspection.labels
    if labels is None:
        dots(axes, points, s=size, color=BLUE, linewidths=0)
    elif inspection.class_names:
        for label in np.unique(labels[items]):
            dots(axes, points[labels[items] == label], s=size, linewidths=0, **_class_look(label))
    else:
        dots(axes, points, s=size, color=GREY, linewidths=0)
        dots(axes, points, s=size, c=labels[items], vmin=np.nanmin(labels), vmax=np.nanmax(labels), linewidths=0)


def add_legend(axes: Axes, inspection: Inspection) -> None:
    """Add the legend or the colour bar for what `scatter` last drew on these axes."""
    figure, labels = axes.figure, inspection.labels
    if labels is None or len(inspection.class_names) > MOST_NAMED:
        return
    if not inspection.class_names:
        figure.colorbar(axes.collections[-1], ax=figure.axes, label="Target", shrink=0.6)
        return
    names = dict(enumerate(inspection.class_names)) | ({-1: "unlabelled"} if labels.min() < 0 else {})
    handles = [Line2D([], [], linestyle="", **_class_look(label)) for label in names]
    figure.legend(handles, list(map(shorten, names.values())), loc="outside right center", title="Class")

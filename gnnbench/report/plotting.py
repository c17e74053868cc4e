"""The Matplotlib style and the palette that the report's charts and the figures of `inspect` share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

STYLE = {
    "text.parse_math": False,  # A model or class that is named $x$ must not be read as a formula.
    "svg.fonttype": "none",  # Text stays text, which a reader can search and copy.
    "svg.hashsalt": "gnnbench",  # Without a fixed salt, the ids in an SVG are random.
    "pdf.fonttype": 42,  # Many publishers refuse the default, which is Type 3.
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
# These are Okabe and Ito's colours and three of Paul Tol's, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#882255", "#999933", "#332288"]
MARKERS = "os^Dv<P"
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[4], "#b8bec6"


@contextmanager
def styled(settings: dict[str, Any]) -> Iterator[None]:
    """Apply our style and these further settings to a block or a function, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", STYLE | settings]):
        yield


def look(number: int) -> dict[str, Any]:
    """Return the colour and the marker of a numbered model or class. The first 70 differ in at least one of them."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def undrawable(text: str) -> str:
    """Return the letters that Matplotlib's font lacks."""
    known = get_font(findfont("DejaVu Sans")).get_charmap()
    return "".join(letter for letter in dict.fromkeys(text) if letter.isprintable() and ord(letter) not in known)


def saved(figure: Figure, format: str, **options: Any) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format=format, **options)
    return buffer.getvalue()

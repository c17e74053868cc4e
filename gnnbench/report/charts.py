"""Small charts laid out in pixels, for the page's template to draw as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT, ROW = 500, 280, 26
LEFT, RIGHT, TOP, BOTTOM = 66, 20, 10, 44
LONGEST_NAME = 22


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    start: float  # the pixel of `low`
    end: float
    log: bool = False

    @classmethod
    def around(cls, label: str, values: np.ndarray, start: float, end: float, log: bool = False) -> "Axis":
        low, high = (float(own(np.log10(values) if log else values)) for own in (np.min, np.max))
        margin = max((high - low) * 0.06, abs(high) * 1e-3, 0.35 * log) or 1
        return cls(label, low - margin, high + margin, start, end, log)

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        share = ((np.log10(values) if self.log else np.asarray(values)) - self.low) / (self.high - self.low)
        return np.round(self.start + share * (self.end - self.start), 1)

    def ticks(self, whole: bool = False) -> list[tuple[float, str]]:
        if self.log:
            factors = (1, 2, 5) if self.high - self.low < 2.5 else (1,)
            powers = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil((self.high - self.low) / 8))
            values = [f * 10.0**p for p in powers for f in factors if self.low <= math.log10(f) + p <= self.high]
        else:
            least = max((self.high - self.low) / 7, whole)
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
            values = [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [(float(self(value)), f"{value:g}") for value in values]


@dataclass(frozen=True)
class Series:
    name: str
    style: int  # the same for a model throughout the page
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Marks:
    """What is drawn for one model, in pixels."""

    name: str
    style: int
    line: Sequence[tuple[float, float]] = ()
    points: Sequence[tuple[float, float]] = ()
    faint: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    marks: list[Marks]
    legend: bool = True

    @property
    def size(self) -> tuple[float, float]:
        return WIDTH, self.y.start + BOTTOM


def _pixels(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
    return list(zip(x.tolist(), y.tolist(), strict=True))


def plot(
    title: str, caption: str, labels: tuple[str, str], series: Sequence[Series], *, log: bool = False
) -> Chart | None:
    """A line for each series, or a point if it has one value. x counts something, unless it is on a `log` scale."""
    kept = [(own, keep) for own in series if (keep := np.isfinite(own.y) & (own.x > 0)).any()]
    if not kept:
        return None
    x = Axis.around(labels[0], np.concatenate([own.x[keep] for own, keep in kept]), LEFT, WIDTH - RIGHT, log)
    y = Axis.around(labels[1], np.concatenate([own.y[keep] for own, keep in kept]), HEIGHT - BOTTOM, TOP)
    paths = [(own, _pixels(x(own.x[keep]), y(own.y[keep]))) for own, keep in kept]
    marks = [Marks(own.name, own.style, path, path[-1:]) for own, path in paths]
    return Chart(title, caption, x, y, x.ticks(whole=True), y.ticks(), marks)


def strips(title: str, caption: str, label: str, series: Sequence[Series]) -> Chart | None:
    """A row for each series: its `x` as faint points, and its `y`, which is (low, mean, high), as a bar and a point."""
    if not series:
        return None
    names = [own.name if len(own.name) <= LONGEST_NAME else own.name[: LONGEST_NAME - 1] + "…" for own in series]
    values = np.concatenate([part for own in series for part in (own.x, own.y)])
    x = Axis.around(label, values[np.isfinite(values)], max(LEFT, 16 + 7 * max(map(len, names))), WIDTH - RIGHT)
    y = Axis("", len(series) - 0.5, -0.5, max(HEIGHT - BOTTOM, TOP + ROW * len(series)), TOP)
    marks = []
    for row, own in enumerate(series):
        low, mean, high = _pixels(x(own.y), y(np.full(3, row)))
        faint = _pixels(x(own.x), y(np.full(len(own.x), row)) + np.linspace(-8, 8, len(own.x) + 2)[1:-1].round(1))
        marks.append(Marks(own.name, own.style, () if math.isnan(low[0]) else (low, high), [mean], faint))
    rows = [(float(y(row)), name) for row, name in enumerate(names)]
    return Chart(title, caption, x, y, x.ticks(), rows, marks, legend=False)

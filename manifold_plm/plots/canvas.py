"""What all plots share: axes, limits that ignore wild values, and clouds of points."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import PathCollection

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.inference.analysis import Analysis

type Range = tuple[float, float]
SIZE = (6.4, 4.4)
MOST_POINTS = 5000
MOST_BINS, LEAST_IN_BIN = 40, 20
FIT, DATA, FLAGGED = "C0", "0.35", "C3"
WIDEST_BAND = 3  # times its median reach sets the axes; an honest edge is about twice as wide


class Panels(np.ndarray[Any, Any]):
    """An array of axes that has their `figure`, as a single one has."""

    @property
    def figure(self) -> Any:
        return self.flat[0].figure


def new_axes(*shape: int, size: tuple[float, float] = SIZE, **options: Any) -> Any:
    return plt.subplots(*shape, figsize=size, layout="constrained", subplot_kw=options)[1]


def label(ax: Any, x: str = "", y: str = "", title: str = "") -> None:
    """Label the axes with text in which a $ stays a $."""
    for write, text in [(ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)]:
        if text:
            write(text, parse_math=False)


def tame_range(values: Floats, margin: float = 0.0) -> tuple[float, float]:
    """Return the range of the values, less any that lie far outside the middle 96%."""
    low = np.quantile(values, 0.02, method="higher")
    high = np.quantile(values, 0.98, method="lower")
    if high > low:
        values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    minimum, maximum = float(values.min()), float(values.max())
    is_constant = maximum - minimum <= 1e-12 * max(abs(minimum), abs(maximum))
    padding = max(0.05 * abs(minimum), 0.5) if is_constant else margin * (maximum - minimum)
    return minimum - padding, maximum + padding


def shown_rows(n: int) -> Integers:
    """Pick the rows to draw: all of a small sample, and a fixed random few of a large one."""
    if n <= MOST_POINTS:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, MOST_POINTS, replace=False))


def downweighted(fitted: Analysis) -> Mask:
    return fitted.weights < 0.5


def dot_style(n: int) -> dict[str, Any]:
    """Make dots smaller and fainter as they crowd."""
    crowd = min(n, MOST_POINTS)
    size, alpha = np.clip(400 / crowd**0.5, 4, 16), np.clip(16 / crowd**0.5, 0.2, 0.7)
    return {"s": float(size), "alpha": float(alpha), "linewidths": 0}


def cloud(
    ax: Any, x: Floats, y: Floats, flagged: Mask, x_range: tuple[float, float] | None = None
) -> None:
    """Scatter the rows, downweighted ones in red. Those off the scale are crosses on the edge."""
    x_range, y_range = x_range or tame_range(x, 0.04), tame_range(y, 0.06)
    within_x, within_y = np.clip(x, *x_range), np.clip(y, *y_range)
    beyond = (within_x != x) | (within_y != y)
    rows = shown_rows(len(x))
    rows = rows[~beyond[rows]]
    plain, marked = rows[~flagged[rows]], rows[flagged[rows]]
    style = dot_style(len(x))
    ax.scatter(x[plain], y[plain], color=DATA, **style)
    if len(marked):
        ax.scatter(x[marked], y[marked], color=FLAGGED, label="downweighted", **style)
    if beyond.any():
        edge = np.flatnonzero(beyond)[:MOST_POINTS]
        text = f"{beyond.sum():,} off the scale"
        ax.plot(within_x[edge], within_y[edge], "x", color=FLAGGED, ms=5, clip_on=False, label=text)
    ax.set(xlim=x_range, ylim=y_range)


def binned(ax: Any, x: Floats, y: Floats, colour: str = DATA) -> None:
    """Draw the means of y among rows of like x, where a single row says nothing."""
    count = int(np.clip(len(x) // LEAST_IN_BIN, 1, MOST_BINS))
    bins = np.unique(x, return_inverse=True)[1]
    if bins.max() >= MOST_BINS:
        bins = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
    sizes = np.bincount(bins)
    means = (np.bincount(bins, each)[sizes > 0] / sizes[sizes > 0] for each in (x, y))
    ax.scatter(*means, s=16, color=colour, lw=0, zorder=2.5, label="means of rows")


def jittered(x: Floats, step: float) -> Floats:
    """Spread values that are a `step` apart, so that their dots do not pile up in lines."""
    return x + step * np.random.default_rng(0).uniform(-0.3, 0.3, len(x))


def name_ticks(ax: Any, names: list[str]) -> None:
    """Name the places 0, 1, … across the axes; upright, if the names would not fit lying down."""
    crowded = len(names) * (max(map(len, names)) + 1) > 70
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=90 if crowded else 0)


def shade(ax: Any, x: Floats, middle: Floats, lower: Floats, upper: Floats, **style: Any) -> None:
    """Draw a band about a curve. Where it explodes, it does not stretch the axes."""
    shown, before = np.isfinite(middle), ax.dataLim.frozen()
    ax.fill_between(x, lower, upper, where=shown, lw=0, **style)
    ax.dataLim.set(before)
    if shown.any():
        x, middle, ends = x[shown], middle[shown], np.array([lower, upper])[:, shown]
        reach = WIDEST_BAND * np.median(np.abs(ends - middle).max(axis=0))
        for end in np.clip(ends, middle - reach, middle + reach):
            ax.update_datalim(np.column_stack([x, end]))
    ax.autoscale_view()


def legend(ax: Any, beside: bool = False) -> None:
    """Name what is drawn: in a corner, or `beside` the axes."""
    if ax.get_legend_handles_labels()[0]:
        place: dict[str, Any] = {"loc": "best", "framealpha": 0.8, "edgecolor": "none"}
        if beside:
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        box = ax.legend(fontsize="small", **place)
        for text, handle in zip(box.get_texts(), box.legend_handles, strict=True):
            text.set_parse_math(False)
            if isinstance(handle, PathCollection):  # one dot of a crowd is too faint to see
                handle.set(alpha=1, sizes=[16])

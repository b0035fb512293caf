"""The bandwidth search."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.ticker import LogFormatter

from manifold_plm.data.columns import quote
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import factors_of
from manifold_plm.inference.analysis import Analysis
from manifold_plm.plots.canvas import DATA, FIT, label, new_axes
from manifold_plm.progress import progress

BETA = "C1"
REFITS = 7


def plot_bandwidth(
    fitted: Analysis, name: str | None = None, ax: Any = None, *, factor: int = 0
) -> Any:
    """Draw the REML or cross-validation criterion, and one coefficient, against the bandwidth.

    The coefficient comes from up to eight refits. If it stays inside its shaded 95% interval, it
    does not hang on the bandwidth.

    Parameters
    ----------
    fitted : Analysis
    name : str, optional
        The covariate; by default the first.
    ax : matplotlib.axes.Axes, optional
    factor : int
        For a product, the factor whose bandwidth is shown. Dots mark every candidate and a line
        joins the best at each value; the refits keep the other factors' chosen bandwidths.

    Returns
    -------
    matplotlib.axes.Axes
        Those of the criterion. The coefficient is on twin axes.
    """
    sample, curve = fitted.sample, fitted.bandwidth_curve
    if sample.is_sum:
        raise InputError("The terms of a sum have a search each, and no one curve to draw.")
    if curve is None:
        raise InputError(
            "The bandwidth was given, or fixed by edf=, so there is no search to draw."
        )
    if name is not None and name not in sample.x_names:
        raise InputError(f"There is no covariate {name!r}. Choose from {quote(sample.x_names)}.")
    widths = [column for column in curve if str(column).startswith(("bandwidth", "neighbors"))]
    if factor not in range(len(widths)):
        raise InputError(f"factor must be from 0 to {len(widths) - 1}, not {factor!r}.")
    width = widths[factor]
    tried = curve[np.isfinite(curve["criterion"])]
    best = tried.groupby(width)["criterion"].min()
    if fitted.estimate.bandwidth is None:
        chosen, title = fitted.estimate.neighbors, "neighbors"
    else:
        columns = factors_of(sample.manifold)[factor][1] if len(widths) > 1 else slice(None)
        chosen = np.atleast_1d(fitted.estimate.bandwidth)[factor]
        title = f"bandwidth in {', '.join(sample.t_names[columns])}"

    ax = new_axes() if ax is None else ax
    ax.plot(tried[width], tried["criterion"], ".", color=FIT)
    ax.plot(best.index, best, color=FIT)
    ax.axvline(chosen, color=DATA, ls="--")
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    kind = "cross-validation" if fitted.estimate.system is None else "REML"
    ax.set_ylabel(f"{kind} criterion", color=FIT)
    label(ax, f"{title} (chosen: {chosen:.4g})")

    if sample.x_names:
        j = 0 if name is None else sample.x_names.index(name)
        picks = np.linspace(0, len(best) - 1, REFITS).round().astype(int)
        values = np.unique([chosen, *best.index[picks]])
        betas = [_beta(fitted, factor, value, j) for value in progress(values, label="Refitting")]
        twin = ax.twinx()
        twin.axhspan(*fitted.covariance().intervals(0.05)[j], color=BETA, alpha=0.1, lw=0)
        twin.plot(values, betas, "s-", ms=4, color=BETA)
        twin.set_ylabel(f"coefficient of {sample.x_names[j]}", color=BETA, parse_math=False)
    return ax


def _beta(fitted: Analysis, factor: int, value: float, j: int) -> float:
    """Refit with one factor's bandwidth, or the count of neighbours, set to `value`."""
    refit: Any = fitted.refit
    bandwidth: Any = float(value)
    if fitted.estimate.bandwidth is None:
        refit, bandwidth = partial(refit, neighbors=int(value)), None
    elif isinstance(fitted.estimate.bandwidth, tuple):
        bandwidth = (
            *fitted.estimate.bandwidth[:factor],
            bandwidth,
            *fitted.estimate.bandwidth[factor + 1 :],
        )
    try:
        return float(refit(fitted.sample, bandwidth).beta[j])
    except InputError:  # too narrow to fit: a gap in the line
        return np.nan

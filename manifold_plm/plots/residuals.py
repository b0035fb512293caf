"""Partial residuals, and the diagnostic panel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.data.columns import quote
from manifold_plm.data.responses import LOG, LOGIT
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
from manifold_plm.inference.analysis import Analysis
from manifold_plm.plots.canvas import (
    FIT,
    Range,
    binned,
    cloud,
    downweighted,
    jittered,
    label,
    legend,
    name_ticks,
    new_axes,
    shown_rows,
)
from manifold_plm.plots.drawing import link_residuals, short
from manifold_plm.plots.frame import step_of


class _Choice(NamedTuple):
    """Some columns of x, and the values across the page that they are a function of."""

    name: str
    columns: list[int]
    values: Any


def plot_partial_residuals(
    fitted: Analysis, name: str | None = None, ax: Any = None, *, sources: Sequence[Any] = ()
) -> Any:
    """Draw a covariate's fitted effect, with the residuals added to it.

    A bend in the cloud means that the covariate needs a transform. All the terms that are made
    from one column alone, such as those of a spline or a polynomial, are drawn as one.

    Parameters
    ----------
    fitted : Analysis
    name : str, optional
        A column of the data, a term or a coefficient; by default the first.
    ax : matplotlib.axes.Axes, optional
    sources : sequence of Series or None
        For each column of x, the one column of the data that it is made from. `Result` gives it.

    Returns
    -------
    matplotlib.axes.Axes
    """
    sample, choices = fitted.sample, _choices(fitted.sample, sources)
    if name not in choices and name in [smooth.name for smooth in sample.smooths]:
        raise InputError(f"{name!r} is not a linear term. terms[{name!r}].plot() draws it.")
    if not choices:
        raise InputError("The model has no linear covariate. plot() draws g.")
    if name is None:
        name = next(iter(sample.terms), "")
        name = name if name in choices else sample.x_names[0]
    if name not in choices:
        raise InputError(f"There is no covariate {name!r}. Choose from {quote(list(choices))}.")
    name, at, values = choices[name]
    x, beta = sample.x[:, at], fitted.estimate.beta[at]
    effect, flagged = x @ beta, downweighted(fitted)
    partial = effect + link_residuals(fitted)

    def rows(places: Floats, step: float, span: Range | None = None) -> None:
        if sample.link is LOGIT:
            binned(ax, places, partial)
        else:
            cloud(ax, jittered(places, step), partial, flagged, span)

    ax = new_axes() if ax is None else ax
    if _is_factor(x, values):
        _, first, codes = np.unique(x[:, ::-1], return_index=True, return_inverse=True, axis=0)
        ticks = np.arange(len(first))
        rows(codes.ravel().astype(float), 0.8, (-0.5, len(first) - 0.5))
        ax.hlines(effect[first], ticks - 0.35, ticks + 0.35, color=FIT, lw=2)
        name_ticks(ax, [short(value) for value in np.asarray(values)[first].tolist()])
    else:
        values = np.asarray(values, float)
        rows(values, step_of(values))
        span, first = ax.get_xlim(), np.unique(values, return_index=True)[1]
        first = first[shown_rows(len(first))]
        straight = np.array_equal(x, values[:, None])
        text = f"slope {beta[0]:.3g}" if straight else None
        ax.plot(values[first], effect[first], color=FIT, lw=2, label=text, scaley=False)
        ax.set_xlim(span)
    scale = {LOG: "log ", LOGIT: "log odds of "}.get(sample.link, "")
    label(ax, name, f"partial residual of {scale}{sample.y_name}")
    legend(ax)
    return ax


def plot_diagnostics(fitted: Analysis, ax: Any = None) -> Any:
    """Draw four checks: response and residuals against the fit, normal quantiles, and order.

    Parameters
    ----------
    fitted : Analysis
    ax : array of four matplotlib.axes.Axes, optional

    Returns
    -------
    array of matplotlib.axes.Axes
    """
    ax = new_axes(2, 2, size=(9.0, 7.0)) if ax is None else ax
    if np.size(ax) != 4:
        raise InputError("The panel needs four axes, such as those of plt.subplots(2, 2).")
    response, spread, quantiles, order = np.ravel(ax)
    sample, n, values, flagged = (
        fitted.sample,
        len(fitted.sample.y),
        fitted.fitted,
        downweighted(fitted),
    )
    resid, scale, name = fitted.resid, fitted.estimate.scale, "residual"
    if not sample.additive:
        resid, scale = fitted.standardised, 1.0
        name = "deviance residual" if sample.quantile is None else "residual, in local scales"

    cloud(response, values, sample.y, flagged)
    if sample.link is LOGIT:  # 0s and 1s show the calibration only on average
        binned(response, values, sample.y, FIT)
    response.axline((np.median(values),) * 2, slope=1, color=FIT)
    label(response, "fitted", sample.y_name, "Response")
    legend(response)

    cloud(spread, values, resid, flagged)
    spread.axhline(0, color=FIT)
    label(spread, "fitted", name, "Spread")

    ranks = np.argsort(resid)
    cloud(quantiles, special.ndtri((np.arange(n) + 0.5) / n), resid[ranks], flagged[ranks])
    quantiles.axline((0, 0), slope=scale, color=FIT)
    label(quantiles, "normal quantile", name, "Tails")

    rows = np.arange(n) if sample.time is None else np.argsort(sample.time, kind="stable")
    cloud(order, np.arange(n, dtype=float), resid[rows], flagged[rows])
    order.axhline(0, color=FIT)
    label(order, "row" if sample.time is None else "row, in order of time", name, "Order")
    return ax


def _choices(sample: Sample, sources: Sequence[Any]) -> dict[str, _Choice]:
    """What each name stands for: one column of x, or all that come from a column of the data."""
    choices = {name: _Choice(name, [j], sample.x[:, j]) for j, name in enumerate(sample.x_names)}
    of_x = [None if source is None else source.name for source in sources]
    for term, (first, *others) in ((t, own) for t, own in sample.terms.items() if own and sources):
        source = sources[first]
        if source is not None and source.dtype.kind not in "mM":
            columns = [j for j, name in enumerate(of_x) if name == source.name]
            choices[source.name] = _Choice(source.name, columns, source.infer_objects())
            if others or term not in choices:
                choices[term] = choices[source.name]
        elif others and _marks_levels(x := sample.x[:, [first, *others]]):
            names = ["baseline", *(sample.x_names[j] for j in (first, *others))]
            codes = (x @ np.arange(1, len(names))).astype(int)
            choices[term] = _Choice(term, [first, *others], np.array(names)[codes])
    return choices


def _is_factor(x: Floats, values: Any) -> bool:
    """Tell whether the values are labels, or numbers that the columns treat as such."""
    if values.dtype.kind not in "iuf":
        return True
    return _marks_levels(x) and len(np.unique(values)) <= x.shape[1] + 1


def _marks_levels(x: Floats) -> bool:
    """Tell whether columns are all 0 or 1, with at most one 1 in a row."""
    return bool(((x == 0) | (x == 1)).all() and x.sum(axis=1).max() <= 1)

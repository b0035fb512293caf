"""The fit in which every front end ends."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from manifold_plm.data.concurvity import require_own_variation
from manifold_plm.data.identify import require_spread, require_tail
from manifold_plm.data.inputs import build_sample
from manifold_plm.data.new_data import Design, XRange
from manifold_plm.data.options import check_bandwidth, check_bandwidths, check_jobs
from manifold_plm.data.responses import check_levels
from manifold_plm.data.sample import Sample
from manifold_plm.data.table import Table
from manifold_plm.data.typical import typical_values
from manifold_plm.errors import InputError
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.fitting.estimator import estimate_mm
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.inference.row_order import with_rows_as_time
from manifold_plm.model.fit_multinomial import encode_classes, fit_multinomial
from manifold_plm.model.quantiles import Quantiles
from manifold_plm.model.result import Result
from manifold_plm.paper.estimator import estimate_paper
from manifold_plm.paper.settings import Search, Settings
from manifold_plm.parallel import serial_blas

METHODS = ("mm", "gm", "ls")


def fit(
    y: ArrayLike,
    x: ArrayLike | None,
    t: ArrayLike | Sequence[ArrayLike],
    manifold: str | Manifold | Sequence[str | Manifold],
    method: str = "mm",
    bandwidth: ArrayLike | Search | None = None,
    *,
    family: str = "robust",
    quantile: float | Sequence[float] | None = None,
    robust: bool = True,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    time_block: str | float | timedelta | None = None,
    neighbors: int | Search | None = None,
    settings: Settings | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Fit y = x'β + g(t) + ε, with t on a manifold.

    Parameters
    ----------
    y : array_like of shape (n,)
        The response.
    x : array_like of shape (n,) or (n, p), or None
        The linear covariates, without a constant, which belongs to g.
    t : array_like of shape (n, n_coords)
        Points of the manifold. Matrices may also be given with shape (n, rows, columns).
    manifold : str or Manifold
        A registered name, or an object such as ``get_manifold("cylinder", period=360)``. A list of
        them is a sum of smooth terms; `t`, and any `bandwidth`, are then lists as long.
    method : {"mm", "gm", "ls"}
        The robust default, the paper's robust estimator, or the classical kernel estimator.
    bandwidth : float, sequence of float or Search, optional
        One length in the manifold's distance, or one for each factor of a product in that factor's
        unit. For "mm" it is the length scale of g, by default chosen by REML. For "gm" and "ls" it
        is a radius below the injectivity radius, and a `Search` lists candidates to cross-validate.
    family : str
        By default "robust", the typical value of a continuous y. The others give its mean:
        "gaussian" plainly; "poisson", "negative_binomial", "gamma" and "tweedie" through a log
        link; "binomial" for proportions, and "multinomial" for class labels, through a logit link.
    quantile : float or sequence of float, optional
        A level such as 0.9, to fit that quantile of y.
    robust : bool
        False gives every row its full weight, and takes every x as correct. The default family
        then becomes "gaussian".
    weights : array_like of shape (n,), optional
        Prior weights, or the trials behind a proportion. Rows of weight zero are left out.
    groups : array_like of shape (n,), optional
        Cluster labels. Standard errors allow for dependence within a cluster, and so does the
        choice of smoothness.
    time : array_like of shape (n,) or False, optional
        Numbers, dates or ISO 8601 text. Standard errors allow for serial correlation, and so
        does the choice of smoothness; with `groups`, both allow for both. With
        neither, time is a date index, or else the order of the rows if the residuals are
        correlated along it. False declares that order does not matter.
    time_block : str, timedelta or float, optional
        The length of the stretches of time behind the standard errors: a duration such as "90D"
        for dates, or else a number. By default each coefficient gets its own.
    neighbors : int or Search, optional
        For "gm" and "ls": nearest-neighbour weights in place of a bandwidth.
    settings : Settings, optional
        For "gm" and "ls": the kernel and the score functions.
    n_jobs : int, optional
        Number of threads; -1 uses every core. The result does not depend on it.

    Returns
    -------
    Result
        Labelled by the index and the column names of any pandas arguments. A list of quantile
        levels gives `Quantiles`, and "multinomial" gives `Multinomial`.

    Raises
    ------
    InputError
        If the data or a setting cannot be used. Missing values are an error here;
        `fit_formula` drops their rows.

    Examples
    --------
    >>> import numpy as np
    >>> import manifold_plm as mp
    >>> rng = np.random.default_rng(0)
    >>> x, angle = rng.normal(size=500), rng.uniform(0, 2 * np.pi, 500)
    >>> y = 2 * x + np.sin(angle) + 0.1 * rng.standard_t(2, 500)
    >>> round(float(mp.fit(y, x, angle, "circle").params["x1"]), 1)
    2.0
    """
    classes = None
    if family == "multinomial":
        (y, classes), family = encode_classes(y), "gaussian"
    sample = build_sample(y, x, t, manifold, weights, groups, time, time_block, family)
    options = {"neighbors": neighbors, "settings": settings, "n_jobs": n_jobs}
    return fit_response(sample, classes, quantile, robust, method, bandwidth, **options)


def fit_response(
    sample: Sample,
    classes: list[Any] | None,
    quantile: Any,
    robust: Any,
    method: str,
    *args: Any,
    **options: Any,
) -> Any:
    """Fit the sample once, once for each quantile level, or as the codes of `classes`."""
    if not isinstance(robust, bool | np.bool_):
        raise InputError(f"robust must be True or False, not {robust!r}.")
    if not robust and method == "gm":
        raise InputError('The method "gm" is always robust. For robust=False use "ls" or "mm".')
    sample = replace(sample, robust=bool(robust))
    if not robust and (method, sample.family) == ("mm", "robust") and quantile is None:
        sample = replace(sample, family="gaussian")
    if quantile is None and classes is not None:
        return fit_multinomial(
            sample, classes, lambda own: fit_sample(own, method, *args, **options)
        )
    if quantile is None:
        return fit_sample(sample, method, *args, **options)
    fits = {
        level: fit_sample(replace(sample, quantile=level), method, *args, **options)
        for level in check_levels(quantile, sample.family if classes is None else "multinomial")
    }
    return Quantiles(fits) if np.ndim(quantile) else fits[float(quantile)]


@serial_blas
def fit_sample(
    sample: Sample,
    method: str,
    bandwidth: Any,
    *,
    neighbors: int | Search | None = None,
    settings: Settings | None = None,
    n_jobs: int | None = None,
    design: Design | None = None,
    data: Table | None = None,
) -> Result:
    """Check the settings, run the estimator on checked data, and wrap what it finds."""
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    if sample.is_sum and method != "mm":
        raise InputError(
            f'The method "{method}" takes one smooth term, as published, without by= or random(). '
            'Use the default method, "mm".'
        )
    if method != "mm" and (sample.family != "robust" or sample.quantile is not None):
        raise InputError(
            f'The method "{method}" has no family or quantile, as published. '
            'Use the default method, "mm".'
        )
    if sample.is_sum:
        bandwidth = check_bandwidths(bandwidth, sample.smooths)
    elif not isinstance(bandwidth, Search):
        bandwidth = check_bandwidth(bandwidth, sample.manifold, is_radius=method != "mm")
    n_jobs = check_jobs(n_jobs)
    require_spread(sample, robust=method != "ls" and sample.family == "robust" and sample.additive)
    require_tail(sample)
    require_own_variation(sample)

    refit: Callable[..., Estimate]
    if method == "mm":
        if neighbors is not None or settings is not None or isinstance(bandwidth, Search):
            raise InputError(
                'neighbors, settings and Search belong to the methods "gm" and "ls". '
                "Choose one of those, or leave them out."
            )
        refit = partial(estimate_mm, n_jobs=n_jobs)
    else:
        refit = partial(
            estimate_paper, n_jobs=n_jobs, method=method, neighbors=neighbors, settings=settings
        )
    sample, estimate = _estimate_in_time(sample, refit, bandwidth)
    if (imputed := estimate.imputed_sample) is not None:
        sample = replace(imputed, time=sample.time, time_source=sample.time_source, original=sample)
    estimate = replace(estimate, n_jobs=n_jobs)
    if isinstance(neighbors, Search):  # a refit keeps the count, as it can keep the bandwidth
        refit = partial(refit, neighbors=estimate.neighbors)
    model = sample.schema, estimate.beta, estimate.g_hat, design
    x_range = XRange.of(sample.x, estimate.design_weights / sample.weights)
    typical = typical_values(sample, design, data)
    return Result(*model, sample, estimate, method, refit, data, x_range=x_range, typical=typical)


def _estimate_in_time(
    sample: Sample, refit: Callable[..., Estimate], bandwidth: Any
) -> tuple[Sample, Estimate]:
    """Estimate, and do so again with the row order as time if the residuals call for that.

    A time that was only assumed never stops a fit. If the search cannot hold out its stretches,
    it serves the standard errors alone.
    """
    if sample.time_source == "index":
        with suppress(InputError):
            return sample, refit(sample, bandwidth)
        return sample, refit(replace(sample, time=None), bandwidth)
    estimate = refit(sample, bandwidth)
    if (ordered := with_rows_as_time(sample, estimate)) is None:
        return sample, estimate
    with suppress(InputError):
        estimate = refit(ordered, bandwidth)
    return ordered, estimate

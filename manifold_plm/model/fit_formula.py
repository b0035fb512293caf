"""The formula front end."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manifold_plm.data.clusters import one_column
from manifold_plm.data.columns import read_columns, shared_index
from manifold_plm.data.frames import is_xarray
from manifold_plm.data.identify import SPARE_ROWS
from manifold_plm.data.inputs import ZERO_WEIGHT, build_sample
from manifold_plm.data.table import Table
from manifold_plm.data.timing import declares_none
from manifold_plm.errors import InputError
from manifold_plm.model.fit import fit_response
from manifold_plm.model.fit_multinomial import encode_classes
from manifold_plm.paper.settings import Search, Settings
lazy from manifold_plm.formula.design import FormulaDesign
lazy from manifold_plm.formula.parse import (
    EXAMPLE,
    check_random_factors,
    no_such_column,
    parse_formula,
    quote_dotted,
)


def fit_formula(
    formula: str,
    data: pd.DataFrame | Mapping[str, Any],
    method: str = "mm",
    bandwidth: ArrayLike | Search | None = None,
    *,
    family: str = "robust",
    quantile: float | Sequence[float] | None = None,
    robust: bool = True,
    weights: str | ArrayLike | None = None,
    groups: str | ArrayLike | None = None,
    time: str | ArrayLike | None = None,
    time_block: str | float | timedelta | None = None,
    neighbors: int | Search | None = None,
    settings: Settings | None = None,
    n_jobs: int | None = None,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Fit a model such as ``"pm10 ~ nox + site + cylinder(direction, speed, period=360)"``.

    Any registered manifold is a term, with columns as its arguments and its options as keywords;
    ``a(...):b(...)`` is the product, ``by=`` gives a smooth for each level or a coefficient that
    varies, and ``random(site)`` shrunken level effects. Smooth terms add up. ``offset(z)`` is a
    term whose coefficient is one. The other terms are linear, in formulaic's syntax. The constant
    always belongs to g. The response ``cbind(successes, failures)`` is binomial.
    Rows with a missing value in a column that is used are dropped and
    counted. A formula runs as Python code, so never take one from someone you do not trust.

    Parameters
    ----------
    formula : str
    data : DataFrame or dict of columns
        Of pandas, polars or Arrow, or an xarray dataset. Named index levels count as columns.
    method, bandwidth, family, quantile, robust, time_block, neighbors, settings, n_jobs
        As in `fit`.
    weights, groups, time : str or array_like, optional
        As in `fit`, or the name of a column or of the index.
    context : mapping, optional
        Your own functions and constants for the formula, which sees no other variable of yours.

    Returns
    -------
    Result
        Under the index of `data`. Its `predict` takes a data frame.

    Examples
    --------
    >>> import manifold_plm as mp
    >>> formula = "delay ~ humidity + airport + polar(wind_dir, wind_speed, period=360)"
    >>> list(mp.fit_formula(formula, mp.load_delays()).params.index)
    ['humidity', 'airport[T.JFK]', 'airport[T.LGA]']
    """
    if not isinstance(formula, str):
        raise InputError(f"The formula comes first and is text, such as {EXAMPLE!r}.")
    table: Any = data if is_xarray(data, "Dataset") else Table.of(data)
    given = {"weights": weights, "groups": groups, "time": None if declares_none(time) else time}
    named = {role: name for role, name in given.items() if isinstance(name, str)}
    others = (name for name in table if isinstance(name, str) and name not in named.values())
    parsed = parse_formula(quote_dotted(formula, table.__contains__), others)
    check_random_factors(parsed)
    frame = Table.of(table, [*parsed.names(), *named.values()])
    design = FormulaDesign.of(parsed, dict(context or {}))
    design.choose_manifolds(frame)

    frame = design.with_angles(frame)
    for name in named.values():
        if name not in frame:
            raise InputError(no_such_column(name, frame.columns))
    extras = {
        role: one_column(frame[named[role]] if role in named else value, role)
        for role, value in given.items()
        if value is not None
    }
    shared_index(data=frame, **extras)

    classes = None
    if family == "multinomial":
        if len(parsed.responses) > 1 or not parsed.response.is_column:
            raise InputError("A multinomial response is the name of one column of class labels.")
        if (name := parsed.response.text) not in frame:
            raise InputError(no_such_column(name, frame.columns))
        codes, classes = encode_classes(frame[name])
        frame, family = frame.assign(name, codes), "gaussian"

    by = [smooth.by for smooth in parsed.smooths if smooth.by]
    gaps = design.find_gaps(frame, [*parsed.responses, *parsed.covariates, *parsed.offsets, *by])
    frame = frame.select(gaps)
    design.check_text(frame)  # before the row that made a column text may be dropped
    gaps |= {named.get(role, role): np.asarray(pd.isna(part)) for role, part in extras.items()}
    if len(parsed.responses) == 2:
        if family not in ("robust", "binomial") or quantile is not None:
            raise InputError("cbind() is a binomial response. Leave out family and quantile.")
        prior = 1 if weights is None else read_columns(extras["weights"], "weights").values[:, 0]
        family, extras["weights"] = "binomial", prior * design.count_trials(frame)
    if "weights" in extras:  # left out here, so that a level with no other rows goes too
        gaps[ZERO_WEIGHT] = pd.Series(extras["weights"]).isin([0]).to_numpy()
    missing = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
    n_given = len(frame)
    if missing:
        complete = ~np.any(list(gaps.values()), axis=0)
        frame = frame.take(complete)
        extras = {role: part[complete] for role, part in extras.items()}
        if len(frame) < len(parsed.linear) + SPARE_ROWS:
            counts = ", ".join(f"{count} in {name!r}" for name, count in missing.items())
            raise InputError(
                f"Too few rows: {len(frame)} of {n_given} are complete (missing: {counts}). "
                "Fill the gaps, or leave those columns out."
            )

    design.remember(frame)
    y = design.evaluate_response(frame)
    t = design.points(frame)
    options = {"time": time, "time_block": time_block} | extras
    sample = build_sample(y, design.covariates(frame), t, design.smooths, family=family, **options)
    del y, t  # the sample has its own
    sample = replace(
        sample,
        terms=design.linear.terms(),
        offset=design.offset(frame),
        n_dropped=n_given - len(sample.y),
        missing=sample.missing | missing,
    )
    return fit_response(
        sample,
        classes,
        quantile,
        robust,
        method,
        bandwidth,
        neighbors=neighbors,
        settings=settings,
        n_jobs=n_jobs,
        design=design,
        data=frame.copy(),
    )

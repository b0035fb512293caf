"""The rules about input, applied once for every front end."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats
from manifold_plm.data.clusters import cluster_codes, one_column, time_stamps
from manifold_plm.data.columns import (
    LARGEST,
    Columns,
    quote,
    read_columns,
    require_finite,
    shared_index,
)
from manifold_plm.data.dates import as_time
from manifold_plm.data.identify import require_independent, require_rows
from manifold_plm.data.overlap import related
from manifold_plm.data.points import checked_points, require_distances
from manifold_plm.data.responses import require_possible
from manifold_plm.data.sample import Sample
from manifold_plm.data.smooths import joint_space
from manifold_plm.data.term_inputs import read_terms
from manifold_plm.data.timing import block_length, date_index, declares_none
from manifold_plm.errors import InputError
from manifold_plm.parallel import serial_blas

ZERO_WEIGHT = "zero weight"


@serial_blas
def build_sample(
    y: Any,
    x: Any,
    t: Any,
    manifold: Any,
    weights: Any = None,
    groups: Any = None,
    time: Any = None,
    time_block: Any = None,
    family: str = "robust",
) -> Sample:
    """Check the arguments of `fit`, and leave out the rows of zero weight.

    `manifold` may also be a list of `Smooth`, whose columns `t` then holds side by side.
    """
    y = _read_single(y, "y")
    t, smooths = read_terms(t, manifold)
    x = Columns(np.empty((len(y), 0)), ()) if x is None else read_columns(x, "x")
    weights = None if weights is None else _read_single(weights, "weights")
    groups = None if groups is None else one_column(groups, "groups")
    source: Any = "declined" if declares_none(time) else None if time is None else "given"
    time = one_column(time, "time") if source == "given" else None
    index = shared_index(
        y=y, x=x if x.names else None, t=t, weights=weights, groups=groups, time=time
    )
    manifold = joint_space(smooths)
    y, x, t = (replace(part, index=index) for part in (y, x, t))
    if len(set(x.names)) < len(x.names):
        raise InputError(f"The columns of x need distinct names, not {quote(x.names)}.")

    prior = None if weights is None else _checked_weights(replace(weights, index=index))
    n_unweighted = 0
    if prior is not None and (n_unweighted := len(prior) - int(np.count_nonzero(prior))):
        kept = prior > 0
        y, x, t, prior = y.take(kept), x.take(kept), t.take(kept), prior[kept]
        groups, time = (None if part is None else part[kept] for part in (groups, time))
        index = y.index

    if source is None and groups is None and (dates := date_index(index)) is not None:
        time, source = dates.array, "index"

    require_finite(y)
    require_possible(y, family)
    require_finite(x)
    points = checked_points(t, manifold)
    t = replace(t, values=points)
    require_distances(t, manifold)
    require_rows(len(y), len(x.names))
    if hasattr(manifold, "check_sample"):
        manifold.check_sample(points, t.names)
    require_independent(x.values, x.names)
    mean_weight = 1.0 if prior is None else float(prior.mean())
    time = None if time is None else as_time(time, "time", index)
    stamps = None if time is None else time_stamps(time, index)
    return Sample(
        y=y.values[:, 0],
        x=x.values,
        t=points,
        manifold=manifold,
        weights=np.broadcast_to(1.0, len(y)) if prior is None else prior / mean_weight,
        groups=None if groups is None else cluster_codes(groups, index),
        time=stamps,
        index=pd.RangeIndex(len(y)) if index is None else index,
        y_name=y.names[0],
        x_names=x.names,
        t_names=t.names,
        smooths=related(smooths, points, t.names, x.values),
        terms={name: (j,) for j, name in enumerate(x.names)},
        n_dropped=n_unweighted,
        missing={ZERO_WEIGHT: n_unweighted} if n_unweighted else {},
        time_source=source,
        family=family,
        mean_weight=mean_weight,
        time_block=block_length(time_block, time, stamps),
    )


def _read_single(data: Any, role: str) -> Columns:
    column = read_columns(data, role)
    if len(column.names) != 1:
        raise InputError(f"{role} must be one column, but has {len(column.names)}.")
    return column


def _checked_weights(weights: Columns) -> Floats:
    require_finite(weights)
    values = weights.values[:, 0]
    if (values < 0).any():
        row = int(np.argmax(values < 0))
        raise InputError(
            f"{weights.place(row)}: a weight cannot be negative, as {values[row]:g} is."
        )
    if len(values) and not values.any():
        raise InputError("Every weight is zero. Give positive weights, or leave them out.")
    # A ratio too small to compute with counts as zero.
    return np.where(values * LARGEST < values.max(initial=0), 0.0, values)

"""Typical values of the covariates, at which g is drawn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats
from manifold_plm.data.columns import inferred, quote
from manifold_plm.data.new_data import Design
from manifold_plm.data.sample import Sample, Schema
from manifold_plm.data.table import Table
from manifold_plm.errors import InputError


def typical_values(sample: Sample, design: Design | None, data: Table | None) -> dict[str, Any]:
    """The median of each number behind the linear terms, and the commonest of each label.

    They are taken before any transform, for the medians of a spline's columns are no point on it.
    """
    if design is None or data is None:
        return dict(zip(sample.x_names, map(_median, sample.x.T), strict=True))
    return {name: _typical(data[name]) for name in design.linear_columns(data)}


def covariates_at(
    schema: Schema,
    design: Design | None,
    typical: Mapping[str, Any],
    at: Mapping[str, Any],
    data: pd.DataFrame | None = None,
) -> tuple[Floats, float]:
    """One row of x and its offset: as in `at`, and otherwise typical.

    A term such as ``I(x / x.max())`` is evaluated beside any `data` of the fit.
    """
    at = {name: at[name] for name in at if name in typical or name not in schema.t_names}
    for name, value in at.items():
        if name not in typical:
            choices = quote([*typical, *schema.t_names])
            raise InputError(f"at names {name!r}, which the model lacks. Choose from {choices}.")
        if np.ndim(value) or pd.isna(value):
            raise InputError(f"at takes one value for {name!r}, not {value!r}.")
    rows = pd.DataFrame([{**typical, **at}], ["at"])
    if design is None:
        x = np.array([pd.to_numeric(rows[name], errors="coerce").item() for name in schema.x_names])
        offset = 0.0
    else:
        if data is not None and not design.row_by_row:
            rows = pd.concat([data[list(typical)].reset_index(drop=True), rows])
        table = Table.of(rows)
        x, offset = design.covariates(table).values[-1], float(np.ravel(design.offset(table))[-1])
    if not np.isfinite(x).all():
        raise InputError(f"at must give each covariate a finite number; got {at}.")
    return x.astype(float), offset


def _typical(column: pd.Series) -> Any:
    column = inferred(column)
    if column.dtype.kind in "iuf":
        return _median(column.to_numpy())
    if column.dtype.kind in "mM":
        return column.quantile(0.5, interpolation="lower")
    counts = column.value_counts(sort=False)
    sizes = counts.to_numpy()
    return min(counts.index[sizes == sizes.max()].tolist(), key=str)  # whatever the rows' order


def _median(values: Any) -> Any:
    """The lower median, which is one of the values, as the code of a level must be."""
    middle = (len(values) - 1) // 2
    return np.partition(values, middle)[middle : middle + 1].tolist()[0]

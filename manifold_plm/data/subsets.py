"""Parts of a sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.sample import Sample


def take_rows(sample: Sample, rows: Mask, multipliers: Any = 1.0) -> Sample:
    """The sample of some rows, with their prior weights multiplied."""
    weights = (sample.weights * multipliers)[rows]
    groups, multiplicities = sample.groups, sample.multiplicities * multipliers
    return replace(
        sample,
        y=sample.y[rows],
        x=sample.x[rows],
        t=sample.t[rows],
        weights=weights / weights.mean(),
        groups=None if groups is None else np.unique(groups[rows], return_inverse=True)[1],
        time=None if sample.time is None else sample.time[rows],
        index=sample.index[rows],
        offset=_take_values(sample.offset, rows),
        imputation_weights=_take_values(sample.imputation_weights, rows),
        mean_weight=sample.mean_weight * float(weights.mean()),
        multiplicities=multiplicities[rows] if np.ndim(multiplicities) else multiplicities,
    )


def _take_values(values: Floats | float, rows: Mask) -> Floats | float:
    return values if isinstance(values, float) else values[rows]


def take_columns(sample: Sample, columns: Mask) -> Sample:
    """The sample with some of the columns of x."""
    position = np.cumsum(columns) - 1
    terms = {name: [j for j in at if columns[j]] for name, at in sample.terms.items()}
    return replace(
        sample,
        x=np.ascontiguousarray(sample.x[:, columns]),
        x_names=tuple(name for name, kept in zip(sample.x_names, columns, strict=True) if kept),
        terms={name: tuple(position[at].tolist()) for name, at in terms.items() if at},
    )

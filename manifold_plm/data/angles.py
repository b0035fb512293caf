"""Compass words and clock times, where a manifold has an angle."""

import math

import numpy as np
import pandas as pd

from manifold_plm.data.cells import holds_arrays
from manifold_plm.geometry.chart import HasChart
from manifold_plm.geometry.protocol import Manifold, factors_of

COMPASS = ("N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE",
           "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW")  # fmt: skip
NO_DIRECTION = ("CALM", "VRB", "VARIABLE")
CLOCK = r"^(\d\d?):([0-5]\d)(?::([0-5]\d))?$"


def periods_of(manifold: Manifold) -> dict[int, float]:
    """The period of each coordinate that is an angle."""
    return {
        own.start + axis.column: axis.high
        for factor, own in factors_of(manifold)
        if isinstance(factor, HasChart) and factor.chart
        for axis in factor.chart.axes
        if axis.periodic and axis.column is not None and axis.low == 0 and axis.high
    }


def read_angles(column: pd.Series, period: float) -> pd.Series:
    """Turn words and clocks into numbers, if the period is theirs. Other text stays as it is."""
    if column.dtype.kind != "O" or period not in (24, 360, math.tau) or holds_arrays(column):
        return column
    places, distinct = pd.factorize(column)
    values = pd.Series(np.asarray(distinct, object), dtype=object)
    words = values.astype(str).str.strip().str.upper()
    if period in (360, math.tau):
        turns = words.map({word: k / len(COMPASS) for k, word in enumerate(COMPASS)})
        values = values.mask(turns.notna(), turns * period).mask(words.isin(NO_DIRECTION))
    if period in (24, math.tau):
        parts = words.str.extract(CLOCK).astype(float)
        hours = parts[0] + parts[1] / 60 + parts[2].fillna(0) / 3600
        values = values.mask(hours <= 24, hours * (period / 24))
    return pd.Series(
        np.append(values, np.nan)[places], column.index, name=column.name
    ).infer_objects()

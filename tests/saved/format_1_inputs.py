"""The plugins and the input columns that the sample files in ``format_1/`` refer to.

The samples cannot be written again, so the behaviour of this module must not change.
"""

import datetime as dt
import math

import numpy as np
import pandas as pd


class MinimalSphere:
    """The unit sphere with only the six required members, so it has no normal coordinates."""

    dim, n_coords, injectivity_radius, ricci_lower_bound = 2, 3, math.pi, 1.0

    def distance(self, a, b):
        return 2 * np.arctan2(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1))

    def volume_density(self, t, s):
        return np.sinc(self.distance(t, s) / np.pi)


class MinimalHalfLine:
    """Positive numbers with the distance |a^power - b^power|, and only the six required members."""

    dim, n_coords, injectivity_radius, ricci_lower_bound = 1, 1, math.inf, 0.0

    def __init__(self, power=1.0):
        self.power = power

    def distance(self, a, b):
        return np.abs(a**self.power - b**self.power)[..., 0]

    def volume_density(self, t, s):
        return np.ones_like(self.distance(t, s))


PLUGINS = {"minimal_sphere": MinimalSphere, "minimal_half_line": MinimalHalfLine}


def add_derived_columns(data):
    """Add unit vectors, covariance matrices and a factor of each storable type to station rows."""
    latitude, longitude, codes = np.radians(data.lat), np.radians(data.lon), data.unit % 3
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(codes, "D")
    covariances = [
        np.array([[area, math.tanh(z)], [math.tanh(z), 1 + speed / 5]])
        for area, z, speed in zip(data.area, data.z, data.speed, strict=True)
    ]
    return data.assign(
        u=np.cos(latitude) * np.cos(longitude),
        v=np.cos(latitude) * np.sin(longitude),
        w=np.sin(latitude),
        covariance=covariances,
        elapsed=data.stamp - pd.Timestamp("2024-01-01"),
        level_timestamp=days.dt.tz_localize("Europe/Oslo"),
        level_date=days.dt.date,
        level_time=[dt.time(6 * code, 30) for code in codes],
        level_duration=pd.to_timedelta(codes, "h"),
        level_period=pd.PeriodIndex([pd.Period("2024-01") + code for code in codes]),
        level_interval=pd.cut(codes, [-1, 0, 1, 2]),
        level_bool=codes > 0,
        level_category=pd.Categorical.from_codes(codes, ["low", "it's", "$", "unused"]),
    )

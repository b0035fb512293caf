"""Normal distributions as points of a curved surface."""

import math

import numpy as np

from manifold_plm import PointError


class Gaussian:
    """A mean and a standard deviation, under the Fisher metric (dμ² + 2 dσ²) / σ²."""

    dim = n_coords = 2
    injectivity_radius = math.inf
    ricci_lower_bound = -0.5

    def distance(self, a, b):
        gap = np.hypot((a[..., 0] - b[..., 0]) / math.sqrt(2), a[..., 1] - b[..., 1])
        return math.sqrt(8) * np.arcsinh(gap / (2 * np.sqrt(a[..., 1] * b[..., 1])))

    def volume_density(self, t, s):
        x = self.distance(t, s) / math.sqrt(2) + 1e-150  # sinh(x) / x is 1 at zero
        return np.sinh(x) / x

    # The rest is optional.
    coordinate_names = ("mean", "sd")

    def check_points(self, points):
        for row in np.flatnonzero(~(points[:, 1] > 0)):
            raise PointError("the standard deviation must be positive", int(row), coordinate=1)
        return points

    def sample(self, n, rng):
        return np.column_stack([rng.uniform(-2, 2, n), np.exp(rng.uniform(-1, 1, n))])

"""Samples and helpers for the tests of the default estimator."""

import numpy as np


def cylinder_sample(n=600, seed=0, noise=1.0):
    """Return y, x, t and g for β = (2, -1), where the second covariate is 0 or 1."""
    rng = np.random.default_rng(seed)
    t = np.c_[rng.uniform(0, 2 * np.pi, n), rng.uniform(0, 1, n)]
    x = np.c_[np.sin(t[:, 0]) + rng.normal(size=n), rng.uniform(size=n) < 0.3]
    g = (np.cos(t[:, 0]) + np.sin(t[:, 0]) - t[:, 1]) ** 2
    return x @ [2, -1] + g + noise * rng.normal(size=n), x, t, g


def sphere_points(n, rng):
    points = rng.normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def error_of_g(result, t, g):
    return np.mean((np.asarray(result.g(t)) - g) ** 2)


class SixMembers:
    """A copy of a manifold with nothing but the required members."""

    def __init__(self, full):
        self.dim, self.n_coords = full.dim, full.n_coords
        self.injectivity_radius = full.injectivity_radius
        self.ricci_lower_bound = full.ricci_lower_bound
        self.distance, self.volume_density = full.distance, full.volume_density

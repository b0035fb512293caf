"""Samples with β = 2 for the tests of the paper's estimators."""

import numpy as np


def on_cylinder(n=120, seed=0, spoilt=0.1):
    """Return y, x, t and the true g of the paper's design, with some errors moved up by 5."""
    rng = np.random.default_rng(seed)
    t = rng.random((n, 2)) * [2 * np.pi, 1]
    x = np.sin(2 * t[:, 1]) + 0.5 * rng.normal(size=n)
    g = (np.cos(t[:, 0]) + np.sin(t[:, 0]) - t[:, 1]) ** 2
    return 2 * x + g + rng.normal(size=n) + 5 * (rng.random(n) < spoilt), x, t, g


def on_sphere(n=120, seed=0):
    rng = np.random.default_rng(seed)
    t = rng.normal(size=(n, 3))
    t /= np.linalg.norm(t, axis=1, keepdims=True)
    x, g = t[:, 0] + rng.normal(size=n), 3 * t[:, 2] + t[:, 0] * t[:, 1]
    return 2 * x + g + 0.5 * rng.standard_t(3, n), x, t, g

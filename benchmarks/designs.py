"""Simulated samples that the benchmarks share."""

import zlib
from dataclasses import dataclass

import numpy as np

MANIFOLDS = ("cylinder", "sphere", "torus")
SHAPES = ("smooth", "bumps", "waves")
BETA = 2.0


def draw_points(manifold, n, rng):
    if manifold == "sphere":
        points = rng.normal(size=(n, 3))
        return points / np.linalg.norm(points, axis=1, keepdims=True)
    return rng.uniform(size=(n, 2)) * [2 * np.pi, 1 if manifold == "cylinder" else 2 * np.pi]


def true_g(manifold, shape, t):
    if manifold == "sphere":
        x, y, z = t.T
        return {
            "smooth": lambda: 2 * x * y + np.exp(z),
            "bumps": lambda: 4 * np.exp(8 * (x - 1)) - 3 * np.exp(5 * (0.6 * y - 0.8 * z - 1)),
            "waves": lambda: 1.5 * np.sin(4 * x + 1) * np.cos(3 * z) + y,
        }[shape]()
    a, b = t.T
    if manifold == "cylinder":
        return {
            "smooth": lambda: (np.cos(a) + np.sin(a) - b) ** 2,
            "bumps": lambda: (
                4 * np.exp(5 * (np.cos(a - 1) - 1) - 12 * (b - 0.6) ** 2)
                - 3 * np.exp(3 * (np.cos(a - 4) - 1) - 20 * (b - 0.2) ** 2)
            ),
            "waves": lambda: 1.5 * np.sin(3 * a) * np.cos(5 * b) + b,
        }[shape]()
    return {
        "smooth": lambda: np.sin(a) + np.cos(b) + np.sin(a) * np.sin(b),
        "bumps": lambda: (
            4 * np.exp(3 * (np.cos(a - 1) + np.cos(b - 2) - 2))
            - 3 * np.exp(2 * (np.cos(a - 4) + np.cos(b - 5) - 2))
        ),
        "waves": lambda: 1.5 * np.sin(2 * a + b) + np.cos(3 * b),
    }[shape]()


ERRORS = {
    "clean": lambda n, rng: rng.normal(size=n),
    "heavy": lambda n, rng: rng.normal(size=n) * np.where(rng.uniform(size=n) < 0.1, 5, 1),
    "one-sided": lambda n, rng: np.where(
        rng.uniform(size=n) < 0.1, rng.normal(5, 0.5, n), rng.normal(size=n)
    ),
    "cauchy": lambda n, rng: rng.standard_cauchy(n),
}

# Each covariate depends on t through `trend`, so that a poor g biases β.
COVARIATES = {
    "normal": lambda trend, rng: trend + 0.5 * rng.normal(size=trend.shape),
    "skewed": lambda trend, rng: np.exp(0.5 * trend + rng.normal(size=trend.shape)),
    "binary": lambda trend, rng: 1.0 * (rng.uniform(size=trend.shape) < 0.3 + 0.2 * trend),
}


@dataclass(frozen=True)
class Design:
    """One way of drawing samples. A share `wrong` of the first covariate is set 4 sd out."""

    manifold: str
    n: int
    shape: str = "smooth"
    errors: str = "clean"
    covariate: str = "normal"
    wrong: float = 0.0
    p: int = 1

    def draw(self, replication):
        """Return y, x, t and the true g. The seed follows from the design and the replication."""
        rng = np.random.default_rng([zlib.crc32(repr(self).encode()), replication])
        t = draw_points(self.manifold, self.n, rng)
        trend = np.sin((2 * t[:, :1] if self.manifold == "sphere" else t[:, :1]) + range(self.p))
        x = COVARIATES[self.covariate](trend, rng)
        g = true_g(self.manifold, self.shape, t)
        y = BETA * x.sum(axis=1) + g + ERRORS[self.errors](self.n, rng)
        x[: round(self.wrong * self.n), 0] = x[:, 0].mean() + 4 * x[:, 0].std()
        return y, x, t, g

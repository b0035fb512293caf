"""Cross awkward designs at random, and check the default fit's interval for β on each.

A crossing draws one kind each of t, x, noise and prior weights. Its samples share g and the places
where t can fall.
"""

import argparse
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import manifold_plm as mp

BETA = 1.0
SPACES = {
    "circle": ("circle", {}),
    "cylinder": ("cylinder", {}),
    "sphere": ("sphere", {}),
    "rotations": ("rotations", {}),
    "4 angles": ("torus", {"periods": [2 * np.pi] * 4}),
    "8-sphere": ("sphere", {"dim": 8}),
    "20-sphere": ("sphere", {"dim": 20}),
}
SPACE_ODDS = np.array([6, 4, 4, 2, 1, 1, 1]) / 19
# For each layout, the number of clusters and the standard deviation of the points about them.
LAYOUTS = {
    "even": (0, 0.0),
    "few values": (12, 0.0),
    "stations": (50, 0.0),
    "clustered": (8, 0.1),
    "tight clusters": (30, 3e-3),
    "jittered stations": (50, 1e-6),
}
# In this fraction of the layouts with 30 clusters or more, x is a property of the cluster, apart
# from a little noise. It is then independent of g, or no method could tell the two apart.
CLUSTER_LEVEL_FRACTION, WITHIN_CLUSTER_STD = 0.4, 0.01
# Each maps a standardised trend in t to a covariate.
COVARIATES = {
    "normal": lambda m, rng: m + rng.normal(size=len(m)),
    "binary": lambda m, rng: 1.0 * (m + rng.logistic(size=len(m)) > 1),
    "skewed": lambda m, rng: np.exp(0.4 * m + 0.8 * rng.normal(size=len(m))),
    "mostly zero": lambda m, rng: (
        rng.exponential(2, len(m)) * (m + rng.logistic(size=len(m)) > 1.2)
    ),
    "two modes": lambda m, rng: (
        4.0 * (m + rng.logistic(size=len(m)) > 1) + 0.4 * rng.normal(size=len(m))
    ),
}
# Each maps x and a standardised function of t to errors.
NOISES = {
    "normal": lambda x, s, rng: rng.normal(size=len(x)),
    "heavy": lambda x, s, rng: rng.standard_t(2, len(x)),
    "outliers": lambda x, s, rng: rng.normal(size=len(x)) + 12.0 * (rng.uniform(size=len(x)) < 0.1),
    "rounded": lambda x, s, rng: 0.6 * rng.normal(size=len(x)),
    "varies with x": lambda x, s, rng: (0.3 + np.abs(x) / x.std()) * rng.normal(size=len(x)),
    "varies with t": lambda x, s, rng: np.exp(0.7 * np.clip(s, -2, 2)) * rng.normal(size=len(x)),
}


@dataclass(frozen=True)
class Crossing:
    number: int
    space: str
    layout: str
    covariate: str
    noise: str
    weights: str
    n: int
    is_cluster_level: bool

    @classmethod
    def numbered(cls, number):
        rng = np.random.default_rng([1, number])
        crossing = cls(
            number,
            str(rng.choice(list(SPACES), p=SPACE_ODDS)),
            str(rng.choice(list(LAYOUTS))),
            str(rng.choice(list(COVARIATES))),
            str(rng.choice(list(NOISES))),
            str(rng.choice(["none", "none", "none", "precision", "sampling"])),
            int(rng.choice([200, 500, 1500], p=[0.4, 0.4, 0.2])),
            bool(rng.random() < CLUSTER_LEVEL_FRACTION),
        )
        has_many_clusters = LAYOUTS[crossing.layout][0] >= 30
        return replace(crossing, is_cluster_level=crossing.is_cluster_level and has_many_clusters)

    def draw(self, replication):
        """Return y, x, t, the manifold and the prior weights."""
        fixed = np.random.default_rng([2, self.number])
        rng, n = np.random.default_rng([3, self.number, replication]), self.n
        name, options = SPACES[self.space]
        manifold = mp.get_manifold(name, **options)
        t, cluster = self._points(manifold, fixed, rng)
        g, other, loudness = (self._function(manifold, t, fixed) for _ in range(3))
        # x follows g itself, in part, so that a smoother which misses g biases β.
        x = COVARIATES[self.covariate](0.8 * g + 0.6 * other, rng)
        if self.is_cluster_level:
            values = COVARIATES[self.covariate](np.zeros(cluster.max() + 1), rng)
            x = values[cluster] + WITHIN_CLUSTER_STD * rng.normal(size=n)
        noise = NOISES[self.noise](x, loudness, rng)
        weights = None if self.weights == "none" else rng.lognormal(0, 0.8, n)
        y = (
            BETA * x
            + 1.5 * g
            + (noise / np.sqrt(weights) if self.weights == "precision" else noise)
        )
        return y.round() if self.noise == "rounded" else y, x, t, manifold, weights

    def _points(self, manifold, fixed, rng):
        if self.layout == "even":
            return manifold.sample(self.n, rng), None
        count, jitter = LAYOUTS[self.layout]
        places, odds = manifold.sample(count, fixed), fixed.dirichlet(np.full(count, 2.0))
        cluster = rng.choice(count, self.n, p=odds)
        t = places[cluster]
        if jitter:
            t = t + jitter * rng.normal(size=t.shape)
            if "sphere" in self.space or self.space == "rotations":
                t /= np.linalg.norm(t, axis=1, keepdims=True)
        return t, cluster

    @staticmethod
    def _function(manifold, t, fixed):
        """Waves about two poles, with mean zero and variance one over the manifold."""
        poles, pitch = manifold.sample(2, fixed), fixed.uniform(1.5, 4, (2, 1))
        everywhere = np.vstack([manifold.sample(500, fixed), t])
        values = np.cos(pitch * manifold.distance(poles[:, None], everywhere)).sum(axis=0)
        return (values[500:] - values[:500].mean()) / values[:500].std()

    def fit(self, y, x, t, manifold, weights):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mp.ManifoldPLMWarning)
            return mp.fit(y, x, t, manifold, weights=weights)

    def run(self, samples, nudged):
        """The coverage, and on the first `nudged` samples the moves of β̂ in standard errors."""
        rows, moves = [], []
        for replication in range(samples):
            y, x, t, manifold, weights = sample = self.draw(replication)
            result = self.fit(*sample)
            slope, error, (lower, upper) = (
                result.params.iloc[0],
                result.bse.iloc[0],
                result.conf_int().iloc[0],
            )
            rows.append([slope, error, lower <= BETA <= upper, bool(result.estimate.wrong_x)])
            if replication < nudged:
                # An ordinary row is one whose part in β is of middling size.
                part = np.abs(result.estimate.eta[:, 0] * result.resid.to_numpy())
                kept = np.arange(self.n) != np.argsort(part)[self.n // 2]
                fewer = self.fit(
                    y[kept], x[kept], t[kept], manifold, None if weights is None else weights[kept]
                )
                jitter = (
                    1e-3 * result.scale * np.random.default_rng(replication).normal(size=self.n)
                )
                jittered = self.fit(y + jitter, x, t, manifold, weights)
                moves.append(
                    [abs(each.params.iloc[0] - slope) / error for each in (fewer, jittered)]
                )
        slopes, errors, covered, dropped = np.array(rows).T
        moved = np.max(moves, axis=0) if moves else [np.nan] * 2
        return vars(self) | {
            "coverage": 100 * covered.mean(),
            "se/sd": errors.mean() / slopes.std(ddof=1),
            "bias/sd": (slopes.mean() - BETA) / slopes.std(ddof=1),
            "drops": 100 * dropped.mean(),
            "row": moved[0],
            "jitter": moved[1],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crossings", type=int, nargs="+", default=range(100))
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--nudged", type=int, default=5, help="samples that are also disturbed")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    runs = (
        delayed(Crossing.numbered(k).run)(options.samples, options.nudged)
        for k in options.crossings
    )
    table = pd.DataFrame(Parallel(options.jobs)(runs))
    print(table.round(2).to_string(index=False))
    print(table.iloc[:, -6:].agg(["mean", "min", "max"]).round(2))


if __name__ == "__main__":
    main()

"""Fits on curved manifolds: their time beside the sphere's, and their errors as n grows.

Run as ``python benchmarks/manifolds.py``. Times are CPU times on one thread, the least of three.
"""

import time

import numpy as np

import manifold_plm as mp

MANIFOLDS = [
    ("sphere", {}),
    ("rotations", {}),
    ("hyperbolic", {}),
    ("spd", {"n": 2}),
    ("spd", {"n": 3}),
    ("spd", {"n": 3, "metric": "log_euclidean"}),
    ("kendall", {"k": 3}),
    ("kendall", {"k": 5}),
    ("special_orthogonal", {"n": 3}),
    ("grassmannian", {"n": 4, "k": 2}),
]


def simulate(manifold, n, seed):
    """y = 2x + g(t) + ε, with a bump for g, x related to t, and a tenth of y shifted by 10."""
    landmarks = manifold.sample(200, np.random.default_rng(0))
    width = np.median(manifold.distance(landmarks[0], landmarks))
    rng = np.random.default_rng([seed, n])
    t = manifold.sample(n, rng)
    g, mean_x = 3 * np.exp(-2 * (manifold.distance(landmarks[:2, None], t) / width) ** 2)
    x = mean_x / 2 + rng.normal(size=n)
    y = 2 * x + g + 0.5 * rng.normal(size=n) + 10 * (rng.random(n) < 0.1)
    return y, x, t, g


def measure(manifold, n):
    """Return the time of a default fit, and the mean squared errors of β̂ and of ĝ."""
    times, errors = [], []
    for seed in range(3):
        y, x, t, g = simulate(manifold, n, seed)
        start = time.process_time()
        result = mp.fit(y, x, t, manifold=manifold, n_jobs=1)
        times.append(time.process_time() - start)
        slope = result.params.iloc[0]
        errors.append([(slope - 2) ** 2, np.mean((result.fittedvalues - slope * x - g) ** 2)])
    return min(times), *np.mean(errors, axis=0)


def main():
    print("| Manifold | Dimension | Time at n = 2,000 over the sphere's | MSE of ĝ, n = 200 "
          "| MSE of ĝ, n = 2,000 | MSE of β̂, n = 2,000 |\n|---|---|---|---|---|---|")  # fmt: skip
    sphere_time = None
    for name, options in MANIFOLDS:
        manifold = mp.get_manifold(name, **options)
        (_, _, few), (seconds, slope, many) = measure(manifold, 200), measure(manifold, 2000)
        sphere_time = sphere_time or seconds
        cells = f"{seconds / sphere_time:.1f} | {few:.3f} | {many:.3f} | {slope:.5f}"
        print(f"| `{manifold}` | {manifold.dim} | {cells} |", flush=True)
    print(f"\nThe sphere took {1000 * sphere_time:.0f} ms.")


if __name__ == "__main__":
    main()

"""The error of ĝ above three dimensions, beside kernel ridge regression on the embedding.

The peer is scikit-learn's, with its width and ridge from five-fold cross-validation. The errors are
normal and there is no x, which suits it best.
"""

import time

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV

import manifold_plm as mp

SPACES = {
    "4 angles": mp.get_manifold("torus", periods=[2 * np.pi] * 4),
    "7 angles": mp.get_manifold("torus", periods=[2 * np.pi] * 7),
    "5-sphere": mp.get_manifold("sphere", dim=5),
    "20-sphere": mp.get_manifold("sphere", dim=20),
    "3 rotations": mp.product(*["rotations"] * 3),
    "spd(4)": mp.get_manifold("spd", n=4),
}
SAMPLES = {400: 4, 1200: 1}


def draw(manifold, shape, n, seed):
    """Return y, t and g, which has the variance of the noise."""
    rng = np.random.default_rng(seed)
    t, poles = manifold.sample(n, rng), manifold.sample(2, rng)
    distances = manifold.distance(poles[:, None], t)
    distances /= np.median(distances)
    g = distances[0] ** 2 if shape == "bowl" else np.exp(-3 * distances**2).sum(axis=0)
    g = (g - g.mean()) / g.std()
    return g + rng.normal(size=n), t, g


def kernel_ridge(manifold, y, t):
    embedded = manifold.embed(t)
    unit = np.median(pdist(embedded[:300], "sqeuclidean"))
    grid = {"gamma": np.geomspace(0.1, 6.4, 4) / unit, "alpha": np.geomspace(0.01, 10, 5)}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error")
    return search.fit(embedded, y - y.mean()).predict(embedded) + y.mean()


def main():
    print("| Manifold | g | n | Our error over the peer's | Seconds |\n" + "|---" * 5 + "|")
    for name, manifold in SPACES.items():
        for shape in ("bowl", "bumps"):
            for n, samples in SAMPLES.items():
                errors, seconds = np.zeros(2), 0.0
                for seed in range(samples):
                    y, t, g = draw(manifold, shape, n, seed)
                    begun = time.process_time()
                    ours = mp.fit(y, None, t, manifold).fittedvalues
                    seconds += (time.process_time() - begun) / samples
                    errors += [np.mean((f - g) ** 2) for f in (ours, kernel_ridge(manifold, y, t))]
                print(f"| {name} | {shape} | {n:,} | {errors[0] / errors[1]:.2f} | {seconds:.2f} |")


if __name__ == "__main__":
    main()

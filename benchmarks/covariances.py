"""A fit on 300 covariance matrices of 32 × 32, beside ridge regression in the tangent space.

Run as ``python benchmarks/covariances.py``. Times are CPU times on one thread, the least of five.
The peer whitens by the arithmetic mean, so it takes just one logarithm of each matrix.
"""

import time

import numpy as np
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

import manifold_plm as mp

ROWS, CHANNELS = 300, 32


def simulate(n, average_reference):
    """Mixed sources, as in EEG. y is linear in x and in the log-power of two of them."""
    rng = np.random.default_rng(0)
    mixing, log_powers = rng.normal(size=(CHANNELS, CHANNELS)), rng.normal(0, 0.5, (n, CHANNELS))
    signals = mixing * np.exp(log_powers / 2)[:, None] @ rng.normal(size=(n, CHANNELS, 500))
    if average_reference:
        signals -= signals.mean(axis=1, keepdims=True)
    x = log_powers[:, 0] + rng.normal(size=n)
    mean = 2 * x + 2 * log_powers[:, 0] - log_powers[:, 1]
    return mean + 0.5 * rng.normal(size=n), x, signals @ signals.mT / 500, mean


def tangent_ridge(y, x, matrices):
    values, vectors = np.linalg.eigh(matrices.mean(axis=0))
    kept = values > 1e-10 * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    rows, columns = np.triu_indices(kept.sum())

    def features(x, matrices):
        values, vectors = np.linalg.eigh(whitening.T @ matrices @ whitening)
        logs = vectors * np.log(values)[:, None] @ vectors.mT
        entries = logs[:, rows, columns] * np.where(rows == columns, 1, np.sqrt(2))
        return np.column_stack([100 * x, entries])  # x is all but unpenalised

    ridge = RidgeCV(np.geomspace(1e-3, 1e3, 13)).fit(features(x, matrices), y)
    return lambda x, matrices: ridge.predict(features(x, matrices))


def ours(metric):
    manifold = mp.get_manifold("spd", n=CHANNELS, metric=metric)
    return lambda y, x, matrices: mp.fit(y, x, matrices, manifold, n_jobs=1).predict


def measure(fit, y, x, matrices, mean):
    """The time of a fit, and the mean squared error of its predictions for the other rows."""
    times = []
    for _ in range(5):
        start = time.process_time()
        predict = fit(y[:ROWS], x[:ROWS], matrices[:ROWS])
        times.append(time.process_time() - start)
    return min(times), np.mean((predict(x[ROWS:], matrices[ROWS:]) - mean[ROWS:]) ** 2)


def main():
    print("| Rank | Metric | Seconds | Time over the peer's | Error over the peer's |")
    print("|---" * 5 + "|")
    for singular in (False, True):
        data = simulate(2 * ROWS, singular)
        peer_time, peer_error = measure(tangent_ridge, *data)
        for metric in ("affine", "log_euclidean"):
            seconds, error = measure(ours(metric), *data)
            cells = f"{seconds:.2f} | {seconds / peer_time:.1f} | {error / peer_error:.2f}"
            print(f"| {CHANNELS - singular} | `{metric}` | {cells} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

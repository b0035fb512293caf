"""Held-out log loss on geomstats' connectomes and hands, beside tangent-space logistic regression.

Run as ``python benchmarks/classification.py [REPEATS]``, with the test extra installed. Each repeat
is one stratified five-fold split. The peer takes logarithms at the mean of the training fold, and
tunes its ridge penalty by log loss on five inner folds.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold

import manifold_plm as mp
from manifold_plm_plugins.geomstats_import import import_geomstats


def apply_to_eigenvalues(function, matrices):
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.mT


def compute_spd_features(matrices, train):
    """Return affine-invariant logarithms at the log-Euclidean mean of the `train` rows."""
    mean_log = apply_to_eigenvalues(np.log, matrices[train]).mean(axis=0)
    whitening = apply_to_eigenvalues(lambda values: np.exp(-values / 2), mean_log)
    return apply_to_eigenvalues(np.log, whitening @ matrices @ whitening).reshape(len(matrices), -1)


def compute_shape_features(landmarks, train):
    """Return Procrustes tangent coordinates at the mean shape of the `train` rows."""
    shapes = landmarks - landmarks.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
    mean = shapes[train[0]]
    for _ in range(10):
        left, _, right = np.linalg.svd(shapes.mT @ mean)
        left[..., 2] *= np.linalg.det(left @ right)[:, None]
        aligned = shapes @ left @ right
        mean = aligned[train].mean(axis=0) / np.linalg.norm(aligned[train].mean(axis=0))
    cosines = np.minimum((aligned * mean).sum(axis=(1, 2), keepdims=True), 1)
    logarithms = (aligned - cosines * mean) / np.sinc(np.arccos(cosines) / np.pi)
    return logarithms.reshape(len(shapes), -1)


def predict_with_peer(features, labels, train, test):
    features = features / np.sqrt(features[train].var(axis=0).sum())
    model, grid = LogisticRegression(max_iter=2000), {"alpha": np.logspace(-4, 2, 13)}
    search = GridSearchCV(model, grid, scoring="neg_log_loss").fit(features[train], labels[train])
    return search.predict_proba(features[test])[:, 1]


def report_losses(name, points, labels, compute_features, manifolds, repeat_count):
    splits = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeat_count, random_state=0)
    losses, seconds = {}, dict.fromkeys(manifolds, 0.0)
    for train, test in splits.split(points, labels):
        predictions = {
            "peer": predict_with_peer(compute_features(points, train), labels, train, test)
        }
        for label, manifold in manifolds.items():
            start = time.process_time()
            result = mp.fit(labels[train], None, points[train], manifold, family="binomial")
            seconds[label] += time.process_time() - start
            predictions[label] = result.predict(None, points[test])
        for label, probabilities in predictions.items():
            losses.setdefault(label, []).append(log_loss(labels[test], probabilities))
    peer = np.mean(losses["peer"])
    for label in manifolds:
        loss, mean_seconds = np.mean(losses[label]), seconds[label] / splits.get_n_splits()
        figures = f"{loss:.3f} | {peer:.3f} | {loss / peer:.2f} | {mean_seconds:.2f}"
        print(f"| {name} | {label} | {figures} |", flush=True)


def main(repeat_count):
    import_geomstats()
    from geomstats.datasets.utils import load_connectomes, load_hands

    warnings.simplefilter("ignore", mp.ExtrapolationWarning)
    print("| Data | Manifold | Log loss | Peer | Ratio | Seconds for a fit |\n" + "|---" * 6 + "|")
    matrices, _, labels = load_connectomes()
    metrics = "affine", "log_euclidean", "bures_wasserstein"
    manifolds = {
        f"spd, {metric}": mp.get_manifold("spd", n=28, metric=metric) for metric in metrics
    }
    manifolds["correlation"] = "correlation"
    report_losses("Connectomes", matrices, labels, compute_spd_features, manifolds, repeat_count)
    hands, labels, _ = load_hands()
    report_losses(
        "Hands", hands, labels, compute_shape_features, {"kendall": "kendall"}, repeat_count
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)

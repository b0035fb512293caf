"""Fine maps: satellite temperatures with gaps, cortical thickness, and large simulated grids.

The satellite data are those of Heaton and others (2019). The cortex needs nilearn, and the peers
need gpboost and R. Times are CPU seconds on one thread.
"""

import argparse
import resource
import time
import warnings

import numpy as np
import pandas as pd
from peers import mgcv
from scipy import ndimage

import manifold_plm as mp

GAPS = ("published", "mirrored", "inverted", "discs")


def mark_gaps(pixels, gaps):
    """Return the held-out pixels: the published ones, their mirror images, or random discs."""
    rows, columns = (pixels[name].rank(method="dense").astype(int) - 1 for name in ("lat", "lon"))
    mask = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    if gaps == "discs":
        rng, indices = np.random.default_rng(1), np.indices(mask.shape)
        for centre in rng.uniform(0, mask.shape, (60, 2)):
            mask |= np.hypot(*(indices - centre[:, None, None])) < rng.uniform(4, 25)
    else:
        mask[rows, columns] = pixels.is_test
    return {"mirrored": mask[:, ::-1], "inverted": mask[::-1]}.get(gaps, mask)[rows, columns]


def predict_ours(train, test):
    limits = mp.fit_formula("temp_c ~ euclidean(lon, lat)", train, n_jobs=1).predict_interval(test)
    return limits.predicted, limits.lower, limits.upper


def predict_gpboost(train, test):
    import gpboost

    options = {"cov_function": "exponential", "gp_approx": "vecchia", "num_parallel_threads": 1}
    model = gpboost.GPModel(gp_coords=train[["lon", "lat"]].to_numpy(), **options)
    model.fit(y=train.temp_c.to_numpy(), X=np.ones((len(train), 1)))
    points, constant = test[["lon", "lat"]].to_numpy(), np.ones((len(test), 1))
    predicted = model.predict(X_pred=constant, gp_coords_pred=points, predict_var=True)
    half_widths = 1.96 * np.sqrt(predicted["var"])
    return predicted["mu"], predicted["mu"] - half_widths, predicted["mu"] + half_widths


def score_predictions(y, predicted, lower, upper):
    error, is_covered = np.sqrt(np.mean((predicted - y) ** 2)), (lower <= y) & (y <= upper)
    return f"RMSE {error:.3f}, coverage {np.mean(is_covered):.3f}"


def run_satellite(arguments):
    pixels = pd.read_csv(arguments.satellite).dropna()
    methods = {"manifold_plm": predict_ours}
    if arguments.peers:
        methods["GPBoost"] = predict_gpboost
    for gaps in arguments.gaps:
        is_test = mark_gaps(pixels, gaps)
        train, test = pixels[~is_test], pixels[is_test]
        for name, predict in methods.items():
            start = time.process_time()
            scores = score_predictions(test.temp_c, *predict(train, test))
            print(f"{gaps}, {name}: {scores}, {time.process_time() - start:.0f} s", flush=True)
        if arguments.peers:
            formula = "temp_c ~ te(lon, lat, k=c(30,20))"
            seconds, _, predicted = mgcv("bam_gaussian", formula, train, test=test)
            error = np.sqrt(np.mean((predicted - test.temp_c) ** 2))
            print(f"{gaps}, mgcv: RMSE {error:.3f}, {seconds:.0f} s", flush=True)


def run_cortex(arguments):
    import nibabel
    from nilearn import datasets

    paths = datasets.fetch_surf_fsaverage("fsaverage5")
    for side in ("left", "right"):
        vertices, faces = nibabel.load(paths[f"pial_{side}"]).agg_data()
        y = nibabel.load(paths[f"thick_{side}"]).agg_data().astype(float)
        mesh = mp.get_manifold("mesh", vertices=vertices, faces=faces)
        for seed in range(10, 13):
            is_train, start = np.random.default_rng(seed).random(len(y)) < 0.2, time.process_time()
            result = mp.fit(y[is_train], None, vertices[is_train], mesh, n_jobs=1)
            limits = result.predict_interval(None, vertices[~is_train])
            scores = score_predictions(y[~is_train], limits.predicted, limits.lower, limits.upper)
            print(f"{side} cortex: {scores}, {time.process_time() - start:.0f} s", flush=True)


def run_grid(arguments):
    """Fit a smooth grid with and without noise, and a rough one of 100,000 coefficients."""
    rng = np.random.default_rng(0)
    for shape, side, noise_std in (("smooth", 340, 0.1), ("smooth", 340, 0), ("rough", 600, 0.1)):
        a, b = np.indices((side, side)).reshape(2, -1) / side
        g = np.sin(6 * a) * np.cos(4 * b) + a * b
        if shape == "rough":
            g += 7 * ndimage.gaussian_filter(rng.normal(size=(side, side)), 1.5).ravel()
        pixels = pd.DataFrame({"a": a, "b": b, "y": g + noise_std * rng.normal(size=len(g))})
        start = time.process_time()
        result = mp.fit_formula("y ~ euclidean(a, b)", pixels, n_jobs=1)
        seconds, band = time.process_time() - start, result.g_band()
        print(
            f"{shape} grid of {len(g):,} rows, noise {noise_std}: "
            f"{result.estimate.system.design.size:,} coefficients, "
            f"{score_predictions(g, band.g, band.lower, band.upper)}, fit {seconds:.1f} s, "
            f"band {time.process_time() - start - seconds:.1f} s",
            flush=True,
        )


def main():
    runs = {"satellite": run_satellite, "cortex": run_cortex, "grid": run_grid}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=runs)
    parser.add_argument("--satellite", help="a CSV file with lat, lon, temp_c and is_test")
    parser.add_argument("--gaps", nargs="+", choices=GAPS, default=GAPS)
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", mp.ExtrapolationWarning)
    runs[arguments.case](arguments)
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()

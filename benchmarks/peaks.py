"""Squared error of g and coverage of its bands for narrow peaks, beside mgcv."""

import argparse
import time
import warnings
import zlib
from itertools import product

import numpy as np
import pandas as pd
from peers import predict_with_mgcv

import manifold_plm as mp

TURN = 2 * np.pi
# The term, mgcv's default smoother with ample k, its adaptive smoother, and their knots.
MODELS = {
    "circle": ("circle(a)", 's(a, bs="cc", k=100)', 's(a, bs="ad", k=100, xt=list(bs="cc"))'),
    "sphere": ("sphere(u, v, w)", 's(lat, lon, bs="sos", k=250)', None),
    "cylinder": ("cylinder(a, b)", 'te(a, b, bs=c("cc","cr"), k=c(24,12))', None),
    "plane": ("euclidean(a, b)", "s(a, b, k=250)", 's(a, b, bs="ad", k=16, m=3)'),
}
# The number of peaks, their height, and the fraction of the rows within a standard deviation.
SHAPES = {"smooth": (0, 0, 1), "one peak": (1, 6, 0.004), "four peaks": (4, 4, 0.008)}
NOISE_STD = 0.5


def draw_sample(space, shape, row_count, seed):
    """Return rows with y, the true g, and whether each lies within a peak's standard deviation."""
    rng = np.random.default_rng([zlib.crc32(f"{space} {shape}".encode()), row_count, seed])
    a, b = rng.uniform(0, TURN, row_count), rng.uniform(-1, 1, row_count)
    u, v = np.sqrt(1 - b**2) * [np.cos(a), np.sin(a)]
    points, g = {
        "circle": ([np.cos(a), np.sin(a)], np.sin(a) + np.cos(2 * a) / 2),
        "sphere": ([u, v, b], 2 * u * v + np.exp(b)),
        "cylinder": ([np.cos(a), np.sin(a), b], np.sin(a) + b * np.cos(a) + b**2),
        "plane": ([a / 2, b], np.sin(a / 2) + b * np.cos(a / 2) + b**2),
    }[space]
    points, is_peak = np.column_stack(points), np.zeros(row_count, bool)
    count, height, fraction = SHAPES[shape]
    for centre in points[:count]:
        distances = np.linalg.norm(points - centre, axis=1)
        distances /= np.quantile(distances, fraction * rng.uniform(1, 2))
        # Half of the peaks have a cusp, so that no basis function has their shape.
        profile = np.exp(-(distances**2) / 2) if rng.random() < 0.5 else np.exp(-distances)
        g, is_peak = g + height * rng.choice([-1, 1]) * profile, is_peak | (distances < 1)
    columns = {"a": a, "b": b, "u": u, "v": v, "w": b, "g": g, "is_peak": is_peak}
    angles = {"lat": np.degrees(np.arcsin(b)), "lon": np.degrees(a) - 180}
    return pd.DataFrame(columns | angles | {"y": g + rng.normal(0, NOISE_STD, row_count)})


def measure_errors(space, shape, row_count, seed, has_peers):
    rows = draw_sample(space, shape, row_count, seed)
    term, default, adaptive = MODELS[space]
    start = time.process_time()
    result = mp.fit_formula(f"y ~ {term}", rows, n_jobs=1)
    figures = {"seconds": time.process_time() - start}
    figures["ours"] = np.mean((result.fittedvalues - rows.g) ** 2)
    if len(peaks := rows[rows.is_peak]):
        band = result.g_band(peaks)
        figures["coverage"] = peaks.g.between(band.lower, band.upper).mean()
    knots = "list(a=c(0,2*pi))" if space in ("circle", "cylinder") else "NULL"
    for name, smooth in {"mgcv": default, "mgcv, adaptive": adaptive}.items():
        if has_peers and smooth:
            fitted = predict_with_mgcv("bam_reml", f"y ~ {smooth}", rows, knots, None)
            figures[name] = np.mean((fitted - rows.g) ** 2)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 5000])
    parser.add_argument("--peers", action="store_true", help="fit mgcv too, which needs R")
    parser.add_argument("--output", help="a CSV file for the figures of each cell")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.samples)
    cells = {
        cell: pd.DataFrame(measure_errors(*cell, seed, arguments.peers) for seed in seeds).mean()
        for cell in product(MODELS, SHAPES, arguments.rows)
    }
    table = pd.DataFrame(cells).T.rename_axis(["space", "shape", "rows"])
    print(table.round(4).to_string())
    print("\nGeometric means:")
    print(np.exp(np.log(table).groupby("shape").mean()).round(4).to_string())
    if arguments.output:
        table.to_csv(arguments.output)


if __name__ == "__main__":
    main()

"""Time sums, families and random effects beside mgcv's fastest fit of each, on the same samples.

Ours is a whole default fit from a formula, with standard errors. Times are medians after a warm-up,
and the error is that of the sum of the smooth terms.
"""

import argparse
import time

import families
import numpy as np
import sums
from peers import mgcv

# R's collector makes one of the peer's times up to three times another, so medians need many.
SAMPLES = {500: 11, 2_000: 11, 20_000: 5, 200_000: 1}
MAX_SAMPLES = {"quantile": 3, "random": 3}  # these peers are slow
# For each model: its case in families.py, the peer, and its sums.
MODELS = {
    "sums": (None, "bam_scat", ["three", "four"]),
    "counts": ("poisson", "bam_poisson", ["wind", "three"]),
    "binary": ("binary", "bam_binomial", ["wind", "three"]),
    "quantile": ("quantile", "discrete_qgam_90", ["wind", "three"]),
    "random": (None, "bam_gaussian", ["random"]),
}
LEVELS = 1000


def run(case, peer, name, n, replication):
    """Return the seconds and the error of our fit, and then of the peer's."""
    if case:
        data, family = families.draw(case, name, n, replication), families.CASES[case][0]
    else:
        errors = "clean" if name == "random" else "heavy"
        data, family = sums.draw(name, n, errors, replication, LEVELS), "robust"
    begun = time.perf_counter()
    fit = families.ours(family, sums.formula(name), data)
    _, seconds = fit.bse, time.perf_counter() - begun
    theirs, beta, fitted = mgcv(peer, sums.formula(name, 1), data, sums.KNOTS)

    def error(beta, fitted):
        link = family if case else "gaussian"
        return families.squared_errors(link, data, beta[["x0", "x1"]].to_numpy(), fitted)[1]

    return seconds, error(fit.params, fit.fittedvalues), theirs, error(beta, fitted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--sizes", type=int, nargs="+", default=list(SAMPLES))
    options = parser.parse_args()
    print("| Model | Terms | n | Ours | Peer | Speed-up | Error ratio |")
    for model in options.models:
        case, peer, names = MODELS[model]
        speedups = []
        for name in names:
            run(case, peer, name, 300, 0)
            for n in (n for n in options.sizes if model != "random" or n > LEVELS):
                samples = min(SAMPLES[n], MAX_SAMPLES.get(model, SAMPLES[n]))
                found = np.array([run(case, peer, name, n, k) for k in range(samples)])
                (ours, theirs), errors = np.median(found[:, ::2], axis=0), found[:, 1::2].mean(0)
                speedups.append(theirs / ours)
                print(
                    f"| {model} | {name} | {n:,} | {1000 * ours:,.0f} | {1000 * theirs:,.0f} "
                    f"| {speedups[-1]:.1f} | {errors[0] / errors[1]:.2f} |",
                    flush=True,
                )
        mean = np.exp(np.log(speedups).mean())
        print(f"{model}: least {min(speedups):.1f}, geometric mean {mean:.1f}", flush=True)


if __name__ == "__main__":
    main()

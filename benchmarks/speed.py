"""Time a default fit, with REML and standard errors, beside its peers.

All fit the same samples, which have heavy-tailed errors, after a warm-up. A cell's rival is the
fastest robust peer whose error of g is within twice that of the best peer.
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np
import pandas as pd
from designs import MANIFOLDS, Design
from peers import gamfit_on_design, mgcv_on_design

import manifold_plm as mp

SAMPLES = {200: 15, 2_000: 5, 20_000: 3, 200_000: 1}


def ours(design, y, x, t):
    begun = time.perf_counter()
    result = mp.fit(y, x, t, design.manifold)
    beta, _ = np.asarray(result.params), result.bse
    return time.perf_counter() - begun, beta, np.asarray(result.fittedvalues) - x @ beta


FITTERS = {
    "ours": ours,
    "bam scat": partial(mgcv_on_design, "bam_scat"),
    "gam scat": partial(mgcv_on_design, "gam_scat"),
    "gamfit t": gamfit_on_design,
    "bam Gaussian": partial(mgcv_on_design, "bam_gaussian"),
}
ROBUST_PEERS = ["bam scat", "gam scat", "gamfit t"]


def measure(fitter, design):
    """Return the median seconds and the mean squared error of g."""
    runs = []
    for replication in range(SAMPLES[design.n]):
        y, x, t, g = design.draw(replication)
        seconds, _, fitted_g = fitter(design, y, x, t)
        runs.append((seconds, np.mean((fitted_g - g) ** 2)))
    return np.median([run[0] for run in runs]), np.mean([run[1] for run in runs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=list(SAMPLES))
    parser.add_argument("--shapes", nargs="+", default=["smooth", "bumps"])
    parser.add_argument(
        "--give-up",
        type=float,
        default=2,
        help="drop gam or gamfit, which grow faster than bam, once this many times slower than it",
    )
    options = parser.parse_args()

    speedups = []
    print("| Manifold | g | n | " + " | ".join(FITTERS) + " | Speed-up |\n" + "|---" * 9 + "|")
    for manifold, shape in itertools.product(MANIFOLDS, options.shapes):
        fitters, warm_up = dict(FITTERS), Design(manifold, 200, shape)
        for fitter in [*fitters.values()] * 2:
            fitter(warm_up, *warm_up.draw(0)[:3])
        for n in options.sizes:
            design = Design(manifold, n, shape, "heavy")
            runs = {name: measure(fitter, design) for name, fitter in fitters.items()}
            table = pd.DataFrame(runs, index=["seconds", "error"]).T
            robust = table[table.index.isin(ROBUST_PEERS)]
            accurate = robust.error <= 2 * robust.error.min()
            rival = robust[accurate].seconds.min()
            speedups.append(rival / table.seconds["ours"])
            cells = [
                f"{1000 * runs[name][0]:,.1f} ({runs[name][1]:.2g})" if name in runs else "not run"
                for name in FITTERS
            ]
            print(f"| {manifold} | {shape} | {n:,} | {' | '.join(cells)} | {speedups[-1]:.1f} |")
            too_slow = max(options.give_up * robust.seconds["bam scat"], 0.3)
            for name in robust.index[robust.seconds > too_slow].drop("bam scat", errors="ignore"):
                del fitters[name]
    print(
        f"Speed-up: least {min(speedups):.1f}, geometric mean {np.exp(np.log(speedups).mean()):.1f}"
    )


if __name__ == "__main__":
    main()

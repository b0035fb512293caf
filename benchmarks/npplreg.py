"""Time method="gm" beside R's np::npplreg, each with its own bandwidth search, on one thread.

Needs R with np (conda-forge: r-np). Set RSCRIPT if Rscript is not on the path.
"""

import argparse
import io
import os
import resource
import subprocess
import time

import numpy as np
import pandas as pd
from simulation import BETA, GRID, draw

import manifold_plm as mp

# np has no circular kernel, so it gets the angle as a number. The first fit is a warm-up.
R_CODE = """
suppressMessages(library(np)); options(np.messages = FALSE)
samples <- read.csv(file("stdin"))
samples <- split(samples, samples$sample)
fit <- function(d) npplreg(npplregbw(y ~ x | angle + height, data = d), data = d)
invisible(fit(samples[[1]]))
for (d in samples) cat(sum(system.time(model <- fit(d))[1:2]), coef(model), fill = TRUE)
"""


def time_np(samples):
    frames = [
        pd.DataFrame({"sample": i, "y": y, "x": x, "angle": t[:, 0], "height": t[:, 1]})
        for i, (y, x, t, _) in enumerate(samples)
    ]
    command = [os.environ.get("RSCRIPT", "Rscript"), "-e", R_CODE]
    text = pd.concat(frames).to_csv(index=False)
    output = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return np.loadtxt(io.StringIO(output.stdout), ndmin=2)


def time_ours(samples, **options):
    found = []
    for y, x, t, _ in [samples[0], *samples]:
        start = time.process_time()
        result = mp.fit(y, x, t, "cylinder", n_jobs=1, **options)
        result.conf_int()
        found.append((time.process_time() - start, result.params.iloc[0]))
    return np.array(found[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20)
    samples = [draw("C0", 0.5, seed) for seed in range(parser.parse_args().samples)]
    runs = {
        "`np::npplreg`": time_np(samples),
        "`gm`, automatic search": time_ours(samples, method="gm"),
        "`gm`, the paper's grid": time_ours(samples, method="gm", bandwidth=mp.Search(GRID)),
        "`ls`, automatic search": time_ours(samples, method="ls"),
    }
    print("| Fit | Mean CPU time | Times faster | MSE(β̂) |\n|---|---|---|---|")
    for name, run in runs.items():
        seconds, error = run[:, 0].mean(), np.mean((run[:, 1] - BETA) ** 2)
        ratio = runs["`np::npplreg`"][:, 0].mean() / seconds
        print(f"| {name} | {1000 * seconds:.0f} ms | {ratio:.0f} | {error:.3f} |")

    seconds = time_ours([samples[0], draw("C0", 0.5, 0, n=20_000)], method="gm")[-1, 0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes
    print(f"\n`gm` at 20,000 rows: {seconds:.0f} s, and a peak of {peak:.2f} GB")


if __name__ == "__main__":
    main()

"""Repeat the simulation study of Henry and Rodriguez, with the default estimator beside theirs.

Prints the tables of docs/simulation.md and draws its box plots.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import manifold_plm as mp
from manifold_plm.data.inputs import build_sample
from manifold_plm.fitting.steps import less_linear
from manifold_plm.paper.crossval import criterion, hold_out
from manifold_plm.paper.estimator import centred_columns, smoother_for, step_two
from manifold_plm.paper.windows import Window
from manifold_plm.progress import progress

ROWS, BETA = 200, 2.0
CASES = ("C0", "C1", "C2", "C3")
ETA_SDS = (0.5, 0.05)
CONSTANTS = (1.6, 1.7)
# The paper also lists 4, 5 and 6.5, which exceed the cylinder's injectivity radius, π.
GRID = (0.1, 0.25, 1.0, 1.5, 2.5)
# The paper's table: the mean, sd and MSE of β̂, and the MSE of ĝ.
PUBLISHED = {
    ("classical", "C0"): (2.0732, 0.1445, 0.0262, 0.2396),
    ("classical", "C1"): (1.8789, 1.7592, 3.1095, 20.4485),
    ("classical", "C2"): (1.8722, 1.7975, 3.2475, 45.9719),
    ("classical", "C3"): (0.2806, 0.0804, 2.9627, 1.4988),
    ("c = 1.6", "C0"): (2.0646, 0.1524, 0.0274, 0.2431),
    ("c = 1.6", "C1"): (2.0198, 0.2303, 0.0534, 0.4897),
    ("c = 1.6", "C2"): (2.0109, 0.2540, 0.0646, 1.3580),
    ("c = 1.6", "C3"): (1.9563, 0.2318, 0.0557, 0.3635),
    ("c = 1.7", "C0"): (2.0458, 0.1569, 0.0267, 0.2717),
    ("c = 1.7", "C1"): (2.0151, 0.2375, 0.0566, 0.3794),
    ("c = 1.7", "C2"): (1.9997, 0.3082, 0.0950, 2.2173),
    ("c = 1.7", "C3"): (1.9468, 0.2272, 0.0544, 0.3652),
}


def draw(case, eta_sd, seed, n=ROWS):
    """Return y, x, t and the true g. The cases of one seed differ only in the contamination."""
    rng = np.random.default_rng(seed)
    angle, height = rng.uniform(0, 2 * np.pi, n), rng.uniform(0, 1, n)
    g = (np.cos(angle) + np.sin(angle) - height) ** 2
    x = np.sin(2 * height) + eta_sd * rng.standard_normal(n)
    errors, spoilt = rng.standard_normal(n), rng.random(n) < 0.1
    if case == "C1":
        errors[spoilt] *= 5
    if case == "C2":
        errors[spoilt] = 5 + 0.5 * errors[spoilt]
    y = BETA * x + g + errors
    if case == "C3":
        x[:10] = 5.0
    return y, x, np.column_stack([angle, height]), g


def robust_fits(y, x, t):
    """Yield β̂ and ĝ of method="gm" for each constant. Step 1 is the same for both."""
    sample = build_sample(y, x, t, mp.get_manifold("cylinder"))
    smoother, rows = smoother_for(sample, "gm", mp.Settings(), n_jobs=1), np.arange(len(y))
    columns, centre = centred_columns(sample)
    held = {h: hold_out(smoother, columns, Window((h, h)), rows, rows) for h in GRID}
    smooths = {}
    for c in CONSTANTS:
        regress = step_two("gm", mp.Settings(score=mp.Huber(c)))
        h = min(GRID, key=lambda h: criterion(held[h], regress, robust=True))
        if h not in smooths:
            smooths[h] = smoother.smooth(columns, smoother.points, Window((h, h))).location
        smooth = smooths[h]
        resid = columns - smooth
        beta = regress(resid[:, 0], resid[:, 1:], sample.weights).beta
        yield beta[0], less_linear((smooth + centre).T, beta)


def replicate(case, eta_sd, seed):
    y, x, t, g = draw(case, eta_sd, seed)

    def fitted(**options):
        result = mp.fit(y, x, t, "cylinder", time=False, n_jobs=1, **options)
        return result.params.iloc[0], result.g().to_numpy()

    fits = [fitted(method="ls", bandwidth=mp.Search(GRID)), *robust_fits(y, x, t), fitted()]
    names = ["classical", *(f"c = {c}" for c in CONSTANTS), "default"]
    return [
        (eta_sd, name, case, beta, np.mean((g_hat - g) ** 2))
        for name, (beta, g_hat) in zip(names, fits, strict=True)
    ]


def run(replications, seed, n_jobs):
    """Return a row for each fit."""
    tasks = list(product(CASES, ETA_SDS, ([seed, i] for i in range(replications))))
    results = Parallel(n_jobs, return_as="generator")(delayed(replicate)(*task) for task in tasks)
    rows = [row for rows in progress(results, len(tasks), "Samples") for row in rows]
    return pd.DataFrame(rows, columns=["eta_sd", "estimator", "case", "beta", "g_error"])


def table(fits):
    """A Markdown table, with Monte Carlo standard errors and the published figures in brackets."""
    lines = ["| Estimator | Case | mean(β̂) | sd(β̂) | MSE(β̂) | MSE(ĝ) |", "|---" * 6 + "|"]
    for name, case in product(fits.estimator.unique(), CASES):
        own = fits[(fits.estimator == name) & (fits.case == case)]
        cells = [f"{own.beta.mean():.3f}", f"{own.beta.std():.3f}"]
        cells += [f"{e.mean():.3f} ± {e.sem():.3f}" for e in ((own.beta - BETA) ** 2, own.g_error)]
        for i, published in enumerate(PUBLISHED.get((name, case), ())):
            cells[i] += f" ({published:.3f})"
        lines.append(f"| {' | '.join([name, case, *cells])} |")
    return "\n".join(lines)


def box_plots(fits):
    names = fits.estimator.unique()
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    grid = figure.subplots(len(ETA_SDS), len(names), sharex=True, sharey="row")
    for (i, eta_sd), (j, name) in product(enumerate(ETA_SDS), enumerate(names)):
        own, ax = fits[(fits.eta_sd == eta_sd) & (fits.estimator == name)], grid[i, j]
        ax.axhline(BETA, color="0.6", linewidth=0.8)
        ax.boxplot([own.beta[own.case == case] for case in CASES], flierprops={"markersize": 2})
        ax.set_xticks(range(1, len(CASES) + 1), CASES)
        grid[0, j].set_title(name)
        grid[i, 0].set_ylabel(f"estimate of β, sd(η) = {eta_sd}")
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    parser.add_argument(
        "--plot", type=Path, default=Path(__file__).parent / "output" / "simulation.png"
    )
    options = parser.parse_args(arguments)
    if options.replications < 2:
        parser.error("--replications must be at least 2")
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    fits = run(options.replications, options.seed, options.jobs)
    for eta_sd in ETA_SDS:
        print(f"### sd(η) = {eta_sd}\n\n{table(fits[fits.eta_sd == eta_sd])}\n")
    box_plots(fits).savefig(options.plot, dpi=100)
    print(f"The box plots are in {options.plot}")


if __name__ == "__main__":
    main()

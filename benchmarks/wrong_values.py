"""The bias of β̂ when some x are wrong, and how often a correct x is declared wrong.

Every sample has 1,000 good values of the first column. The effect is |β| sd(η) over the
standard deviation of the noise. `--clean` fits a line to correct covariates whose effects bend.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from designs import draw_points, true_g
from joblib import Parallel, delayed
from scipy.special import expit

import manifold_plm as mp

GOOD = 1000
LAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: (rng.gamma(2, size=n) - 2) / 2**0.5,
}
# Each maps x, y, the standard deviation of x and a generator to the spoilt x and y.
FAULTS = {
    "shifted": ((0.05, 0.2, 0.35), lambda x, y, sd, rng: (x + 5 * sd, y)),
    "either way": (
        (0.05, 0.35),
        lambda x, y, sd, rng: (x + 5 * sd * rng.choice([-1, 1], len(x)), y),
    ),
    "code -999": ((0.01, 0.5, 0.85), lambda x, y, sd, rng: (0 * x - 999, y)),
    "code 0": ((0.05, 0.5, 0.85), lambda x, y, sd, rng: (0 * x, y)),
    "both columns": ((0.1, 0.7), lambda x, y, sd, rng: (0 * x - 999, y)),
    "each column": ((0.1, 0.3), lambda x, y, sd, rng: (0 * x, y)),
    "cluster": (
        (0.05, 0.2),
        lambda x, y, sd, rng: (rng.normal(3 + 6 * sd, 0.2, len(x)), rng.normal(-8, 0.5, len(x))),
    ),
    "none": ((0.0,), lambda x, y, sd, rng: (x, y)),
}

CLEAN_LAWS = {
    "normal": lambda rng, n: rng.normal(3, 1, n).clip(0),
    "lognormal": lambda rng, n: rng.lognormal(0, 1, n),
    "mostly zero": lambda rng, n: rng.gamma(0.7, 4, n) * (rng.random(n) < 0.3),
    "counts": lambda rng, n: 1.0 * rng.negative_binomial(1, 0.3, n),
}
# Each is scaled to a standard deviation of 0.3 or 0.8 on the scale of the link.
CLEAN_EFFECTS = {
    "none": lambda x: 0 * x,
    "logarithm": np.log1p,
    "saturating": lambda x: -x / (2 + x),
    "threshold": lambda x: -np.clip(x - 2, 0, 10),
    "nonmonotone": lambda x: x * np.exp(-x / 2.5),
}
# Each maps a generator and the linear predictor to a response.
RESPONSES = {
    "robust": lambda rng, eta: eta + 0.7 * rng.standard_t(5, len(eta)),
    "quantile": lambda rng, eta: rng.normal(eta),
    "poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(1 + eta) / 3)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta)),
    "binomial": lambda rng, eta: 1.0 * (rng.random(len(eta)) < expit(eta)),
}


def draw(fault, share, law, effect, seed):
    """Return y, x, t and which rows are wrong. x has a second column, correlated with the first."""
    rng = np.random.default_rng(seed)
    n = round(GOOD / (1 - share))
    t, other = draw_points("cylinder", n, rng), rng.normal(size=n)
    x = 3 + 0.7 * np.sin(t[:, 0]) + 0.5 * other + LAWS[law](rng, n)
    y = effect * x + other + true_g("cylinder", "smooth", t) + rng.normal(size=n)
    wrong = np.arange(n) >= GOOD
    x[wrong], y[wrong] = FAULTS[fault][1](x[wrong], y[wrong], x.std(), rng)
    if fault == "both columns":
        other[wrong] = -999
    if fault == "each column":
        other[rng.uniform(size=n) < share] = 99
        wrong |= other == 99
    return y, np.c_[x, other], t, wrong


def run(fault, share, law, effect, samples):
    rows = []
    for seed in range(samples):
        y, x, t, wrong = draw(fault, share, law, effect, seed)
        result = mp.fit(y, x, t, "cylinder")
        limits, truth = result.conf_int().to_numpy(), [effect, 1]
        is_covered = (limits[:, 0] <= truth) & (truth <= limits[:, 1])
        lost = np.mean(sum(result.estimate.wrong_x.values(), 0 * y)[~wrong] > 0)
        rows.append([*(result.params / truth - 1), *is_covered, lost])
    names = ["bias", "other bias", "coverage", "other coverage", "good values lost"]
    figures = zip(names, 100 * np.mean(rows, axis=0), strict=True)
    return {"fault": fault, "share": share, "x": law, "effect": effect, **dict(figures)}


def run_clean(family, row_count, law, effect, seed):
    """Return whether a fit to correct values of x declares any of them wrong."""
    rng = np.random.default_rng([seed, row_count, *(family + law + effect).encode()])
    t, x = rng.uniform(0, 2 * np.pi, row_count), CLEAN_LAWS[law](rng, row_count)
    x *= np.exp(0.3 * np.sin(t) * (law == "lognormal"))
    values, other = CLEAN_EFFECTS[effect](x), rng.normal(size=row_count)
    values = (values - values.mean()) / (values.std() or 1) * (0.3, 0.8)[seed % 2]
    y = RESPONSES[family](rng, values + 0.3 * other + 0.7 * np.sin(t))
    options = {"quantile": 0.75} if family == "quantile" else {"family": family}
    return bool(mp.fit(y, np.c_[x, other], t, "circle", **options).estimate.wrong_x)


def report_clean(samples, jobs):
    levels = RESPONSES, (60, 300, 3000), CLEAN_LAWS, CLEAN_EFFECTS, range(samples)
    cases = list(itertools.product(*levels))
    table = pd.DataFrame(cases, columns=["family", "rows", "x", "effect", "seed"])
    table["wrong"] = 100.0 * np.array(Parallel(jobs)(delayed(run_clean)(*c) for c in cases))
    print(f"Per cent of {len(table):,} fits that declare any x wrong: {table.wrong.mean():.2f}")
    for factor in table.columns[:4]:
        print(table.groupby(factor).wrong.mean().round(2).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=40)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--faults", nargs="+", default=list(FAULTS))
    parser.add_argument("--clean", action="store_true")
    options = parser.parse_args()
    if options.clean:
        report_clean(options.samples, options.jobs)
        return
    cases = [
        (fault, *rest)
        for fault in options.faults
        for rest in itertools.product(FAULTS[fault][0], LAWS, (0.5, 3.0))
    ]
    table = pd.DataFrame(Parallel(options.jobs)(delayed(run)(*c, options.samples) for c in cases))
    print("In per cent\n", table.round(2).to_string(index=False))
    for prefix in ("", "other "):
        print(f"Worst {prefix}bias: {table[prefix + 'bias'].abs().max():.1f}% of β")
        print(f"Mean {prefix}coverage: {table[prefix + 'coverage'].mean():.1f}%")


if __name__ == "__main__":
    main()

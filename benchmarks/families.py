"""Counts, proportions and quantiles: errors beside mgcv's and qgam's, error rates, and real data.

The peers' results are kept in benchmarks/output. FOLDER is that of real_data.py.
"""

import argparse
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sums
from peers import mgcv
from scipy import special

import manifold_plm as mp

BETA = 0.3


def overdispersed(mean, rng):
    return rng.poisson(mean * rng.gamma(2, 0.5, len(mean)))


def with_code(y, rng):
    return np.where(rng.random(len(y)) < 0.02, 999, y)


# For each case: the family, the constant, and y from the linear predictor.
CASES = {
    "poisson": ("poisson", 1.0, lambda eta, rng: rng.poisson(np.exp(eta))),
    "negative binomial": (
        "negative_binomial",
        1.5,
        lambda eta, rng: overdispersed(np.exp(eta), rng),
    ),
    "gamma": ("gamma", 0.0, lambda eta, rng: np.exp(eta) * rng.gamma(2, 0.5, len(eta))),
    "binary": ("binomial", 0.0, lambda eta, rng: 1 * (rng.random(len(eta)) < special.expit(eta))),
    "gaussian": ("gaussian", 0.0, lambda eta, rng: eta + rng.normal(size=len(eta))),
    "quantile": (
        None,
        0.0,
        lambda eta, rng: eta + 0.5 * (rng.normal(size=len(eta)) - special.ndtri(0.9)),
    ),
    "wild poisson": ("poisson", 1.0, lambda eta, rng: with_code(rng.poisson(np.exp(eta)), rng)),
    "wild negative binomial": (
        "negative_binomial",
        1.5,
        lambda eta, rng: with_code(overdispersed(np.exp(eta), rng), rng),
    ),
    "poisson, overdispersed": ("poisson", 1.5, lambda eta, rng: overdispersed(np.exp(eta), rng)),
    "poisson, mean 0.3": ("poisson", -1.5, lambda eta, rng: rng.poisson(np.exp(eta))),
    "binary, 2%": (
        "binomial",
        -4.2,
        lambda eta, rng: 1 * (rng.random(len(eta)) < special.expit(eta)),
    ),
}
LINKS = {"binomial": special.logit, "gaussian": np.asarray, None: np.asarray}
PEERS = {None: "qgam_90", "gaussian": "gam_gaussian"}


def draw(case, name, n, replication):
    """The designs of sums.py, with half of their g."""
    data, (_, constant, response) = sums.draw(name, n, "clean", replication), CASES[case]
    data["g"] = constant + data.g / 2
    rng = np.random.default_rng([list(CASES).index(case), n, replication])
    return data.assign(y=response(BETA * (data.x0 + data.x1) + data.g, rng))


def ours(family, formula, data, **options):
    options |= {"family": family} if family else {"quantile": 0.9}
    return mp.fit_formula(formula, data, **options)


@sums.cached
def theirs(family, formula, train, knots=sums.KNOTS, test=None):
    return mgcv(PEERS.get(family, family), formula, train, knots, test)[1:]


def squared_errors(family, data, beta, fitted):
    g = LINKS.get(family, np.log)(fitted) - data[["x0", "x1"]].to_numpy() @ beta
    return np.mean((beta - BETA) ** 2), np.mean((g - data.g) ** 2)


def accuracy(options):
    for case in options.cases or list(CASES)[:8]:
        family = CASES[case][0]
        for name in options.sums:
            errors = np.zeros((2, 2))
            for replication in range(options.replications or 12):
                data = draw(case, name, options.rows, replication)
                fit = ours(family, sums.formula(name), data)
                beta, fitted = theirs(family, sums.formula(name, 1), data)
                errors[0] += squared_errors(family, data, fit.params.to_numpy(), fit.fittedvalues)
                errors[1] += squared_errors(family, data, beta[["x0", "x1"]].to_numpy(), fitted)
            print(f"{case}, {name}: β and sum", (errors[0] / errors[1]).round(3), flush=True)


def check(case, name, n, replication):
    data = draw(case, name, n, replication)
    fit = ours(CASES[case][0], sums.formula(name), data, time=False)
    covered = np.mean([low <= BETA <= high for low, high in fit.conf_int().to_numpy()])
    return covered, fit.fittedvalues.sum(), data.y.sum()


def rates(options):
    for case in options.cases or CASES:
        samples = range(options.replications or 1000)
        tasks = (joblib.delayed(check)(case, options.sums[0], options.rows, k) for k in samples)
        covered, fitted, seen = np.mean(joblib.Parallel(options.jobs)(tasks), axis=0)
        print(f"{case}: β covered {covered:.1%}, fitted over total {fitted / seen:.4f}", flush=True)


def levels(options):
    """The share of new rows below each quantile, under skewed noise whose size varies."""
    train, test = (sums.draw("two", 20_000, "clean", k) for k in range(2))
    for k, data in enumerate((train, test)):
        noise = np.random.default_rng(k).gamma(2, 0.5, len(data))
        data["y"] = BETA * data.x0 + data.g + (1.5 + np.cos(data.a)) * noise
    found = mp.fit_formula(sums.formula("two"), train, quantile=[0.1, 0.5, 0.9, 0.99])
    print(found.predict(test).gt(test.y, axis=0).mean().to_string())


def draw_small_levels(family, replication, level_count=100):
    """Return levels of five rows, whose effects have a standard deviation of 1.5. β is one."""
    rng, site = np.random.default_rng(replication), np.repeat(np.arange(level_count), 5)
    angle, x = rng.uniform(0, 2 * np.pi, len(site)), rng.normal(size=len(site))
    eta = x + 0.7 * np.sin(angle) + 1.5 * rng.normal(size=level_count)[site]
    response = next(case[2] for case in CASES.values() if case[0] == family)
    columns = {"a": angle, "x": x, "site": [f"s{index}" for index in site]}
    return pd.DataFrame(columns).assign(y=response(eta + (family != "binomial"), rng))


def compare_small_levels(options):
    """Print the mean slope and the fitted over the observed total, beside mgcv's."""
    peer_formula, knots = 'y ~ x + s(a, bs="cc") + s(site, bs="re")', "list(a=c(0,2*pi))"
    for family in ("binomial", "gamma", "negative_binomial"):
        rows = []
        for replication in range(options.replications or 40):
            data = draw_small_levels(family, replication)
            fit = ours(family, "y ~ x + circle(a) + random(site)", data, time=False)
            beta, fitted = theirs(family, peer_formula, data, knots)
            totals = np.array([fit.fittedvalues.sum(), fitted.sum()]) / data.y.sum()
            rows.append([fit.params.x, beta["x"], *totals])
        print(
            f"{family}: slopes and totals, ours first", np.mean(rows, axis=0).round(3), flush=True
        )


def poisson_deviance(y, mean):
    return 2 * (special.xlogy(y, y / mean) - y + mean)


def log_loss(y, p):
    return -np.log(np.where(y, p, 1 - p))


def pinball(y, quantile):
    return (y - quantile) * (0.9 - (y < quantile))


def real(options):
    knots = "list(hour=c(0,24), wind_dir_deg=c(0,360), day_of_year=c(0,366))"
    for name, family, loss in [
        ("Bike hires", "poisson", poisson_deviance),
        ("Bike hires", "negative_binomial", poisson_deviance),
        ("PM10", "binomial", log_loss),
        ("NOx", None, pinball),
    ]:
        data, response, terms = sums.real_rows(options.folder, name)
        data["y"] = 1 * (data[response] > 50) if family == "binomial" else data[response]
        folds, losses = (data.day_of_year - 1) // 7 % 5, np.zeros(2)
        for fold in range(5):
            train, test = data[folds != fold], data[folds == fold]
            both = [
                ours(family, f"y ~ {terms[0]}", train, time="hours").predict(test),
                theirs(family, f"y ~ {terms[1]}", train, knots, test)[1],
            ]
            losses += [loss(test.y, each).sum() / len(data) for each in both]
        print(
            f"{name}, {family or 'quantile'}: ours and the peer's",
            losses.round(4),
            f"ratio {losses[0] / losses[1]:.3f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (accuracy, rates, levels, real)}
    parts["small-levels"] = compare_small_levels
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--sums", nargs="+", default=["two", "correlated"])
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--replications", type=int)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mp.ExtrapolationWarning)
    parts[options.part](options)


if __name__ == "__main__":
    main()

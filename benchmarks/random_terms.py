"""Coverage and error rates of models with random terms: ``python benchmarks/random_terms.py``."""

import warnings

import numpy as np
import pandas as pd

import manifold_plm as mp

SLOPES = "y ~ z + random(level) + random(level, by=z)"
CURVES = "y ~ circle(a) + circle(a, by=level, random=True)"


def simulate_curves(rng, level, angle):
    """Return a curve for each level, with a variance of one at each point."""
    waves = np.array([f(k * angle) for k in (1, 2, 3) for f in (np.sin, np.cos)])
    stds = np.repeat([0.88, 0.44, 0.18], 2)
    return stds @ (waves * rng.normal(size=(6, level.max() + 1))[:, level])


def cover_components(seed, family, level_count, row_count, formula):
    rng, level = np.random.default_rng(seed), np.arange(level_count).repeat(row_count)
    z, angle = rng.uniform(0, 2, len(level)), rng.uniform(0, 2 * np.pi, len(level))
    intercepts, slopes = rng.normal(size=(2, level_count))[:, level]
    eta, truth = intercepts + 0.7 * slopes * z, [1, 0.7, 1]
    if formula == CURVES:
        eta, truth = intercepts + np.sin(angle) + simulate_curves(rng, level, angle), [2**0.5, 1]
    if family == "poisson":
        y = rng.poisson(np.exp(1 + eta))
    elif family == "binomial":
        y = 1.0 * (rng.logistic(size=len(eta)) < eta)
    else:
        y = eta + rng.normal(size=len(eta))
    data = pd.DataFrame({"y": y, "z": z, "a": angle, "level": level})
    table = mp.fit_formula(formula, data, family=family).variance_components
    return (table.lower < truth[: len(table)]) & (table.upper > truth[: len(table)])


def judge_by_term(seed, level_count, amplitude):
    """Return whether the 5% test rejects, and the coverage of the band."""
    rng, level = np.random.default_rng(seed), np.arange(level_count).repeat(24)
    angle, z = rng.uniform(0, 2 * np.pi, len(level)), rng.uniform(-2, 2, level_count)[level]
    y = np.sin(2 * angle) + amplitude * z * np.cos(angle) + simulate_curves(rng, level, angle)
    data = pd.DataFrame({"y": y + rng.normal(size=len(y)) / 2, "z": z, "a": angle, "level": level})
    term = mp.fit_formula("y ~ z + circle(a) + circle(a, by=z) + random(level)", data).terms[1]
    coverage = compute_coverage(term.g_band(angle), amplitude * np.cos(angle))
    return term.constant_test().pvalue < 0.05, coverage


def cover_stations(seed, by):
    """Return the coverage of the bands of a smooth of 30 stations, and of their effects."""
    rng, level = np.random.default_rng(seed), np.arange(30).repeat(15)
    data = pd.DataFrame(rng.random((30, 2))[level], columns=["u", "v"]).assign(level=level)
    data["arm"], effects = level % 2, rng.normal(size=30)[level]
    smooth = np.sin(3 * data.u + seed + 2 * data.arm * bool(by)) + np.cos(3 * data.v)
    data["y"] = smooth + effects + rng.normal(size=len(level))
    terms = mp.fit_formula(f"y ~ euclidean(u, v{by}) + random(level)", data).terms.values()
    truths = smooth - smooth.mean(), effects
    return [compute_coverage(t.g_band(), own) for t, own in zip(terms, truths, strict=True)]


def compute_coverage(band, truth):
    return np.mean((band.lower < truth) & (truth < band.upper))


def print_means(function, sample_count, *arguments):
    means = np.mean([function(seed, *arguments) for seed in range(sample_count)], axis=0)
    print(function.__name__, *arguments, (100 * means).round(1), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mp.ManifoldPLMWarning)
    for case in [
        *((family, 20, 10, SLOPES) for family in ("gaussian", "robust", "poisson")),
        ("binomial", 40, 40, SLOPES),
        ("gaussian", 6, 10, SLOPES),
        ("robust", 20, 15, CURVES),
    ]:
        print_means(cover_components, 500, *case)
    for case in [(20, 0), (6, 0), (20, 0.6)]:
        print_means(judge_by_term, 200, *case)
    for by in ("", ", by=arm"):
        print_means(cover_stations, 200, by)

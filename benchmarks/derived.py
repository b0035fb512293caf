"""Coverage of the intervals for totals, differences, derivatives, contrasts and draws.

Each sample follows a seasonal curve, a curve in depth, a year effect and two correlated lags. The
rates are averages over the years, rows or points of each quantity. For docs/derived.md.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.special import expit

import manifold_plm as mp
from manifold_plm.progress import progress

FORMULA = "y ~ C(year) + lag0 + lag1 + circle(day, period=365) + euclidean(depth)"
ROW_COUNT, GROUP_SIZE, AUTOCORRELATION, YEAR_COUNT = 800, 20, 0.7, 4
SLOPES = {"lag0": 0.3, "lag1": 0.2}
# The family, and how the rows depend on each other.
CASES = {
    "continuous": ("robust", None),
    "count": ("poisson", None),
    "binary": ("binomial", None),
    "continuous, serial": ("robust", "time"),
    "count, serial": ("negative_binomial", "time"),
    "continuous, clustered": ("robust", "groups"),
}
INVERSE_LINKS = {"robust": np.asarray, "binomial": expit}
DAYS = np.arange(0, 365, 0.5)


def compute_mean(rows, family):
    angle = 2 * np.pi * rows.day / 365
    linear = np.sin(angle) + 0.4 * np.cos(2 * angle - 1) - 3 * (rows.depth - 0.4) ** 2 + 0.5
    linear += 0.3 * np.cos(2 * rows.year) + sum(rows[name] * b for name, b in SLOPES.items())
    return INVERSE_LINKS.get(family, np.exp)(np.asarray(linear))


def draw_series(rng, dependence, count):
    """Return standard normal values with that dependence."""
    values = rng.normal(size=count + 50)
    if dependence == "time":
        values = lfilter([np.sqrt(1 - AUTOCORRELATION**2)], [1, -AUTOCORRELATION], values)
    if dependence == "groups":
        values[50:] = (
            values[50:] + rng.normal(size=count)[np.arange(count) // GROUP_SIZE]
        ) / 2**0.5
    return values[50:]


def draw_sample(rng, family, dependence):
    time = np.arange(ROW_COUNT)
    lags = draw_series(rng, "time", ROW_COUNT + 1)
    data = pd.DataFrame({"lag0": lags[1:], "lag1": lags[:-1], "time": time})
    data["groups"], data["year"] = time // GROUP_SIZE, time * YEAR_COUNT // ROW_COUNT
    data["day"] = time * YEAR_COUNT * 365 / ROW_COUNT % 365
    data["depth"] = expit(1.7 * draw_series(rng, dependence, ROW_COUNT))  # nearly uniform
    mean, noise = compute_mean(data, family), draw_series(rng, dependence, ROW_COUNT)
    if family == "robust":
        return data.assign(y=mean + noise)
    if family == "binomial":
        return data.assign(y=rng.random(ROW_COUNT) < mean)
    return data.assign(y=rng.poisson(mean * (np.exp(noise / 2 - 1 / 8) if dependence else 1)))


def check_sample(case, replication):
    """Return the fraction of each quantity's intervals that hold the truth."""
    family, dependence = CASES[case]
    rng = np.random.default_rng([list(CASES).index(case), replication])
    data = draw_sample(rng, family, dependence)
    options = {dependence: dependence} if dependence else {"time": False}
    result = mp.fit_formula(FORMULA, data, family=family, n_jobs=1, **options)

    def compute_truth(rows):
        return compute_mean(rows, family)

    grid = pd.DataFrame({"day": rng.uniform(0, 365, 200), "depth": rng.uniform(0.05, 0.95, 200)})
    grid = grid.assign(year=np.arange(200) % YEAR_COUNT, lag0=0.0, lag1=0.0, area=grid.depth)
    other = grid.assign(day=(grid.day + 90) % 365, year=0)
    season = grid.loc[[0] * len(DAYS)].assign(day=DAYS).set_index(DAYS)
    peaks = result.draw_predictions(season, 400, replication).idxmax()
    weather = ["lag0", "lag1", "depth"]
    normalised = result.normalised(weather, interval=True)[::40]
    checks = {
        "total": (
            result.predict_total(grid, by="year", weights="area"),
            np.bincount(grid.year, grid.area * compute_truth(grid)),
        ),
        "difference": (
            result.predict_difference(grid, other),
            compute_truth(grid) - compute_truth(other),
        ),
        **{
            f"derivative in {column}": (
                result.predict_derivative(grid, column),
                1e5
                * (
                    compute_truth(grid.assign(**{column: grid[column] + 1e-5}))
                    - compute_truth(grid)
                ),
            )
            for column in ("day", "depth")
        },
        "contrast": (result.estimate_contrast("lag0 + lag1"), sum(SLOPES.values())),
        "peak day, from draws": (
            dict(zip(("lower", "upper"), peaks.quantile([0.025, 0.975]), strict=True)),
            DAYS[compute_truth(season).argmax()],
        ),
        "normalised": (
            normalised,
            [
                compute_truth(data.assign(day=data.day[row], year=data.year[row])).mean()
                for row in normalised.index
            ],
        ),
    }
    return {
        name: np.mean((table["lower"] <= truth) & (table["upper"] >= truth))
        for name, (table, truth) in checks.items()
    }


def run_case(case, replication_count):
    with warnings.catch_warnings(action="ignore", category=mp.ExtrapolationWarning):
        checks = [
            check_sample(case, each) for each in progress(range(replication_count), label=case)
        ]
    return 100 * pd.DataFrame(checks).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    tasks = (delayed(run_case)(case, arguments.replications) for case in arguments.cases)
    table = pd.DataFrame(Parallel(arguments.jobs)(tasks), arguments.cases).T
    print("| Interval |", " | ".join(table.columns), "|\n|---|" + "---:|" * table.shape[1])
    for name, row in table.iterrows():
        print(f"| {name} |", " | ".join(map("{:.1f}".format, row)), "|")


if __name__ == "__main__":
    main()

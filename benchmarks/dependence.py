"""Coverage of the default intervals for β under dependence, as in docs/coverage.md.

No bands are computed, so a scenario costs little more than its fits. Every true slope is zero.
"""

import argparse
import zlib
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter

import manifold_plm as mp
from manifold_plm.progress import progress

TURN, DAYS, SLOW_DAYS = 2 * np.pi, 730, 14
SHAPES = {
    "trend": lambda day, rng: day / 365,
    "step": lambda day, rng: day >= 365,
    "late step": lambda day, rng: day >= 0.9 * DAYS,
    "seasons": lambda day, rng: (day % 365 // 91.25)[:, None] == [2, 1, 3],
    "months": lambda day, rng: (day % 365 // (365 / 12))[:, None] == np.roll(range(1, 12), 6),
    "weekend": lambda day, rng: day % 7 >= 5,
    "slow x": lambda day, rng: wander(rng, day, SLOW_DAYS) + rng.normal(size=len(day)),
}


def ar(rng, n, rho):
    """A stationary AR(1) series of variance one."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n), zi=[rho * rng.normal()])[0]


def wander(rng, day, memory):
    """Hourly AR(1) noise whose correlation falls by e in `memory` days, read at `day`."""
    return ar(rng, 24 * DAYS, np.exp(-1 / (24 * memory)))[np.rint(24 * day).astype(int)]


def on_circle(rng, noise, x, t=None, **options):
    t = rng.uniform(0, TURN, len(noise)) if t is None else t
    return {"y": np.sin(t) + noise, "x": x, "t": t, "manifold": "circle", **options}


def in_order(rng, n=4000, rho=0.9):
    return on_circle(rng, ar(rng, n, rho), ar(rng, n, rho))


def two_years(rng, shape, hours=6, slow=0.1, gaps=None, seasonal_g=False):
    """Hourly noise with ρ = 0.8, but for a `slow` share of the variance."""
    hour = np.arange(24 * DAYS)
    if gaps == "random":
        hour = hour[rng.random(len(hour)) < 1 / hours]
    elif gaps == "bursts":  # visits of two days, at random
        hour = hour[(rng.random(DAYS // 2) < 1 / hours)[hour // 48]]
    elif gaps == "denser":  # the second year is read eight times as often
        hour = hour[(hour % (24 if hours > 1 else 8) == 0) | ((hour >= 8760) & (hour % 3 == 0))]
    else:
        hour = hour[::hours]
    day = hour / 24
    noise = np.sqrt(1 - slow) * ar(rng, 24 * DAYS, 0.8)[hour]
    noise += np.sqrt(slow) * wander(rng, day, SLOW_DAYS)
    t = TURN * (day % 365) / 365 if seasonal_g else None
    return on_circle(rng, noise, SHAPES[shape](day, rng), t, time=hour)


def drifting_slope(rng, n=3000):
    x = rng.normal(size=n)
    return on_circle(rng, 0.5 * ar(rng, n, 0.99) * x + rng.normal(size=n), x, time=np.arange(n))


def panel(rng, weather=1.0, own=0.6, sites=12, steps=500):
    time, site = np.tile(np.arange(steps), sites), np.repeat(np.arange(sites), steps)
    x, noise = (
        weather * ar(rng, steps, 0.8)[time]
        + own * rng.normal(size=sites)[site]
        + 0.5 * rng.normal(size=len(time))
        for _ in range(2)
    )
    return on_circle(rng, noise, x, time=time, groups=site)


def season_under_time(rng, rho=0.5, years=8):
    """The season drives y, x and the temperature, and only the smooth of time can hold it."""
    day = np.arange(365 * years)
    season = np.cos(TURN * day / 365)
    temperature = -1.4 * season + 0.5 * ar(rng, len(day), 0.7)
    x = 0.3 * temperature - 0.5 * season + ar(rng, len(day), 0.5)
    y = 0.7 * season + 0.5 * np.maximum(temperature, 0) + ar(rng, len(day), rho)
    rows = pd.DataFrame({"day": day, "temperature": temperature, "x": x, "y": y})
    return {
        "formula": "y ~ x + euclidean(day) + euclidean(temperature)",
        "data": rows,
        "time": "day",
    }


def step_beside_trend(rng, rho=0.5):
    day = np.arange(DAYS)
    rows = pd.DataFrame({"day": day, "x": 1 * (day >= 365), "y": day / 365 + ar(rng, DAYS, rho)})
    return {"formula": "y ~ x + euclidean(day)", "data": rows, "time": "day"}


def compute_gls_half_width(rho):
    """That of the step in `step_beside_trend`, if `rho` and the linear trend are known."""
    day = np.arange(DAYS)
    design = np.column_stack([day >= 365, day, np.ones(DAYS)])
    information = design.T @ np.linalg.solve(rho ** np.abs(day - day[:, None]), design)
    return 1.96 * np.sqrt(np.linalg.inv(information)[0, 0])


def panel_with_smooths(rng, sites=20, steps=120):
    """Each site has its own effect and its own AR(1) noise. Half of them are treated midway."""
    site, day = np.divmod(np.arange(sites * steps), steps)
    noise = np.concatenate([ar(rng, steps, 0.7) for _ in range(sites)])
    y = np.sin(day / 15) + rng.normal(size=sites)[site] + noise
    x = 1 * ((site % 2 == 0) & (day >= steps // 2))
    rows = pd.DataFrame({"site": site, "day": day, "x": x, "y": y})
    formula = "y ~ x + euclidean(day) + random(site)"
    return {"formula": formula, "data": rows, "time": "day", "groups": "site"}


def independent(rng, order, n=1000):
    x, noise, t = rng.normal(size=n), rng.normal(size=n), rng.uniform(0, TURN, n)
    y = np.sin(t) + noise
    keys = {"x": [x], "t": [t], "y": [y], "y in groups": [y, np.arange(n) // 50]}
    rows = np.lexsort(keys.get(order, [np.arange(n)]))
    index = pd.date_range("2020", periods=n) if order == "dates" else None
    return {"y": pd.Series(y[rows], index), "x": x[rows], "t": t[rows], "manifold": "circle"}


STEP_CORRELATIONS = {"step beside trend": 0.5, "step beside trend, ρ = 0.9": 0.9}
DEPENDENT = {
    "rows in order, no time": in_order,
    "200 rows in order, no time": partial(in_order, n=200, rho=0.6),
    "trend, hourly": partial(two_years, shape="trend", hours=1),
    **{shape: partial(two_years, shape=shape) for shape in SHAPES},
    "trend, no slow noise": partial(two_years, shape="trend", slow=0),
    "trend, faint slow noise": partial(two_years, shape="trend", slow=0.02),
    "trend, seasonal g": partial(two_years, shape="trend", seasonal_g=True),
    "trend, random gaps": partial(two_years, shape="trend", gaps="random"),
    "trend, bursts": partial(two_years, shape="trend", gaps="bursts"),
    "step, denser later": partial(two_years, shape="step", gaps="denser"),
    "drifting slope": drifting_slope,
    "sites and weather": panel,
    "weather alone": partial(panel, own=0, steps=200),
    "sites alone": partial(panel, weather=0, steps=200),
    "panel with smooths": panel_with_smooths,
    "season under time": season_under_time,
    "season under time, 3 years": partial(season_under_time, rho=0.8, years=3),
    **{name: partial(step_beside_trend, rho=rho) for name, rho in STEP_CORRELATIONS.items()},
}
INDEPENDENT = {
    "independent": partial(independent, order=None),
    "independent, date index": partial(independent, order="dates"),
    **{
        f"independent, sorted by {order}": partial(independent, order=order)
        for order in ("x", "t", "y", "y in groups")
    },
}
SCENARIOS = DEPENDENT | INDEPENDENT


def fit(scenario, replication, **options):
    rng = np.random.default_rng([zlib.crc32(scenario.encode()), replication])
    arguments = SCENARIOS[scenario](rng)
    return (mp.fit_formula if "formula" in arguments else mp.fit)(**arguments, **options)


def run(scenario, replications):
    """Coverage of the first slope, and its errors against its true spread and the plain errors."""
    found = []
    for replication in range(replications):
        result = fit(scenario, replication)
        plain = result
        if scenario in INDEPENDENT and result.cov_type != "sandwich":
            plain = fit(scenario, replication, time=False)
        plain_error = np.sqrt(plain.cov_params("sandwich").iloc[0, 0])
        reach = np.ptp(result.conf_int().iloc[0]) / 2
        found.append([result.params.iloc[0], result.bse.iloc[0], reach, plain_error])
    slope, error, reach, plain_error = np.transpose(found)
    spread = np.sqrt(np.mean(slope**2))
    ideal = 1.96 * spread
    if scenario in STEP_CORRELATIONS:
        ideal = compute_gls_half_width(STEP_CORRELATIONS[scenario])
    return {
        "Coverage (%)": 100 * np.mean(np.abs(slope) <= reach),
        "Error / true spread": error.mean() / spread,
        "Width / ideal": np.median(reach) / ideal,
        "Error / plain error": np.mean(error / plain_error),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    arguments = parser.parse_args()

    names = arguments.scenarios
    tasks = (delayed(run)(name, arguments.replications) for name in names)
    found = Parallel(arguments.jobs, return_as="generator")(tasks)
    table = pd.DataFrame(progress(found, len(names), "Scenarios"), names)
    print(f"| Scenario | {' | '.join(table)} |\n| --- |{' ---: |' * table.shape[1]}")
    for name, cover, error, width, plain in table.itertuples():
        print(f"| {name} | {cover:.1f} | {error:.2f} | {width:.2f} | {plain:.3f} |")


if __name__ == "__main__":
    main()

"""Sums of smooth terms: errors beside mgcv's, error rates, and held-out errors on real data.

mgcv fits with REML and `scat`: by gam up to 2,000 rows, and by bam beyond that. Its results are
kept in benchmarks/output. FOLDER is that of real_data.py.
"""

import argparse
import itertools
import warnings
import zlib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from designs import BETA, ERRORS, draw_points, true_g
from peers import mgcv

import manifold_plm as mp

TURN = 2 * np.pi
KNOTS = "list(a=c(0,2*pi), b=c(0,2*pi), dir=c(0,2*pi))"
# For each term: how we write it, how mgcv does, and its true function.
TERMS = {
    "angle": ("circle(a)", 's(a, bs="cc", k=20)', lambda d: np.sin(d.a) + 0.5 * np.cos(3 * d.a)),
    "peak": ("circle(b)", 's(b, bs="cc", k=25)', lambda d: 2 * np.exp(5 * (np.cos(d.b) - 1))),
    "line": ("euclidean(u)", "s(u, k=15)", lambda d: np.sin(2 * d.u)),
    "twin": ("euclidean(v)", "s(v, k=15)", lambda d: 1.5 * np.tanh(2 * d.v)),
    "idle": ("euclidean(w)", "s(w, k=10)", lambda d: 0 * d.w),
    "wind": (
        "cylinder(dir, speed)",
        'te(dir, speed, bs=c("cc","cr"), k=c(9,6))',
        lambda d: true_g("cylinder", "smooth", d[["dir", "speed"]].to_numpy()),
    ),
    "by factor": (
        "circle(a, by=kind)",
        'kind + s(a, bs="cc", k=15, by=kind)',
        lambda d: np.sin((1 + (d.kind == "k1")) * d.a) * (d.kind != "k2") + (d.kind == "k0"),
    ),
    "by number": (
        "circle(b, by=z)",
        's(b, bs="cc", k=15, by=z)',
        lambda d: d.z * np.exp(np.sin(d.b)),
    ),
    "random": ("random(site)", 's(site, bs="re")', lambda d: d.effect),
}
SUMS = {
    "two": ["angle", "line"],
    "three": ["angle", "wind", "line"],
    "four": ["angle", "peak", "wind", "line"],
    "five": ["angle", "peak", "wind", "line", "idle"],
    "correlated": ["line", "twin", "angle"],
    "idle": ["angle", "line", "idle"],
    "by factor": ["by factor", "line"],
    "by number": ["by number", "angle"],
    "random": ["angle", "random"],
    "one": ["angle"],
    "wind": ["wind"],
}
SAMPLES = {300: 30, 2_000: 8, 20_000: 3}
REAL = {
    "NOx": ("marylebone_hourly_2004.csv", "nox_ppb"),
    "PM10": ("marylebone_hourly_1999.csv", "pm10_ugm3"),
    "Bike hires": ("bike_hires_hourly_2011.csv", "hires"),
}
AIR = (
    "weekend + circle(hour, period=24) + polar(wind_dir_deg, wind_speed_ms, period=360)"
    " + circle(day_of_year, period=366)",
    'weekend + s(hour, bs="cc", k=20) + te(wind_dir_deg, wind_speed_ms, bs=c("cc","cr"), k=c(12,8))'
    ' + s(day_of_year, bs="cc", k=12)',
)
BIKES = (
    "circle(hour, period=24, by=working_day) + circle(day_of_year, period=366) + euclidean(temp)",
    'kind + s(hour, bs="cc", k=24, by=kind) + s(day_of_year, bs="cc", k=12) + s(temp, k=15)',
)
cached = joblib.Memory(Path(__file__).with_name("output"), verbose=0).cache


def draw(name, n, errors, replication, levels=40):
    """Return a data frame with the true sum as `g`. u and v have correlation 0.85, w and u 0.5."""
    rng = np.random.default_rng([zlib.crc32(f"{name} {n} {errors}".encode()), replication])
    data = pd.DataFrame(draw_points("cylinder", n, rng), columns=["dir", "speed"])
    data[["a", "b"]], (u, v, w) = rng.uniform(0, TURN, (n, 2)), rng.normal(size=(3, n))
    site = rng.integers(levels, size=n)
    data = data.assign(u=u, v=0.85 * u + 0.527 * v, w=0.5 * u + 0.866 * w, z=rng.normal(1, 1, n))
    data = data.assign(kind=rng.choice(["k0", "k1", "k2"], n), site=[f"s{k}" for k in site])
    data["effect"] = 0.7 * rng.normal(size=levels)[site]
    data["x0"], data["x1"] = np.sin(data.a) + rng.normal(size=n), 0.5 * u + rng.normal(size=n)
    data["g"] = sum(TERMS[term][2](data) for term in SUMS[name])
    return data.assign(y=BETA * (data.x0 + data.x1) + data.g + ERRORS[errors](n, rng))


def formula(name, whose=0):
    return " + ".join(["y ~ x0 + x1", *(TERMS[term][whose] for term in SUMS[name])])


def squared_errors(data, beta, fitted):
    g = fitted - data[["x0", "x1"]].to_numpy() @ beta
    return np.mean((beta - BETA) ** 2), np.mean((g - data.g) ** 2)


@cached
def by_mgcv(text, train, knots=KNOTS, test=None):
    return mgcv("gam_scat" if len(train) <= 2000 else "bam_scat", text, train, knots, test)[1:]


def accuracy(options):
    rows = []
    for n, name in itertools.product(options.sizes, options.sums):
        ours, theirs = [], []
        for replication in range(SAMPLES[n]):
            data = draw(name, n, ("clean", "heavy")[replication % 2], replication)
            result, (beta, fitted) = (
                mp.fit_formula(formula(name), data),
                by_mgcv(formula(name, 1), data),
            )
            ours.append(squared_errors(data, result.params.to_numpy(), result.fittedvalues))
            theirs.append(squared_errors(data, beta[["x0", "x1"]].to_numpy(), fitted))
        rows.append(np.mean(ours, axis=0) / np.mean(theirs, axis=0))
        print(f"{name}, {n:,} rows: β {rows[-1][0]:.2f}, sum {rows[-1][1]:.2f}", flush=True)
    print(
        "Geometric means",
        np.exp(np.log(rows).mean(axis=0)).round(2),
        "worst",
        np.max(rows, 0).round(2),
    )


def check(name, n, replication):
    data = draw(name, n, "heavy", replication)
    result = mp.fit_formula(formula(name), data)
    found = {"β": np.mean([low <= BETA <= high for low, high in result.conf_int().to_numpy()])}
    for key, term in zip(SUMS[name], result.terms.values(), strict=True):
        truth, band = TERMS[key][2](data), term.g_band(data[:100])
        truth = (truth - truth.mean() * (key not in ("by number", "random")))[:100]
        found[key] = np.mean((band["lower"] <= truth) & (truth <= band["upper"]))
        if key == "idle":
            found["idle rejected"] = term.constant_test().pvalue <= 0.05
    return found


def rates(options):
    for name, n in itertools.product(options.sums, options.sizes):
        tasks = (joblib.delayed(check)(name, n, k) for k in range(options.replications))
        means = 100 * pd.DataFrame(joblib.Parallel(options.jobs)(tasks)).mean()
        print(
            f"{name}, {n:,} rows:", ", ".join(f"{k} {v:.1f}" for k, v in means.items()), flush=True
        )


def real_rows(folder, name):
    """Return the data, the response, and our terms and mgcv's."""
    file, response = REAL[name]
    data = pd.read_csv(folder / file)
    data = data.dropna(subset=[response, *data.filter(like="wind_")])
    kind = "k" + data.get("working_day", data.hour).astype(str)
    data = data.assign(hours=24 * data.day_of_year + data.hour, kind=kind)
    return data, response, BIKES if response == "hires" else AIR


def real(options):
    knots = "list(hour=c(0,24), wind_dir_deg=c(0,360), day_of_year=c(0,366))"
    for name in REAL:
        data, response, terms = real_rows(options.folder, name)
        folds, errors = (data.day_of_year - 1) // 7 % 5, np.zeros(2)
        for fold in range(5):
            train, test = data[folds != fold], data[folds == fold]
            ours = mp.fit_formula(f"{response} ~ {terms[0]}", train, time="hours").predict(test)
            theirs = by_mgcv(f"{response} ~ {terms[1]}", train, knots, test)[1]
            errors += [np.abs(test[response] - each).sum() / len(data) for each in (ours, theirs)]
        print(
            f"{name}: ours {errors[0]:.4g}, mgcv {errors[1]:.4g}, ratio {errors[0] / errors[1]:.3f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "rates", "real"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument(
        "--sums", nargs="+", default=[s for s in SUMS if s not in ("four", "one", "wind")]
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=list(SAMPLES))
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mp.ExtrapolationWarning)
    globals()[options.part](options)


if __name__ == "__main__":
    main()

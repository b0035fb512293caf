"""Time what users call besides a plain fit, and how time and memory grow with the rows.

Each figure is a ratio to something measured in the same run. Memory is read on Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from types import SimpleNamespace

import numpy as np
import pandas as pd
import sums
from designs import Design

import manifold_plm as mp

SCRATCH = tempfile.TemporaryDirectory()
FIRST_FIT = """
import numpy as np, manifold_plm as mp
y, x, a, b = np.random.default_rng(0).uniform(0, 6, (4, 200))
mp.fit(y + x + np.sin(a), x, np.c_[a, b], "cylinder").bse
"""
DEPENDENCIES = "import numpy, scipy.special, scipy.linalg, numba, pandas, formulaic"
LARGE_FIT = """
import resource, sys, timeit, manifold_plm as mp
from designs import Design
def fit(sample): return mp.fit(*sample[:3], "sphere").bse
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
fit(Design("sphere", 3000).draw(0))
idle, n = peak(), int(sys.argv[1])
sample = Design("sphere", n, "bumps", "heavy").draw(0)
runs = timeit.repeat(lambda: fit(sample), number=1, repeat=2)
print(runs[0], min(runs), peak() - idle, peak())
"""
LARGE_SUM = """
import resource, timeit, sums, manifold_plm as mp
def fit(data): return mp.fit_formula(sums.formula("three"), data).bse
fit(sums.draw("three", 3000, "heavy", 0))
data = sums.draw("three", 10_000_000, "heavy", 0)[["y", "x0", "x1", "a", "dir", "speed", "u"]]
print(timeit.timeit(lambda: fit(data), number=1))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def seconds(call, repeat=5):
    return min(timeit.repeat(call, number=1, repeat=repeat))


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    options = {"env": os.environ | variables, "cwd": os.path.dirname(os.path.abspath(__file__))}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def growth():
    """Each size has a process of its own."""
    sizes = (30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)
    runs = np.array([python(LARGE_FIT, n).split() for n in sizes], float)
    print("| Rows | First fit, s | Best of two, s | Memory added, GB | Peak, GB |")
    print("|---" * 5 + "|")
    for n, (first, best, added, peak) in zip(sizes, runs, strict=True):
        print(f"| {n:,} | {first:.3g} | {best:.3g} | {added:.3g} | {peak:.2f} |")


def large_sum():
    taken, peak = map(float, python(LARGE_SUM).split())
    print(f"Three terms on 10 million rows take {taken:.0f} s, and peak at {peak / 1e6:.1f} GB.")


def start_up():
    python(FIRST_FIT)
    base, cached = (seconds(lambda c=code: python(c)) for code in (DEPENDENCIES, FIRST_FIT))
    with tempfile.TemporaryDirectory() as empty:
        first = seconds(lambda: python(FIRST_FIT, NUMBA_CACHE_DIR=empty), repeat=1)
    print(f"Importing the dependencies takes {base:.2f} s. Import and a fit of 200 rows take")
    print(f"{cached / base:.2f} times that, and {first / base:.1f} times when they compile.")


def calls(n):
    """Name the calls to time on a sample of the sphere."""
    y, x, t, _ = Design("sphere", n, "bumps", "heavy").draw(0)
    wide = Design("sphere", n, "bumps", "heavy", p=50).draw(0)[:3]
    frame = pd.DataFrame({"y": y, "x": x[:, 0], "a": t[:, 0], "b": t[:, 1], "c": t[:, 2]})
    features, groups, sphere = (
        frame.drop(columns="y"),
        np.arange(n) // 10,
        mp.get_manifold("sphere"),
    )
    members = [
        "dim",
        "n_coords",
        "injectivity_radius",
        "ricci_lower_bound",
        "distance",
        "volume_density",
    ]
    bare = SimpleNamespace(**{name: getattr(sphere, name) for name in members})
    regressor = mp.PartlyLinearRegressor(manifold="sphere", manifold_columns=["a", "b", "c"])

    def fit(**options):
        return mp.fit(y, x, t, "sphere", **options)

    result, saved = fit(), os.path.join(SCRATCH.name, "model.plm")
    return {
        "`fit`, in seconds": lambda: fit().bse,
        "`fit_formula`": lambda: mp.fit_formula("y ~ x + sphere(a, b, c)", frame).bse,
        "scikit-learn": lambda: regressor.fit(features, y),
        "Six-member plugin": lambda: mp.fit(y, x, t, bare).bse,
        "50 covariates": lambda: mp.fit(*wide, "sphere").bse,
        "`groups=`": lambda: fit(groups=groups).bse,
        "`time=`": lambda: fit(time=np.arange(n)).bse,
        "`predict`, as many rows": lambda: result.predict(x, t),
        "Fit and `summary`": lambda: str(fit().summary()),
        "Fit and `outliers`": lambda: fit().outliers(),
        "Fit and `g_band` at 1,000 points": lambda: fit().g_band(t[:1000]),
        "Fit and `g_band` at every row": lambda: fit().g_band(),
        "Fit and `predict_interval`": lambda: fit().predict_interval(x, t),
        "Fit and `save`": lambda: fit().save(saved),
        "`load`": lambda: mp.load(saved),
        "Fit and `plot`": lambda: draw(fit()),
        "`bootstrap`, 20 replications": lambda: result.bootstrap(20),
        '`method="ls"`': lambda: fit(method="ls").bse,
        '`method="gm"`': lambda: fit(method="gm").bse,
    }


def calls_for_a_sum(n):
    """Name the calls to time on a sum of a circle, a cylinder and a line."""
    data = sums.draw("three", n, "heavy", 0).assign(time=np.arange(n), group=np.arange(n) // 10)
    some, saved = data[:1000], os.path.join(SCRATCH.name, "sum.plm")

    def fit(**options):
        return mp.fit_formula(sums.formula("three"), data, **options)

    result = fit()
    return {
        "Sum of three: fit, in seconds": lambda: fit().bse,
        "`predict`, as many rows": lambda: result.predict(data),
        "Fit and `summary`": lambda: str(fit().summary()),
        "Fit and `constant_test`": lambda: fit().constant_test(),
        "Fit and `outliers`": lambda: fit().outliers(),
        "Fit and `g_band` at 1,000 points": lambda: fit().g_band(some),
        "Fit and each term's `g_band` there": lambda: [
            t.g_band(some) for t in fit().terms.values()
        ],
        "Fit and `g_band` at every row": lambda: fit().g_band(),
        "The same, simultaneous": lambda: fit().g_band(simultaneous=True),
        "Fit and `predict_interval`": lambda: fit().predict_interval(data),
        "Fit and `predict_mean_interval`": lambda: fit().predict_mean_interval(data),
        "Fit and `normalised` over the wind": lambda: fit().normalised(["dir", "speed"]),
        "The same, over its direction alone": lambda: fit().normalised(["dir"]),
        "Fit and `save`": lambda: fit().save(saved),
        "Fit and `plot`": lambda: draw(fit()),
        "Fit with `groups=` and `summary`": lambda: str(fit(groups="group").summary()),
        "Fit with `time=` and `plot`": lambda: draw(fit(time="time")),
    }


def draw(result):
    from matplotlib.figure import Figure

    figure = Figure()
    result.plot(ax=figure.subplots(1, len(result.terms)))
    figure.savefig(os.devnull, format="png")


def relative_times():
    print_times(calls, (200, 20_000, 1_000_000))


def relative_times_of_sums():
    print_times(calls_for_a_sum, (500, 20_000, 1_000_000))


def print_times(calls, sizes):
    """The first call is in seconds, and the others in multiples of it."""
    table = {}
    for n in sizes:
        chosen = {
            name: call
            for name, call in calls(n).items()
            if n < 1_000_000 or not name.startswith(("`method", "`boot", "50"))
        }
        times = pd.Series(
            {
                name: seconds(call, 1 if n > 20_000 or "method" in name else 5)
                for name, call in chosen.items()
            }
        )
        table[f"n = {n:,}"] = pd.concat([times[:1], times[1:] / times.iloc[0]])
    print("| Call | " + " | ".join(table) + " |\n|---" + "|---" * len(sizes) + "|")
    for name, row in pd.DataFrame(table).loc[table[f"n = {sizes[0]:,}"].index].iterrows():
        print(f"| {name} | " + " | ".join("" if np.isnan(v) else f"{v:.3g}" for v in row) + " |")
    print()


if __name__ == "__main__":
    every = growth, large_sum, start_up, relative_times, relative_times_of_sums
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()

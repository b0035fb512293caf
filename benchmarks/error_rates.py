"""Error rates of the default fit's intervals, bands and tests, for docs/coverage.md.

Every fit is checked for β, for g pointwise and for g as a whole. The samples in which g is
constant check the test instead.
"""

import argparse
import itertools
import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from designs import BETA, MANIFOLDS, SHAPES, Design, draw_points, true_g
from joblib import Parallel, delayed
from scipy.signal import lfilter

import manifold_plm as mp
from manifold_plm.progress import progress

N_POINTS, CLUSTER_SIZE, RHO = 200, 20, 0.8

# What each case changes in a clean design. The last three are finished in `Cell.draw`.
CASES = {
    "clean": {},
    "heavy tails": {"errors": "heavy"},
    "one-sided": {"errors": "one-sided"},
    "Cauchy": {"errors": "cauchy"},
    "skewed x": {"covariate": "skewed"},
    "0/1 x": {"covariate": "binary"},
    "leverage": {"wrong": 0.1},
    "unequal variance": {},
    "clusters": {},
    "AR(1)": {},
}
DEPENDENT = ("clusters", "AR(1)")
NULL_CASES = ("clean", "one-sided", "leverage", "unequal variance", *DEPENDENT)
TITLES = {
    "beta": "Coverage of 95% intervals for β (%)",
    "pointwise": "Average coverage of pointwise 95% bands for g (%)",
    "simultaneous": "Coverage of simultaneous 95% bands for g (%)",
    "worst shape": "Coverage of simultaneous 95% bands for the worst shape of g alone (%)",
    "rejected": "Rejections by the 5% test when g is constant (%)",
}


@dataclass(frozen=True)
class Cell:
    """One entry of the tables. Its replications take turns through the shapes of g."""

    manifold: str
    n: int
    case: str
    constant: bool = False

    def draw(self, replication):
        """Return y, x, t, the options of the fit, and points with the true g there."""
        shape = SHAPES[replication % len(SHAPES)]
        y, x, t, g = Design(self.manifold, self.n, shape, **CASES[self.case]).draw(replication)
        rng = np.random.default_rng([zlib.crc32(repr(self).encode()), replication])
        options, noise = {}, y - BETA * x[:, 0] - g
        if self.case == "unequal variance":  # by a factor of 2.7 over t, and by as much with x
            wave = t[:, 2] if self.manifold == "sphere" else np.cos(t[:, 0])
            noise *= np.exp(wave / 2 + np.minimum(np.abs(x[:, 0]), 2) / 2 - 0.4)
        elif self.case in DEPENDENT:  # x depends as the errors do, or plain errors would do
            options = {"time": np.arange(self.n)}
            if self.case == "clusters":
                options = {"groups": np.arange(self.n) // CLUSTER_SIZE}
            x = x + self._dependent(rng)[:, None]
            noise = self._dependent(rng)
        points = draw_points(self.manifold, N_POINTS, rng)
        y = BETA * x[:, 0] + noise + (0 if self.constant else g)
        return y, x, t, options, points, true_g(self.manifold, shape, points)

    def _dependent(self, rng):
        own = rng.normal(size=self.n + 50)
        if self.case == "AR(1)":
            return lfilter([np.sqrt(1 - RHO**2)], [1, -RHO], own)[50:]
        shared = rng.normal(size=self.n)[np.arange(self.n) // CLUSTER_SIZE]
        return (shared + own[50:]) / np.sqrt(2)

    def check(self, replication):
        y, x, t, options, points, g = self.draw(replication)
        result = mp.fit(y, x, t, self.manifold, **options)
        if self.constant:
            return {"rejected": result.constant_test().pvalue <= 0.05}
        lower, upper = result.conf_int().iloc[0]
        found = {"beta": lower <= BETA <= upper}
        for name, simultaneous, reduce in (
            ("pointwise", False, np.mean),
            ("simultaneous", True, all),
        ):
            band = result.g_band(points, simultaneous=simultaneous)
            found[name] = reduce((band["lower"] <= g) & (g <= band["upper"]))
        return found

    def run(self, replications):
        checks = pd.DataFrame(map(self.check, replications), index=replications)
        rates = checks.mean()
        if not self.constant:
            by_shape = checks["simultaneous"].groupby(checks.index % len(SHAPES))
            rates["worst shape"] = by_shape.mean().min()
        labels = {"case": self.case, "n": self.n, "column": f"{self.manifold}, {self.n:,}"}
        return labels | dict(100 * rates)


def cells(manifolds, sizes, cases):
    for case, n, manifold in itertools.product(cases, sizes, manifolds):
        if case not in DEPENDENT or n >= 2000:  # 200 rows would be only ten blocks
            yield Cell(manifold, n, case)
            if case in NULL_CASES:
                yield Cell(manifold, n, case, constant=True)


def markdown(rates, measure):
    table = rates.pivot_table(measure, "case", "column", sort=False)
    lines = [["Case", *table.columns], ["---", *["---:"] * table.shape[1]]]
    for case, row in table.iterrows():
        lines.append([case, *("" if np.isnan(rate) else f"{rate:.1f}" for rate in row)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_pooled_rates(rates):
    """Return a Markdown table by case and size, pooled over the manifolds, and the means."""
    measures = ["beta", "pointwise", "simultaneous", "rejected"]
    table = rates.groupby(["case", "n"], sort=False)[measures].mean()
    rows = [(case, f"{n:,}", row) for (case, n), row in table.iterrows()]
    lines = [["Case", "Rows", "β", "g, pointwise", "g, simultaneous", "Rejections"]]
    lines.append(["---", *["---:"] * 5])
    for case, n, row in [*rows, ("All", "", table.mean())]:
        lines.append([case, n, *("" if np.isnan(rate) else f"{rate:.1f}" for rate in row)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--manifolds", nargs="+", choices=MANIFOLDS, default=MANIFOLDS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 2000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()

    chosen = list(cells(arguments.manifolds, arguments.sizes, arguments.cases))
    tasks = (delayed(cell.run)(range(arguments.replications)) for cell in chosen)
    found = Parallel(arguments.jobs, return_as="generator")(tasks)
    rates = pd.DataFrame(progress(found, len(chosen), "Cells"))
    for measure, title in TITLES.items():
        if measure in rates:
            print(f"### {title}\n\n{markdown(rates, measure)}\n")
    if "rejected" in rates:
        print(f"### All manifolds (%)\n\n{format_pooled_rates(rates)}")


if __name__ == "__main__":
    main()

"""Clustered errors and prediction intervals on hourly air pollution and bike hires.

The folder is that of real_data.py.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from real_data import FOLDS, load

import manifold_plm as mp

CASES = ("marylebone_1999_pm10", "marylebone_2004_weekend")
# For each file: the model, its time, and the rows. No other fold has heavy rain to learn from.
LIMITS = {
    "marylebone_hourly_2004.csv": (
        "nox_ppb ~ weekend + cylinder(wind_dir_deg, wind_speed_ms, period=360)",
        "time_utc",
        "nox_ppb.notna() and wind_dir_deg.notna() and wind_speed_ms.notna()",
    ),
    "bike_hires_hourly_2011.csv": (
        "hires ~ weather + temp + working_day + circle(hour, period=24)",
        "time",
        "weather != 'heavy rain/snow'",
    ),
}


def coverage_by_quarter(data, formula):
    """Coverage of 90% intervals on held-out weeks, in each quarter of the predicted values."""
    folds = data["week"] % FOLDS
    fits = (mp.fit_formula(formula, data[folds != fold], groups="week") for fold in range(FOLDS))
    parts = [fit.predict_interval(data[folds == fold], alpha=0.1) for fold, fit in enumerate(fits)]
    intervals, y = pd.concat(parts).sort_index(), data[formula.split()[0]]
    inside = y.between(intervals["lower"], intervals["upper"])
    return inside.groupby(pd.qcut(intervals["predicted"], 4), observed=True).mean()


def misses_by_tenth(data, formula, time):
    """The percentages of held-out rows below and above 95% limits, in each tenth of predictions."""
    folds = (data["day_of_year"] - 1) // 7 % FOLDS
    fits = (mp.fit_formula(formula, data[folds != fold], time=time) for fold in range(FOLDS))
    parts = [fit.predict_interval(data[folds == fold]) for fold, fit in enumerate(fits)]
    intervals, y = pd.concat(parts).sort_index(), data[formula.split()[0]]
    misses = pd.DataFrame({"below": y < intervals["lower"], "above": y > intervals["upper"]})
    return 100 * misses.groupby(pd.qcut(intervals["predicted"], 10), observed=True).mean()


def print_misses(folder):
    print("\n| Response | Side | Left out, by tenth (%) |\n| --- | --- | --- |")
    for file, (formula, time, query) in LIMITS.items():
        data = pd.read_csv(folder / file).query(query)
        for side, rates in misses_by_tenth(data, formula, time).items():
            print(f"| `{formula.split()[0]}` | {side} | {', '.join(f'{r:.1f}' for r in rates)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    cases = json.loads((folder / "mgcv_reference.json").read_text())["cases"]
    print("| Model | Plain error | Clustered | mgcv, clustered | Coverage by quarter (%) |")
    print("| --- | ---: | ---: | ---: | --- |")
    for case in (cases[name] for name in CASES):
        data, formula = load(folder, case), case["formula"]
        data["week"] = (data["day_of_year"] - 1) // 7
        result = mp.fit_formula(formula, data, groups="week")
        plain = np.sqrt(result.cov_params("sandwich").iloc[0, 0])
        errors = (plain, result.bse.iloc[0], *case["scat"]["se_cluster"].values())
        quarters = ", ".join(f"{100 * rate:.0f}" for rate in coverage_by_quarter(data, formula))
        model = formula.split(" + cylinder")[0]
        print(f"| `{model}` | {' | '.join(f'{error:#.3g}' for error in errors)} | {quarters} |")
    print_misses(folder)


if __name__ == "__main__":
    main()

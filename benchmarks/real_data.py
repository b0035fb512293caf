"""Held-out error on real data, beside mgcv's on the same folds.

The folder holds the data files and mgcv_reference.json, which lists for each case its file, rows,
formula and mgcv's results. The data are not part of this repository.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from peers import predict_with_mgcv

import manifold_plm as mp

FOLDS = 5
# Interleaved folds reward copying the neighbouring hours here, so whole weeks are held out.
SERIAL_CASE = "debilt_torus"
SERIAL_KNOTS = "list(hour=c(0,24), day_of_year=c(0,366))"


def load(folder, case):
    data = pd.read_csv(folder / case["file"])
    data = data.query(case["query"], engine="python") if case["query"] else data
    return data.dropna(subset=case["complete_on"]).reset_index(drop=True)


def held_out_error(data, folds, response, predict):
    errors = [
        data.loc[folds == k, response] - np.asarray(predict(data[folds != k], data[folds == k]))
        for k in range(FOLDS)
    ]
    return np.abs(np.concatenate(errors)).mean()


def run_case(folder, name, case):
    data, formula, options = load(folder, case), case["formula"], {}
    response, folds = formula.split()[0], np.arange(len(data)) % FOLDS
    theirs = [case[family]["held_out_mean_abs_error"] for family in ("gaussian", "scat")]
    if name == SERIAL_CASE:
        data["hours"] = 24 * data.day_of_year + data.hour
        folds, options = (data.day_of_year.to_numpy() - 1) // 7 % FOLDS, {"time": "hours"}
        theirs = [
            held_out_error(
                data,
                folds,
                response,
                lambda old, new, f=f: predict_with_mgcv(
                    f, case["mgcv_formula"], old, SERIAL_KNOTS, new
                ),
            )
            for f in ("gam_gaussian", "gam_scat")
        ]

    ours = held_out_error(
        data, folds, response, lambda old, new: mp.fit_formula(formula, old, **options).predict(new)
    )
    print(f"{name}: error {ours:.4g}, mgcv {min(theirs):.4g}, ratio {ours / min(theirs):.3f}")
    for term, slope in mp.fit_formula(formula, data, **options).params.items():
        fits = [case[family] for family in ("gaussian", "scat")]
        gap = min(abs(slope - f["beta"][term]) / (f["se_cluster"] or f["se"])[term] for f in fits)
        slopes = " and ".join(f"{fit['beta'][term]:.4g}" for fit in fits)
        print(f"    {term}: {slope:.4g}; mgcv {slopes}; {gap:.1f} standard errors from the nearer")
    return ours / min(theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore", mp.ExtrapolationWarning)  # some held-out rows lie alone
    cases = json.loads((folder / "mgcv_reference.json").read_text())["cases"]
    ratios = [run_case(folder, name, case) for name, case in cases.items()]
    print(f"Geometric mean {np.exp(np.mean(np.log(ratios))):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()

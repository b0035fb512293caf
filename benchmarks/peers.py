"""Fits by other packages. Set RSCRIPT if Rscript is not on the path."""

import functools
import os
import subprocess
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd


@functools.cache
def _r_process():
    command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("mgcv.R")]
    # On these sizes mgcv is faster, and far steadier, with one BLAS thread than with several.
    variables = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} | dict(os.environ)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, text=True, env=variables, **pipes)


def mgcv(fitter, formula, train, knots="NULL", test=None):
    """Return the seconds, the coefficients, and the predictions for `test` (else for `train`)."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        if test is not None:
            test.to_csv(folder / "test.csv", index=False)
        process = _r_process()
        print(folder, fitter, formula, knots, sep="\t", file=process.stdin, flush=True)
        seconds = float(process.stdout.readline())
        if np.isnan(seconds):
            raise RuntimeError(f"mgcv's {fitter} failed on {formula}")
        coefficients = pd.read_csv(folder / "coef.csv", index_col=0)["coef"]
        return seconds, coefficients, np.fromfile(folder / "predicted.bin")


@joblib.Memory(Path(__file__).with_name("output"), verbose=0).cache
def predict_with_mgcv(fitter, formula, train, knots, test):
    """Return the predictions of `mgcv`, which are cached in benchmarks/output."""
    return mgcv(fitter, formula, train, knots, test)[2]


def as_frame(manifold, y, x, t):
    """Columns y, x0, x1, …, a and b; on the sphere a and b are latitude and longitude."""
    if manifold == "sphere":
        t = np.degrees(np.c_[np.arcsin(t[:, 2]), np.arctan2(t[:, 1], t[:, 0])])
    covariates = {f"x{j}": column for j, column in enumerate(x.T)}
    return pd.DataFrame({"y": y, **covariates, "a": t[:, 0], "b": t[:, 1]})


def basis_side(design):
    """Basis functions along each direction: more for a rougher g and for more rows."""
    sides = (6, 7, 8, 10) if design.shape == "smooth" else (8, 10, 12, 14)
    return sides[np.searchsorted([200, 2_000, 20_000], design.n)]


def mgcv_on_design(fitter, design, y, x, t):
    """Return the seconds, β and g of an mgcv fit."""
    side = basis_side(design)
    smooth, knots = {
        "cylinder": (f'te(a, b, bs=c("cc","cr"), k=c({side + 2},{side - 2}))', "a=c(0,2*pi)"),
        "torus": (f'te(a, b, bs=c("cc","cc"), k={side})', "a=c(0,2*pi), b=c(0,2*pi)"),
        "sphere": (f's(a, b, bs="sos", k={side * side})', ""),
    }[design.manifold]
    names = [f"x{j}" for j in range(design.p)]
    frame = as_frame(design.manifold, y, x, t)
    formula = f"y ~ {' + '.join(names)} + {smooth}"
    seconds, coefficients, fitted = mgcv(fitter, formula, frame, f"list({knots})")
    beta = coefficients[names].to_numpy()
    return seconds, beta, fitted - x @ beta


def gamfit_on_design(design, y, x, t):
    """Return the seconds, β and g of gamfit's Student-t fit, with the same basis sizes as mgcv."""
    import gamfit

    side, turn = basis_side(design), 2 * np.pi
    smooth = {
        "cylinder": f"te(a, b, periodic=[0], period=[{turn}, None], k=[{side + 2}, {side - 2}])",
        "torus": f"te(a, b, periodic=[0, 1], period=[{turn}, {turn}], k={side})",
        "sphere": f"sphere(a, b, k={side * side})",
    }[design.manifold]
    names = [f"x{j}" for j in range(design.p)]
    frame = as_frame(design.manifold, y, x, t)
    begun = time.perf_counter()
    model = gamfit.fit(frame, f"y ~ {' + '.join(names)} + {smooth}", family="student-t")
    seconds = time.perf_counter() - begun
    fitted, g = (
        np.ravel(model.predict(rows)) for rows in (frame, frame.assign(**dict.fromkeys(names, 0.0)))
    )
    return seconds, np.linalg.lstsq(x, fitted - g)[0], g

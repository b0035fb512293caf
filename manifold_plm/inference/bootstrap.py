"""The bootstrap of β̂. Each draw has a seed of its own, so it does not matter who computes it."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
lazy from joblib import Parallel, delayed
lazy from joblib.parallel import get_active_backend

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.options import check_jobs
from manifold_plm.data.sample import Sample
from manifold_plm.data.subsets import take_rows
from manifold_plm.errors import InputError
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.levels import check_alpha
from manifold_plm.inference.resample import Refit, identified_columns
from manifold_plm.parallel import serial_blas
from manifold_plm.progress import progress

KINDS = ("wild", "cluster")


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap:
    """Bootstrap draws of β̂.

    Attributes
    ----------
    params : pandas.Series
        β̂ from the data.
    draws : pandas.DataFrame
        β̂ from each draw, with a column for each covariate.
    """

    params: pd.Series
    draws: pd.DataFrame

    def __repr__(self) -> str:
        table = pd.DataFrame({"coef": self.params, "std err": self.bse}).join(self.conf_int())
        return f"Bootstrap of {len(self.draws):,} draws, with 95% intervals\n{table}"

    @property
    def bse(self) -> pd.Series:
        """Standard deviations of the draws."""
        return self.draws.std()

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of the draws."""
        return self.draws.cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return basic bootstrap intervals: the quantiles of the draws, reflected about β̂."""
        tails = [check_alpha(alpha) / 2, 1 - alpha / 2]
        low, high = np.quantile(self.draws, tails, axis=0, method="weibull")
        return pd.DataFrame({"lower": 2 * self.params - high, "upper": 2 * self.params - low})


def bootstrap(fit: Analysis, n_draws: int, kind: str, seed: int, n_jobs: int | None) -> Bootstrap:
    sample, estimate = fit.sample, fit.estimate
    _check(fit, n_draws, kind, seed)
    # Residuals are widened by what leverage took from their variance.
    errors = estimate.resid / np.sqrt(np.maximum(1 - fit.influence.hat_values, 0.1))
    dependence = fit.dependence.for_contrasts(fit.influence.loadings)
    layers = [(layer.blocks, layer.weight) for layer in dependence.layers]
    drawer = _Drawer(sample, fit.refit, estimate.bandwidth, layers, estimate.resid, errors)
    kind = "reweighted" if kind == "wild" and not sample.additive else kind
    tasks = (delayed(getattr(drawer, kind))([int(seed), draw]) for draw in range(n_draws))
    # The multiprocessing backend hands over its results only when it has them all.
    streams = get_active_backend()[0].supports_return_generator
    results = Parallel(check_jobs(n_jobs), return_as="generator" if streams else "list")
    draws = np.array(list(progress(results(tasks), n_draws, "Bootstrap")))
    if (error := estimate.smoothing_error) is not None:  # every draw has the same g
        root = np.linalg.qr(error.loadings, mode="r")
        draws += (
            np.random.default_rng([int(seed), n_draws]).normal(size=(n_draws, len(root))) @ root
        )
    names = list(sample.x_names)
    return Bootstrap(pd.Series(estimate.beta, names, copy=True), pd.DataFrame(draws, columns=names))


@dataclass(frozen=True)
class _Drawer:
    """All that a worker needs."""

    sample: Sample
    refit: Refit
    bandwidth: Any
    layers: list[tuple[Integers, float]]  # the blocks of each kind of dependence, and its weight
    resid: Floats
    errors: Floats

    @serial_blas
    def wild(self, seed: list[int]) -> Floats:
        rng, y = np.random.default_rng(seed), self.sample.y - self.resid
        for blocks, weight in self.layers:
            y += rng.choice([-weight, weight], int(blocks.max()) + 1)[blocks] * self.errors
        return self.refit(replace(self.sample, y=y), self.bandwidth).beta

    @serial_blas
    def reweighted(self, seed: list[int]) -> Floats:
        """No residual can be added to a count, so blocks get random weights instead."""
        rng, times = np.random.default_rng(seed), np.ones(len(self.resid))
        for blocks, _ in self.layers:
            times *= rng.exponential(size=int(blocks.max()) + 1)[blocks]
        return self.refit(take_rows(self.sample, times > 0, times), self.bandwidth).beta

    @serial_blas
    def cluster(self, seed: list[int]) -> Floats:
        rng, times = np.random.default_rng(seed), np.ones(len(self.resid))
        for blocks, _ in self.layers:  # Owen's pigeonhole bootstrap, if there are two
            count = int(blocks.max()) + 1
            times *= np.bincount(rng.integers(count, size=count), None, count)[blocks]
        # A block drawn twice gets double weight; a copy would be its own perfect neighbour.
        sample = take_rows(self.sample, times > 0, times)
        if len(identified_columns(sample.x)) < len(sample.x_names):
            raise InputError(
                "A covariate varies in so few clusters that a draw lost it. "
                'Use kind="wild", which keeps every row.'
            )
        return self.refit(sample, self.bandwidth).beta


def _check(fit: Analysis, n_draws: int, kind: str, seed: int) -> None:
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}.")
    if kind == "cluster" and fit.dependence.independent:
        raise InputError('kind="cluster" needs groups= or time=; fit again with one of them.')
    if not fit.sample.x_names:
        raise InputError("The model has no linear covariates to bootstrap. For g, use g_band.")
    for name, value, least in (("n_draws", n_draws, 2), ("seed", seed, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")

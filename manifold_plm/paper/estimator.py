"""The paper's estimators, "gm" and "ls", evaluated exactly at each point."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.errors import ConvergenceWarning, InputError
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.fitting.steps import less_linear, three_steps
from manifold_plm.geometry.capabilities import working_form
from manifold_plm.geometry.neighbours import NeighbourIndex
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.paper.crossval import Regress
from manifold_plm.paper.kernels import KERNELS
from manifold_plm.paper.limits import (
    require_continuous,
    require_local_spread,
    require_room,
    require_time,
    window_overrun,
)
from manifold_plm.paper.local import KernelSmoother, KernelSmooths
from manifold_plm.paper.search import choose_window
from manifold_plm.paper.settings import Search, Settings
from manifold_plm.paper.windows import Window
from manifold_plm.robust.location import median
from manifold_plm.robust.regression import gm_estimate, least_squares, m_estimate, mm_estimate
from manifold_plm.robust.scores import Bisquare, Huber


def estimate_paper(
    sample: Sample,
    bandwidth: Any = None,
    n_jobs: int | None = None,
    *,
    method: str = "gm",
    neighbors: int | Search | None = None,
    settings: Settings | None = None,
) -> Estimate:
    """Run the robust ("gm") or classical ("ls") three-step estimator. See `fit`."""
    settings = _checked(settings, method)
    if method == "gm":
        require_continuous(sample)
    smoother, regress = smoother_for(sample, method, settings, n_jobs), step_two(method, settings)
    columns, centre = centred_columns(sample)
    window, reported, curve = choose_window(
        sample, smoother, regress, columns, bandwidth, neighbors
    )
    require_time(window_overrun(smoother, window, columns.shape[1], len(columns)))

    def smooth(columns: Floats) -> KernelSmooths:
        smooths = smoother.smooth(columns.T, smoother.points, window)
        require_local_spread(sample, smooths, robust=method == "gm")
        return smooths

    steps = three_steps(columns.T, smooth, lambda r, eta: regress(r, eta.T, sample.weights))
    fits, regression = steps.smooths, steps.regression
    converged = regression.converged and bool(fits.converged.all())
    if not converged:
        message = "The robust iteration did not settle. Add rows, or use the default method."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    level = float(less_linear(centre, regression.beta))
    g_hat = KernelFunction(sample.manifold, smoother, window, columns, regression.beta, level)
    return Estimate(
        beta=regression.beta,
        g=steps.g + level,
        resid=steps.resid,
        eta=steps.eta.T,
        scale=regression.scale,
        weights=regression.weights,
        slopes=regression.slopes,
        design_weights=regression.design_weights,
        hat_values=smoother.own_shares(columns[:, 0], fits),
        isolated=fits.size < 2,
        g_hat=g_hat,
        is_bandwidth_given=curve is None,
        bandwidth=reported,
        curve=curve,
        converged=converged,
        robust=method == "gm",
        neighbors=window.neighbors,
    )


def smoother_for(
    sample: Sample, method: str, settings: Settings, n_jobs: int | None
) -> KernelSmoother:
    """The smoother of step 1."""
    manifold, points = working_form(sample.manifold, sample.t)
    kernel = KERNELS[settings.kernel] if isinstance(settings.kernel, str) else settings.kernel
    score = settings.local_score if method == "gm" else None
    return KernelSmoother(
        NeighbourIndex(manifold, points), points, sample.weights, kernel, score, n_jobs
    )


def step_two(method: str, settings: Settings) -> Regress:
    """The regression of step 2, a function of r, η and the prior weights."""
    if method == "ls":
        return least_squares
    if settings.regression == "mm":
        return partial(mm_estimate, score=settings.score or Bisquare())
    score = settings.score or Huber()
    if settings.regression == "m":
        return partial(m_estimate, score=score)
    return partial(gm_estimate, score=score, leverage_weight=settings.leverage_weight)


def centred_columns(sample: Sample) -> tuple[Floats, Floats]:
    """Return y and x side by side less their medians, so that no offset costs digits, and those."""
    columns = np.column_stack([sample.y - sample.offset, sample.x])
    centre = np.array([median(column) for column in columns.T])
    return columns - centre, centre


@dataclass(frozen=True)
class KernelFunction:
    """ĝ = φ̂₀ - φ̂'β̂, for which the sample is smoothed again at each new point."""

    manifold: Manifold
    smoother: KernelSmoother
    window: Window
    columns: Floats
    beta: Floats
    level: float

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        """Return ĝ at the points `t`, and each point's remoteness."""
        if len(t) == 0:
            return np.empty(0), np.empty(0)
        require_time(window_overrun(self.smoother, self.window, self.columns.shape[1], len(t)))
        centres, remoteness = self._supported(t)
        location = self.smoother.smooth(self.columns, centres, self.window).location
        return less_linear(location.T, self.beta) + self.level, remoteness

    def select_term(self, name: str) -> KernelFunction:
        """Return ĝ itself, which is the only term."""
        return self

    def blending(self, t: Floats) -> Any:
        """Return the final weights of the smooth of y onto `t`."""
        centres = self._supported(t)[0]
        require_room(self.smoother, self.window, centres)
        return self.smoother.matrix(self.columns[:, 0], centres, self.window)

    def _supported(self, t: Floats) -> tuple[Floats, Floats]:
        """Move each point that is out of reach to its nearest row; return the remoteness too."""
        smoother, points = self.smoother, working_form(self.manifold, t)[1]
        radii = np.array(self.window.radii)
        remoteness, nearest = smoother.index.nearest(points, radii, 1, smoother.n_jobs)
        if self.window.neighbors is not None:
            rows, positions = np.unique(nearest, return_inverse=True)
            reach = smoother.radii(smoother.points[rows], self.window)[positions, 0]
            remoteness *= radii[0] / reach
        remoteness[np.abs(remoteness - 1) < 1e-12] = 1.0  # rounding must not decide at the edge
        return np.where(remoteness[:, None] < 1, points, smoother.points[nearest]), remoteness


def _checked(settings: Settings | None, method: str) -> Settings:
    if settings is None:
        return Settings()
    if not isinstance(settings, Settings):
        raise InputError(f"settings must be a manifold_plm.Settings, not {settings!r}.")
    if method == "ls" and replace(settings, kernel="quadratic") != Settings():
        raise InputError('Of the settings, method="ls" takes only the kernel. Use method="gm".')
    return settings

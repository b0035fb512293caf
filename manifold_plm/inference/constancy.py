"""A score test that g is constant.

It never uses the bandwidth, so choosing that from the data cannot distort its level. The scores of
the linear model are summed over cells, their spatial pattern is measured at several scales, and
the most striking scale is calibrated by flipping the signs of independent blocks of rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.inference.dependence import Dependence, indicator
from manifold_plm.inference.places import Places
from manifold_plm.inference.remote_x import remote_in_x
from manifold_plm.robust.scales import normalised_mad
from manifold_plm.robust.scores import Huber

N_DRAWS = 999
MOST_BLOCKS = 256
BLOCK_ROWS = 1 << 14  # handled at once, so that no copy of a wide basis is made
SCALES = (0.05, 0.15, 0.4, 1.0)  # as shares of the median distance between points
GROSS, REMOTE = 4.685, 3.5  # in scales, the responses and the covariates that are left out


@dataclass(frozen=True)
class ConstantTest:
    """The test that g is constant.

    Attributes
    ----------
    statistic : float
        The excess of spatial pattern at the most striking scale, in null standard deviations.
    pvalue : float
        From 999 seeded sign flips, so never below 0.001.
    """

    statistic: float
    pvalue: float

    def __str__(self) -> str:
        return f"p {'<=' if self.pvalue <= 1 / (N_DRAWS + 1) else '='} {self.pvalue:.3f}"


def constant_test(
    dependence: Dependence,
    cells: Places,
    robust: bool,
    known: Iterable[Floats] = (),
    multiplier: Floats | float = 1.0,
) -> ConstantTest:
    """Test g, times a `multiplier`, beside x and any further columns that are `known` to matter."""
    sample, estimate = dependence.sample, dependence.estimate
    if np.ptp(estimate.g) <= 1e-12 * np.median(
        np.abs(estimate.g + estimate.resid)
    ):  # flat but for rounding
        return ConstantTest(0.0, 1.0)
    basis, weights, scores = _null_fit(sample, estimate, robust, known)
    if not dependence.independent:  # the distances to a few cells stand for any pattern in t
        distances = cells.gaps[:, :: len(cells) // 4 + 1][cells.codes]
        dependence = dependence.for_contrasts(distances, drifting=False)
    # Unions of independent blocks are independent, so merging them only saves time.
    labels = cells.ranks if dependence.independent else np.arange(dependence.pool.shape[0])
    pool = indicator(labels % MOST_BLOCKS) @ dependence.pool
    # Each cell's indicator is taken net of the linear model, which allows for fitting that.
    in_cell = indicator(cells.codes, multiplier * np.ones(len(scores)), len(cells))
    hat_values = weights * np.einsum("ij,ij->i", basis, basis)
    restored = weights * scores / np.sqrt(np.maximum(1 - hat_values, 0.5))
    sums = (pool @ indicator(cells.codes, restored * multiplier, len(cells)).T).toarray()
    sums -= (pool.multiply(restored) @ basis) @ (in_cell.multiply(weights) @ basis).T

    observed = in_cell @ (weights * scores)
    totals = np.vstack([observed, _flips()[:, : len(sums)] @ sums]) / (np.abs(sums).max() or 1.0)
    patterns = np.array([_pattern(totals, cells.gaps / scale) for scale in SCALES])
    spread = np.maximum(patterns.std(axis=1, keepdims=True), 1e-12)
    statistics = ((patterns - patterns.mean(axis=1, keepdims=True)) / spread).max(axis=0)
    return ConstantTest(float(statistics[0]), float(np.mean(statistics >= statistics[0] - 1e-6)))


@cache
def _flips() -> Floats:
    return np.random.default_rng(0).choice(np.array([-1.0, 1.0]), (N_DRAWS, MOST_BLOCKS))


def _pattern(totals: Floats, gaps: Floats) -> Floats:
    """Root sum of squares of the cell totals, smoothed by a Gaussian kernel."""
    kernel = np.exp(-(np.minimum(gaps, 6) ** 2))
    return np.linalg.norm(totals @ (kernel / np.linalg.norm(kernel, axis=0)), axis=1)


def _orthonormalise(basis: Floats, weights: Floats) -> None:
    """In place, for a constant and other columns. What repeats the rest becomes zero."""
    blocks = [slice(first, first + BLOCK_ROWS) for first in range(0, len(basis), BLOCK_ROWS)]
    basis -= np.append(0, (weights @ basis)[1:] / weights.sum())
    gram = reduce(np.add, (basis[own].T @ (basis[own] * weights[own, None]) for own in blocks))
    lengths = np.maximum(np.sqrt(gram.diagonal()), np.finfo(float).tiny ** 0.25)
    sizes, axes = np.linalg.eigh(gram / np.outer(lengths, lengths))
    axes /= np.outer(lengths, np.sqrt(np.where(sizes > 1e-12, sizes, np.inf)))
    for rows in blocks:
        basis[rows] = basis[rows] @ axes


def _null_fit(
    sample: Sample, estimate: Estimate, robust: bool, known: Iterable[Floats]
) -> tuple[Any, Floats, Floats]:
    """Fit y = x'β + constant. Return an orthonormal basis of [1, x], row weights and scores."""
    resid = estimate.resid + estimate.g
    resid = resid - np.median(resid)
    weights, scale = estimate.design_weights, max(estimate.scale, normalised_mad(resid))
    if not robust:
        weights = weights * estimate.precision * estimate.weights
    else:  # a row that only the linear model finds wild is evidence against that model
        weights = weights * (np.minimum(np.abs(resid), np.abs(estimate.resid)) <= GROSS * scale)
        weights *= ~remote_in_x(sample, estimate, REMOTE)
    basis = np.column_stack([np.ones(len(resid)), sample.x, *known])
    _orthonormalise(basis, weights)
    for _ in range(20):  # Huber's iteration on winsorised residuals
        scores = resid * Huber().weight(resid / scale) if robust else resid
        step = basis.T @ (weights * scores)
        shift = basis @ step
        resid = resid - shift
        if np.linalg.norm(step) <= 0.05 * scale:
            break
    return basis, weights, scores - shift

"""A quantile of a continuous response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from manifold_plm.arrays import Floats
from manifold_plm.families.family import LeaveOneOutFit, Working
from manifold_plm.families.noise import Noise
from manifold_plm.robust.location import median

# The check loss is smoothed by a Gaussian kernel, whose width spans this fraction of the rows of
# the nearer tail on either side. That is a quarter of a scale at the deciles of normal errors.
_TAIL_FRACTION = 0.5
# Few rows, or ties, could leave it too narrow to estimate the density. So it is at least this times
# the rows of two such tails to this power, the rate of He, Pan, Tan and Zhou (2023).
_MIN_WIDTH_MULTIPLE, _MIN_WIDTH_POWER = 2.0, -0.4
# A kernel narrower than the error of the fit lets it follow single rows, as in small random levels.
# So the width is also at least this times √(edf / those rows), which is of the order of that error.
_ERROR_MULTIPLE = 1.4
# A value is a point mass if it has this fraction of the rows, and matters if it has as much of the
# kernel's weight.
_POINT_MASS_FRACTION = 0.25
# A fit at a point mass is resolved to about a width, so the minimum width is multiplied by this.
_POINT_MASS_WIDTH_RATIO = 0.3
# Far from the mass the kernel is this many times wider, so that it holds enough rows for a density.
_MAX_WIDENING = 8.0
# The kernel of the fourth order is this much wider, at which its estimate has about equal variance.
_CORRECTED_WIDENING = 0.5
_KERNEL_RADIUS = 3  # in widths


@dataclass(frozen=True)
class Quantile:
    """The smoothed check loss, in units of the local scale.

    Attributes
    ----------
    noise : Noise
        That of a robust fit, which no quantile's own residuals could estimate as well.
    point_mass : float or None
        A value that many rows share, such as no rain.
    edf : float
        Also of the robust fit. With its own, a rough fit would widen the kernel and be biased.
    smoothed_level : float
        The level of the smoothed loss, at which the fraction `level` of new rows lie below the fit.
    width : float
        Of the kernel.
    density : float
        Of the standardized residuals at zero.
    score_std : float
        The standard deviation of the derivative of the loss.
    correction : float
        From zero for the Gaussian kernel, to one for that of the fourth order. The bias of the
        first does not cancel where the shape of the noise varies; the second has more variance.
    is_at_point_mass : bool
        Whether the quantile is that value in many rows. Any fraction of them may then lie below it,
        so the level is not shifted, and the width and the density vary by row.
    """

    noise: Noise
    level: float
    point_mass: float | None
    edf: float
    smoothed_level: float = 0.5
    width: float = 1.0
    density: float = 1.0
    score_std: float = 0.5
    correction: float = 0.0
    is_at_point_mass: bool = False

    def linearize(self, y: Floats, fitted: Floats) -> Working:
        scale, kernel = self.noise.scale, (self.width, self.density, 0.0)
        if self.is_at_point_mass:
            # Beyond the range of y the loss is linear, and a step would jump back across the mass.
            margin = _KERNEL_RADIUS * self.width * scale / 2
            fitted = np.clip(fitted, y.min() - margin, y.max() + margin)
        width, density, displacements = (
            self._resolve_point_mass(y, fitted) if self.is_at_point_mass else kernel
        )
        u = (y - displacements - fitted) / scale / width
        step = (self.smoothed_level - _integrate_kernel(-u, self.correction)) / density * scale
        slopes = _evaluate_kernel(u, self.correction) / width / density
        precision: Any = (
            density / np.mean(density) / (self.noise.relative * self.noise.disagreement**2)
        )
        std = scale * self.score_std / density
        return Working(fitted + step, np.ones(len(y)), slopes, precision, std)

    def adapt(self, y: Floats, fit: LeaveOneOutFit) -> tuple[Quantile, Floats]:
        return self.calibrate(y, fit.in_sample, fit.fitted)

    def soften(self) -> Quantile:
        return self

    def calibrate(self, y: Floats, fitted: Floats, left_out: Floats) -> tuple[Quantile, Floats]:
        """Shift `fitted` until the fraction `level` of y lies below its `left_out` version.

        Returns the loss that has its minimum there, and the shifted fit.
        """
        scale, tail = self.noise.scale, min(self.level, 1 - self.level)
        levels = self.level + tail * _TAIL_FRACTION * np.array([-1, 0, 1])
        low, shift, high = np.quantile((y - left_out) / scale, levels)
        tail_count = 2 * tail * len(y)
        min_width = _MIN_WIDTH_MULTIPLE * tail_count**_MIN_WIDTH_POWER
        error = _ERROR_MULTIPLE * (self.edf / tail_count) ** 0.5
        correction = max(1 - error**4, 0)  # the bias matters only while the error is small
        # The narrower side counts, since outliers may fill the other.
        width = max(min(high - shift, shift - low), min_width, error)
        width *= 1 + _CORRECTED_WIDENING * correction
        u = ((y - fitted) / scale - shift) / width
        weights = _evaluate_kernel(u)
        value = self.point_mass
        if value is not None and weights @ (y == value) > _POINT_MASS_FRACTION * weights.sum():
            unit = median((np.abs(y - value) / scale)[y != value])
            width, std = _POINT_MASS_WIDTH_RATIO * min_width * unit, (tail - tail**2) ** 0.5
            kernel = self.level, width, 1.0, std, 0.0
            return Quantile(self.noise, self.level, value, self.edf, *kernel, True), fitted
        scores = _integrate_kernel((shift - (y - left_out) / scale) / width, correction)
        density = max(_evaluate_kernel(u, correction).mean(), weights.mean() / 2) / width
        level = float(_integrate_kernel(-u, correction).mean())
        arguments = self.edf, level, width, density, max(float(scores.std()), tail / 10), correction
        return Quantile(self.noise, self.level, self.point_mass, *arguments), fitted + shift * scale

    def _resolve_point_mass(self, y: Floats, fitted: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's kernel width, density and displacement, from its distance to the mass.

        Rows that are fitted at the mass get a narrow kernel and a high density. The kernel of the
        others stops short of it.
        """
        assert self.point_mass is not None
        scale, is_tied = self.noise.scale, y == self.point_mass
        ratios = np.abs(fitted - self.point_mass) / scale / (_KERNEL_RADIUS * self.width)
        octaves = np.log2(np.clip(ratios, 1, _MAX_WIDENING))
        widths, is_near = self.width * 2**octaves, ratios < 1
        # The minimum would lie this many widths from the tied rows, so they are moved by as much.
        below, tied = ((rows & is_near).sum() for rows in (y < self.point_mass, is_tied))
        fraction = np.clip((self.level * is_near.sum() - below) / max(tied, 1), 0.01, 0.99)
        displacements = is_tied * self.width * scale * ndtri(fraction)
        kernels = _evaluate_kernel((y - displacements - fitted) / scale / widths)
        bins = np.rint(octaves).astype(np.intp)
        counts = np.bincount(bins)
        grid = np.flatnonzero(counts)
        # One pseudo-row keeps the density of a sparse bin from zero, which would diverge.
        means = (np.bincount(bins, kernels)[grid] + 0.4) / (counts[grid] + 1)
        return widths, np.exp(np.interp(octaves, grid, np.log(means))) / widths, displacements


def find_point_mass(y: Floats) -> float | None:
    """Return the value of `Quantile.point_mass` for this response."""
    values, counts = np.unique(y, return_counts=True)
    return float(values[counts.argmax()]) if counts.max() > _POINT_MASS_FRACTION * len(y) else None


def _evaluate_kernel(u: Floats, correction: float = 0.0) -> Floats:
    squares = np.minimum(np.abs(u), 30) ** 2
    return np.exp(-squares / 2) / np.sqrt(2 * np.pi) * (1 + correction * (1 - squares) / 2)


def _integrate_kernel(u: Floats, correction: float) -> Floats:
    return ndtr(u) + correction * u.clip(-30, 30) * _evaluate_kernel(u) / 2

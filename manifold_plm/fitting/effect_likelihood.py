"""The likelihood of a pilot fit's rows as a function of one column's effect."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.responses import IDENTITY
from manifold_plm.fitting.candidates import Candidates
from manifold_plm.fitting.irls import MixedModel
from manifold_plm.robust.location import median
from manifold_plm.robust.regression import invert

# Continuous errors are taken as Student's t with these degrees of freedom. Beyond this many scales
# a row is an outlier under every hypothesis, and it no longer matters how far.
_DF, _MAX_RESIDUAL = 4, 8.0
_OTHER_FRACTIONS = 0.4, 1.0  # of another column's effect: it bends, or is linear
_MAX_TESTED_ROWS = 4000  # these stand for all of a set
# A smooth effect is a polynomial of this degree, whose coefficients have these multiples of the
# linear effect as prior standard deviations: all but straight, bent, and unrelated to the line.
_DEGREE, _PRIOR_MULTIPLES = 6, (0.1, 1.0, 10.0)
# It is flat beyond these normal scores, which few rows pass: beside a point mass, and in a tail.
_MAX_SCORES = 1.5, 2.5
_MAX_ITERATIONS, _TOLERANCE = 12, 0.1  # of its fit; the latter in log likelihood


def thin_rows(rows: Integers) -> tuple[Integers, float]:
    """Return at most `_MAX_TESTED_ROWS` of the `rows`, and how many each stands for."""
    tested = rows[:: 1 + len(rows) // _MAX_TESTED_ROWS]
    return tested, len(rows) / len(tested)


class EffectLikelihood:
    """The likelihood of rows whose linear predictor is `typical` plus some effect of the column.

    Far values of the other columns may be wrong too, or their effects bend. So each row has as much
    of their `other_effects` as fits it best.

    Attributes
    ----------
    effects, scales : ndarray of shape (n,)
        The pilot's linear effect of the column's deviations, and the scale of each row's error.
    noise, effect_std : float
        Their typical sizes in the included rows.
    slope, slope_error : float
        The size of the pilot's slope, and its standard error.
    """

    def __init__(
        self,
        model: MixedModel,
        candidates: Candidates,
        slopes: Any,
        typical: Floats,
        other_effects: Floats,
    ) -> None:
        self.model, self.candidates = model, candidates
        self._slopes, self._other_effects = slopes, other_effects
        self.effects = effects = slopes * candidates.deviations
        self._typical = typical - effects * ~candidates.is_far
        self.inliers = inliers = np.flatnonzero(model.is_included)
        self.is_continuous = model.data.sample.link is IDENTITY
        scales = model.family.noise.scale
        if not self.is_continuous:
            scales = model.family.linearize(model.y, self._typical).scale
        scales = np.broadcast_to(scales, len(effects))
        self.noise = median(scales[inliers], reorder=True)
        # The pilot's noise model has only extrapolated to the other rows.
        self.scales = np.where(
            model.is_included, scales, np.clip(scales, self.noise / 3, 3 * self.noise)
        )
        self.effect_std = float(np.sqrt(np.mean(effects[inliers] ** 2)))
        self._deviation_std = float(np.sqrt(np.mean(candidates.deviations[inliers] ** 2))) or 1.0
        dispersion = model.solution.dispersion[0, 0]
        variance = 0.0
        if (column := candidates.column) is not None:
            variance = dispersion * abs(model.instruments.covariate_loadings[column, column])
        for index in candidates.term_indices:
            edf = sum(
                model.solution.factor.edf[part.columns].sum()
                for part in model.design.components[index]
            )
            variance += (1 + edf) * dispersion / (model.weights.sum() * self._deviation_std**2)
        self.slope, self.slope_error = self.effect_std / self._deviation_std, np.sqrt(variance)

    def score_smooth(self, mask: Mask, is_point_mass: bool) -> float:
        """Return the log likelihood that the rows in `mask` add to a smooth effect of the column.

        The effect is a line plus a polynomial in normal scores. Those close any gap and count a
        sentinel once, so that it cannot have a coefficient to itself.
        """
        model, candidates = self.model, self.candidates
        codes = np.unique(candidates.values, return_inverse=True)[1]
        sizes = np.maximum(np.bincount(codes, ~mask), 1)
        scores = ndtri((sizes.cumsum() - sizes / 2) / sizes.sum())[codes]
        scores = scores.clip(-(bound := _MAX_SCORES[not is_point_mass]), bound) / bound
        basis = np.polynomial.legendre.legvander(scores, _DEGREE).T.copy()
        if candidates.term_indices:
            basis *= self._slopes / (self.slope or 1)
        else:  # g would give back what it has absorbed of the effect
            totals = model.design.multiply_transposed(basis[1:], model.weights)
            basis[1:] -= model.design.multiply(model.solution.factor.solve(totals))
        ends = candidates.deviations[~mask].min(), candidates.deviations[~mask].max()
        basis = np.vstack([self._slopes * candidates.deviations.clip(*ends), basis])
        (rows, multiple), (others, other_multiple) = (
            thin_rows(np.flatnonzero(each)) for each in (mask, ~mask)
        )
        all_rows = np.append(rows, others)
        counts = np.repeat([multiple, other_multiple], [len(rows), len(others)])
        unit = np.hypot(self.effect_std, self.slope_error * self._deviation_std)
        without, with_rows, mode = [], [], np.eye(len(basis))[0]
        for std in unit * np.array(_PRIOR_MULTIPLES):
            precisions = np.append([0, 0], (np.arange(1, _DEGREE + 1) / std) ** 2)
            evidence, mode = self._fit_effect(others, basis, counts[len(rows) :], precisions, mode)
            without.append(evidence)
            evidence, shared = self._fit_effect(all_rows, basis, counts, precisions, mode)
            effects = shared @ basis
            gain = self.score_best(rows, effects[rows]) - self.score_rows(rows, effects[rows]).sum()
            with_rows.append(evidence + multiple * gain)
        return float(max(with_rows) - max(without))

    def _fit_effect(
        self, rows: Integers, basis: Floats, counts: Floats, precisions: Floats, mode: Floats
    ) -> tuple[float, Floats]:
        """Return Laplace's log marginal likelihood of an effect in `basis`, and its mode.

        Gauss-Newton steps start from `mode`. The first two functions have flat priors.
        """
        columns, step = basis[:, rows], 1e-4 * self.scales[rows]
        coefficients = mode
        best = -np.inf
        for _ in range(_MAX_ITERATIONS):
            effects = coefficients @ columns
            score = float(
                counts @ self.score_rows(rows, effects) - precisions @ coefficients**2 / 2
            )
            if score < best:
                coefficients = (coefficients + mode) / 2
                continue
            gain, best, mode = score - best, score, coefficients
            residuals = self.standardize_residuals(rows, effects).clip(-1e6, 1e6)
            slopes = (
                residuals - self.standardize_residuals(rows, effects + step).clip(-1e6, 1e6)
            ) / step
            weights = (_DF + 1) / (_DF + residuals**2) if self.is_continuous else 1.0
            weighted = columns * (counts * slopes * weights * (np.abs(residuals) < _MAX_RESIDUAL))
            inverse = invert((weighted * slopes) @ columns.T + np.diag(precisions))
            if gain < _TOLERANCE:
                break
            coefficients = mode + inverse @ (weighted @ residuals - precisions * mode)
        return best + np.linalg.slogdet(inverse[2:, 2:] * precisions[2:])[1] / 2, mode

    def score_best(self, rows: Integers, effects: Floats) -> float:
        """Return the best total among `effects`, each exact or as spread as the inliers' are."""
        stds = 0.0, self.effect_std
        return max(float(self.score_rows(rows, effects, std).sum(axis=-1).max()) for std in stds)

    def standardize_residuals(self, rows: Integers, effects: Any, std: float = 0.0) -> Floats:
        predictor = self._typical[rows] + effects
        residuals = self._compute_residuals(rows, predictor, std)
        if not (other_effects := self._other_effects[rows]).any():
            return residuals
        for fraction in _OTHER_FRACTIONS:
            rival = self._compute_residuals(rows, predictor + fraction * other_effects, std)
            residuals = np.where(np.abs(rival) < np.abs(residuals), rival, residuals)
        return residuals

    def _compute_residuals(self, rows: Integers, predictor: Floats, std: float) -> Floats:
        model = self.model
        if self.is_continuous:
            return (model.y[rows] - predictor) / np.hypot(self.scales[rows], std)
        residuals = model.family.compute_deviance_residuals(model.y[rows], predictor, rows)  # type: ignore[attr-defined]
        return residuals / np.hypot(1, std / self.scales[rows])

    def score_rows(self, rows: Integers, effects: Any, std: float = 0.0) -> Floats:
        """Return each row's log likelihood, where its effect has the standard deviation `std`."""
        squares = (
            np.minimum(np.abs(self.standardize_residuals(rows, effects, std)), _MAX_RESIDUAL) ** 2
        )
        log_inflation = np.log1p((std / self.scales[rows]) ** 2) / 2
        if self.is_continuous:
            return -(_DF + 1) / 2 * np.log1p(squares / _DF) - log_inflation
        return -squares / 2 - log_inflation

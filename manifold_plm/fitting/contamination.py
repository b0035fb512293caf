"""The one rule for wrong x: a value is wrong only if that explains its row's y best.

If x is wrong, y looks as though x had been typical for its t. From a pilot fit without the
candidate rows, that hypothesis must beat both a linear and a smooth effect in likelihood.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.ties import is_nested
from manifold_plm.families.noise import OUTLIER_THRESHOLD
from manifold_plm.fitting.candidates import (
    INLIER_RADIUS,
    Candidates,
    keep_identified,
    measure_separation,
)
from manifold_plm.fitting.effect_likelihood import EffectLikelihood, thin_rows
from manifold_plm.fitting.irls import MixedModel
from manifold_plm.robust.location import median
from manifold_plm.robust.scales import normalised_mad

# A linear effect may have these multiples of the pilot's slope, whose sign may be wrong.
_SLOPE_MULTIPLES = np.append([0, 1.1, 1.3, 2], np.outer([1, -1], np.geomspace(1e-4, 1, 24)))
# The fractions of a tail that may be wrong. Fewer are outliers among their peers.
_WRONG_FRACTIONS = np.array([0.5, 0.8, 1 - 1e-9])
# Hypotheses nearly tie within this log likelihood, and then differ by this many standard errors.
_TIE_MARGIN, _MIN_DISAGREEMENT = 3.0, 3.0
# A few rows often line up by chance, so they get the margin of this many, and not their own log n.
_MIN_MARGIN_ROWS = 200
# Below this fraction of the noise, an effect may vanish in its tail by any slight interaction, so y
# is discounted as evidence.
_FAINT_EFFECT = 0.35
# Correct values may form clusters too, so their separation counts for at most this log likelihood.
_MAX_SEPARATION = 12.0


@dataclass(frozen=True)
class Verdict:
    """The decision about some rows of one column.

    Attributes
    ----------
    candidates : Candidates
    rows : ndarray of bool
    is_wrong : bool
    rival : tuple or None
        The slope and its error under the other hypothesis, if that is as likely and disagrees.
    """

    candidates: Candidates
    rows: Mask
    is_wrong: bool
    rival: tuple[float, float] | None


def examine_candidates(model: MixedModel, candidates: list[Candidates]) -> list[Verdict]:
    """Judge each column's candidate rows, from the pilot fit in `model`."""
    slopes = [_compute_slopes(model, each) for each in candidates]
    typical = _predict_typical(model, candidates)
    far_effects = [
        slope * each.deviations * each.is_far
        for each, slope in zip(candidates, slopes, strict=True)
    ]
    # A column that is not examined, such as an interaction, may be wrong where its source is.
    x, excess = model.data.x, np.zeros(len(model.y))
    for column in set(range(len(x))) - {each.column for each in candidates}:
        included = x[column, model.is_included]
        excess += model.beta[column] * (x[column] - x[column].clip(included.min(), included.max()))
    verdicts = []
    for index, (each, slope) in enumerate(zip(candidates, slopes, strict=True)):
        others = sum((own for k, own in enumerate(far_effects) if k != index), excess)
        likelihood = EffectLikelihood(model, each, slope, typical - excess, others)
        test = _ColumnTest(likelihood, [other for other in candidates if other is not each])
        tested = [test.judge(rows) for rows in test.propose_sets()]
        if tested:
            verdicts.append(max(tested, key=lambda pair: pair[0])[1])
    return verdicts


def _compute_slopes(model: MixedModel, candidates: Candidates) -> Any:
    """Return the derivative of the linear predictor by the column, in its standardized unit."""
    slopes: Any = 0.0 if candidates.column is None else model.beta[candidates.column]
    for index in candidates.term_indices:
        unit = candidates.unit / model.design.terms[index].multiplier_unit
        slopes = slopes + unit * model.design.evaluate_term(index, model.coefficients)
    return slopes


def _predict_typical(model: MixedModel, candidates: list[Candidates]) -> Floats:
    """Return the linear predictor with each far value replaced by a typical one."""
    x, design = model.data.x.copy(), model.design
    multipliers = [1.0 if term.multipliers is None else term.multipliers for term in design.terms]
    for each in candidates:
        if each.column is not None:
            own, is_huge = x[each.column], np.abs(each.deviations) > 1e6
            x[each.column] = np.where(
                is_huge, median(own[~each.is_far]), own - each.deviations * each.is_far
            )
        for index in each.term_indices:
            term = design.terms[index]
            value = (median(each.values[~each.is_far]) - term.smooth.origin) / term.multiplier_unit
            multipliers[index] = np.where(each.is_far, value, multipliers[index])
    values = (m * design.evaluate_term(k, model.coefficients) for k, m in enumerate(multipliers))
    return model.coefficients[0] + model.beta @ x + sum(values)


class _ColumnTest:
    """The sets of one column's values that may be wrong, and the verdict on each."""

    def __init__(self, likelihood: EffectLikelihood, others: list[Candidates]) -> None:
        self._likelihood, self._others = likelihood, others
        self._model, self._candidates = likelihood.model, likelihood.candidates

    def propose_sets(self) -> Iterator[Mask]:
        """Yield the point mass, and the farthest rows that the pilot's slope does not explain."""
        likelihood, candidates, model = self._likelihood, self._candidates, self._model
        unexplained, gross = [], []
        for deviations in (candidates.deviations, -candidates.deviations):
            side = np.flatnonzero((deviations > 0) & candidates.is_far)
            side = side[np.argsort(-deviations[side], kind="stable")]
            effects = likelihood.effects[side]
            gains = likelihood.score_rows(side, 0.0, likelihood.effect_std)
            gains -= likelihood.score_rows(side, effects)
            odds = np.logaddexp(
                np.log1p(-_WRONG_FRACTIONS)[:, None], np.log(_WRONG_FRACTIONS)[:, None] + gains
            )
            totals = odds.cumsum(axis=1).max(axis=0) + self._compute_occam_factors(side)
            if totals.max(initial=0) > self._get_margin(side[:1]) / 2 - _TIE_MARGIN / 2:
                unexplained.append(side[: totals.argmax() + 1])
            if likelihood.is_continuous:  # the farthest rows of which over a third are outliers
                sizes = np.abs(likelihood.standardize_residuals(side, effects))
                votes = np.where(sizes > OUTLIER_THRESHOLD, 2, -1).cumsum()
                gross.append(side[: np.append(0, votes).argmax()])
        sets = [np.concatenate([np.empty(0, int), *unexplained]), *gross]
        masks = [
            np.isin(candidates.values, candidates.values[rows]) & candidates.is_far
            for rows in sets
            if len(rows)
        ]
        # A value that some level of a factor always has, as in an interaction, stays in the pilot.
        excluded = candidates.is_point_mass & ~model.is_included
        if 2 * np.count_nonzero(excluded) > np.count_nonzero(candidates.is_point_mass):
            masks.append(excluded)
        for mask in {mask.tobytes(): mask for mask in masks if mask.any()}.values():
            if (mask := keep_identified(model.data.x, mask)).any():
                yield mask

    def judge(self, mask: Mask) -> tuple[float, Verdict]:
        """Return by how much "these values are wrong" beats the rest and its margin."""
        likelihood = self._likelihood
        candidates, all_rows = self._candidates, np.flatnonzero(mask)
        rows, multiple = thin_rows(all_rows)
        wrong = multiple * self._score_wrong(rows)
        departures = (1 - _SLOPE_MULTIPLES) * likelihood.slope / likelihood.slope_error
        linear = likelihood.score_rows(rows, np.outer(_SLOPE_MULTIPLES, likelihood.effects[rows]))
        linear = multiple * linear.sum(axis=1) - departures**2 / 2
        # A slope that these rows determine alone is a coincidence if it also suits the others.
        occam = self._compute_occam_factors(all_rows)[-1] * candidates.is_far[rows].mean()
        lead = occam - self._get_margin(rows)
        if max(wrong - linear.max(), 0) + lead < -_TIE_MARGIN:
            return -np.inf, Verdict(candidates, mask, False, None)
        design_effect = self._compute_design_effect(all_rows)
        lead += (wrong - linear.max()) / (design_effect + self._compute_shared_error(all_rows))
        if lead > -_TIE_MARGIN:
            lead = min(lead, self._compare_with_smooth(mask, wrong, design_effect))

        rival = None
        if abs(lead) < _TIE_MARGIN and (column := candidates.column) is not None:
            without = slope, error = self._model.beta[column], likelihood.slope_error
            with_rows = slope * _SLOPE_MULTIPLES[linear.argmax()], error / np.exp(occam)
            chosen, other = (without, with_rows) if lead > 0 else (with_rows, without)
            rival = other if abs(chosen[0] - other[0]) > _MIN_DISAGREEMENT * chosen[1] else None
        return lead, Verdict(candidates, mask, lead > 0, rival)

    def _compare_with_smooth(self, mask: Mask, wrong: float, design_effect: float) -> float:
        """Return by how much the log likelihood `wrong` beats a smooth effect and its margin."""
        likelihood = self._likelihood
        values, counts = np.unique(self._candidates.values, return_counts=True)
        indices = values.searchsorted(np.unique(self._candidates.values[mask]))
        separation = min(measure_separation(self._candidates, mask), _MAX_SEPARATION)
        lead = (wrong - likelihood.score_smooth(mask, len(indices) == 1)) / design_effect
        if len(indices) > 1:  # choosing both ends of the set costs twice the log of its size
            lead *= min(likelihood.effect_std / (_FAINT_EFFECT * likelihood.noise), 1) ** 2
            choice_count = float(len(indices))
        else:  # a point mass is no sign of a sentinel where the adjacent values repeat too
            adjacent = np.pad(counts, 1)[[indices[0], indices[0] + 2]].max()
            choice_count = 1 + (adjacent - 1) * np.exp(-separation)
        return float(lead + separation - _TIE_MARGIN - 2 * np.log(choice_count))

    def _score_wrong(self, rows: Integers) -> float:
        """Return the log likelihood of `rows` if their values are wrong."""
        likelihood = self._likelihood
        effects, is_above = likelihood.effects[rows], self._candidates.deviations[rows] > 0
        # The true values may be unlike the others on average, and spread less.
        offsets = likelihood.effect_std * np.linspace(-0.5, 0.5, 5)[:, None]
        # Values to which a constant was added still tell the true ones apart.
        means = np.bincount(1 * is_above, effects) / np.maximum(np.bincount(1 * is_above), 1)
        shifted = effects - means[1 * is_above]
        best = likelihood.score_best(rows, np.vstack([offsets + 0 * effects, offsets + shifted]))
        if likelihood.is_continuous and 1 < len(rows) < len(likelihood.effects) / 2:
            # A minority that lies together, and far from the fit in y, is wrong in x and y.
            residuals = likelihood.standardize_residuals(rows, effects) * likelihood.scales[rows]
            deviations = self._candidates.deviations[rows]
            errors = np.hypot(likelihood.scales[rows], likelihood.slope_error * deviations)
            centre, spread = median(residuals), normalised_mad(residuals)
            is_bend = 0 < -centre / (median(effects) or 1) < 1
            if abs(centre) > OUTLIER_THRESHOLD * max(median(errors), spread) and not is_bend:
                cluster = float(likelihood.score_rows(rows, effects + centre).sum())
                best = max(best, cluster - np.log(len(likelihood.effects)) / 2)
        return best

    def _compute_occam_factors(self, rows: Integers) -> Floats:
        """Return the log of the factor by which the first rows shrink the error of the slope."""
        unit = self._likelihood.slope_error / self._likelihood.noise
        ratios = (unit * self._candidates.deviations[rows]).clip(-1e100, 1e100)
        return np.log1p(np.cumsum(ratios**2)) / 2

    def _compute_shared_error(self, rows: Integers) -> float:
        """Return the variance of the pilot's error in a sum over `rows`, over the noise's."""
        model = self._model
        # That of g is large at a station that the pilot left out.
        weights = np.zeros(len(model.y))
        weights[rows] = 1
        totals = model.design.multiply_transposed(
            weights[None], weights * (not self._candidates.term_indices)
        )
        dispersion = model.solution.dispersion[0, 0]
        shared = np.sum(model.solution.factor.whiten(totals) ** 2) * dispersion
        # The other slopes err too. A value beyond this bound is judged wrong instead.
        for other in self._others:
            if other.column is not None:
                bound = 2 * INLIER_RADIUS * other.scale
                variance = abs(model.instruments.covariate_loadings[other.column, other.column])
                shared += (
                    other.deviations[rows].clip(-bound, bound).sum() ** 2 * variance * dispersion
                )
        return float(shared / len(rows) / self._likelihood.noise**2)

    def _compute_design_effect(self, rows: Integers) -> float:
        """Return how many dependent rows say as much as one independent row would."""
        likelihood, model, inliers = self._likelihood, self._model, self._likelihood.inliers
        residuals = (model.working.response - model.linear_predictor) / likelihood.scales
        residuals = residuals[inliers].clip(-OUTLIER_THRESHOLD, OUTLIER_THRESHOLD)
        residuals -= residuals.mean()
        excesses = [0.0]
        for codes in (*model.data.blockings, *model.data.sites):
            sums, counts = np.bincount(codes[inliers], residuals), np.bincount(codes[inliers])
            correlation: Any = (sums @ sums / (residuals @ residuals + 1e-100) - 1) * len(inliers)
            correlation /= max(counts @ (counts - 1), 1)
            if is_nested(self._candidates.values, codes):  # a site is one observation of such an x
                correlation = 1.0
            own = np.bincount(codes[rows])
            excesses.append(correlation * (own @ own / len(rows) - 1))
        return float(1 + max(excesses))

    def _get_margin(self, rows: Integers) -> float:
        """Return ½ log n for the fraction of wrong values, and as much again for where they begin.

        Among many columns some look wrong by chance, so choosing one costs the log of their number.
        """
        values = self._candidates.values[rows]
        power = 0.5 if len(values) > 1 and np.ptp(values) == 0 else 1
        term_count = max(len(self._model.data.linear_terms), 1)
        return float(
            np.log(max(len(self._likelihood.effects), _MIN_MARGIN_ROWS) ** power * term_count)
        )

"""Values of x that may be wrong, judged by x alone: those far out, and a point mass."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import rel_entr, stdtrit

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.identify import SPARE_ROWS
from manifold_plm.data.ties import is_nested
from manifold_plm.fitting.irls import MixedModel
from manifold_plm.robust.location import median
from manifold_plm.robust.scales import compute_nonzero_mad
from manifold_plm.rowwise import products
from manifold_plm.solver.cholesky import Cholesky
from manifold_plm.solver.reml import NormalEquations

# The fraction of normally distributed rows that the pilot fit leaves out, over all columns.
_TAIL_FRACTION = 0.0125
# The scale of a column has this fraction of its rows as degrees of freedom: a MAD has an efficiency
# of 0.37, and this one starts from half of the rows.
_SCALE_DF_FRACTION = 0.37 / 2
# The inliers of a column lie within this many of their own scales.
INLIER_RADIUS = 2.5
_MAX_TRIM_COUNT = 10
_QUANTILE_COUNT = 4096  # these stand for all values of a column
# If neighbours agree in x to within this fraction of its scale, as when x is a property of each
# station, its deviations from a smooth are only that smooth's errors, and x is judged without
# regard to t.
_MIN_CONDITIONAL_SCALE = 0.05
# The pilot leaves out point masses only while it keeps this fraction of the rows.
_MIN_PILOT_FRACTION = 0.1
# Pareto's index of the heaviest tail that correct values may have: their variance is finite.
_TAIL_INDEX = 2.0


@dataclass(frozen=True)
class Candidates:
    """One column that enters the model linearly: of x, as a numeric `by`, or both.

    Attributes
    ----------
    name : str
    values : ndarray of shape (n,)
        As the user gave them.
    column : int or None
        Its index in x.
    term_indices : tuple of int
        The terms that it multiplies.
    unit : float
        Of `deviations`, in that of `values`.
    deviations : ndarray of shape (n,)
        From the value that is typical for each row's t.
    scale : float
        Of the inliers' deviations.
    is_far, is_point_mass : ndarray of shape (n,)
    """

    name: str
    values: Floats
    column: int | None
    term_indices: tuple[int, ...]
    unit: float
    deviations: Floats
    scale: float
    is_far: Mask
    is_point_mass: Mask


def find_candidates(model: MixedModel) -> list[Candidates]:
    """Examine each numeric `by`, and each column of x that is a term and has over two values."""
    data, sample = model.data, model.data.sample
    sources: list[tuple[str, Floats, int | None, float]] = [
        (sample.x_names[j], sample.x[:, j], j, data.units[1 + j])
        for j, *others in data.linear_terms
        if not others
    ]
    multipliers = {}
    for index, term in enumerate(model.design.terms):
        if (column := term.smooth.multiplier_column) is not None:
            multipliers[index] = values = sample.t[:, column]
            if not any(np.array_equal(values, source[1]) for source in sources):
                sources.append((sample.t_names[column], values, None, term.multiplier_unit))
    tail = _TAIL_FRACTION / 2 / max(len(sources), 1)

    marginal, thresholds = [], []
    for name, values, column, unit in sources:
        own = data.x[column] if column is not None else (values / unit).clip(-1e100, 1e100)
        observations = _get_observations(own, data.sites)
        if (point_mass := _find_point_mass(observations)) is not None:
            indices = tuple(k for k, other in multipliers.items() if np.array_equal(values, other))
            is_point_mass = own == point_mass
            deviations, scale = _centre_on_inliers(own, ~is_point_mass)
            thresholds.append(-stdtrit(_SCALE_DF_FRACTION * len(observations), tail))
            is_far = _mark_far(data.x, deviations / scale, thresholds[-1], is_point_mass)
            marginal.append(
                Candidates(
                    name, values, column, indices, unit, deviations, scale, is_far, is_point_mass
                )
            )
    is_conditional = [each.column is not None and _varies_locally(model, each) for each in marginal]
    if any(is_conditional):
        residuals = _residualize_covariates(model, ~get_excluded_rows(model, marginal))
        for index in np.flatnonzero(is_conditional).tolist():
            each = marginal[index]
            deviations, scale = _centre_on_inliers(residuals[each.column], ~each.is_point_mass)
            is_far = _mark_far(data.x, deviations / scale, thresholds[index], each.is_point_mass)
            marginal[index] = replace(each, deviations=deviations, scale=scale, is_far=is_far)
    return marginal


def _get_observations(values: Floats, sites: list[Integers]) -> Floats:
    """Return the `values`, or one for each site if they are a property of some term's sites."""
    for codes in sites:
        if is_nested(values, codes):
            return values[np.unique(codes, return_index=True)[1]]
    return values


def _mark_far(x: Floats, scores: Floats, threshold: float, is_point_mass: Mask) -> Mask:
    """Mark `scores` beyond the `threshold`, except a value that a level of a factor always has.

    Such are the zeros of an interaction, without which the pilot could not estimate that level.
    """
    is_far = np.abs(scores) > threshold
    if (is_far & is_point_mass).any():
        is_far &= ~is_point_mass | keep_identified(x, is_point_mass)
    return is_far


def _varies_locally(model: MixedModel, candidates: Candidates) -> bool:
    """Whether the column differs between rows that are neighbours in each of the terms."""
    for term in model.design.terms:
        order = np.argsort(term.binning.codes) if term.partition is None else term.partition.order
        order = order[~candidates.is_point_mass[order]]
        pairs = np.arange(0, len(order) - 1, 1 + len(order) // _QUANTILE_COUNT)
        differences = candidates.deviations[order[pairs + 1]] - candidates.deviations[order[pairs]]
        if median(np.abs(differences)) < _MIN_CONDITIONAL_SCALE * candidates.scale:
            return False
    return True


def get_excluded_rows(model: MixedModel, candidates: list[Candidates]) -> Mask:
    """Return the rows that the pilot fit leaves out."""
    x, excluded = model.data.x, np.zeros(len(model.y), bool)
    stride = 1 + len(excluded) // _QUANTILE_COUNT  # full rank in some rows implies it in all
    for each in candidates:
        excluded |= each.is_far
    for each in sorted(candidates, key=lambda each: np.count_nonzero(each.is_point_mass)):
        is_kept = ~(excluded | each.is_point_mass)
        if each.is_point_mass.any() and np.mean(is_kept) >= _MIN_PILOT_FRACTION:
            # The zeros of an interaction are a point mass without which columns are collinear.
            if (rank := _compute_rank(x[:, ::stride], is_kept[::stride])) < len(x):
                rank = _compute_rank(x, is_kept)
            if rank == len(x) or rank == _compute_rank(x, ~excluded):
                excluded = ~is_kept
    return keep_identified(x, excluded)


def _compute_rank(x: Floats, rows: Mask) -> int:
    """Return the rank of the columns that vary in `rows`, plus the number of the others."""
    if not rows.any():
        return 0
    kept = x.compress(rows, axis=1)
    kept -= kept.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(kept, axis=1)
    kept /= norms[:, None] + 1e-300
    gram = kept @ kept.T + np.diag(np.ptp(kept, axis=1) == 0)
    return int(np.linalg.matrix_rank(gram, tol=1e-10, hermitian=True))


def keep_identified(x: Floats, excluded: Mask) -> Mask:
    """Return those `excluded` rows without which every coefficient can still be estimated."""
    if not excluded.any() or np.count_nonzero(~excluded) < 2 * len(x) + SPARE_ROWS:
        return np.zeros(len(excluded), bool)
    for column in x:
        kept = column[~excluded]
        if kept.min() == kept.max():
            excluded = excluded & (column == kept[0])
    return excluded


def measure_separation(candidates: Candidates, mask: Mask) -> float:
    """Return the log likelihood ratio against the values in `mask` being the column's own tail.

    Such a tail has a falling density, and no wider gaps than Pareto's distribution.
    """
    total, edge = 0.0, INLIER_RADIUS * candidates.scale
    for deviations in (candidates.deviations, -candidates.deviations):
        if not (is_tested := mask & (deviations > edge)).any():
            continue
        rows = np.flatnonzero(deviations > edge)
        rows = rows[np.unique(candidates.values[rows], return_index=True)[1]]
        tail = np.append(np.sort(deviations[rows])[::-1], edge)
        # By Rényi's representation these are standard exponential; later ones pay for the search.
        ranks = np.arange(1, len(tail))
        spacings = _TAIL_INDEX * (ranks * np.log(tail[:-1] / tail[1:]) - np.log(ranks))
        gap = spacings.max(where=tail[:-1] >= deviations[is_tested].min(), initial=0)
        centre = median(deviations[is_tested])
        counts = np.histogram(tail[:-1], [edge, (edge + centre) / 2, centre])[0]
        dip = rel_entr(counts, counts.mean()).sum() if counts[1] > counts[0] else 0.0
        total += max(gap, dip)
    return total


def _residualize_covariates(model: MixedModel, is_used: Mask) -> Floats:
    """Return x less its smooth on t, fitted to the rows that are used."""
    design, x, weights = model.design, model.data.x, model.data.sample.weights * is_used
    gram, scores = design.compute_gram(weights), design.multiply_transposed(x, weights)
    squares, df = products(x, x, weights), np.count_nonzero(is_used) - 1
    model.fit_covariates(NormalEquations(gram, scores, scores, squares, float(df)))
    assert model.covariate_model is not None
    variances = len(x) * model.covariate_model.solution.factor.variances
    return x - design.multiply(Cholesky(gram, variances).solve(scores))


def _find_point_mass(x: Floats) -> float | None:
    """Return the value whose repeats have most influence on β, or NaN. None if x has two values."""
    ordered = np.sort(x)
    starts = np.append(0, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    if len(starts) <= 2:
        return None
    if len(starts) == len(x):
        return np.nan
    values, counts = ordered[starts], np.diff(starts, append=len(x))
    others = ordered[ordered != values[counts.argmax()]]  # a sentinel may fill most of the column
    centre = median(others)
    distances = np.minimum(
        np.abs(values - centre) / compute_nonzero_mad(others - centre), INLIER_RADIUS
    )
    influences = (counts - 1) * (1 + distances**2)
    # Most rows of a sentinel are wrong, so amid rounded values it has twice its neighbours' count.
    influences[1:-1] *= counts[1:-1] > counts[:-2] + counts[2:]
    return float(values[influences.argmax()]) if influences.any() else np.nan


def _centre_on_inliers(x: Floats, is_used: Mask) -> tuple[Floats, float]:
    """Return x less the median of its inliers among the rows used, and their scale.

    A third of the rows far out would double a MAD and hide behind it. So the inliers start from the
    shortest half of the values, and are trimmed until they are stable.
    """
    ordered = np.sort(x[is_used])
    if len(ordered) > _QUANTILE_COUNT:
        ordered = ordered[np.rint(np.linspace(0, len(ordered) - 1, _QUANTILE_COUNT)).astype(int)]
    half = len(ordered) // 2
    first = (ordered[half:] - ordered[: len(ordered) - half]).argmin()
    centre, inliers = float(ordered[first] + ordered[first + half]) / 2, ordered
    for _ in range(_MAX_TRIM_COUNT):
        scale, count = compute_nonzero_mad(inliers - centre), len(inliers)
        inliers = ordered[np.abs(ordered - centre) <= INLIER_RADIUS * scale]
        centre = float(inliers[(len(inliers) - 1) // 2] + inliers[len(inliers) // 2]) / 2
        if abs(count - len(inliers)) <= _TAIL_FRACTION * count:
            break
    return x - centre, scale

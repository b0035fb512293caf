"""The fit of all rows, in which a wrong x is missing: regression calibration with indicators.

A fit of the complete rows comes first. It gives the weights of the others, as in Dagenais's
weighted least squares for incomplete observations.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from manifold_plm.arrays import Floats, Integers, Mask
from manifold_plm.data.responses import IDENTITY
from manifold_plm.data.sample import Sample
from manifold_plm.data.subsets import take_columns, take_rows
from manifold_plm.data.ties import is_nested
from manifold_plm.families.distribution import MEAN_RULE, Distribution
from manifold_plm.families.registry import transform_response
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.fitting.imputation import Imputation, Sentinel
from manifold_plm.fitting.wrong_values import WrongValues, get_column, get_multiplier_columns
from manifold_plm.robust.regression import invert
from manifold_plm.robust.scales import compute_nonzero_mad
from manifold_plm.rowwise import products

# A column whose values in the wrong rows are this improbable was computed from the wrong column.
_LINK_PROBABILITY = 1e-3
# Below this relative weight, the ridge of the normal equations would bias an indicator's effect.
_MIN_WEIGHT = 1e-6
# With fewer rows, a sentinel's effect would be mostly noise, or infinite for a 0/1 response.
_MIN_INDICATOR_ROWS = 10

type Fit = Callable[[Sample], Estimate]


def fit_all_rows(
    sample: Sample, wrong_values: Sequence[WrongValues], complete: Estimate, fit: Fit, smooth: Fit
) -> Estimate:
    """Impute the `wrong_values` and `fit` all rows, given the estimate from the `complete` rows.

    `smooth` fits a column of x. Neither function searches for wrong values.
    """
    is_complete = ~np.any([each.rows for each in wrong_values], axis=0)
    linked = [_find_linked_columns(sample, each, is_complete) for each in wrong_values]
    columns = np.unique(np.concatenate(linked))
    indices = [columns.searchsorted(each) for each in linked]
    is_missing = np.zeros((len(is_complete), len(columns)), bool)
    for each, own in zip(wrong_values, indices, strict=True):
        is_missing[:, own] |= each.rows[:, None]
    imputation = _fit_imputation(take_rows(sample, is_complete), columns, complete, smooth)
    x, t, variances = imputation.impute_values(sample.x, sample.t, is_missing)
    sample = replace(sample, x=x, t=t)
    weights = _compute_weights(sample, wrong_values, complete, is_complete, variances)
    sample = replace(sample, imputation_weights=weights)

    # Sentinels that mark the same rows, as when an instrument fails, share an indicator.
    marked = {
        each.rows.tobytes(): each
        for each in wrong_values
        if each.sentinel is not None and np.count_nonzero(each.rows) >= _MIN_INDICATOR_ROWS
    }.values()
    estimate = fit(_append_indicators(sample, marked))
    effects = dict(zip(marked, estimate.beta[x.shape[1] :].tolist(), strict=True))
    if complete.distribution is not None:
        means = sample.link.inverse(x @ estimate.beta[: x.shape[1]] + estimate.g + sample.offset)
        for each in marked:
            shifts = sum(effect * other.rows for other, effect in effects.items())
            arguments = sample, means * np.exp(shifts), each.rows, complete.distribution
            effects[each] += _compute_total_correction(*arguments)
    sentinels = tuple(
        Sentinel(each.column, each.sentinel, own, effects.get(each, 0.0))
        for each, own in zip(wrong_values, indices, strict=True)
        if each.sentinel is not None
    )
    wrong_x: dict[str, Mask] = {}
    for each in wrong_values:
        wrong_x[each.name] = each.rows | wrong_x.get(each.name, False)
    assert complete.noise is not None and estimate.noise is not None
    return replace(
        _keep_slopes(estimate, x.shape[1]),
        # The limits for a new response describe complete rows.
        noise=replace(complete.noise, scale=estimate.noise.scale),
        distribution=complete.distribution,
        wrong_x=wrong_x,
        imputed_sample=replace(
            sample,
            offset=sum((effects[each] * each.rows for each in marked), sample.offset),
            imputation=replace(imputation, sentinels=sentinels),
        ),
    )


def _compute_total_correction(
    sample: Sample, means: Floats, rows: Mask, distribution: Distribution
) -> float:
    """Return the log of the factor that gives the `means` of imputed `rows` the total of their y.

    The fit rejects their high counts as it does those of complete rows, which vary much less.
    """
    y, means = sample.y[rows], means[rows]
    inflation = np.asarray(sample.imputation_weights)[rows] ** -0.5
    weights = sample.weights[rows] * MEAN_RULE.compute_weights(distribution, y, means, inflation)
    return float(np.log(weights @ y / (weights @ means))) if weights @ y > 0 else 0.0


def _find_linked_columns(sample: Sample, wrong: WrongValues, is_complete: Mask) -> Integers:
    """Return the wrong column and those computed from it, such as its interactions.

    In the wrong rows those are constant, or lie outside their range in the complete rows.
    """
    count, linked = np.count_nonzero(wrong.rows), [wrong.column]
    for column in [*range(sample.x.shape[1]), *get_multiplier_columns(sample).values()]:
        values = get_column(sample, column)
        own, others = values[wrong.rows], values[is_complete]
        low, high = others.min(), others.max()
        if np.isin(others, [low, high]).all() and np.isin(own, [low, high]).all():
            continue
        excess = np.maximum(low - own, own - high)
        # Either extreme of exchangeable rows is a wrong row with the probability of their fraction.
        chance = (2 * count / (2 * count + len(others))) ** np.count_nonzero(excess > 0)
        if np.ptp(own) == 0:
            chance = min(chance, np.mean(others == own[0]) ** (count - 1))
        if chance < _LINK_PROBABILITY or excess.max() > high - low:
            linked.append(column)
    return np.unique(linked)


def _fit_imputation(
    sample: Sample, columns: Integers, complete: Estimate, smooth: Fit
) -> Imputation:
    """Regress the `columns` of a `sample` of complete rows on its terms and its other columns."""
    width, t = sample.x.shape[1], sample.t.copy()
    effects = np.append(complete.beta, np.zeros(t.shape[1]))
    for index, column in get_multiplier_columns(sample).items():
        if column in columns:
            term = sample.smooths[index]
            t[:, column - width] = term.origin + 1
            values = complete.g_hat.select_term(term.name).evaluate(t)[0]
            effects[column] = np.copysign(np.sqrt(np.mean(values**2)), values.mean())
            t[:, column - width] = term.origin  # which takes the term out of the regressions
    is_regressor = ~np.isin(np.arange(width), columns)
    regressors = replace(
        take_columns(sample, is_regressor), t=t, family="gaussian", quantile=None, offset=0.0
    )
    fits = [smooth(replace(regressors, y=get_column(sample, j).copy())) for j in columns]
    slopes = np.zeros((width, len(columns)))
    slopes[is_regressor] = np.transpose([each.beta for each in fits])
    residuals = np.array([each.resid * each.inflation**2 for each in fits])  # leave-one-out
    functions = tuple(each.g_hat for each in fits)
    covariance = residuals @ residuals.T / len(t)
    return Imputation(columns, functions, slopes, covariance, effects[columns])  # type: ignore[arg-type]


def _compute_weights(
    sample: Sample,
    wrong_values: Sequence[WrongValues],
    complete: Estimate,
    is_complete: Mask,
    variances: Floats,
) -> Floats:
    """Return each row's weight relative to a complete row's: the inverse of its error variance.

    The imputed rows also share the error of the imputation, which the sandwich covariance cannot
    see. So their weights are scaled to add up to less than those of the complete rows.
    """
    fitted = sample.x @ complete.beta + complete.g_hat.evaluate(sample.t)[0]
    residuals = transform_response(sample) - fitted
    scale = compute_nonzero_mad(residuals[is_complete])
    # A link is linear only over about one unit, and larger errors would attenuate the slopes.
    ratios = 1 + variances * (sample.link is not IDENTITY)
    if complete.distribution is not None:  # an unknown x multiplies the mean by a lognormal factor
        means = sample.link.inverse(fitted + sample.offset)
        precisions = np.maximum(means**2 / complete.distribution.compute_variance(means), 1)
        ratios = 1 + np.expm1(np.minimum(variances, 100)) * precisions
    for each in wrong_values:
        ratio = np.mean((residuals[each.rows] / scale).clip(-1e50, 1e50) ** 2)
        ratio = 1 + (ratio - 1) * _count_rows_per_value(sample, each, is_complete)
        ratios[each.rows] = np.maximum(ratios[each.rows], ratio)
    return np.where(is_complete, 1, np.maximum(is_complete.mean() / ratios, _MIN_WEIGHT))


def _count_rows_per_value(sample: Sample, wrong: WrongValues, is_complete: Mask) -> float:
    """Return how many wrong rows share one unknown value, as at a station with its elevation."""
    values, count = get_column(sample, wrong.column)[is_complete], 1.0
    for term in sample.smooths:
        codes = np.unique(sample.t[:, term.reads], axis=0, return_inverse=True)[1]
        if is_nested(values, codes[is_complete]):
            count = max(count, float(np.bincount(codes[wrong.rows])[codes[wrong.rows]].mean()))
    return count


def _append_indicators(sample: Sample, marked: Collection[WrongValues]) -> Sample:
    """Return `sample` with a further column of x for the rows of each sentinel."""
    names = [f"{each.name} == {each.sentinel:g}" for each in marked]
    terms = {name: (sample.x.shape[1] + index,) for index, name in enumerate(names)}
    return replace(
        sample,
        x=np.column_stack([sample.x, *(each.rows for each in marked)]),
        x_names=(*sample.x_names, *names),
        terms=sample.terms and sample.terms | terms,
    )


def _keep_slopes(estimate: Estimate, count: int) -> Estimate:
    """Return the estimate of the first `count` slopes, whose errors still allow for the others."""
    assert estimate.system is not None and estimate.smoothing_error is not None
    eta, weights, error = estimate.eta.T, estimate.system.weights, estimate.smoothing_error
    loadings = (invert(products(eta, eta, weights)) @ eta)[:count]
    return replace(
        estimate,
        beta=estimate.beta[:count],
        eta=(invert(products(loadings, loadings, weights)) @ loadings).T,
        smoothing_error=replace(error, loadings=error.loadings[:, :count]),
    )

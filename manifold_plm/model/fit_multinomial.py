"""The fit of ``family="multinomial"``.

A binomial fit of each class against the rest chooses its bases and their priors, and the joint
equations are solved on those. A second round repeats both, with the other classes as an offset.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, log_softmax

from manifold_plm.arrays import Floats
from manifold_plm.data.clusters import one_column
from manifold_plm.data.columns import quote
from manifold_plm.data.new_data import NewData
from manifold_plm.data.sample import Sample
from manifold_plm.data.subsets import take_rows
from manifold_plm.errors import ConvergenceWarning, InputError
from manifold_plm.fitting.multinomial import MultinomialEquations
from manifold_plm.inference.likelihood import FitStatistics
from manifold_plm.inference.outline import outlines_of
from manifold_plm.inference.score_noise import get_linearized_fit
from manifold_plm.model.multinomial import Multinomial, compute_class_log_odds
from manifold_plm.model.predictor import Predictor
from manifold_plm.model.result import Result
from manifold_plm.model.summarise import COV_TITLES, TIME_TITLES
from manifold_plm.model.summary import Summary
from manifold_plm.parallel import serial_blas

# More distinct values are a measurement or an identifier, and each would cost two fits.
MAX_CLASSES = 50


def encode_classes(y: Any) -> tuple[Any, list[Any]]:
    """Return the codes of the labels `y`, with NaN for missing ones, and the classes in order."""
    labels = pd.Series(one_column(y, "y"))
    codes, classes = pd.factorize(labels, sort=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The response has {len(classes):,} distinct values, and a multinomial fit takes at "
            f"most {MAX_CLASSES} classes. Merge some, or use another family."
        )
    values = np.where(codes < 0, np.nan, codes)
    is_labelled = isinstance(y, pd.Series | pd.DataFrame)
    return pd.Series(
        values, labels.index, name=labels.name
    ) if is_labelled else values, classes.tolist()


@serial_blas
def fit_multinomial(
    sample: Sample, classes: Sequence[Any], fit_binomial: Callable[[Sample], Result]
) -> Multinomial:
    """Fit a `sample` whose response holds indices of `classes`."""
    if np.ndim(sample.offset):
        raise InputError("A multinomial fit has a predictor for each class. Remove offset().")
    present, codes = np.unique(sample.y.astype(int), return_inverse=True)
    classes, rows = [classes[index] for index in present], NewData(sample.x, sample.t, sample.index)
    if len(classes) < 2:
        raise InputError(
            f"{sample.y_name!r} has one class, {classes[0]!r}; a fit needs two or more."
        )
    sample = replace(sample, y=codes.astype(float), family="binomial")
    if sample.undeclared and np.count_nonzero(np.diff(codes)) < len(classes):
        sample = replace(sample, time_source="declined")  # sorted by class, and so not by time

    def fit_classes(sample: Sample, offsets: Any = None) -> list[Result]:
        return [
            fit_binomial(replace(sample, y=1.0 * (sample.y == index), offset=offset))
            for index, offset in enumerate([0.0] * len(classes) if offsets is None else offsets)
        ]

    fits, sample = fit_classes(sample), replace(sample, robust=False)
    notes = [*dict.fromkeys(note for fit in fits for note in fit.estimate.notes_on_x)]
    if masks := [mask for fit in fits for mask in fit.estimate.wrong_x.values()]:
        # Against the rest, the log odds of a class that lies between others bend, and a correct x
        # can look wrong. So the joint model must confirm it.
        is_suspect = np.any(masks, axis=0)
        subset = take_rows(sample, ~is_suspect)
        fits = fit_classes(subset) if len(np.unique(subset.y)) == len(classes) else []
        if fits and _confirm_wrong_x(subset, fits, take_rows(sample, is_suspect)):
            sample = subset
        else:
            fits, notes = fit_classes(sample), []
    first_round = MultinomialEquations(sample, [fit.estimate for fit in fits])
    first_round.solve()

    linear = first_round.compute_predictors(first_round.coefficients)
    fits = fit_classes(sample, compute_class_log_odds(linear) - linear)
    equations = MultinomialEquations(sample, [fit.estimate for fit in fits])
    if not (converged := equations.solve(linear)):
        message = "The multinomial fit did not converge. Merge rare classes, or use fewer terms."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
        notes.append(message)
    if separated := [
        label for label, fit in zip(classes, fits, strict=True) if fit.estimate.separated
    ]:
        notes.append(
            f"Separation: the covariates rule {quote(separated)} in or out in some rows. An effect "
            "may be any size beyond the one shown, which is finite only by Firth's correction."
        )
    statistics = _compute_statistics(sample, equations, len(rows.t))
    result = _build_result(classes, fits, equations, converged, statistics, notes)
    return replace(result, _rows=rows)


def _compute_statistics(
    sample: Sample, equations: MultinomialEquations, row_count: int
) -> FitStatistics:
    """Rows with a wrong x, which `row_count` includes, count as average ones."""
    codes, linear = sample.y.astype(int), equations.compute_predictors(equations.coefficients)
    log_probabilities = log_softmax(linear, axis=0)[codes, np.arange(len(codes))]
    mean_loss = -np.average(log_probabilities, weights=sample.weights)
    null_loss = entr(np.bincount(codes, sample.weights) / sample.weights.sum()).sum()
    aic = 2 * (row_count * sample.mean_weight * mean_loss + equations.compute_edf())
    return FitStatistics(float(aic), float(1 - mean_loss / null_loss))


def _confirm_wrong_x(sample: Sample, fits: list[Result], candidates: Sample) -> bool:
    """Whether the class frequencies predict `candidates` better than the fit to `sample` does."""
    equations = MultinomialEquations(sample, [fit.estimate for fit in fits])
    equations.solve()
    rows, codes = NewData(candidates.x, candidates.t, None), candidates.y.astype(int)
    linear = [predictor.evaluate(rows)[0] for predictor in _build_predictors(fits, equations)]
    frequencies = np.bincount(sample.y.astype(int)) / len(sample.y)
    gains = log_softmax(linear, axis=0)[codes, np.arange(len(codes))] - np.log(frequencies[codes])
    return bool(gains.sum() < 0)


def _build_predictors(fits: list[Result], equations: MultinomialEquations) -> list[Predictor]:
    predictors = []
    for fit, rows in zip(fits, equations.slices, strict=True):
        beta, of_g = np.split(equations.coefficients[rows].copy(), [len(fit.beta)])
        of_g[0] -= equations.x_means @ beta
        predictor = fit._build_predictor()
        function = replace(predictor.function, coefficients=of_g)
        predictors.append(replace(predictor, beta=beta, function=function))
    return predictors


def _build_result(
    classes: Sequence[Any],
    fits: list[Result],
    equations: MultinomialEquations,
    converged: bool,
    statistics: FitStatistics,
    notes: list[str],
) -> Multinomial:
    variances = [get_linearized_fit(fit._analysis).plausible_variances for fit in fits]
    # The row order may have been taken as time for some classes only.
    main = next((fit for fit in fits if not fit._analysis.dependence.independent), fits[0])
    dependence, sample = main._analysis.dependence, main.sample
    pool, df = None, main.df_resid
    if not dependence.independent:
        pool, df = dependence.pool, max(float(dependence.blocks.max()), 1.0)
    root = _compute_root(equations.compute_covariance(variances, pool))
    p = len(main.beta)
    for rows in equations.slices:  # the constant of uncentred covariates
        root[rows][p] -= equations.x_means @ root[rows][:p]
    predictors = _build_predictors(fits, equations)

    group_count = 0 if sample.groups is None else sample.groups.max() + 1
    errors = COV_TITLES[main.cov_type].format(group_count) + TIME_TITLES.get(sample.time_source, "")
    pairs = list(zip(classes, fits, strict=True))
    facts = {
        "Response": f"{sample.y_name}, as log odds against {classes[0]!r}",
        "Smooth terms": ", ".join(smooth.name for smooth in sample.smooths),
        "Rows": f"{main.nobs:,} used" + f", {sample.n_dropped:,} dropped" * bool(sample.n_dropped),
        "Classes": ", ".join(f"{label} ({fit.sample.y.sum():,.0f})" for label, fit in pairs),
        "Degrees of freedom of g": ", ".join(f"{label} {fit.edf:.1f}" for label, fit in pairs),
        "Standard errors": "for independent rows" if dependence.independent else errors,
    }
    title = "Partly linear fit of the probabilities (multinomial, logit link)"
    return Multinomial(
        *(tuple(classes), main.nobs, converged, main.cov_type, *statistics),
        *(tuple(predictors), root, df, tuple(variances)),
        tuple(_compute_smooth_means(predictor, sample) for predictor in predictors),
        outlines_of(main._analysis),
        Summary(title, facts, pd.DataFrame(), tuple(notes)),
    )


def _compute_smooth_means(predictor: Predictor, sample: Sample) -> dict[str, float]:
    """Return what replaces each excluded smooth term, as `Part.mean` does for a `Result`."""
    means = dict.fromkeys((smooth.name for smooth in sample.smooths), 0.0)
    for smooth in (own for own in sample.smooths if not (own.is_random or own.varies)):
        values = predictor.function.select_term(smooth.name).evaluate(sample.t)[0]
        means[smooth.name] = float(np.average(values, weights=sample.weights))
    return means


def _compute_root(covariance: Floats) -> Floats:
    """Return a matrix whose product with its transpose is `covariance`, which may be singular."""
    scales = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
    sizes, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    return (scales[:, None] * axes * np.sqrt(np.abs(sizes)))[:, sizes > 1e-14]

"""The default estimator from start to finish."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from manifold_plm.arrays import Mask
from manifold_plm.data.columns import quote
from manifold_plm.data.options import Bandwidth
from manifold_plm.data.responses import IDENTITY
from manifold_plm.data.sample import Sample
from manifold_plm.data.subsets import take_rows
from manifold_plm.data.ties import is_nested
from manifold_plm.errors import ConvergenceWarning, InputError
from manifold_plm.fitting import schedule
from manifold_plm.fitting.candidates import find_candidates, get_excluded_rows
from manifold_plm.fitting.completion import fit_all_rows
from manifold_plm.fitting.contamination import Verdict, examine_candidates
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.fitting.irls import MixedModel
from manifold_plm.fitting.report import build_estimate
from manifold_plm.fitting.start import find_gross_rows, start_robustly
from manifold_plm.fitting.working import WorkingData
from manifold_plm.fitting.wrong_values import WrongValues, describe_verdict, list_wrong_values
from manifold_plm.parallel import map_rows, on_threads, serial_blas
from manifold_plm.terms.term import Term, build_term

MAX_BYTES = 12e9
# One sentinel value can hide another, so the remaining rows are examined again, up to this often.
_MAX_EXAMINATIONS = 4
# If the pilot left out rows with under this fraction of the weight, its noise and bases still hold.
_MAX_NEGLIGIBLE_WEIGHT = 0.05


@serial_blas
def estimate_mm(sample: Sample, bandwidth: Bandwidth, n_jobs: int | None = None) -> Estimate:
    """Fit the default estimator, for the sample's family. See `fit`."""
    _check_memory(sample)
    with on_threads(n_jobs):
        if not sample.resists_outliers or sample.imputation is not None:
            estimate = _fit_sample(sample, bandwidth)
        else:
            estimate = _fit_with_wrong_values(sample, bandwidth)
    if not estimate.converged:
        message = (
            f"IRLS did not converge in {schedule.MAX_ITERATIONS} iterations. "
            "Use fewer covariates or terms."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=6)
    return estimate


def _fit_with_wrong_values(sample: Sample, bandwidth: Any) -> Estimate:
    """Fit `sample`, with any wrong values of x treated as missing."""
    wrong_values, notes = list[WrongValues](), list[str | None]()
    is_complete = np.ones(len(sample.y), bool)

    def fit_complete_rows(complete: Sample, examines_x: bool) -> Estimate | None:
        """Return their estimate, or None after adding to `wrong_values`."""
        model, is_gross, verdicts = _fit_pilot(complete, bandwidth, examines_x)
        for verdict in verdicts:
            notes.append(describe_verdict(verdict, model.data.units[0], len(sample.y)))
            if verdict.is_wrong:
                wrong_values.extend(list_wrong_values(sample, is_complete, verdict))
        if any(verdict.is_wrong for verdict in verdicts):
            return None
        verdicts.clear()  # which hold several arrays for each column
        return _finish_fit(model, is_gross, bandwidth)

    complete, examinations = sample, _MAX_EXAMINATIONS
    while (estimate := fit_complete_rows(complete, examinations > 0)) is None:
        is_complete = ~np.any([each.rows for each in wrong_values], axis=0)
        complete, examinations = take_rows(sample, is_complete), examinations - 1
    if wrong_values:
        fit, smooth = (partial(_fit_sample, bandwidth=each) for each in (bandwidth, None))
        estimate = fit_all_rows(sample, wrong_values, estimate, fit, smooth)
    return replace(estimate, notes_on_x=tuple(filter(None, notes)))


def _fit_sample(sample: Sample, bandwidth: Any) -> Estimate:
    """Fit `sample` without a search for wrong values. Imputed rows have their lower weights."""
    weights, weighted = sample.imputation_weights, sample
    if np.ndim(weights):
        weighted = take_rows(sample, np.ones(len(sample.y), bool), weights)
    model, is_gross, _ = _fit_pilot(weighted, bandwidth, False)
    estimate = _finish_fit(model, is_gross, bandwidth)
    return replace(estimate, design_weights=sample.weights * weights)


def _fit_pilot(
    sample: Sample, bandwidth: Any, examines_x: bool
) -> tuple[MixedModel, Mask, list[Verdict]]:
    """Fit the rows whose x is not in doubt. Also return gross rows, and verdicts on the others."""
    bandwidths = (bandwidth or {}) if sample.is_sum else {sample.smooths[0].name: bandwidth}
    terms = map_rows(
        lambda smooth: build_term(sample, smooth, bandwidths.get(smooth.name)),
        sample.smooths,
        len(sample.y),
    )
    _check_site_count(sample, terms)
    model = MixedModel(WorkingData(sample, terms), terms)
    del terms

    # A pilot fit leaves out the rows whose x may be wrong, and then judges them.
    candidates = find_candidates(model) if examines_x else []
    is_excluded = get_excluded_rows(model, candidates)
    model.is_included = ~is_excluded
    start_robustly(model)
    is_gross = find_gross_rows(model) & sample.resists_outliers
    model.is_included &= ~is_gross
    schedule.fit_pilot(model)
    return model, is_gross, examine_candidates(model, candidates) if is_excluded.any() else []


def _finish_fit(model: MixedModel, is_gross: Mask, bandwidth: Any) -> Estimate:
    """Go on from a pilot fit to the solution for all of its rows."""
    sample, is_excluded = model.data.sample, ~(model.is_included | is_gross)
    model.include_rows(~is_gross)
    weights = sample.weights * model.family.linearize(model.y, model.expansion_point).precision
    if weights @ is_excluded > _MAX_NEGLIGIBLE_WEIGHT * weights.sum():
        if sample.link is not IDENTITY:
            model.family = model.family.soften()
        schedule.approach_solution(model)
        model.update_family()
        schedule.adapt_model(model)
    if sample.quantile is not None:
        schedule.adopt_family(model)
        model.update_family()
        schedule.adapt_model(model)
    model.include_rows(np.ones(len(is_gross), bool))
    return build_estimate(model, schedule.iterate_to_solution(model), bandwidth)


def _check_site_count(sample: Sample, terms: list[Term]) -> None:
    """Refuse covariates that take all the degrees of freedom between a term's points or levels."""
    for term in terms:
        if (partition := term.partition) is None:
            codes, sites = term.binning.codes, f"levels of {term.smooth.name}"
        elif term.smooth.by is None and partition.cell_counts[-1] <= 1 + sample.x.shape[1]:
            codes, sites = (
                partition.get_cells(len(partition.cell_counts) - 1)[0],
                f"points of {term.smooth.name}",
            )
        else:
            continue
        count = np.count_nonzero(np.bincount(codes))
        if 1 < count <= 1 + sample.x.shape[1]:
            pairs = zip(sample.x_names, sample.x.T, strict=True)
            if (
                len(names := [name for name, column in pairs if is_nested(column, codes)])
                >= count - 1
            ):
                raise InputError(
                    f"Not identifiable: there is one value of {quote(names)} at each of the "
                    f"{count} {sites}, so that term can take over the effect. Remove one of them."
                )


def _check_memory(sample: Sample) -> None:
    row_count, column_count = sample.x.shape
    # Measured bytes for each row, covariate, coordinate and term.
    required = row_count * (
        200 + 60 * column_count + 40 * sample.t.shape[1] + 40 * len(sample.smooths)
    )
    if required > MAX_BYTES:
        raise InputError(
            f"A fit of {row_count:,} rows and {column_count} covariates would need about "
            f"{required / 1e9:.0f} GB, and the limit is {MAX_BYTES / 1e9:.0f} GB. Fit a random "
            f"sample of at most {int(row_count * MAX_BYTES / required):,} rows, or use fewer "
            "covariates."
        )

"""What the reader of a summary should know before trusting its numbers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from manifold_plm.data.columns import quote
from manifold_plm.data.smooths import joint_space
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.covariance import Covariance
from manifold_plm.inference.places import Places
from manifold_plm.inference.row_order import correlated_in_order, runs_with_t, sorted_by_y
from manifold_plm.inference.variance_components import list_outlying_levels
from manifold_plm.inference.variances import FEWEST_BLOCKS

# With fewer groups or stretches, a 95% interval is over a fifth wider than a normal one.
FEW_BLOCKS = 8
SHORTFALL = 0.02  # of a total: twice what the families for the mean may miss it by
GIVE_TIME = "time stamps (time= or --time)"
DECLINE_TIME = "time=False or --no-time"


def notes(fit: Analysis, covariance: Covariance) -> Iterator[str]:
    """The estimator's own notes, and those on convergence, time and the support of the errors."""
    yield from fit.notes
    if not fit.estimate.converged:
        yield (
            "The fit did not converge, so these numbers may be off. Use fewer covariates or terms."
        )
    for name, labels in list_outlying_levels(fit).items():
        yield (
            f"In {name}, the effects of {quote(labels)} lie far outside those of the other levels. "
            "They are fitted, but left out of the SD and of the limits for new levels. "
            "Check those rows."
        )
    yield from _on_counts(fit)
    yield from _on_order(fit)
    yield from _on_slow_noise(fit)
    if not covariance.dependence.independent:
        yield from _on_support(fit, covariance)


def _on_counts(fit: Analysis) -> Iterator[str]:
    y, weights = fit.sample.y, fit.estimate.design_weights
    if not fit.estimate.robust or y.min() < 0 or (y % 1).any():
        return
    if weights @ fit.resid > SHORTFALL * (weights @ y):
        yield (
            "The response looks like skewed counts. This fit estimates their typical value, whose "
            f"total is {weights @ fit.resid / (weights @ y):.0%} below theirs. For the mean, use "
            'family="negative_binomial" (--family negative_binomial).'
        )


def _on_order(fit: Analysis) -> Iterator[str]:
    if fit.sample.time_source == "rows":
        yield (
            "Residuals are serially correlated, so the order of the rows was taken as time. If "
            f"you have them, give {GIVE_TIME} or groups such as sites (groups= or --groups). "
            f"If the rows are independent, say so with {DECLINE_TIME}."
        )
    elif (
        fit.sample.undeclared
        and correlated_in_order(fit.estimate)
        and sorted_by_y(fit.sample, fit.estimate)
    ):
        yield (
            "The rows seem to be sorted by the response, so they were taken as independent. If "
            f"they are a series, the standard errors may be far too small: give {GIVE_TIME}."
        )


def _on_slow_noise(fit: Analysis) -> Iterator[str]:
    sample = fit.sample
    smooths = [smooth for smooth in sample.smooths if not smooth.is_random]
    if not smooths or (sample.time is None and not sample.undeclared):
        return
    cells = fit.cells
    if len(smooths) < len(sample.smooths):  # rows sorted by a random level are not in order of t
        t = sample.t[:, [column for smooth in smooths for column in smooth.reads]]
        cells = Places(replace(sample, t=t, manifold=joint_space(smooths)), cells.ranks)
    if not runs_with_t(sample, cells):
        return
    if sample.time is None:
        yield (
            "The rows are in order of t. If that is also their order in time, slow noise cannot "
            f"be told from g, which may be too wiggly and its band too narrow: give {GIVE_TIME}. "
            f"If not, say so with {DECLINE_TIME}."
        )
    else:
        yield (
            "Time (time= or --time) and t run together, so slow noise cannot be told from g. "
            "Read g as what happened in this period; its band and the test that it is constant "
            "do not show that it would happen again."
        )


def _on_support(fit: Analysis, covariance: Covariance) -> Iterator[str]:
    if (blocks := int(covariance.dependence.blocks.max()) + 1) < FEW_BLOCKS:
        yield (
            f"Only {blocks} independent blocks of rows support the standard errors "
            "and tests, so intervals are wide and tests weak."
        )
    elif (few := covariance.df < FEWEST_BLOCKS).any():
        names = quote(np.array(fit.sample.x_names)[few].tolist())
        yield (
            f"Few independent blocks of rows tell about {names}. "
            f"With under {FEWEST_BLOCKS} degrees of freedom, an interval reaches well past two "
            "standard errors."
        )

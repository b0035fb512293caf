"""Which family a sample gets, and its start from a robust fit on the scale of the link."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.responses import IDENTITY, LOG
from manifold_plm.data.sample import Sample
from manifold_plm.families.binomial import Binomial
from manifold_plm.families.distribution import (
    MEAN_RULE,
    NO_REJECTION,
    Distribution,
    compute_resistant_mean,
)
from manifold_plm.families.family import Family
from manifold_plm.families.log_link import LogLink
from manifold_plm.families.negative_binomial import NegativeBinomial
from manifold_plm.families.noise import Noise
from manifold_plm.families.quantile import Quantile, find_point_mass
from manifold_plm.families.tweedie import Tweedie

# For each family with a log link, its initial distribution given the least positive response.
DISTRIBUTIONS: dict[str, Callable[[float], Distribution]] = {
    "poisson": lambda least: NegativeBinomial(min(least, 1.0), 1.0),
    "negative_binomial": lambda least: NegativeBinomial(min(least, 1.0), 1.0),
    "gamma": lambda least: NegativeBinomial(0.0, 1.0),
    "tweedie": lambda least: Tweedie(),
}


def transform_response(sample: Sample) -> Floats:
    """Return a finite response on the scale of the link, less the offset."""
    y = sample.y
    if sample.family == "binomial":
        y = logit((y * sample.trials + 0.5) / (sample.trials + 1))
    elif sample.link is LOG:
        # If most rows are zero the robust fit is theirs, and must still lie near the mean.
        shift = np.mean(y == 0) * compute_resistant_mean(y)
        y = np.log(y + max(_build_distribution(sample).grain / 2, shift, 1e-300))
    return y - sample.offset if np.ndim(sample.offset) else y


def start_family(
    sample: Sample, y: Floats, noise: Noise, fitted: Floats, used: Mask, edf: float
) -> tuple[Family, Floats, Floats]:
    """Return the family, its response and its start, after a robust fit of `y` at rows `used`.

    A quantile needs that fit's `edf`.
    """
    if sample.link is IDENTITY:
        assert sample.quantile is not None
        quantile = Quantile(noise, sample.quantile, find_point_mass(y), edf)
        quantile, fitted = quantile.calibrate(y, fitted, fitted)
        return quantile, y, fitted
    y, offset = sample.y, sample.offset
    leverage = (1 + sample.x.shape[1]) / len(y)  # for Firth's correction, until the rows' are known
    if sample.family == "binomial":
        weights = sample.weights * sample.mean_weight
        start = np.full(len(y), logit(np.average(y, weights=weights)) - np.mean(offset))
        binomial = Binomial(noise, offset, weights, sample.trials, leverage)
        return binomial.fit_correlation(y, start, used), y, start
    rule = MEAN_RULE if sample.robust else NO_REJECTION
    arguments = _build_distribution(sample), rule, sample.family == "poisson", leverage
    family = LogLink(noise, offset, sample.weights, *arguments)
    return family.fit_dispersion(y, fitted, used), y, fitted


def _build_distribution(sample: Sample) -> Distribution:
    return DISTRIBUTIONS[sample.family](float(sample.y[sample.y > 0].min(initial=np.inf)))

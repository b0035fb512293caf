"""Losses for held-out predictions. Each is least at the value that its families estimate."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.data.responses import LOG, LOGIT
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
from manifold_plm.families.binomial import compute_binomial_residuals


def choose_loss(samples: Sequence[Sample], loss: str | None = None) -> str:
    """Check `loss`, or choose the one that suits what the models of `samples` estimate."""
    if len(levels := {sample.quantile for sample in samples}) > 1:
        raise InputError(
            "The models estimate different quantiles, or only some estimate one. Compare "
            "models with the same quantile=."
        )
    allowed, links = ["absolute", "squared"], {sample.link for sample in samples}
    if levels != {None}:
        allowed.insert(0, "pinball")
    elif links in ({LOG}, {LOGIT}):
        allowed.insert(0, "deviance")
    elif not any(sample.family == "robust" and sample.robust for sample in samples):
        allowed.reverse()
    if loss is not None and loss not in allowed:
        raise InputError(f"loss must be one of {', '.join(allowed)} here, not {loss!r}.")
    return loss or allowed[0]


def compute_losses(sample: Sample, errors: Floats, loss: str) -> Floats:
    """Return each row's `loss`, given y less its prediction.

    Under a log link the deviance is the gamma's for that family, and else Poisson's: it has no
    fitted parameter, so it is the same function for all models.
    """
    y, means = sample.y, sample.y - errors
    match loss:
        case "pinball":
            assert sample.quantile is not None
            return compute_pinball_loss(errors, sample.quantile)
        case "deviance" if sample.link is LOGIT:
            return compute_binomial_residuals(y, means, np.ones(len(y))) ** 2
        case "deviance":
            means = np.maximum(means, 1e-15 * y + 1e-300)  # the subtraction rounds to zero
            pair = (1, y / means) if sample.family == "gamma" else (y, means)
            return 2 * special.kl_div(*pair)
    return errors**2 if loss == "squared" else np.abs(errors)


def compute_pinball_loss(errors: Floats, level: float) -> Floats:
    """Return the loss that the quantile at `level` minimises."""
    return errors * (level - (errors < 0))

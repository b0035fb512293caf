"""The typical value of a continuous response."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.families.family import LeaveOneOutFit, Working
from manifold_plm.families.noise import Noise, NoiseFitter
from manifold_plm.robust.location import median
from manifold_plm.robust.scores import Bisquare, Cauchy
from manifold_plm.robust.tuning import efficient_bisquare
from manifold_plm.rowwise import each_row

# It rejects no row. Unlike Huber's, its weights bound the weighted squares too, so that REML gains
# nothing by following an outlier.
_SOFT_SCORE = Cauchy()
# A row counts in proportion to its scale to this power. The inverse variance would be most
# efficient, but where the effect of x varies with t, β would describe only the least noisy rows.
_PRECISION_POWER = -0.5
_MIN_RESIDUAL_FRACTION = (
    0.2  # with almost as many coefficients as rows, nothing may be divided by zero
)


@dataclass(frozen=True)
class Robust:
    """An M-estimate: y itself, with the weights ψ(u)/u."""

    fitter: NoiseFitter
    noise: Noise
    scale: Floats | float
    score: Bisquare | Cauchy = _SOFT_SCORE

    @cached_property
    def precision(self) -> Floats | float:
        # At any milder power than this, two gross errors could outweigh all the other rows.
        return self.noise.relative**_PRECISION_POWER / self.noise.disagreement**2

    def linearize(self, y: Floats, fitted: Floats) -> Working:
        def evaluate_score(score: Callable[[Floats], Floats]) -> Floats:
            return each_row(
                lambda y, fitted, scale: score((y - fitted) / scale), y, fitted, self.scale
            )

        weights, slopes = evaluate_score(self.score.weight), evaluate_score(self.score.slope)
        return Working(y, weights, slopes, self.precision, self.scale)

    def adapt(self, y: Floats, fit: LeaveOneOutFit) -> tuple[Robust, Floats]:
        # Outliers on one side shift a pilot fit, which would widen the scale.
        fitted = fit.fitted + median((y - fit.fitted)[fit.used], reorder=True)
        residuals = (y - fitted) / fit.inflation
        noise = self.fitter.fit(residuals, fit.g, fit.used)
        # Tied residuals would look like a sharp mode, and select too small a tuning constant.
        sizes = (self.fitter.compute_sizes(residuals) / noise.scale)[fit.used]
        del residuals
        # β has not left the row out, and has absorbed a fraction of each residual.
        fraction = max(
            1 - self.fitter.covariate_count / np.count_nonzero(fit.used), _MIN_RESIDUAL_FRACTION
        )
        scale = noise.scale * fit.inflation / fraction
        return Robust(self.fitter, noise, scale, efficient_bisquare(sizes)), fitted

    def soften(self) -> Robust:
        return replace(self, score=_SOFT_SCORE)

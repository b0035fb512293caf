"""The parts of inference that several reports share, each computed once and on demand."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats
from manifold_plm.data.responses import IDENTITY
from manifold_plm.data.sample import Sample
from manifold_plm.families.binomial import compute_binomial_residuals
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.fitting.local_scale import LocalScale
from manifold_plm.inference.constancy import ConstantTest, constant_test
from manifold_plm.inference.covariance import Covariance
from manifold_plm.inference.dependence import Dependence, default_kind
from manifold_plm.inference.influence import Influence, residual_df
from manifold_plm.inference.places import Places
from manifold_plm.inference.profile import compute_reml_profile
from manifold_plm.inference.resample import Refit, find_hardest_blocks, shuffled_ranks
from manifold_plm.robust.location import median
from manifold_plm.robust.scales import compute_nonzero_mad

# Iterations stop before the last digit, and a basis only approximates a function.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Analysis:
    """A fit, with the fields that `Result` describes."""

    sample: Sample
    estimate: Estimate
    refit: Refit
    memo: dict[str, Any] = field(default_factory=dict)

    def covariance(self, cov_type: str | None = None) -> Covariance:
        if cov_type is None:
            return self._default_covariance
        return Covariance(self.sample, self.influence, cov_type)

    @property
    def values(self) -> Floats:
        """The linear predictor, without any offset."""
        return self.sample.x @ self.estimate.beta + self.estimate.g

    @property
    def fitted(self) -> Floats:
        """The fitted values, on the scale of y."""
        return self.sample.link.inverse(self.values + self.sample.offset)

    @property
    def resid(self) -> Floats:
        """y less the fitted values."""
        return self.estimate.resid if self.sample.additive else self.sample.y - self.fitted

    @property
    def standardised(self) -> Floats:
        """Left-out residuals in local scales; with a link, deviance residuals."""
        sample, fit = self.sample, self.estimate
        if sample.link is IDENTITY:
            resid = self.left_out_resid / fit.inflation if sample.additive else self.resid
            return resid / self.noise.scale
        if fit.distribution is not None:
            return fit.distribution.compute_deviance_residuals(sample.y, self.fitted)
        return compute_binomial_residuals(
            sample.y, self.fitted, sample.weights * sample.mean_weight
        )

    @property
    def weights(self) -> Floats:
        """The robustness weights, for y and for x."""
        return self.estimate.weights * self.estimate.design_weights / self.sample.weights

    @property
    def df_resid(self) -> float:
        return residual_df(self.estimate)

    @property
    def dependence(self) -> Dependence:
        return self._default_covariance.dependence

    @cached_property
    def rounding(self) -> float:
        """The size up to which a residual is the rounding error of an exact fit."""
        y = self.sample.y
        middle = median(y)
        return max(
            _ROUNDING * compute_nonzero_mad(y - middle), 100 * float(np.spacing(abs(middle)))
        )

    @property
    def notes(self) -> list[str]:
        """What the reader of a summary must know of the estimate itself."""
        fit = self.estimate
        exact = (
            self.sample.additive
            and median(np.abs(fit.resid[fit.design_weights > 0])) <= self.rounding
        )
        note = "The fit is exact for most rows, so its errors and tests mean little."
        return [*fit.notes_on_x, *([note] if exact else fit.notes)]

    @cached_property
    def bandwidth_curve(self) -> pd.DataFrame | None:
        """The criterion by bandwidth; None for a sum, or if the bandwidth was given."""
        estimate = self.estimate
        if estimate.system is None or estimate.is_bandwidth_given or self.sample.is_sum:
            return estimate.curve
        return compute_reml_profile(estimate.system)

    @cached_property
    def influence(self) -> Influence:
        return Influence(self.estimate)

    @cached_property
    def cells(self) -> Places:
        return Places(self.sample, shuffled_ranks(self.sample))

    @cached_property
    def constant_test(self) -> ConstantTest:
        return constant_test(self.dependence, self.cells, robust=self.estimate.robust)

    @cached_property
    def left_out_resid(self) -> Floats:
        """Each row's residual had it been left out, to first order."""
        hat_values = np.minimum(self.influence.hat_values, 0.9)
        return self.estimate.resid * (1 + hat_values / (1 - hat_values) / self.influence.mean_slope)

    @cached_property
    def held_out_resid(self) -> Floats:
        """Residuals like those of new data, which under dependence takes five refits."""
        if self.dependence.independent:
            return self.left_out_resid
        return find_hardest_blocks(self.sample, self.estimate, self.refit, 5)[1]

    @cached_property
    def noise(self) -> LocalScale:
        fit = self.estimate
        return fit.noise or LocalScale.of_residuals(
            self.sample, self.left_out_resid, fit.g, fit.beta
        )

    @cached_property
    def _default_covariance(self) -> Covariance:
        return Covariance(self.sample, self.influence, default_kind(self.sample) or "sandwich")

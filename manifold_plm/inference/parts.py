"""Inference for one smooth term on its own. Points have all the columns of t, needed or not."""

from dataclasses import dataclass
from functools import cached_property

from manifold_plm.arrays import Floats
from manifold_plm.data.smooths import Smooth
from manifold_plm.fitting.estimate import TermSummary
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.constancy import ConstantTest
from manifold_plm.inference.term_test import compute_term_test


def parts_of(fit: Analysis) -> list[Part]:
    """The terms of a fit, which keeps them for the next call."""
    if "parts" not in fit.memo:
        fit.memo["parts"] = [Part(fit, smooth) for smooth in fit.sample.smooths]
    return fit.memo["parts"]


@dataclass(frozen=True, eq=False)
class Part:
    """One term, less its mean over the rows. A coefficient that varies keeps its mean."""

    fit: Analysis
    smooth: Smooth

    @property
    def summary(self) -> TermSummary:
        estimate = self.fit.estimate
        if estimate.terms is None:
            return TermSummary(float(estimate.hat_values.sum()) - 1, estimate.bandwidth)
        return estimate.terms[self.smooth.name]

    @property
    def values(self) -> Floats:
        """At the sample's rows."""
        return self._uncentred - self.mean

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        values, remoteness = self.fit.estimate.g_hat.select_term(self.smooth.name).evaluate(t)
        return values - self.mean, remoteness

    @cached_property
    def constant_test(self) -> ConstantTest:
        if not self.fit.sample.is_sum:
            return self.fit.constant_test
        return compute_term_test(self.fit, self.fit.sample.smooths.index(self.smooth))

    @cached_property
    def mean(self) -> float:
        """What the term is centred by. Random effects are centred on zero by their prior."""
        if self.smooth.is_random or self.smooth.varies:
            return 0.0
        weights = self.fit.sample.weights * (self.fit.estimate.design_weights > 0)
        return float(weights @ self._uncentred / weights.sum())

    @cached_property
    def _uncentred(self) -> Floats:
        estimate = self.fit.estimate
        if estimate.terms is None:
            return estimate.g
        return estimate.g_hat.select_term(self.smooth.name).evaluate(self.fit.sample.t)[0]

"""A basis whose prior is scaled to give a required number of effective degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from manifold_plm.arrays import Floats
from manifold_plm.solver.priors import Prior, get_slices
from manifold_plm.terms.basis import Basis, ByLevelBasis
from manifold_plm.terms.embedding import Points
from manifold_plm.terms.spectral import SpectralBasis

# The Matérn smoothness of a cubic smoothing spline's prior.
_SMOOTHNESS = 1.5
# Over the variance of the smoothest function, so that the fit tends to a line as the edf falls.
_LINEAR_VARIANCE = 100.0
# `maximize_reml` lengthens a step up to 2.5 times, and must not turn this one into a divergence.
_DAMPING = 0.6
# A miss of this many degrees of freedom counts as one unit of log likelihood.
_EDF_UNIT = 0.1
# Over the variance of function number `edf`. Such a function is unpenalized in effect, and stays
# below the solver's bound, at which it would not be counted.
_MAX_VARIANCE_RATIO = 1e6
_LOG_MULTIPLES = np.linspace(-5, 5, 41)


@dataclass(frozen=True, eq=False)
class FixedEdfPrior(Prior):
    """Variances exp(θ + `log_variances`), where θ makes the coefficients' edf add up to `edf`."""

    log_variances: Floats
    edf: float

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.log_variances)

    @cached_property
    def hyperprior(self) -> Floats:  # type: ignore[override]
        # θ starts where function number `edf` has the variance of its estimate from 100 rows.
        start = np.log(0.01) - np.sort(self.log_variances)[-1 - int(self.edf)]
        return np.array([[0.0], [1e50], [start]])

    def compute_log_variances(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The Jacobian is zero, since θ follows from the constraint and not from the likelihood."""
        return self.log_variances + parameters[0], np.zeros((self.size, 1))

    def propose_parameters(
        self, parameters: Floats, sites: Floats, count: int
    ) -> tuple[Floats, float]:
        _, edf, _, saturations = sites
        changes = np.expm1(_LOG_MULTIPLES)[:, None]
        totals = (edf * (1 + changes) / (1 + saturations * changes)).sum(axis=1)
        step = np.interp(self.edf, totals, _LOG_MULTIPLES)
        return parameters + _DAMPING * step, float((edf.sum() - self.edf) / _EDF_UNIT) ** 2


@dataclass(frozen=True, eq=False)
class FixedEdfBasis(Basis):
    """The functions of all `parts`, under one power-law spectrum with a total of `edf`."""

    parts: tuple[Basis, ...]
    log_variances: Floats
    edf: float
    locations = None

    @property
    def size(self) -> int:
        return len(self.log_variances)

    @cached_property
    def priors(self) -> Sequence[Prior]:
        return [FixedEdfPrior(self.log_variances, self.edf)]

    @property
    def squared_frequencies(self) -> Floats:
        """Those at which the spectrum ω⁻⁴ of a line has the functions' variances; at least one."""
        return np.exp((min(float(self.log_variances.max()), 0.0) - self.log_variances) / 2).clip(1)

    def evaluate(self, points: Points) -> Floats:
        matrices = (part.evaluate(points) for part in self.parts)
        return np.hstack([own.toarray() if sparse.issparse(own) else own for own in matrices])

    def combine(self, points: Points, coefficients: Floats) -> Any:
        return sum(part.combine(points, coefficients[own]) for part, own in self._columns)

    def compute_omitted_variance(self, points: Points, variances: Floats) -> Any:
        pairs = self._columns
        return sum(part.compute_omitted_variance(points, variances[own]) for part, own in pairs)

    @property
    def _columns(self) -> list[tuple[Basis, slice]]:
        return list(zip(self.parts, get_slices([part.size for part in self.parts]), strict=True))


def build_fixed_edf_basis(
    global_bases: Sequence[Basis], local_bases: Sequence[Basis], dimension: int, edf: float
) -> FixedEdfBasis:
    """Join a spectral basis, any linear one after it, and local levels from coarse to fine."""
    variances, exponent = [], 2 * _SMOOTHNESS / dimension
    for basis in global_bases:
        copies = basis.copies if isinstance(basis, ByLevelBasis) else (basis,)
        own = np.full(copies[0].size, _LINEAR_VARIANCE)
        if isinstance(copies[0], SpectralBasis):
            frequencies = copies[0].squared_frequencies.sum(axis=1)
            own = (frequencies / frequencies.min()) ** -(_SMOOTHNESS + dimension / 2)
        variances.append(np.tile(own, len(copies)))
    # By Weyl's law, the variance of function k falls like k^-(1 + exponent). A level gets the sum
    # of that from the size of the previous basis to its own.
    sizes = np.array([global_bases[0].size, *(basis.size for basis in local_bases)])
    tails = variances[0].min() * sizes[0] / len(copies) / exponent * (sizes / sizes[0]) ** -exponent
    variances.append(np.repeat(tails[:-1] - tails[1:], sizes[1:]))
    joined = np.concatenate(variances)
    joined = np.minimum(joined, _MAX_VARIANCE_RATIO * np.sort(joined)[-1 - int(edf)])
    return FixedEdfBasis((*global_bases, *local_bases), np.log(joined), edf)

"""Prior variances of the coefficients, over that of the noise, as functions of parameters θ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.solver.spectrum import fill_log_variances, maximize_surrogate


class Prior:
    """The variances of some consecutive coefficients, with a normal hyperprior on θ.

    Attributes
    ----------
    size : int
    hyperprior : ndarray of shape (3, parameters)
        The means, the standard deviations and the starting values.
    """

    size: int
    hyperprior: Floats

    def compute_log_variances(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the logarithms of the variances, and their Jacobian."""
        values, jacobian = np.full(self.size, np.inf), np.empty((len(parameters), self.size))
        if len(parameters):
            fill_log_variances(parameters, *self._spectrum, values, jacobian)
        return values, jacobian.T

    def propose_parameters(
        self, parameters: Floats, sites: Floats, count: int
    ) -> tuple[Floats, float]:
        """Return the θ that `maximize_surrogate` finds from `sites`, and its predicted gain."""
        proposal, height = parameters.copy(), len(parameters) + 3
        if not len(proposal):
            return proposal, 0.0
        arrays = np.empty((height, self.size)), np.empty((height, len(proposal)))
        sites = np.ascontiguousarray(sites)
        gain = maximize_surrogate(proposal, self.hyperprior, *self._spectrum, sites, count, *arrays)
        return proposal, gain

    @property
    def _spectrum(self) -> tuple[Floats, int]:
        return np.empty((0, 0)), 0


# The hyperprior on a log variance ratio is wide enough to matter only where the likelihood is flat,
# and there keeps the maximum finite.
LOG_VARIANCE_STD = 6.0


@dataclass(frozen=True, eq=False)
class FlatPrior(Prior):
    """Unpenalized coefficients."""

    size: int

    @cached_property
    def hyperprior(self) -> Floats:  # type: ignore[override]
        return np.empty((3, 0))


@dataclass(frozen=True, eq=False)
class IndependentPrior(Prior):
    """Coefficients with one variance, whose logarithm is θ."""

    size: int
    mean: float = 0.0
    std: float = LOG_VARIANCE_STD
    start: float = -1.0

    @cached_property
    def hyperprior(self) -> Floats:  # type: ignore[override]
        return np.array([[self.mean], [self.std], [self.start]])


# Length scales lie within a factor of about seven of the longest wavelength over 2π, and the
# smoothness between the exponential kernel's 0.5 and the nearly Gaussian 30.
_LOG_FREQUENCY_STD, _LOG_SMOOTHNESS_MEAN, _LOG_SMOOTHNESS_STD = 2.0, float(np.log(4)), 1.0
# REML finds high frequencies from a rough start, and can miss them from a smooth one.
_START_LOG_FREQUENCY, _START_LOG_SMOOTHNESS = 1.0, 0.7
_FIXED_STD = 1e-6


@dataclass(frozen=True, eq=False)
class MaternPrior(Prior):
    """A Matérn spectrum, v ∝ (1 + Σ_f ω_f² / (κ_f α))^-(α + d/2).

    θ holds the logarithms of the total variance, of each κ_f, and of α.

    Attributes
    ----------
    squared_frequencies : ndarray of shape (size, factors)
    dimension : int
    fixed_log_kappa : ndarray of shape (factors,), or None
    """

    squared_frequencies: Floats
    dimension: int
    fixed_log_kappa: Floats | None = None

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.squared_frequencies)

    @cached_property
    def hyperprior(self) -> Floats:  # type: ignore[override]
        table = np.empty((3, self.squared_frequencies.shape[1] + 2))
        table[:, 0] = 0, LOG_VARIANCE_STD, 0
        table[:, 1:-1] = [[0], [_LOG_FREQUENCY_STD], [_START_LOG_FREQUENCY]]
        table[:, -1] = _LOG_SMOOTHNESS_MEAN, _LOG_SMOOTHNESS_STD, _START_LOG_SMOOTHNESS
        if self.fixed_log_kappa is not None:
            table[::2, 1:-1], table[1, 1:-1] = self.fixed_log_kappa, _FIXED_STD
        return table

    @cached_property
    def _spectrum(self) -> tuple[Floats, int]:
        return np.array(self.squared_frequencies, float, order="C"), self.dimension


class JointPrior(Prior):
    """Independent priors on consecutive runs of coefficients.

    Attributes
    ----------
    parts : sequence of Prior
    columns, parameters : list of slice
        Of each part.
    offsets : ndarray of shape (size,)
        Added to the logarithms of the parts' variances.
    """

    def __init__(self, parts: Sequence[Prior], offsets: Floats | None = None) -> None:
        tables = [part.hyperprior for part in parts]
        self.parts, self.hyperprior = parts, np.concatenate(tables, axis=1)
        self.columns = get_slices([part.size for part in parts])
        self.parameters = get_slices([table.shape[1] for table in tables])
        self.size = self.columns[-1].stop
        self.offsets = np.zeros(self.size) if offsets is None else offsets

    def transfer_parameters(self, other: JointPrior, parameters: Floats) -> Floats:
        """Return starting values, with the `parameters` of `other` for the shared parts."""
        known = dict(zip(other.parts, other.parameters, strict=True))
        values = self.hyperprior[2].copy()
        for part, own in zip(self.parts, self.parameters, strict=True):
            if part in known:
                values[own] = parameters[known[part]]
        return values

    def compute_log_variances(self, parameters: Floats) -> tuple[Floats, Floats]:
        values, jacobian = np.empty(self.size), np.zeros((self.size, len(parameters)))
        for part, rows, own in zip(self.parts, self.columns, self.parameters, strict=True):
            values[rows], jacobian[rows, own] = part.compute_log_variances(parameters[own])
        return values + self.offsets, jacobian

    def propose_parameters(
        self, parameters: Floats, sites: Floats, count: int
    ) -> tuple[Floats, float]:
        sites = np.vstack([sites[0] - self.offsets, sites[1:]])
        parts = zip(self.parts, self.columns, self.parameters, strict=True)
        pairs = [
            part.propose_parameters(parameters[own], sites[:, rows], count)
            for part, rows, own in parts
        ]
        return np.concatenate([proposal for proposal, _ in pairs]), sum(gain for _, gain in pairs)


def get_slices(sizes: Sequence[int]) -> list[slice]:
    """Return consecutive slices with these lengths."""
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([0, *sizes]).tolist())]

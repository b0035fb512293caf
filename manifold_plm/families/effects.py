"""One smooth effect on the logarithm of the noise's scale: a Gaussian process over bins."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from manifold_plm.arrays import Floats, Integers
from manifold_plm.rowwise import totals

# The standard deviations that an effect may have.
_AMPLITUDES = np.geomspace(0.02, 1.5, 12)
# An effect shrinks to nothing as its gain in log likelihood falls to this, so that errors of equal
# variance get one scale.
_MIN_GAIN = 2.0
# A number is binned evenly in its normal score, so that the rows in its tails have bins too.
_KNOT_LEVELS = ndtr(np.linspace(-3, 3, 19))
# Over cells: the lengths of a broad and a narrow kernel, in median distances.
_LENGTHS = (1.0, 0.3)
_BLOCK_ROWS = 1 << 14


@dataclass(frozen=True)
class Bins:
    """The bin of each row, and the prior covariance between the bins."""

    codes: Integers
    covariance: Floats
    knots: Floats | None = None
    _spectra: dict[bytes, tuple[Floats, Floats]] = field(default_factory=dict)

    @classmethod
    def from_numbers(cls, column: Floats) -> Bins:
        """Return bins whose prior is a line and a smooth curve in the normal score."""
        ordered = np.sort(column)
        knots = np.unique(ordered[np.rint(_KNOT_LEVELS * (len(column) - 1)).astype(int)])
        codes = np.zeros(len(column), np.int8)
        for first in range(0, len(column), _BLOCK_ROWS):  # among so few, counting beats searching
            rows = slice(first, first + _BLOCK_ROWS)
            (column[rows] > _compute_midpoints(knots)[:, None]).sum(
                axis=0, out=codes[rows], dtype=np.int8
            )
        counts = totals(codes, len(knots))
        # An end bin is empty if its knot and the next are adjacent floats.
        z = ndtri((counts.cumsum() - counts / 2).clip(0.5, len(column) - 0.5) / len(column))
        return cls(codes, np.outer(z, z) + np.exp(-((z[:, None] - z) ** 2) / 2), knots)

    @classmethod
    def from_levels(cls, column: Floats) -> Bins:
        """Return a bin for each distinct one."""
        knots = np.unique(column)
        return cls(
            _compute_midpoints(knots).searchsorted(column).astype(np.int16),
            np.eye(len(knots)),
            knots,
        )

    @classmethod
    def from_cells(cls, codes: Integers, gaps: Floats) -> Bins:
        """Return bins whose prior has broad and narrow features, and a value for each cell."""
        kernels = sum(np.exp(-(np.minimum(gaps / length, 6) ** 2)) for length in _LENGTHS)
        return cls(codes, kernels + np.eye(len(gaps)) / 4)

    def fit(
        self, counts: Floats, sums: Floats, variance: float, parameter_count: int = 0
    ) -> Floats:
        """Return the posterior mean, from sums of centred values with this variance each.

        `parameter_count` is the number of parameters that went into making the bins.
        """
        root = np.sqrt(counts)
        if (key := counts.tobytes()) not in self._spectra:
            # The constant is no part of an effect, so it is projected out.
            projection = np.diag(root) - np.outer(root, counts) / counts.sum()
            self._spectra[key] = np.linalg.eigh(projection @ self.covariance @ projection.T)
        sizes, axes = self._spectra[key]
        parts = axes.T @ (sums / np.maximum(root, 1)) * (sizes > 1e-8)
        signal = np.outer(_AMPLITUDES**2, np.abs(sizes)) / variance
        gains = np.sum(parts**2 / variance * signal / (1 + signal) - np.log1p(signal), axis=1) / 2
        best = int(gains.argmax())
        if gains[best] <= _MIN_GAIN + parameter_count:
            return np.zeros(len(counts))
        solved = self.covariance @ (root * (axes @ (parts / (1 + signal[best]))))
        values = _AMPLITUDES[best] ** 2 / variance * solved
        values -= values @ counts / counts.sum()
        return values * (1 - ((_MIN_GAIN + parameter_count) / gains[best]) ** 2)


def _compute_midpoints(knots: Floats) -> Floats:
    return (knots[1:] + knots[:-1]) / 2

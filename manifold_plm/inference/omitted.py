"""The joint error of g where its bases say nothing: in gaps, past the data and at unseen levels.

Each basis gives only the variance of that error. Totals, differences and draws need its correlation
too, so it is represented by random Fourier features (Rahimi and Recht, 2007). They are smooth in t,
equal for rows of one level, and nearly orthogonal between levels.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manifold_plm.arrays import Floats
from manifold_plm.terms.basis import Basis, ByLevelBasis
from manifold_plm.terms.embedding import Points
from manifold_plm.terms.fixed_edf import FixedEdfBasis
from manifold_plm.terms.function import AdditiveFunction
from manifold_plm.terms.local import ControlBasis, LocalBasis
from manifold_plm.terms.spectral import FREQUENCY_SCALE, SpectralBasis

# Each feature has a cosine and a sine. The variance at one point is exact, and the standard error
# of a sum over many independent points is good to about 6%.
FEATURE_COUNT = 64
# The mean squared frequency of the triweight kernel of support one: 3.9 on a line, 4.2 on a plane.
_LOCAL_SQUARED_FREQUENCY = 4.0


def compute_omitted_loadings(
    function: AdditiveFunction, t: Floats, variances: Floats, level_keys: Mapping[str, Any]
) -> Floats:
    """Return L, of shape (n, 2 `FEATURE_COUNT`), for which the error is L @ standard normals.

    `level_keys` is as in `NewData`, and `variances` are the prior variances of the coefficients.
    """
    features, total = np.zeros((len(t), FEATURE_COUNT), complex), np.zeros(len(t))
    for term in function.terms:
        points, multipliers = term.locate(t)
        multipliers = np.broadcast_to(multipliers, len(t))
        for part in term.components:
            own = variances[part.columns]
            omitted = np.broadcast_to(part.basis.compute_omitted_variance(points, own), len(t))
            if not len(rows := np.flatnonzero(omitted)):
                continue
            rng = np.random.default_rng(part.start)
            values = _compute_features(part.basis, points.take(rows), own, omitted[rows], rng)
            if points.levels is not None:
                keys = np.where(
                    points.levels < 0, level_keys.get(term.smooth.name, -1), points.levels
                )
                values *= _compute_level_phases(keys[rows], rng)
            features[rows] += multipliers[rows, None] * values
            total += multipliers**2 * omitted
    loadings = features.view(float)
    # The bases share their features, whose cross products would disturb the variance.
    loadings *= np.sqrt(total / np.maximum(np.vecdot(loadings, loadings), 1e-300))[:, None]
    return loadings


def _compute_features(
    basis: Basis, points: Points, variances: Floats, omitted: Floats, rng: np.random.Generator
) -> Any:
    """Return complex features whose squared norms are the `omitted` variances."""
    features = np.zeros((len(points), FEATURE_COUNT), complex)
    if points.levels is not None and (is_unseen := points.levels < 0).any():
        # An unseen level has the functions of any other, with coefficients from their prior.
        first_level = replace(points, levels=np.zeros_like(points.levels))
        scaled = sparse.coo_array(basis.evaluate(first_level))
        scaled.data = scaled.data * np.sqrt(variances[scaled.col]) * is_unseen[scaled.row]
        np.add.at(features, (scaled.row, scaled.col % FEATURE_COUNT), scaled.data)
        omitted = np.maximum(omitted - np.bincount(scaled.row, scaled.data**2, len(points)), 0)
    features = np.fft.fft(features)  # spreads each function over all features, orthogonally
    frequencies = rng.standard_normal((len(points.coordinates), FEATURE_COUNT))
    frequencies *= np.sqrt(_compute_squared_frequency(basis, variances))
    phases = points.coordinates.T @ frequencies + rng.uniform(0, 2 * np.pi, FEATURE_COUNT)
    return (features + np.sqrt(omitted)[:, None] * np.exp(1j * phases)) / FEATURE_COUNT**0.5


def _compute_squared_frequency(basis: Basis, variances: Floats) -> float:
    """Return the mean squared frequency of a basis under its prior, along each coordinate."""
    match basis:
        case ByLevelBasis():
            by_level = variances.reshape(len(basis.copies), -1)
            return _compute_squared_frequency(basis.copies[0], by_level.mean(axis=0))
        case FixedEdfBasis():
            return _compute_squared_frequency(basis.parts[0], variances[: basis.parts[0].size])
        case ControlBasis():
            return _compute_squared_frequency(basis.level, variances)
        case LocalBasis():
            return _LOCAL_SQUARED_FREQUENCY / basis.support**2
        case SpectralBasis():
            squares = FREQUENCY_SCALE * basis.squared_frequencies.sum(axis=1)
            return float(squares @ variances / variances.sum()) / basis.dimension
    return 0.0


def _compute_level_phases(keys: Any, rng: np.random.Generator) -> Any:
    """Return unit complex numbers that depend only on each key, by multiplicative hashing."""
    distinct, inverse = np.unique(keys, return_inverse=True)
    multipliers = rng.integers(1 << 64, size=FEATURE_COUNT, dtype=np.uint64) | np.uint64(1)
    hashes = pd.util.hash_array(distinct)[:, None] * multipliers
    return np.exp(2j * np.pi * (hashes / 2.0**64))[inverse]

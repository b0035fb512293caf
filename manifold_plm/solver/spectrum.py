"""Compiled loops for one prior: its variances, and the maximum of a surrogate for REML.

With one parameter, θ is the log of a common variance. With more, it is that of a `MaternPrior`.
"""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.compiled import compiled, inner

# Of the inner search, which needs no factorization. Its gain is in log likelihood.
_MAX_ITERATIONS, _MAX_HALVINGS, _MIN_GAIN, _MAX_STEP = 40, 12, 1e-3, 3.0
# The surrogate is trusted within about this distance in each parameter.
_TRUST_RADIUS = 5.0


@compiled
def fill_log_variances(
    parameters: Floats, frequencies: Floats, dimension: int, values: Floats, jacobian: Floats
) -> None:
    """Fill in the logarithms of the variances, and their Jacobian of shape (parameters, size)."""
    last = len(parameters) - 1
    for k in range(len(values)):
        values[k], jacobian[last, k] = parameters[0], 1.0 * (last == 0)
    if last == 0:
        return
    smoothness, totals, peak = np.exp(parameters[last]), jacobian[last], -np.inf
    exponent = smoothness + dimension / 2
    for factor in range(1, last):
        scale = np.exp(-parameters[factor]) / smoothness
        for k in range(len(values)):
            jacobian[factor, k] = frequencies[k, factor - 1] * scale
            totals[k] += jacobian[factor, k]
    for k in range(len(values)):
        log_base, slope = np.log1p(totals[k]), exponent / (1 + totals[k])
        for factor in range(1, last):
            jacobian[factor, k] *= slope
        jacobian[last, k] = totals[k] * slope - smoothness * log_base
        values[k] = -exponent * log_base
        peak = max(peak, values[k])
    # The spectrum is normalized to add up to one. The first row serves as a work array.
    normalizer = 0.0
    for k in range(len(values)):
        jacobian[0, k] = np.exp(values[k] - peak)
        normalizer += jacobian[0, k]
    for row in range(1, last + 1):
        mean = 0.0
        for k in range(len(values)):
            mean += jacobian[0, k] * jacobian[row, k] / normalizer
        for k in range(len(values)):
            jacobian[row, k] -= mean
    shift = parameters[0] - peak - np.log(normalizer)
    for k in range(len(values)):
        values[k], jacobian[0, k] = values[k] + shift, 1.0


@compiled
def maximize_surrogate(
    parameters: Floats,
    hyperprior: Floats,
    frequencies: Floats,
    dimension: int,
    sites: Floats,
    count: int,
    rows: Floats,
    small: Floats,
) -> float:
    """Move `parameters` to the surrogate's maximum by Gauss-Newton steps, and return its gain.

    Parameters
    ----------
    sites : ndarray of shape (4, size)
        Each coefficient's present log variance, edf γ, squared effect b², and saturation s. If its
        variance is multiplied by ρ, minus twice the surrogate is the sum of
        `count` · log(1 - γ + γρ) + b² / s / (1 - s + sρ). For orthogonal columns s = γ, and that is
        the REML criterion itself.
    rows, small : ndarray of shapes (parameters + 3, size) and (parameters + 3, parameters)
        Work arrays.
    """
    size = len(parameters)
    start, step, trial, matrix = small[0], small[1], small[2], small[3:]
    for i in range(size):
        start[i] = parameters[i]
    first = loss = _evaluate_surrogate(
        parameters, start, hyperprior, frequencies, dimension, sites, count, rows
    )
    for _ in range(_MAX_ITERATIONS):
        for i in range(size):
            precision = hyperprior[1, i] ** -2
            step[i] = (hyperprior[0, i] - parameters[i]) * precision
            step[i] += (start[i] - parameters[i]) / _TRUST_RADIUS**2
            for j in range(size):
                total = (precision + _TRUST_RADIUS**-2) * (i == j)
                for k in range(rows.shape[1]):
                    total += rows[3 + i, k] * rows[3 + j, k] * rows[2, k]
                matrix[i, j] = total
            for k in range(rows.shape[1]):
                step[i] -= rows[3 + i, k] * rows[1, k]
        _solve_in_place(matrix, step)
        fraction, trial_loss = 1.0, np.inf
        for i in range(size):
            fraction = min(fraction, _MAX_STEP / (abs(step[i]) + 1e-300))
        for _ in range(_MAX_HALVINGS):
            for i in range(size):
                trial[i] = parameters[i] + fraction * step[i]
            trial_loss = _evaluate_surrogate(
                trial, start, hyperprior, frequencies, dimension, sites, count, rows
            )
            if trial_loss < loss:
                break
            fraction /= 2
        gain = loss - trial_loss
        if not gain > 0:
            break
        for i in range(size):
            parameters[i] = trial[i]
        loss = trial_loss
        if gain < _MIN_GAIN:
            break
    return first - loss


@inner
def _evaluate_surrogate(
    parameters: Floats,
    start: Floats,
    hyperprior: Floats,
    frequencies: Floats,
    dimension: int,
    sites: Floats,
    count: int,
    rows: Floats,
) -> float:
    """Return minus the surrogate. `rows` gets log v, two derivatives by it, and its Jacobian."""
    fill_log_variances(parameters, frequencies, dimension, rows[0], rows[3:])
    loss = 0.0
    for i in range(len(parameters)):
        loss += ((parameters[i] - hyperprior[0, i]) / hyperprior[1, i]) ** 2
        loss += ((parameters[i] - start[i]) / _TRUST_RADIUS) ** 2
    for k in range(rows.shape[1]):
        ratio = np.exp(min(rows[0, k] - sites[0, k], 200.0))
        edf, square, saturation = sites[1, k], sites[2, k], sites[3, k]
        volume, shrinkage = 1 + edf * (ratio - 1), 1 / (1 + saturation * (ratio - 1))
        loss += count * np.log(volume) - square * (ratio - 1) * shrinkage
        cost, benefit = edf * ratio / volume, square * ratio * shrinkage * shrinkage
        rows[1, k] = (count * cost - benefit) / 2
        curvature = count * cost * (1 - cost) + benefit * (2 * saturation * ratio * shrinkage - 1)
        rows[2, k] = max(curvature, count * cost * cost / 2) / 2
    return loss / 2


@inner
def _solve_in_place(matrix: Floats, vector: Floats) -> None:
    """Gauss-Jordan elimination, for a small positive definite matrix."""
    for i in range(len(vector)):
        for j in range(len(vector)):
            if j != i:
                multiple = matrix[j, i] / matrix[i, i]
                vector[j] -= multiple * vector[i]
                for k in range(i, len(vector)):
                    matrix[j, k] -= multiple * matrix[i, k]
    for i in range(len(vector)):
        vector[i] /= matrix[i, i]

"""The paper's formulas, written plainly and sharing nothing with the library."""

import numpy as np
from scipy import optimize, stats

QUARTILE = stats.norm.ppf(0.75)


def cylinder(t, s):
    """Distances and volume densities from the point t to the rows of s."""
    turn = np.abs(np.angle(np.exp(1j * (s[:, 0] - t[0]))))
    return np.hypot(turn, s[:, 1] - t[1]), np.ones(len(s))


def sphere(t, s):
    distance = 2 * np.arctan2(np.linalg.norm(s - t, axis=1), np.linalg.norm(s + t, axis=1))
    return distance, np.sinc(distance / np.pi) ** (len(t) - 2)


def sphere_without_density(t, s):
    return sphere(t, s)[0], np.ones(len(s))


def quadratic(u):
    return 15 / 16 * (1 - u**2) ** 2


def bisquare(u, c=4.685):
    return u * (1 - (u / c) ** 2) ** 2 * (np.abs(u) < c)


def huber(u, c=1.6):
    return np.clip(u, -c, c)


def weighted_median(values, weights):
    order = np.argsort(values)
    values, cumulative = values[order], np.cumsum(weights[order]) / weights.sum()
    first = np.flatnonzero(cumulative >= 0.5 - 1e-13)[0]
    return values[first : first + 2].mean() if cumulative[first] <= 0.5 + 1e-13 else values[first]


def mad(values):
    return np.median(np.abs(values - np.median(values))) / QUARTILE


def local_m(values, weights, psi=bisquare):
    location = weighted_median(values, weights)
    scale = weighted_median(np.abs(values - location), weights) / QUARTILE
    while scale > 0:
        u = (values - location) / scale
        kept = weights * np.divide(psi(u), u, out=np.ones(len(u)), where=u != 0)
        step = kept @ u / kept.sum()
        location += step * scale
        if abs(step) < 1e-11:
            break
    return location


def local_mean(values, weights):
    return weights @ values


def smooth(
    columns, t, at, geometry, h=None, k=None, local=local_m, kernel=quadratic, prior=1, hidden=None
):
    """Step 1 at the points `at`. Point i does not see the rows ``hidden[i]``."""
    smooths = []
    for i, point in enumerate(at):
        distance, density = geometry(point, t)
        radius = h or np.sort(distance)[k - 1]
        near = (distance < radius) & (True if hidden is None else ~hidden[i])
        weights = (prior * kernel(distance / radius))[near] / density[near]
        smooths.append([local(column[near], weights / weights.sum()) for column in columns.T])
    return np.array(smooths)


def leverage_weights(eta):
    squared = ((eta - np.median(eta)) / mad(eta)) ** 2
    return stats.chi2.ppf(0.975, 1) / np.maximum(squared, stats.chi2.ppf(0.975, 1))


def gm(r, eta, psi=huber, weigh=leverage_weights):
    """Step 2 for one covariate, by bracketing the root."""

    def equation(beta):
        resid = r - beta * eta
        return np.sum(psi(resid / mad(resid)) * weigh(eta) * eta)

    return optimize.brentq(equation, -50, 50, xtol=1e-13)


def least_squares(r, eta):
    return eta @ r / (eta @ eta)


def fit(y, x, t, geometry, regress=gm, at=None, **options):
    """Return β̂, and ĝ at the points `at`, by default the sample's."""
    columns = np.column_stack([y, x])
    phi = smooth(columns, t, t, geometry, **options)
    beta = regress(*(columns - phi).T)
    phi = phi if at is None else smooth(columns, t, at, geometry, **options)
    return beta, phi[:, 0] - beta * phi[:, 1]


def held_out_errors(y, x, t, geometry, folds, regress=gm, **options):
    columns = np.column_stack([y, x])
    hidden = folds[:, None] == folds
    r, eta = (columns - smooth(columns, t, t, geometry, hidden=hidden, **options)).T
    return r - regress(r, eta) * eta
